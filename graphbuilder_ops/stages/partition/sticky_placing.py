"""Placing new edges greedily, beside the replicas that the parent snapshot has.

A vertex's state is its degree, and then a bit for each partition. The task for a range of ids puts together the states
of those that the edges touch. Each edge then takes both ends' states to the loader of its end with fewer new edges.
Loaders work side by side, each within its share of every partition's room.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from graphbuilder_engine.buckets import range_of
from graphbuilder_engine.cuts import Cuts, block_of, even_cuts
from graphbuilder_engine.scratch import Scratch, Stored, joined, read_all
from graphbuilder_engine.storage import Location
from graphbuilder_ops.spec.partition import Partition
from graphbuilder_ops.stages.partition.greedy import place_greedily
from graphbuilder_ops.stages.partition.new_ids import NewIds
from graphbuilder_ops.stages.partition.refine import apportion
from graphbuilder_ops.stages.partition.routes import ends, input_places, shuffle_edges
from graphbuilder_ops.store.graph import Graph
from graphbuilder_ops.store.tables import read_parquet
from graphbuilder_ops.tables.arrays import sort_order, values, whole
from graphbuilder_ops.tables.blocks import ENDS, ROW, Block, total_rows
from graphbuilder_ops.tables.hashing import Index, hash_pairs
from graphbuilder_ops.tables.runner import Runner
from linalg_ops.formats.vectors import as_lists, as_rows
from linalg_ops.matrices.exchange import Bundle, Mirrors, collect, mirrored_places
from linalg_ops.matrices.renumbering import renumber

_LOADER_WORDS = 1 << 21  # of its edges' sources' states; with up to 64 partitions, that is a million edges
_LEAST_LOADED = 1 << 17  # edges, so that thousands of partitions do not make for tiny loaders
_HUB_SHARE = 4  # a vertex with over this fraction of a loader's edges is shared among all
_STATES = ("_src_state", "_dst_state")
_LOOSE_DEGREE_AT = np.uint64(32)


class _Ends(NamedTuple):
    """The distinct ends of some edges, and a row of values for each."""

    mirrors: Mirrors
    rows: Stored


class _Found(NamedTuple):
    """In one placement file."""

    states: dict[int, tuple[Stored, Stored]]
    """By range: the places of its vertices among the touched ones, and their states."""
    other_replicas: int
    other_vertices: int


def place_loose(
    runner: Runner,
    settings: Partition,
    parent: Graph,
    new_ids: NewIds,
    vertices: int,
    loads: np.ndarray,
    limit: int,
    loose: list[Block],
) -> tuple[list[Block], float]:
    """The edges with their partitions, and the replication factor of the whole cut.

    That counts a replica whose last edge has just gone, so it errs on the high side.
    """
    width, loose = math.ceil(len(loads) / 64) + 1, [block for block in loose if block.rows]
    wanted = max(_LOADER_WORDS // width, _LEAST_LOADED)
    size = max(min(settings.max_task_edges, settings.max_task_vertices // 2, wanted), 1)
    cuts = even_cuts(vertices, math.ceil(total_rows(loose) / size))
    work, count = _Placing(runner.new_scratch(), cuts, width, size // _HUB_SHARE), len(cuts) - 1
    asked, touched = runner.map_then(loose, work.ask, count, work.touch)
    files = [parent.folder / file.path for file in parent.manifest.placement_files() if file.rows]
    find, offer = partial(work.find, new_ids, touched), partial(work.offer, asked)
    found, offered = runner.map_then(files, find, count, offer)
    trip = shuffle_edges(runner, loose, partial(work.route, asked, offered), work.receive, count)
    loaders = list(zip(trip.results, _rooms(limit - loads, [own.rows for own in trip.results]), strict=True))
    placed, replicas = runner.map_then(loaders, partial(work.place, limit), count, work.count_replicas)
    factor = (sum(replicas) + sum(it.other_replicas for it in found)) / max(
        sum(map(len, touched)) + sum(it.other_vertices for it in found), 1
    )
    return trip.send_back(runner, [assigned.read for assigned, _ in placed]), factor


def _rooms(free: np.ndarray, sizes: list[int]) -> Iterator[np.ndarray]:
    """For each loader, the edges that it may put in each partition. They are enough for all of its own."""
    left = sum(sizes)
    for size in sizes:
        yield (room := apportion(int(free.sum()) * size // left, free))
        free, left = free - room, left - size


@dataclass(frozen=True)
class _Placing:
    scratch: Scratch
    cuts: Cuts
    """The ranges of today's ids. There are as many loaders."""
    width: int
    hub_edges: int

    def ask(self, block: Block) -> _Ends:
        """With the number of the block's edges at each end."""
        ids, numbers = self._numbered(*ends(block))
        return _Ends(Mirrors.of(self.scratch, ids, self.cuts), self.scratch.put(np.bincount(numbers.ravel())))

    def touch(self, asked: list[_Ends], owner: int) -> Stored:
        """The range's ids that have a loose edge."""
        return self.scratch.put(self._touched(asked, owner)[0] + self.cuts[owner])

    def find(self, new_ids: NewIds, touched: list[Stored], file: Location) -> _Found:
        placement = read_parquet(file, ["id", "owner", "mirrors", "in_degree", "out_degree"])
        first, mirrors = placement["id"][0].as_py(), whole(placement["mirrors"])
        ids = new_ids.between(first, first + len(placement))
        degrees = (values(placement["in_degree"]) + values(placement["out_degree"])) * (ids >= 0)
        untouched, found = degrees > 0, {}
        span = np.array([ids.min(initial=2**31 - 1, where=ids >= 0), ids.max()], np.int32)
        lowest, highest = block_of(span, self.cuts).tolist()
        for owner in range(lowest, highest + 1):
            start, stop = np.searchsorted(wanted := touched[owner].read(), span).tolist()
            rows = Index(wanted[start : stop + 1].astype(np.uint64)).find(ids.astype(np.uint64))
            untouched[own := np.flatnonzero((degrees > 0) & (rows >= 0))] = False
            state = self._states(degrees[own], values(placement["owner"])[own], mirrors.take(own))
            places, states = self.scratch.put_all([rows[own] + start, state])
            found[owner] = places, states
        return _Found(found, int((values(mirrors.value_lengths())[untouched] + 1).sum()), int(untouched.sum()))

    def offer(self, asked: list[_Ends], found: list[_Found], owner: int) -> Bundle:
        """The states of the range's vertices, for each block those of its ends."""
        touched, places, bounds = self._touched(asked, owner)
        state = np.zeros((len(touched), self.width), np.uint64)
        known = read_all([array for it in found for array in it.states.get(owner, ())])
        for rows, own in zip(known[::2], known[1::2], strict=True):
            state[rows] = own
        # Where the ends share no partition, the one with more loose edges gets the new replica, as it may serve those.
        counts = joined([np.zeros(0), *read_all([it.rows[it.mirrors.within(owner)] for it in asked])])
        state[:, 0] += np.bincount(places, counts, len(state)).astype(np.uint64) << _LOOSE_DEGREE_AT
        return Bundle(self.scratch.put(state.take(places, axis=0)), bounds)

    def route(self, asked: list[_Ends], offered: list[Bundle], index: int, block: Block) -> tuple[pa.Table, np.ndarray]:
        src, dst = ends(block)
        states = asked[index].mirrors.fetch(offered, index).take(self._numbered(src, dst)[1], axis=0)
        degrees = states[:, :, 0]
        lower = np.where(degrees[0] > degrees[1], dst, src)
        is_hub = degrees.min(axis=0) >> _LOOSE_DEGREE_AT > self.hub_edges
        hashes = hash_pairs(lower, is_hub * (src.astype(np.int64) + dst + input_places(block)), "loader")
        return pa.table([src, dst, *map(as_lists, states)], [*ENDS, *_STATES]), range_of(hashes, len(self.cuts) - 1)

    def receive(self, _loader: int, tables: Iterator[pa.Table]) -> Block:
        return Block.store(self.scratch, pa.concat_tables(tables), "")

    def place(self, limit: int, loader: tuple[Block, np.ndarray]) -> tuple[Stored, _Ends]:
        """The edges' partitions, and those that each end is in afterwards."""
        edges, room = loader[0].read(), loader[1]
        src, dst, *places = (values(edges[name]) for name in (*ENDS, ROW) if name in edges.column_names)
        ids, numbers = self._numbered(src, dst)
        state = np.empty((len(ids), self.width), np.uint64)
        for name, own in zip(_STATES, numbers, strict=True):
            state[own] = as_rows(edges[name])
        order = sort_order(hash_pairs(src, dst, "order"), *places)
        placed, assigned = np.empty(len(src), np.int32), np.empty(len(src), np.int16)
        sources, targets = numbers.take(order, axis=1)
        place_greedily(sources, targets, state.ravel(), self.width, limit - room, limit, np.array([0, 0]), placed)
        assigned[order] = placed
        held = _Ends(Mirrors.of(self.scratch, ids, self.cuts), self.scratch.put(state[:, 1:]))
        return self.scratch.put(assigned), held

    def count_replicas(self, placed: list[tuple[Stored, _Ends]], owner: int) -> int:
        """Of the range's touched vertices."""
        told = [it for _, it in placed]
        heard = list(collect(owner, [it.mirrors for it in told], [it.rows for it in told]))
        numbers = [places.copy() for places, _ in heard]
        count = len(renumber(self.cuts[owner + 1] - self.cuts[owner], np.zeros(0, np.int32), *numbers))
        bits = np.zeros((count, self.width - 1), np.uint64)
        for rows, (_, own) in zip(numbers, heard, strict=True):
            bits[rows] |= own
        return int(np.bitwise_count(bits).sum())

    def _numbered(self, src: np.ndarray, dst: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The distinct ids, and the places among them of the sources and of the targets."""
        numbers = np.array([src, dst], np.int32)
        return renumber(self.cuts[-1], numbers.ravel()), numbers

    def _touched(self, asked: list[_Ends], owner: int) -> tuple[np.ndarray, np.ndarray, list[int]]:
        """Their places in the range, the numbers among them of each block's ends in turn, and the blocks' bounds."""
        places, bounds = mirrored_places(owner, [it.mirrors for it in asked])
        return renumber(self.cuts[owner + 1] - self.cuts[owner], places), places, bounds

    def _states(self, degrees: np.ndarray, owners: np.ndarray, mirrors: pa.Array) -> np.ndarray:
        state = np.zeros((len(degrees), self.width), np.uint64)
        holders = np.concatenate([np.arange(len(degrees)), values(mirrors.value_parent_indices())])
        parts = np.concatenate([owners, values(mirrors.flatten())]).astype(np.int64)
        state[:, 0] = degrees
        # A vertex has each partition once, so adding sets the bits.
        np.add.at(state.ravel(), holders * self.width + 1 + (parts >> 6), np.uint64(1) << (parts & 63).view(np.uint64))
        return state
