"""`transform.resolve`: one vertex for each connected set of linked vertices."""

from collections import defaultdict
from collections.abc import Generator, Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphbuilder_engine.base import Piece
from graphbuilder_engine.buckets import gather, range_of, scatter
from graphbuilder_engine.errors import suggest
from graphbuilder_engine.scratch import Scratch
from graphbuilder_ops.stages.draft import PAIRS, Draft
from graphbuilder_ops.stages.transform.links import matching_links, paired_links
from graphbuilder_ops.store.findings import Resolved
from graphbuilder_ops.store.members import members_field
from graphbuilder_ops.store.tables import free_name
from graphbuilder_ops.tables.arrays import conform, run_starts, sort_order, values, whole, with_column
from graphbuilder_ops.tables.blocks import FINGERPRINT, FLAGS, ORDER, Block, total_rows
from graphbuilder_ops.tables.components import LABEL, components
from graphbuilder_ops.tables.hashing import Index, fingerprints, group_pairs
from graphbuilder_ops.tables.joins import Lookup, Match, by_shard, join, replaced, shuffle_to_all
from graphbuilder_ops.tables.merging import PREFERENCE, Conflict, column_rules, merge_groups, thin_vertices
from graphbuilder_ops.tables.runner import Context, Output

_BARE = pa.schema({FINGERPRINT: pa.uint64(), "key": pa.string(), FLAGS: pa.uint8()})
_HEADS, _ROWS = "heads", "rows"


class _Grouped(NamedTuple):
    heads: Block
    """The new vertices, with their members but no other property."""
    moves: Block
    """Each member's fingerprint, and its new vertex's."""
    largest: int


def resolve(context: Context, draft: Draft) -> None:
    for type, settings in context.spec.transform.resolve.items():
        if type not in draft.vertex_types:
            types = [name for name in draft.vertex_types if not name.startswith(PAIRS)]
            message = f"the data has no vertex type {type!r}. {suggest(type, types)}"
            raise context.spec.error(("transform", "resolve", type), message)
        found = context.report.notes.resolved[type] = Resolved()
        links = matching_links(context, draft, type, found)
        links += paired_links(context, draft, type, settings.pairs) if settings.pairs else []
        _merge(context, draft, type, components(context, links, draft.shards), found)


def _merge(context: Context, draft: Draft, type: str, labels: list[Block], found: Resolved) -> None:
    kind, blocks = draft.vertex_types[type], {block.shard: block for block in draft.vertices if block.type == type}
    members = members_field(free_name("members", kind.properties.names))
    items, emit = [(own, blocks[own.shard]) for own in labels], partial(_by_label, draft.shards)
    groups = context.shuffle(items, emit, partial(_group, context.scratch, members.name), draft.shards).reduced
    heads = [group.heads for group in groups]
    found.members, found.vertices = total_rows(labels), total_rows(heads)
    found.largest = max((group.largest for group in groups), default=0)
    context.report.dropped["vertex resolved into another"] += found.members - found.vertices

    moves = Lookup.of_blocks(by_shard(context, [group.moves for group in groups], draft.shards), draft.shards)
    rows = [block for block in draft.declared if block.type == type and heads and kind.properties.names]
    rows = context.rewrite(rows, partial(_with_fingerprints, draft.salt))
    rows = join(context, rows, moves, [FINGERPRINT], _of_members)
    merger = _Merger(context.scratch, blocks, moves, kind.properties, members, draft.inputs)
    send = partial(_to_shard, draft.shards, kind.properties)
    merged = shuffle_to_all(context, [*heads, *rows], send, merger, draft.shards).reduced
    draft.vertices = [block for block in draft.vertices if block.type != type] + list(filter(None, merged))
    kind.properties = kind.properties.append(members)
    _move_edges(context, draft, type, moves)


def _by_label(buckets: int, item: tuple[Block, Block]) -> Generator[Piece, None, None]:
    labels, vertices = item[0].read(), item[1].read(_BARE.names)
    members = vertices.take(Index(values(vertices[FINGERPRINT])).find(values(labels[FINGERPRINT])))
    yield from scatter(members.append_column(LABEL, labels[LABEL]), range_of(values(labels[LABEL]), buckets))


