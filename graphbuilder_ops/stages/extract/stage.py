"""The extract stage: one shuffle, from the inputs to shards of distinct vertices."""

from collections import Counter
from contextlib import ExitStack
from datetime import timedelta

import pyarrow as pa

from graphbuilder_engine.errors import GraphBuilderError, suggest
from graphbuilder_engine.version import digest
from graphbuilder_ops.sources.accounts import REJECTS, Account, too_many_rejected, total
from graphbuilder_ops.sources.arrival import EPOCH, on_date
from graphbuilder_ops.sources.headers import Layouts
from graphbuilder_ops.sources.opening import Fields, apply_window, vertex_sources
from graphbuilder_ops.sources.reading import Reader, SourceReading
from graphbuilder_ops.sources.splits import divide
from graphbuilder_ops.sources.tables.base import Input
from graphbuilder_ops.spec.model import is_too_many, stated
from graphbuilder_ops.stages.draft import CREATED, DECLARED, UNASKED, Draft, ExtractionCache
from graphbuilder_ops.stages.extract.extracting import run_extractor
from graphbuilder_ops.stages.extract.finish import finish, narrow_properties
from graphbuilder_ops.stages.extract.intake import Intake, Outdated
from graphbuilder_ops.stages.extract.lookalikes import Spellings, require_one_spelling
from graphbuilder_ops.stages.extract.lookups import Opener, meet_big_lookups
from graphbuilder_ops.stages.extract.mapping import MAX_TYPES, Tag
from graphbuilder_ops.stages.extract.pairs import add_pair_mappings
from graphbuilder_ops.stages.extract.plan import Plan, make_plan
from graphbuilder_ops.stages.extract.redirects import REDIRECT, add_redirect_mappings
from graphbuilder_ops.stages.extract.sending import Sender, codebook_bytes, kept_vertices
from graphbuilder_ops.stages.extract.summary import source_columns
from graphbuilder_ops.stages.extract.verdicts import note_verdicts
from graphbuilder_ops.stages.extract.vertices import Collision, Shard, ShardMerger, salts
from graphbuilder_ops.stages.transform.reroute import reroute
from graphbuilder_ops.store.manifest import EdgeType, InputFile, StageReport, VertexType
from graphbuilder_ops.store.tables import REJECTED
from graphbuilder_ops.tables.blocks import FINGERPRINT, FLAGS, INPUT
from graphbuilder_ops.tables.merging import property_rules
from graphbuilder_ops.tables.runner import Context

_MOST_SHRINKING = 32  # cached rows have codes in place of keys, so they can be this much smaller than their input


def extract(
    context: Context,
    files: dict[str, list[InputFile]],
    sample: dict[str, int] | None = None,
    earlier: ExtractionCache | None = None,
) -> Draft:
    """With `sample`, only about so many rows of each source are read. What is in the `earlier` cache is not read."""
    context.spec = on_date(context.spec, EPOCH + timedelta(microseconds=context.as_of))
    try:
        return _extract(context, files, sample, earlier)
    except Outdated:
        context.report, context.rejects = StageReport(), []
        return _extract(context, files, sample, None)


