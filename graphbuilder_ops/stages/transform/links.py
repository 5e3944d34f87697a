"""The links between vertices that `resolve` makes one: from the values that they share, and from a source of pairs."""

from collections.abc import Generator, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphbuilder_engine.base import Piece
from graphbuilder_engine.buckets import gather, range_of, scatter
from graphbuilder_engine.errors import suggest
from graphbuilder_engine.scratch import Scratch
from graphbuilder_ops.spec.deriving import Pairs
from graphbuilder_ops.stages.draft import PAIRS, Draft
from graphbuilder_ops.stages.transform.property_values import Combinations, item_type, read_properties
from graphbuilder_ops.store.findings import Resolved, SharedValue
from graphbuilder_ops.store.tables import type_name
from graphbuilder_ops.tables.arrays import values, weights, whole, with_column
from graphbuilder_ops.tables.blocks import FINGERPRINT, FLAGS, Block, total_rows
from graphbuilder_ops.tables.hashing import Index, fingerprints, group_pairs
from graphbuilder_ops.tables.joins import Lookup, Match, join
from graphbuilder_ops.tables.runner import Context, Outcome, Output

_EXAMPLES = 5
_VALUE_BYTES = 28
_MIN_PROBABILITY = 0.5
Rule = list[pa.Field]


class _Overshared(NamedTuple):
    vertices: int
    hash: int
    rule: int
    holder: int
    """The fingerprint of a vertex that has the value."""


def matching_links(context: Context, draft: Draft, type: str, found: Resolved) -> list[Block]:
    """Notes in `found` the values that match nothing."""
    rules, limit = _rules(context, draft, type), context.spec.transform.resolve[type].max_shared
    blocks = {block.shard: block for block in draft.vertices if block.type == type}
    if not rules or not blocks:
        return []
    buckets = context.scratch.task_count(total_rows(blocks.values()) * len(rules) * _VALUE_BYTES)
    emit, reduce = partial(_by_value, rules, limit, buckets), partial(_link, context.scratch, limit)
    reduced = context.shuffle(list(blocks.values()), emit, reduce, buckets).reduced
    found.overshared = sum(count for _, count, _ in reduced)
    worst = sorted((value for *_, own in reduced for value in own), reverse=True)[:_EXAMPLES]
    shards = range_of(np.array([value.holder for value in worst], np.uint64), draft.shards).tolist()
    examples = [(value, blocks[shard]) for value, shard in zip(worst, shards, strict=True)]
    found.examples = context.map(examples, partial(_spelt, rules))
    return context.collect(outcome for outcome, *_ in reduced)


def _rules(context: Context, draft: Draft, type: str) -> list[Rule]:
    properties, match = draft.vertex_types[type].properties, context.spec.transform.resolve[type].match
    path = ("transform", "resolve", type, "match")
    for name in (name for names in match for name in names):
        if name not in properties.names:
            remedy = suggest(name, properties.names) if properties.names else "List it in the type's `properties`."
            raise context.spec.error(path, f"{type} has no property {name!r}. {remedy}")
        if pa.types.is_nested(item_type(own := properties.field(name).type)):
            raise context.spec.error(path, f"{name!r} is a {type_name(own)}, which cannot be matched. Select a part.")
    return [[properties.field(name) for name in dict.fromkeys(names)] for names in match]


def _by_value(rules: list[Rule], limit: int, buckets: int, block: Block) -> Generator[Piece, None, None]:
    """A value that is over the limit in this block alone travels as one row, so a placeholder fills no task."""
    prints = values(block.read([FINGERPRINT])[FINGERPRINT])
    for number, rule in enumerate(rules):
        found = Combinations.of(read_properties(block, rule))
        groups, firsts = group_pairs(found.hashes, found.checks)
        sizes = np.bincount(groups)
        counts = (sizes <= limit).astype(np.int32)[groups]
        counts[firsts[sizes > limit]] = sizes[sizes > limit]
        rows = pa.table({"hash": found.hashes, "check": found.checks, FINGERPRINT: prints[found.rows], "count": counts})
        rows = rows if counts.all() else rows.filter(counts > 0)
        yield from scatter(rows, range_of(values(rows["hash"]), buckets), str(number))