def _group(scratch: Scratch, name: str, _bucket: int, pieces: Iterator[Piece]) -> _Grouped:
    members = gather(pieces)[""]
    members = members.take(pc.sort_indices(members, [(LABEL, "ascending"), ("key", "ascending")]))
    starts, prints = run_starts(values(members[LABEL])), values(members[FINGERPRINT])
    offsets = np.append(starts, len(members)).astype(np.int32)
    heads = {
        FINGERPRINT: prints[starts],
        "key": members["key"].take(starts),
        FLAGS: np.bitwise_or.reduceat(values(members[FLAGS]), starts),
        name: pa.ListArray.from_arrays(offsets, whole(members["key"])),
    }
    moves = pa.table({FINGERPRINT: prints, "to": prints[starts].repeat(np.diff(offsets))})
    return _Grouped(
        Block.store(scratch, pa.table(heads), ""), Block.store(scratch, moves, ""), int(np.diff(offsets).max())
    )


def _with_fingerprints(salt: int, rows: pa.Table, type: str, _output: Output) -> pa.Table:
    return with_column(rows, FINGERPRINT, fingerprints(whole(rows["key"]), type, salt)[0])


def _of_members(rows: pa.Table, type: str, match: Match, output: Output) -> pa.Table:
    return replaced(rows, type, match, output).filter(match.positions >= 0)


def _rules(properties: pa.Schema, rows: pa.Table) -> dict[str, str]:
    return column_rules(properties, is_ranked=bool({ORDER, PREFERENCE} & {*rows.column_names}))


def _to_shard(shards: int, properties: pa.Schema, block: Block) -> Generator[Piece, None, None]:
    rows = block.read(sorted(block.columns))
    rows = thin_vertices(rows, _rules(properties, rows)) if block.type and len(rows) else rows
    yield from scatter(rows, range_of(values(rows[FINGERPRINT]), shards), _ROWS if block.type else _HEADS)


@dataclass(frozen=True)
class _Merger:
    """Puts a shard's new vertices in place of its members.

    Their properties come from the members' own input rows, as if all had had one key. Merging the members' merged
    values would be wrong, since those no longer say when or where each was found.
    """

    scratch: Scratch
    blocks: dict[int, Block]
    moves: Lookup
    properties: pa.Schema
    members: pa.Field
    inputs: list[str]

    def __call__(self, shard: int, pieces: Iterator[Piece]) -> Block | None:
        if not (block := self.blocks.get(shard)):
            return None
        schema, found, alone = pa.schema([*_BARE, *self.properties, self.members]), gather(pieces), block.read()
        alone = alone.filter(~self.moves.has(shard, values(alone[FINGERPRINT])))
        themselves = pa.ListArray.from_arrays(np.arange(len(alone) + 1, dtype=np.int32), whole(alone["key"]))
        parts = [with_column(alone, self.members.name, themselves)]
        if _HEADS in found:
            parts.append(self._filled(block.type, found[_HEADS], found.get(_ROWS)))
        vertices = pa.concat_tables(conform(part, schema) for part in parts).combine_chunks()
        vertices = vertices.take(sort_order(values(vertices[FINGERPRINT])))
        return Block.store(self.scratch, vertices, block.type, shard) if len(vertices) else None

    def _filled(self, type: str, heads: pa.Table, rows: pa.Table | None) -> pa.Table:
        if rows is None:
            return heads
        prints = values(rows[FINGERPRINT])
        groups, firsts = group_pairs(prints, prints)
        try:
            merged = merge_groups(rows, groups, firsts, _rules(self.properties, rows))
        except Conflict as conflict:
            keys = f"{conflict.first['key']!r} and {conflict.second['key']!r}"
            raise conflict.explained(f"The {type} that `resolve` makes of {keys}", self.inputs) from None
        places = Index(prints[firsts]).find(values(heads[FINGERPRINT]))
        merged = merged.select(self.properties.names).take(pa.array(places, mask=places < 0))
        return pa.table([*heads.columns, *merged.columns], [*heads.column_names, *merged.column_names])


def _move_edges(context: Context, draft: Draft, type: str, moves: Lookup) -> None:
    by_ends = defaultdict(list)
    for block in draft.edges:
        ends = (end for end in ("src", "dst") if type in (draft.end_types(block.type, end) or {type}))
        by_ends[tuple(ends)].append(block)
    draft.edges = by_ends.pop((), [])
    for columns, blocks in by_ends.items():
        draft.edges += join(context, blocks, moves, columns, replaced)