def _extract(
    context: Context, files: dict[str, list[InputFile]], sample: dict[str, int] | None, earlier: ExtractionCache | None
) -> Draft:
    fields = Fields(earlier.fields if earlier else {}, {}, Layouts(earlier.layouts if earlier else {}, {}))
    with ExitStack() as stack:
        opener = Opener(context, files, stack, sample)
        opened = {name: opener.open(name, None if sample else fields) for name in context.spec.mapped_sources()}
        apply_window(context, opened)
        intake = Intake(context, opened, files, sample, earlier)
        ran = {
            name: run_extractor(context, source, intake) for name, source in opened.items() if source.settings.extract
        }
        roles = {name: source for own in ran.values() for name, source in own.items()}
        sources = opened | roles
        plan = make_plan(context.spec, sources)
        add_redirect_mappings(plan, list(ran))
        add_pair_mappings(plan, context.spec, sources)
        left = {
            name: (source.inputs, SourceReading.of(source))
            if name in roles
            else meet_big_lookups(context, source, intake)
            for name, source in sources.items()
        }
        inputs = [(name, input) for name, (own, _) in left.items() for input in own]
        readings = {name: reading for name, (_, reading) in left.items()}
        # A new file may bring a column, or widen one's type. A lost one may have caused the earlier collision.
        bound = digest(repr([plan.mappings, [*map(SourceReading.of, [*sources.values(), *opened.values()])]]))
        if earlier and (earlier.plan != bound or (earlier.salt and intake.has_lost)):
            raise Outdated
        reader = Reader(context.scratch, readings, context.spec.gates.max_rejected, intake.names)
        shards, count, salt = _merge_vertices(context, plan, reader, inputs, intake, earlier)
    account = _settle_accounts(context, [intake, *(own for _, own in opener.looked_up.values())])
    for source in opened.values():
        intake.require_fields(source)
    note_verdicts(
        context.report.notes, [*((source, intake) for source in opened.values()), *opener.looked_up.values()], files
    )
    if any(source.query or source.extract for source in context.spec.used_sources().values()):
        context.report.notes.spec_folder = context.spec.origin.folder
    if not vertex_sources(context.spec) & set(context.report.notes.sampled_sources):  # the rest may list both
        odd = [block for shard in shards for block in shard.odd]
        require_one_spelling(context, odd, [block for shard in shards for block in shard.blocks], count, salt)
    draft = _drafted(context, plan, intake, account, shards, count, salt)
    keys = [block.only([FINGERPRINT, "key", FLAGS]) for shard in shards for block in (*shard.blocks, *shard.mentions)]
    draft.cache = ExtractionCache(
        plan=bound,
        salt=salt,
        shards=count,
        mapped=intake.mapped,
        vertices=keys,
        feeds=intake.feeds,
        fields=fields.found,
        layouts=fields.layouts.found,
    )
    draft.extraction, draft.extends = draft.cache.id, earlier.id if earlier and not intake.has_lost else None
    context.report.notes.source_columns = source_columns(sources, plan)
    narrow_properties(context, draft, sources)
    if unmapped := {name: columns for name, source in sources.items() if (columns := source.unmapped())}:
        context.report.notes.unmapped_columns = unmapped
    _require_few_created(context, shards)
    return draft


def _merge_vertices(
    context: Context,
    plan: Plan,
    reader: Reader,
    inputs: list[tuple[str, Input]],
    intake: Intake,
    earlier: ExtractionCache | None,
) -> tuple[list[Shard], int, int]:
    """Map the inputs. Gives the shards that have vertices, the number of all, and the salt."""
    kept = kept_vertices(context, earlier, intake.mapped.blocks, intake.has_lost) if earlier else []
    items = [*divide(context, inputs), *kept]
    cached = [*intake.mapped.blocks, *(earlier.vertices if earlier and kept else [])]
    count = context.scratch.task_count(sum(input.bytes for _, input in inputs) + sum(block.bytes for block in cached))
    # The same graph then gives the same files, and one that has grown can be merged into them.
    if earlier and earlier.shards / _MOST_SHRINKING <= count <= 2 * earlier.shards:
        count = earlier.shards
    rules = {
        name: property_rules(stated(context.spec.vertices[name], "merge"), entry.properties)
        for name, entry in plan.vertex_entries.items()
    }
    for salt in salts(earlier.salt if earlier else 0):
        merger = ShardMerger(context.scratch, salt, rules, plan.aliases, intake.names, Spellings.of(context.spec))
        sender = Sender(reader, plan.mappings, count, salt, rules, codebook_bytes(context))
        try:
            results, shards = context.shuffle(items, sender, merger, count)
        except Collision:
            if earlier:
                raise Outdated from None
            continue
        break
    intake.enter(results)
    return shards, count, salt


def _settle_accounts(context: Context, intakes: list[Intake]) -> Account:
    account = total(account for intake in intakes for _, account in intake.accounts())
    report, notes, limit = context.report, context.report.notes, context.spec.gates.max_rejected
    if is_too_many(account.unreadable, account.rows.total(), limit):
        first = next(filter(None, (intake.first_unreadable for intake in intakes)), None)
        raise too_many_rejected(first, limit) if first else Outdated
    report.rows_in, report.rejected = account.rows.total(), account.rejected
    report.dropped += account.dropped
    notes.source_rows, notes.unmatched_rows = +account.rows, +account.unmatched
    notes.unreadable_rows = account.unreadable
    notes.sampled_sources = [name for intake in intakes for name in intake.cut_short()]
    notes.reused_files = sum(int(intake.reused.sum()) for intake in intakes)
    notes.window_holds = (account.since, account.until) if context.spec.window else None
    held = (cached for intake in intakes for cached in (intake.mapped, *intake.feeds.values()))
    context.rejects += [
        block.only(REJECTED.names) for cached in held for block in cached.blocks if block.type == REJECTS
    ]
    return account


