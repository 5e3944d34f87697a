"""Placing a few edges greedily, beside the replicas that the parent snapshot has.

A task for each placement file finds the replicas of the edges' ends, so the work of placing follows the edges alone.
"""

import math
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from graphbuilder_engine.scratch import Scratch, Stored
from graphbuilder_engine.storage import Location
from graphbuilder_ops.stages.partition.greedy import place_greedily
from graphbuilder_ops.stages.partition.new_ids import NewIds
from graphbuilder_ops.stages.partition.routes import ends
from graphbuilder_ops.store.graph import Graph
from graphbuilder_ops.store.tables import read_parquet
from graphbuilder_ops.tables.arrays import run_starts, sort_order, values, whole, with_column
from graphbuilder_ops.tables.blocks import ROW, Block
from graphbuilder_ops.tables.hashing import Index, hash_pairs
from graphbuilder_ops.tables.runner import Runner


class _Found(NamedTuple):
    """In one placement file."""

    rows: Stored
    """Of its vertices among the touched ones."""
    state: Stored
    """For each, its degree and then a bit for each partition."""
    other_replicas: int
    other_vertices: int


def place_loose(
    runner: Runner, parent: Graph, new_ids: NewIds, loads: np.ndarray, limit: int, loose: list[Block]
) -> tuple[list[Block], float]:
    """The edges with their partitions, and the replication factor of the whole cut.

    That counts a replica whose last edge has just gone, so it errs on the high side.
    """
    scratch, width = runner.new_scratch(), math.ceil(len(loads) / 64) + 1
    [touched] = runner.map([loose], partial(_touched, scratch))
    files = [parent.folder / file.path for file in parent.manifest.placement_files() if file.rows]
    found = runner.map(files, partial(_find, scratch, new_ids, touched, width))
    [(blocks, replicas)] = runner.map([loose], partial(_place, runner.scratch, touched, found, width, loads, limit))
    replicas += sum(it.other_replicas for it in found)
    return blocks, replicas / max(len(touched) + sum(it.other_vertices for it in found), 1)


def _touched(scratch: Scratch, loose: list[Block]) -> Stored:
    ids = np.sort(np.concatenate([np.zeros(0, np.int32), *(ids for block in loose for ids in ends(block))]))
    return scratch.put(ids.take(run_starts(ids)))


def _find(scratch: Scratch, new_ids: NewIds, touched: Stored, width: int, file: Location) -> _Found:
    placement = read_parquet(file, ["id", "owner", "mirrors", "in_degree", "out_degree"])
    first, mirrors = placement["id"][0].as_py(), whole(placement["mirrors"])
    ids = new_ids.between(first, first + len(placement))
    degrees = (values(placement["in_degree"]) + values(placement["out_degree"])) * (ids >= 0)
    span = np.array([ids.min(initial=2**31 - 1, where=ids >= 0), ids.max()], np.int32)
    start, stop = np.searchsorted(touched.read(), span).tolist()
    rows = Index(touched.read()[start : stop + 1].astype(np.uint64)).find(ids.astype(np.uint64))
    untouched, own = (degrees > 0) & (rows < 0), np.flatnonzero((degrees > 0) & (rows >= 0))
    replicas = int((values(mirrors.value_lengths())[untouched] + 1).sum())
    mirrors, state = mirrors.take(own), np.zeros((len(own), width), np.uint64)
    holders = np.concatenate([np.arange(len(own)), values(mirrors.value_parent_indices())])
    parts = np.concatenate([values(placement["owner"])[own], values(mirrors.flatten())]).astype(np.int64)
    state[:, 0] = degrees[own]
    # A vertex has each partition once, so adding sets the bits.
    np.add.at(state.ravel(), holders * width + 1 + (parts >> 6), np.uint64(1) << (parts & 63).view(np.uint64))
    return _Found(scratch.put(rows[own] + start), scratch.put(state), replicas, int(untouched.sum()))


def _place(
    scratch: Scratch,
    touched: Stored,
    found: list[_Found],
    width: int,
    loads: np.ndarray,
    limit: int,
    loose: list[Block],
) -> tuple[list[Block], int]:
    """Also the replicas of the touched vertices."""
    tables = [block.read() for block in loose]
    src, dst, places = (
        np.concatenate([np.zeros(0, np.int64), *(_column(table, name) for table in tables)])
        for name in ("src", "dst", ROW)
    )
    numbers = Index(touched.read().astype(np.uint64)).find(np.concatenate([src, dst]).view(np.uint64))
    numbers, state = numbers.astype(np.int32, copy=False), np.zeros((len(touched), width), np.uint64)
    for it in found:
        state[it.rows.read()] = it.state.read()
    # Where the ends share no partition, the one with more loose edges gets the new replica, as it may serve those too.
    state[:, 0] += np.bincount(numbers, minlength=len(state)).astype(np.uint64) << np.uint64(32)
    order, placed = sort_order(hash_pairs(src, dst, "order"), places), np.empty(len(src), np.int32)
    sources, targets = numbers[: len(src)][order], numbers[len(src) :][order]
    place_greedily(sources, targets, state.ravel(), width, loads.copy(), limit, np.array([0, 0]), placed)
    assigned = np.empty(len(src), np.int16)
    assigned[order] = placed
    splits = np.split(assigned, np.cumsum([len(table) for table in tables]))
    blocks = [
        Block.store(scratch, with_column(table, "partition", own), block.type)
        for block, table, own in zip(loose, tables, splits, strict=False)
    ]
    return blocks, int(np.bitwise_count(state[:, 1:]).sum())


def _column(table: pa.Table, name: str) -> np.ndarray:
    return values(table[name]) if name in table.column_names else np.zeros(len(table), np.int64)
