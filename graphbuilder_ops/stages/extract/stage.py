"""The extract stage: one shuffle, from the inputs to shards of distinct vertices."""

from collections import Counter, defaultdict
from contextlib import ExitStack

import pyarrow as pa

from graphbuilder_engine.errors import GraphBuilderError, suggest
from graphbuilder_ops.spec.model import stated
from graphbuilder_ops.stages.draft import CREATED, DECLARED, UNASKED, Context, Draft
from graphbuilder_ops.stages.extract.extractors.finish import finish, narrow_properties
from graphbuilder_ops.stages.extract.extractors.redirects import REDIRECT, add_redirect_mappings
from graphbuilder_ops.stages.extract.extractors.run import Ran, run_extractor
from graphbuilder_ops.stages.extract.mapping import MAX_TYPES
from graphbuilder_ops.stages.extract.plan import Plan, make_plan
from graphbuilder_ops.stages.extract.readers.sample import sampled
from graphbuilder_ops.stages.extract.reading import Extracted, Reader, SourceReading
from graphbuilder_ops.stages.extract.rows import is_too_many, too_many_rejected
from graphbuilder_ops.stages.extract.shares import Share, divide, number_inputs
from graphbuilder_ops.stages.extract.sources import OpenSource, open_source
from graphbuilder_ops.stages.extract.vertices import Collision, Shard, ShardMerger
from graphbuilder_ops.stages.merging import property_rules
from graphbuilder_ops.stages.reroute import reroute
from graphbuilder_ops.store.manifest import EdgeType, InputFile, VertexType

_SALTS = 8


def extract(context: Context, files: dict[str, list[InputFile]], sample: dict[str, int] | None = None) -> Draft:
    """With `sample`, only about so many rows of each source are read."""
    with ExitStack() as stack:
        sources = {
            name: open_source(context, name, files.get(name, []), stack, sample is None)
            for name in context.spec.used_sources()
        }
        ran = {name: _run(context, it, sample) for name, it in sources.items() if it.settings.extract}
        sources |= {name: source for it in ran.values() for name, source in it.sources.items()}
        plan = make_plan(context.spec, sources)
        add_redirect_mappings(plan, list(ran))
        heads = {name: sampled(sources[name].inputs, rows) for name, rows in (sample or {}).items() if name not in ran}
        for name, own in heads.items():
            sources[name].inputs = [*own]
        inputs = [(name, input) for name, source in sources.items() for input in source.inputs]
        draft, shards = _read_all(context, sources, plan, divide(context, inputs), list(ran.values()))
    narrow_properties(context, draft, sources)
    cut_short = [name for name, own in heads.items() if any(head.cut_short for head in own)]
    if cut_short := cut_short + [name for name, it in ran.items() if it.cut_short]:
        context.report.notes["sampled sources"] = cut_short
    if unmapped := {name: columns for name, source in sources.items() if (columns := source.unmapped())}:
        context.report.notes["unmapped columns"] = unmapped
    _require_few_created(context, shards)
    return draft


def _run(context: Context, records: OpenSource, sample: dict[str, int] | None) -> Ran:
    ran = run_extractor(context, records, (sample or {}).get(records.name))
    _require_readable(context, ran.results)
    _require_fields({records.name: records}, ran.results)
    return ran