def _drafted(
    context: Context, plan: Plan, intake: Intake, account: Account, shards: list[Shard], count: int, salt: int
) -> Draft:
    """The steps that look across files."""
    tagged = [(Tag.parse(block.type), block) for block in intake.mapped.blocks if block.type != REJECTS]
    rows = [block.model_copy(update={"type": tag.type}) for tag, block in tagged if tag.flags == DECLARED]
    tagged = [(tag, block) for tag, block in tagged if tag.flags != DECLARED]
    edges = [
        block.only(name for name in block.columns if name != INPUT).model_copy(update={"type": tag.type})
        for tag, block in tagged
    ]
    vertex_entries = _one_entry_each("vertices", {pair for shard in shards for pair in shard.entries}, context)
    edge_entries = _one_entry_each("edges", {tag[:2] for tag, _ in tagged if tag.type != REDIRECT}, context)
    flags = sum((shard.flags for shard in shards), Counter[tuple[str, int]]())
    draft = Draft(
        vertex_types=_vertex_types(context, plan, vertex_entries, {type for type, _ in flags}),
        edge_types={
            type: EdgeType(
                properties=planned.properties,
                weighted=planned.weighted,
                keyed=planned.keyed,
                endpoints=planned.endpoints,
            )
            for type, entry in edge_entries.items()
            for planned in [plan.edge_entries[entry]]
        },
        edge_entries=edge_entries,
        vertices=[block for shard in shards for block in shard.blocks],
        edges=[block for block in edges if block.type != REDIRECT],
        declared=[block.only(name for name in block.columns if name != INPUT) for block in rows],
        shards=count,
        salt=salt,
        inputs=intake.names,
    )
    draft.edges = reroute(context, draft, [block for shard in shards for block in shard.aliases])
    flags -= finish(context, draft, plan, flags, [block for block in edges if block.type == REDIRECT])
    draft.undeclared = {type: _count(flags, type, 0, DECLARED) for type in vertex_entries}
    declared = sum(_count(flags, type, DECLARED) for type in vertex_entries)
    context.report.dropped["duplicate vertex"] += account.declared - declared
    if created := {type: count for type in vertex_entries if (count := _count(flags, type, CREATED, DECLARED))}:
        context.report.notes.created_vertices = created
    return draft


def _count(flags: Counter[tuple[str, int]], type: str, with_flags: int, without: int = 0) -> int:
    return sum(
        count
        for (own_type, bits), count in flags.items()
        if own_type == type and bits & (with_flags | without) == with_flags
    )


def _one_entry_each(section: str, pairs: set[tuple[str, str]], context: Context) -> dict[str, str]:
    """The entry of each type, also of those that got no row."""
    declared = getattr(context.spec, section)
    named = {(name, name) for name, mappings in declared.items() if any(not mapping.type for mapping in mappings)}
    entries: dict[str, str] = {}
    for type, entry in sorted(pairs | named):
        if entries.setdefault(type, entry) != entry:
            raise context.spec.error(
                (section, entry),
                f"the type {type!r} also comes from {entries[type]}. List both mappings under one name.",
            )
    return entries


def _vertex_types(context: Context, plan: Plan, entries: dict[str, str], found: set[str]) -> dict[str, VertexType]:
    named = {type for entry in plan.edge_entries.values() for pair in entry.endpoints for type in pair}
    types = sorted((found | named | entries.keys()) - {"", *plan.aliases})
    if len(types) > MAX_TYPES:
        raise GraphBuilderError(
            f"The data gives over {MAX_TYPES} vertex types. Make the type column a property instead."
        )
    known = [*entries, *plan.vertex_entries]
    for name in (name for names in plan.aliases.values() for name in names if name not in known and found):
        raise context.spec.error(("edges",), f"an endpoint may be a {name!r}, but no vertex is. {suggest(name, known)}")
    kinds = {type: VertexType(properties=pa.schema([])) for type in types}
    for type in kinds.keys() & entries.keys():
        labels = stated(context.spec.vertices.get(entries[type], []), "labels") or []
        kinds[type] = VertexType(properties=plan.vertex_entries[entries[type]].properties, labels=sorted(set(labels)))
    return kinds


def _require_few_created(context: Context, shards: list[Shard]) -> None:
    flags = sum((shard.flags for shard in shards), Counter[tuple[str, int]]())
    examples = {key: example for shard in shards for key, example in shard.examples.items()}
    for type in sorted({type for shard in shards for type, _ in shard.entries} | context.spec.vertices.keys()):
        created, declared = _count(flags, type, UNASKED, DECLARED), _count(flags, type, DECLARED)
        if created > context.spec.gates.max_created * (created + declared):
            listed = f"such as {examples[type, True]!r}" if declared else "there are none"
            raise GraphBuilderError(
                f"Edges name {created:,} {type} vertices (such as {examples[type, False]!r}) that are not among the "
                f"{declared:,} in its source ({listed}). Usually a `key` is the wrong column. If this is right, set "
                "`transform.dangling` to create or drop."
            )
