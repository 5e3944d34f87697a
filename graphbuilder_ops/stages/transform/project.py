"""`transform.project`: edges between the vertices that share a neighbour, weighted by how many they share."""

import math
from collections import Counter
from collections.abc import Generator, Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import combinations_with_replacement, pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from graphbuilder_engine.base import Piece
from graphbuilder_engine.buckets import gather, range_of, scatter
from graphbuilder_engine.errors import suggest
from graphbuilder_engine.scratch import Scratch
from graphbuilder_ops.spec.deriving import Projection
from graphbuilder_ops.stages.draft import Draft
from graphbuilder_ops.stages.transform.duplicates import EdgeRules, merged_pieces, name_vertices, scatter_edges
from graphbuilder_ops.store.findings import Projected
from graphbuilder_ops.store.manifest import EdgeType
from graphbuilder_ops.tables.arrays import counting_up, grouped_order, values
from graphbuilder_ops.tables.blocks import FINGERPRINT, Block, total_rows
from graphbuilder_ops.tables.hashing import Index, group_pairs
from graphbuilder_ops.tables.joins import edge_buckets
from graphbuilder_ops.tables.runner import Context, Outcome, Output

_PAIR_BYTES = 16
_DISK_BYTES = 48  # for each pair, if no two are alike: in the shuffle, as an edge, and as an edge with ids
_COUNTING = EdgeRules({"weight": "sum"}, count=True)


class _Share(NamedTuple):
    """One task's rows of a block of vertices in runs, one run for each neighbour. A row pairs with those after it."""

    block: Block
    start: int
    stop: int


@dataclass
class _Neighbours:
    shares: list[_Share] = field(default_factory=list)
    degrees: Counter[int] = field(default_factory=Counter)
    skipped: int = 0
    greatest: tuple[int, int] = (0, 0)
    """The degree and the fingerprint of the one that gives the most pairs."""


def project(context: Context, draft: Draft, name: str, settings: Projection) -> list[Block]:
    """Adds the type to the draft, and gives its edges."""
    _require_types(context, draft, name, settings)
    found = _neighbours(context, draft, settings)
    pairs = _affordable_pairs(context, draft, name, found)
    buckets, shares = context.scratch.task_count(pairs * _PAIR_BYTES), [share for own in found for share in own.shares]
    emit = partial(_emit_pairs, context.scratch, name, buckets)
    reduce = partial(_count_pairs, context.scratch, settings.min_weight)
    edges = context.collect(context.shuffle(shares, emit, reduce, buckets).reduced)
    context.report.notes.projected[name] = Projected(
        pairs=pairs, edges=total_rows(edges), skipped_neighbours=sum(own.skipped for own in found)
    )
    outer = "src" if settings.via == "target" else "dst"
    types = sorted({own for type in settings.edges for own in draft.end_types(type, outer) or ()})
    endpoints = list(combinations_with_replacement(types, 2))
    draft.edge_types[name] = EdgeType(properties=pa.schema([]), directed=False, weighted=True, endpoints=endpoints)
    return edges


def _require_types(context: Context, draft: Draft, name: str, settings: Projection) -> None:
    path = ("transform", "project", name)
    if name in draft.edge_types:
        raise context.spec.error(path, f"the data has an edge type {name!r} already. Choose another name.")
    for type in settings.edges:
        if type not in draft.edge_types:
            message = f"the data has no edge type {type!r}. {suggest(type, draft.edge_types)}"
            raise context.spec.error((*path, "edges"), message)


def _neighbours(context: Context, draft: Draft, settings: Projection) -> list[_Neighbours]:
    """An undirected edge no longer says which end was its target, so there the vertex's type decides."""
    blocks, via = [block for block in draft.edges if block.type in settings.edges], settings.via
    ends = ("dst", "src") if via == "target" else ("src", "dst")
    undirected = {
        type: draft.end_types(type, ends[0]) for type in settings.edges if not draft.edge_types[type].directed
    }
    candidates = {
        type: [block.only([FINGERPRINT]) for block in draft.vertices if block.type in types]
        for type, types in undirected.items()
        if types
    }
    per_shard, limit = math.ceil(edge_buckets(context, blocks) / draft.shards), settings.max_degree or math.inf
    emit = partial(_by_neighbour, ends, set(undirected), limit, per_shard * draft.shards)
    reduce = partial(_list_neighbours, context.scratch, candidates, per_shard, limit)
    return context.shuffle(blocks, emit, reduce, per_shard * draft.shards).reduced