def _link(
    scratch: Scratch, limit: int, _bucket: int, pieces: Iterator[Piece]
) -> tuple[Outcome, int, list[_Overshared]]:
    """Each vertex is linked to the first that has its value."""
    output, count, worst = Output(scratch), 0, []
    for rule, rows in gather(pieces).items():
        hashes, prints = values(rows["hash"]), values(rows[FINGERPRINT])
        groups, firsts = group_pairs(hashes, values(rows["check"]))
        sizes = np.bincount(groups, values(rows["count"]))
        leaders = prints[firsts][groups]
        linked = (sizes <= limit)[groups] & (leaders != prints)
        output.add("", pa.table({"src": prints[linked], "dst": leaders[linked]}))
        over = np.flatnonzero(sizes > limit)
        count += len(over)
        for group in over[np.lexsort((hashes[firsts[over]], sizes[over]))[-_EXAMPLES:]]:
            row = firsts[group]
            worst.append(_Overshared(int(sizes[group]), int(hashes[row]), int(rule), int(prints[row])))
    return output.finish(), count, worst


def _spelt(rules: list[Rule], example: tuple[_Overshared, Block]) -> SharedValue:
    value, block = example
    row = int(np.argmax(values(block.read([FINGERPRINT])[FINGERPRINT]) == np.uint64(value.holder)))
    own = read_properties(block, rules[value.rule]).slice(row, 1)
    found = Combinations.of(own)
    text = found.text(int(np.argmax(found.hashes == np.uint64(value.hash))))
    return SharedValue(properties=own.column_names, value=text[:80], vertices=value.vertices)


def paired_links(context: Context, draft: Draft, type: str, pairs: Pairs) -> list[Block]:
    """Takes the pairs out of the draft. One that names no vertex joins nothing, and creates none."""
    hidden = PAIRS + type
    links = [block for block in draft.edges if block.type == hidden]
    named = [block for block in draft.vertices if block.type == hidden]
    draft.edges = [block for block in draft.edges if block.type != hidden]
    draft.vertices = [block for block in draft.vertices if block.type != hidden]
    for kinds in (draft.vertex_types, draft.edge_types, draft.edge_entries):
        kinds.pop(hidden, None)
    context.report.rows_in -= total_rows(named)
    blocks = {block.shard: block for block in draft.vertices if block.type == type}
    items = [(block, blocks.get(block.shard)) for block in named]
    known = context.map(items, partial(_known, context.scratch, type, draft.salt, type in draft.undeclared))
    least = _MIN_PROBABILITY if pairs.min_probability is None else pairs.min_probability
    links = join(context, links, Lookup.of_blocks(known, draft.shards), ["src", "dst"], partial(_between_known, least))
    context.report.dropped["pair that was applied"] += total_rows(links)
    return [block.only(["src", "dst"]).model_copy(update={"type": ""}) for block in links]


def _known(scratch: Scratch, type: str, salt: int, is_declared: bool, item: tuple[Block, Block | None]) -> Block:
    """The vertex that each key of a pair stands for. An endpoint that `dangling` will drop is no vertex."""
    named, block = item[0].read([FINGERPRINT, "key"]), item[1]
    prints, exists = fingerprints(whole(named["key"]), type, salt)[0], np.zeros(len(named), bool)
    if block:
        vertices = block.read([FINGERPRINT, "key", FLAGS])
        rows = Index(values(vertices[FINGERPRINT])).find(prints)
        found = vertices.take(np.maximum(rows, 0))
        exists = values(pc.equal(found["key"], named["key"])) & ((values(found[FLAGS]) > 0) | (not is_declared))
    return Block.store(scratch, pa.table({"named": named[FINGERPRINT], "to": prints}).filter(exists), "", item[0].shard)


def _between_known(least: float, pairs: pa.Table, _type: str, match: Match, output: Output) -> pa.Table:
    likely = weights(pairs) >= least
    positions = match.positions[likely]
    pairs = output.keep(
        output.keep(pairs, likely, "pair below min_probability"), positions >= 0, "pair without a vertex"
    )
    return with_column(pairs, match.column, values(match.table["to"])[positions[positions >= 0]])
