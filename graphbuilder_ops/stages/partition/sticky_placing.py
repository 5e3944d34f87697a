"""Placing a few edges greedily, beside the replicas that the parent snapshot has."""

import math

import numpy as np
import pyarrow as pa

from graphbuilder_engine.scratch import Scratch
from graphbuilder_ops.stages.partition.greedy import place_greedily
from graphbuilder_ops.store.graph import Graph
from graphbuilder_ops.store.tables import read_parquet
from graphbuilder_ops.tables.arrays import sort_order, values, whole, with_column
from graphbuilder_ops.tables.blocks import ROW, Block
from graphbuilder_ops.tables.hashing import Index, group_pairs, hash_pairs


def place_loose(
    scratch: Scratch, parent: Graph, new_ids: Block, loads: np.ndarray, limit: int, loose: list[Block]
) -> tuple[list[Block], float]:
    """The edges with their partitions, and the replication factor of the whole cut.

    That counts a replica whose last edge has just gone, so it errs on the high side.
    """
    tables = [block.read() for block in loose]
    src, dst, places = (
        np.concatenate([np.zeros(0, np.int64), *(_column(table, name) for table in tables)])
        for name in ("src", "dst", ROW)
    )
    ends = np.concatenate([src, dst]).view(np.uint64)
    numbers, firsts = group_pairs(ends, ends)
    state = np.zeros((len(firsts), math.ceil(len(loads) / 64) + 1), np.uint64)
    replicas, vertices = _fill_state(state, Index(ends[firsts]), parent, values(new_ids.read()["id"]))
    # Where the ends share no partition, the one with more loose edges gets the new replica, as it may serve those too.
    state[:, 0] += np.bincount(numbers, minlength=len(state)).astype(np.uint64) << np.uint64(32)
    order, placed = sort_order(hash_pairs(src, dst, "order"), places), np.empty(len(src), np.int32)
    sources, targets = numbers[: len(src)][order], numbers[len(src) :][order]
    place_greedily(sources, targets, state.ravel(), state.shape[1], loads.copy(), limit, np.array([0, 0]), placed)
    assigned = np.empty(len(src), np.int16)
    assigned[order] = placed
    splits = np.split(assigned, np.cumsum([len(table) for table in tables]))
    blocks = [
        Block.store(scratch, with_column(table, "partition", own), block.type)
        for block, table, own in zip(loose, tables, splits, strict=False)
    ]
    return blocks, (replicas + int(np.bitwise_count(state[:, 1:]).sum())) / max(vertices + len(state), 1)


def _column(table: pa.Table, name: str) -> np.ndarray:
    return values(table[name]) if name in table.column_names else np.zeros(len(table), np.int64)


def _fill_state(state: np.ndarray, touched: Index, parent: Graph, new_ids: np.ndarray) -> tuple[int, int]:
    """Give the touched vertices their degrees and partitions. Counts the replicas of all others, and those vertices."""
    replicas = vertices = 0
    for file in parent.manifest.placement_files():
        placement = read_parquet(parent.folder / file.path)
        ids, mirrors = new_ids[values(placement["id"])], whole(placement["mirrors"])
        degrees = values(placement["in_degree"]) + values(placement["out_degree"])
        rows = np.where(degrees > 0, touched.find(ids.astype(np.uint64)), -1)
        untouched, own = (ids >= 0) & (degrees > 0) & (rows < 0), np.flatnonzero(rows >= 0)
        vertices += int(untouched.sum())
        replicas += int((values(mirrors.value_lengths())[untouched] + 1).sum())
        mirrors = mirrors.take(own)
        holders = rows[np.concatenate([own, own[values(mirrors.value_parent_indices())]])]
        parts = np.concatenate([values(placement["owner"])[own], values(mirrors.flatten())]).astype(np.uint64)
        state[rows[own], 0] = degrees[own]
        np.bitwise_or.at(state, (holders, 1 + parts // 64), np.uint64(1) << parts % np.uint64(64))
    return replicas, vertices