def _in_runs(neighbours: np.ndarray, vertices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows of the distinct pairs, with those of one neighbour together; and the size of each such run."""
    once = group_pairs(neighbours, vertices)[1]
    distinct = neighbours[once]
    groups = group_pairs(distinct, distinct)[0]
    return once[grouped_order(groups)], np.bincount(groups)


def _by_neighbour(
    ends: tuple[str, str], undirected: set[str], limit: float, buckets: int, block: Block
) -> Generator[Piece, None, None]:
    """One vertex more than the limit is enough to show that a hub is over it."""
    neighbours, vertices = map(values, block.read(list(ends)).columns)
    if block.type in undirected:
        neighbours, vertices = np.concatenate([neighbours, vertices]), np.concatenate([vertices, neighbours])
    rows, sizes = _in_runs(neighbours, vertices)
    rows = rows[counting_up(sizes) <= limit] if sizes.max(initial=0) > limit else rows
    neighbours = neighbours[rows]
    yield from scatter({"neighbour": neighbours, "vertex": vertices[rows]}, range_of(neighbours, buckets), block.type)


def _list_neighbours(
    scratch: Scratch,
    candidates: dict[str, list[Block]],
    per_shard: int,
    limit: float,
    bucket: int,
    pieces: Iterator[Piece],
) -> _Neighbours:
    by_type = gather(pieces)
    for type in by_type.keys() & candidates.keys():
        prints = [values(block.read()[0]) for block in candidates[type] if block.shard == bucket // per_shard]
        index = Index(np.concatenate([np.empty(0, np.uint64), *prints]))
        by_type[type] = by_type[type].filter(index.find(values(by_type[type]["neighbour"])) >= 0)
    neighbours, vertices = map(values, pa.concat_tables(by_type.values()).columns)
    rows, sizes = _in_runs(neighbours, vertices)
    found, pairing = _Neighbours(skipped=int(np.count_nonzero(sizes > limit))), (sizes > 1) & (sizes <= limit)
    rows, sizes = rows[pairing.repeat(sizes)], sizes[pairing]
    if not len(rows):
        return found
    later = (sizes.repeat(sizes) - 1 - counting_up(sizes)).astype(np.int32)
    block = Block.store(scratch, pa.table({"vertex": vertices[rows], "later": later}), "")
    tasks = np.cumsum(later, dtype=np.int64) // (scratch.task_bytes // (4 * _PAIR_BYTES))
    cuts = [0, *(np.flatnonzero(np.diff(tasks)) + 1).tolist(), len(rows)]
    found.shares = [_Share(block, start, stop) for start, stop in pairwise(cuts)]
    found.degrees.update(dict(zip(*(part.tolist() for part in np.unique(sizes, return_counts=True)), strict=True)))
    found.greatest = int(sizes.max()), int(neighbours[rows[later.argmax()]])
    return found


def _affordable_pairs(context: Context, draft: Draft, name: str, found: list[_Neighbours]) -> int:
    most, degrees = context.spec.transform.project[name].max_pairs, Counter[int]()
    for own in found:
        degrees.update(own.degrees)
    pairs, fitting = 0, (0, 0)
    for degree in sorted(degrees):
        pairs += degrees[degree] * math.comb(degree, 2)
        fitting = (degree, pairs) if pairs <= most else fitting
    if pairs <= most:
        return pairs
    degree, hub = max(own.greatest for own in found)
    capped = f"Set `max_degree: {fitting[0]}`, which gives {fitting[1]:,} pairs" if fitting[0] else "Set `max_degree`"
    raise context.spec.error(
        ("transform", "project", name),
        f"this would make {pairs:,} pairs and take up to {pairs * _DISK_BYTES / 1e9:,.1f} GB of disk, and `max_pairs` "
        f"allows {most:,}. {name_vertices(draft, hub)[0]} alone joins {degree:,} vertices, in "
        f"{math.comb(degree, 2):,} pairs. {capped}, or raise `max_pairs`.",
    )


def _emit_pairs(scratch: Scratch, type: str, buckets: int, share: _Share) -> Generator[Piece, None, None]:
    vertices, later = map(values, share.block.read().columns)
    later = later[share.start : share.stop]
    rows = np.arange(share.start, share.stop).repeat(later)
    one, other = vertices[rows], vertices[rows + 1 + counting_up(later)]
    pairs = pa.table({"src": np.minimum(one, other), "dst": np.maximum(one, other)})
    yield from scatter_edges(pairs, type, _COUNTING, buckets, Output(scratch))


def _count_pairs(scratch: Scratch, least: int, _bucket: int, pieces: Iterator[Piece]) -> Outcome:
    output = Output(scratch)
    for type, edges in merged_pieces(pieces, lambda _: _COUNTING, Output(scratch)):  # a repeated pair is no lost row
        output.add(type, output.keep(edges, values(edges["weight"]) >= least, "pair below min_weight"))
    return output.finish()