def _read_all(
    context: Context, sources: dict[str, OpenSource], plan: Plan, tasks: list[list[Share]], ran: list[Ran]
) -> tuple[Draft, list[Shard]]:
    spec, inputs = context.spec, [input for source in sources.values() for input in source.inputs]
    names, count = number_inputs(inputs)[0], context.scratch.task_count(sum(input.bytes for input in inputs))
    readings = {name: SourceReading.of(source, plan.mappings[name]) for name, source in sources.items()}
    rules = {
        name: property_rules(stated(spec.vertices[name], "merge"), entry.properties)
        for name, entry in plan.vertex_entries.items()
    }
    for salt in range(_SALTS):
        reader = Reader(context.scratch, readings, spec.gates.max_rejected, count, salt)
        try:
            results, shards = context.engine.shuffle(
                tasks, reader, ShardMerger(context.scratch, salt, rules, plan.aliases, names), count
            )
            break
        except Collision:
            continue
    else:
        raise GraphBuilderError(f"Two keys had one fingerprint under each of {_SALTS} salts. Please report this.")
    for result in results:  # of an extractor's source it is the records that count, not the rows that they gave
        for name in (name for it in ran for name in it.sources):
            del result.rows[name]
    accounts = [*results, *(result for it in ran for result in it.results)]
    _require_readable(context, accounts)
    _require_fields(sources, results)
    vertex_entries = _one_entry_each("vertices", {pair for shard in shards for pair in shard.entries}, context)
    mapped = {pair for result in results for pair in result.edge_entries} - {(REDIRECT, REDIRECT)}
    edge_entries = _one_entry_each("edges", mapped, context)
    flags = sum((shard.flags for shard in shards), Counter[tuple[str, int]]())
    edges = context.collect(result.outcome for result in results)
    draft = Draft(
        vertex_types=_vertex_types(context, plan, vertex_entries, {type for type, _ in flags}),
        edge_types={
            type: EdgeType(properties=it.properties, weighted=it.weighted, keyed=it.keyed, endpoints=it.endpoints)
            for type, entry in edge_entries.items()
            for it in [plan.edge_entries[entry]]
        },
        edge_entries=edge_entries,
        vertices=[block for shard in shards for block in shard.blocks],
        edges=[block for block in edges if block.type != REDIRECT],
        shards=count,
        salt=salt,
        inputs=names,
        undeclared={},
    )
    draft.edges = reroute(context, draft, [block for shard in shards for block in shard.aliases])
    flags -= finish(context, draft, plan, flags, [block for block in edges if block.type == REDIRECT])
    draft.undeclared = {type: _count(flags, type, 0, DECLARED) for type in vertex_entries}
    declared = sum(_count(flags, type, DECLARED) for type in vertex_entries)
    context.report.rows_in = sum(result.rows.total() for result in accounts)
    context.report.notes["source rows"] = sum((result.rows for result in accounts), Counter[str]())
    context.report.dropped["duplicate vertex"] += sum(result.declared_rows for result in results) - declared
    if created := {type: count for type in vertex_entries if (count := _count(flags, type, CREATED, DECLARED))}:
        context.report.notes["created vertices"] = created
    return draft, shards


def _count(flags: Counter[tuple[str, int]], type: str, with_flags: int, without: int = 0) -> int:
    return sum(
        count for (it, bits), count in flags.items() if it == type and bits & (with_flags | without) == with_flags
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
    return {
        type: VertexType(properties=plan.vertex_entries[entries[type]].properties if type in entries else pa.schema([]))
        for type in types
    }


def _require_readable(context: Context, results: list[Extracted]) -> None:
    limit, unreadable = context.spec.gates.max_rejected, sum(result.unreadable for result in results)
    if is_too_many(unreadable, sum(result.rows.total() for result in results), limit):
        raise too_many_rejected(next(result.first_unreadable for result in results if result.first_unreadable), limit)
    if unreadable:
        context.report.notes["unreadable rows"] = unreadable


def _require_fields(sources: dict[str, OpenSource], results: list[Extracted]) -> None:
    """JSON Lines has no header, so a misspelt or renamed field shows only once every line is read."""
    filled: dict[str, set[str]] = defaultdict(set)
    for name, columns in (pair for result in results for pair in result.filled.items()):
        filled[name] |= columns
    for source in sources.values():
        present = {input.name: {*input.schema.names, *filled.get(input.name, ())} for input in source.inputs}
        anywhere = set().union(*present.values())
        for input in (input for input in source.inputs if input.name in filled):
            for column in source.needed():
                if column not in (present[input.name] if column in source.keys else anywhere):
                    remedy = suggest(column, input.schema.names)
                    raise GraphBuilderError(f"No line of {input.name} has the field {column!r}. {remedy}")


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
