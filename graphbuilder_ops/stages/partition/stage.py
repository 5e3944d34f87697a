"""Choosing a method, and giving each edge its partition. Properties are neither read nor moved."""

import math
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import pyarrow as pa

from graphbuilder_engine.buckets import range_of
from graphbuilder_engine.scratch import Scratch
from graphbuilder_ops.spec.model import CutSpec
from graphbuilder_ops.spec.partition import Partition
from graphbuilder_ops.stages.draft import Draft
from graphbuilder_ops.stages.partition.floods import around_floods
from graphbuilder_ops.stages.partition.greedy import greedy_cut
from graphbuilder_ops.stages.partition.hashed import grid_cut, random_cut
from graphbuilder_ops.stages.partition.routes import ends, partitions, shuffle_edges, with_partitions
from graphbuilder_ops.stages.partition.search import SearchPlan, search_cut
from graphbuilder_ops.tables.arrays import sort_order, values
from graphbuilder_ops.tables.blocks import Block, total_rows
from graphbuilder_ops.tables.hashing import hash_pairs
from graphbuilder_ops.tables.runner import Runner

_HASHED = {"random": random_cut, "grid": grid_cut}


def partition(context: Runner, spec: CutSpec, draft: Draft) -> Draft:
    settings, seed, edges = spec.partition, spec.seed, total_rows(draft.edges)
    method = settings.method
    if reason := obstacle(settings, edges):
        raise spec.error(("partition", "method"), f"{reason}. Raise that, or use auto.")
    blocks = sorted((block for block in draft.edges if block.rows), key=lambda block: block.type)
    if method in _HASHED or settings.parts == 1 or not edges:
        cut = partial(_by_hash, context.scratch, _HASHED.get(method, grid_cut), settings.parts, seed)
        draft.edges = context.map(blocks, cut)
    else:
        is_search = method in ("auto", "best")
        by_method = partial(_by_search, total_rows(draft.vertices)) if is_search else _by_loaders
        draft.edges = around_floods(context, blocks, settings, partial(by_method, context, settings, seed))
    context.report.notes.method = method
    return draft


def obstacle(settings: Partition, edges: int) -> str | None:
    """Why the method cannot cut a graph of this size, if it cannot."""
    if settings.method == "greedy" and edges > (limit := settings.max_task_edges):
        return f"greedy cuts all {edges:,} edges in one task, and partition.max_task_edges is {limit:,}"
    return None


def _by_hash(scratch: Scratch, cut: Callable[..., np.ndarray], parts: int, seed: int, block: Block) -> Block:
    return with_partitions(scratch, block, cut(*ends(block), parts, seed))


def _by_search(vertices: int, context: Runner, settings: Partition, seed: int, blocks: list[Block]) -> list[Block]:
    plan = SearchPlan.of(settings, seed, vertices, total_rows(blocks))
    context.report.notes.passes = plan.passes
    return search_cut(context, blocks, plan)


def _by_loaders(context: Runner, settings: Partition, seed: int, blocks: list[Block]) -> list[Block]:
    needed = math.ceil(total_rows(blocks) / settings.max_task_edges)
    count = 1 if settings.method == "greedy" else max(needed, settings.loaders)
    load = partial(_load, context.scratch, count, settings.parts, seed)
    trip = shuffle_edges(context, blocks, partial(_to_loaders, count, seed), load, count)
    return trip.send_back(context, [partial(partitions, answer) for answer in trip.results])


def _to_loaders(count: int, seed: int, _index: int, block: Block) -> tuple[pa.Table, np.ndarray]:
    src, dst = ends(block)
    loaders = range_of(hash_pairs(src, dst, ("loader", seed)), count) if count > 1 else np.zeros(len(src), np.int32)
    return pa.table({"src": src, "dst": dst}), loaders


def _load(scratch: Scratch, count: int, parts: int, seed: int, loader: int, tables: Iterator[pa.Table]) -> Block:
    """Edges are taken in an order that is random, but follows from the edges and the seed alone."""
    src, dst, *places = map(values, pa.concat_tables(tables).columns)
    order = sort_order(hash_pairs(src, dst, ("order", seed)), *places)
    assigned = np.empty(len(src), np.int16)
    assigned[order] = greedy_cut(src[order], dst[order], parts, loader * parts // count)
    return Block.store(scratch, pa.table({"partition": assigned}), "", loader)
