"""Choosing a method, and grouping the edges by the partition that it gives them."""

import math
from collections.abc import Callable, Generator, Iterator
from functools import partial
from itertools import pairwise

import numpy as np
import pyarrow as pa

from graphbuilder_engine.base import Piece
from graphbuilder_ops.stages.arrays import gather, range_of, run_starts, scatter, sort_order, values, with_column
from graphbuilder_ops.stages.draft import ROW, Block, Context, Draft, Outcome, Output, Scratch, total_rows
from graphbuilder_ops.stages.hashing import hash_pairs
from graphbuilder_ops.stages.keyed import edge_buckets
from graphbuilder_ops.stages.partition.greedy import greedy_cut
from graphbuilder_ops.stages.partition.hashed import grid_cut, random_cut

_HASHED = {"random": random_cut, "grid": grid_cut}
Assign = Callable[[pa.Table], np.ndarray]


def partition(context: Context, draft: Draft) -> Draft:
    """Leaves blocks sorted by (partition, src, dst), with parallel edges in input order."""
    settings, seed = context.spec.partition, context.spec.seed
    edges, vertices = total_rows(draft.edges), total_rows(draft.vertices)
    loaders, method = math.ceil(edges / settings.max_task_edges), settings.method
    if method == "auto":
        method = "greedy" if loaders <= 1 else "oblivious"
    if method == "greedy" and loaders > 1:
        raise context.spec.error(
            ("partition", "method"),
            f"greedy cuts all {edges:,} edges in one task, and partition.max_task_edges is "
            f"{settings.max_task_edges:,}. Raise that, or use auto.",
        )
    blocks, buckets = draft.edges, edge_buckets(context, draft.edges)
    if method in _HASHED:
        assign: Assign = partial(_by_hash, _HASHED[method], settings.parts, seed)
    else:
        loaders = 1 if method == "greedy" else max(loaders, settings.loaders)
        emit, load = partial(_to_loaders, loaders, seed), partial(_load, context.scratch, settings.parts, loaders, seed)
        blocks, assign = context.collect(context.engine.shuffle(blocks, emit, load, loaders)[1]), _as_assigned
    emit = partial(_to_partitions, assign, settings.parts, buckets, vertices)
    draft.edges = context.collect(context.engine.shuffle(blocks, emit, partial(_sort, context.scratch), buckets)[1])
    context.discard(blocks)
    context.report.notes["method"] = method
    return draft


def _by_hash(cut: Callable[..., np.ndarray], parts: int, seed: int, edges: pa.Table) -> np.ndarray:
    return cut(values(edges["src"]), values(edges["dst"]), parts, seed)


def _as_assigned(edges: pa.Table) -> np.ndarray:
    return values(edges["partition"])


def _to_loaders(loaders: int, seed: int, block: Block) -> Generator[Piece, None, None]:
    edges = block.read()
    hashes = hash_pairs(values(edges["src"]), values(edges["dst"]), ("loader", seed))
    yield from scatter(edges, range_of(hashes, loaders), block.type)


def _load(scratch: Scratch, parts: int, loaders: int, seed: int, loader: int, pieces: Iterator[Piece]) -> Outcome:
    """Cut a loader's edges, taken in an order that is random but follows from the edges and the seed alone."""
    tables = gather(pieces)
    src, dst = (np.concatenate([values(edges[end]) for edges in tables.values()]) for end in ("src", "dst"))
    places = None
    if any(ROW in edges.column_names for edges in tables.values()):
        rows = [values(it[ROW]) if ROW in it.column_names else np.zeros(len(it), np.int64) for it in tables.values()]
        places = np.concatenate(rows)
    order = sort_order(hash_pairs(src, dst, ("order", seed)), places)
    assigned = np.empty(len(src), np.int16)
    assigned[order] = greedy_cut(src[order], dst[order], parts, first_part=loader * parts // loaders)
    output, start = Output(scratch), 0
    for type, edges in tables.items():
        edges = with_column(edges, "partition", assigned[start : start + len(edges)])
        start += len(edges)
        step = max(1, len(edges) * scratch.task_bytes // (2 * edges.nbytes))
        for offset in range(0, len(edges), step):
            output.add(type, edges.slice(offset, step))
    return output.finish()


def _to_partitions(
    assign: Assign, parts: int, buckets: int, vertices: int, block: Block
) -> Generator[Piece, None, None]:
    edges = block.read()
    assigned = assign(edges).astype(np.int16, copy=False)
    if buckets <= parts:
        targets = (np.arange(parts, dtype=np.int32) * buckets // parts)[assigned]
    else:  # a partition too big for one task is cut into ranges of src
        ranges = math.ceil(buckets / parts)
        targets = assigned.astype(np.int64) * ranges + values(edges["src"]).astype(np.int64) * ranges // vertices
    yield from scatter(with_column(edges, "partition", assigned), targets, block.type)


def _sort(scratch: Scratch, _bucket: int, pieces: Iterator[Piece]) -> Outcome:
    outcome = Outcome()
    for type, edges in gather(pieces).items():
        src, dst, assigned = (values(edges[name]) for name in ("src", "dst", "partition"))
        keys = src.astype(np.uint64)
        keys <<= np.uint64(int(dst.max()).bit_length())
        keys |= dst.view(np.uint32)
        order = sort_order(keys, values(edges[ROW]) if ROW in edges.column_names else None)
        if assigned.min() < assigned.max():
            order = order[np.argsort(assigned[order], kind="stable")]
        outcome.blocks.append(scratch.put(edges.drop_columns([ROW] * (ROW in edges.column_names)).take(order), type))
    return outcome


def by_partition(edges: pa.Table) -> Iterator[tuple[int, pa.Table]]:
    """The partitions in one of this stage's blocks."""
    assigned = values(edges["partition"])
    bounds = [*run_starts(assigned).tolist(), len(edges)]
    for start, end in pairwise(bounds):
        yield int(assigned[start]), edges.slice(start, end - start)
