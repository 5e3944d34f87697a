"""`auto` and `best`: a first cut from clusters, improved pass by pass.

Each step runs on all stripes of the vertices at once, and a task holds only its stripe's vertices and edges.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pyarrow as pa

from graphbuilder_engine.choose import open_engine
from graphbuilder_engine.scratch import Scratch
from graphbuilder_engine.settings import EngineSettings
from graphbuilder_ops.spec.partition import Partition
from graphbuilder_ops.stages.partition.clusters import enough_links
from graphbuilder_ops.stages.partition.levels import Clustering
from graphbuilder_ops.stages.partition.ranked import MOST_ROWS, Listing, send_back
from graphbuilder_ops.stages.partition.refine import FEW_PASSES, Refiner
from graphbuilder_ops.stages.partition.routes import partitions, shuffle_edges
from graphbuilder_ops.stages.partition.stripes import stripe_bits
from graphbuilder_ops.tables.blocks import Block, total_rows
from graphbuilder_ops.tables.runner import Runner

_BALANCE, _GROUP_BALANCE = 105, 102  # percent
_MOST_AT_ONCE = 64  # parts; time and memory grow with their number, so more are cut in two steps
_MOST_EXACT = 16  # parts whose counts a hasty search sends whole
_BEST_PASSES = 200
_MOST_AUTO_PASSES, _FREE_VISITS = 11, 1 << 23  # a small graph gets more, as they take no time
_WAVES, _HASTY_WAVES = 3, 4  # jobs of a pass; the fewer edges move at once, the less their moves undo each other
_NEAREST = 8  # of a vertex's listed neighbours, those of least degree are its links
_VISITS_PER_LINK = 48  # so that clustering takes a fixed share of the time that the passes do
_LEAST_NODES, _MOST_NODES, _LEAST_LINKS, _MOST_LINKS = 1 << 17, 1 << 20, 1 << 19, 1 << 23  # of the coarsest levels
_ROUNDS, _SPACING, _HASTY_SPACING = 2, 3, 16  # a level's rounds, and its nodes for each seed


@dataclass(frozen=True)
class SearchPlan:
    parts: int
    cap: int
    """The most edges in a part."""
    passes: int
    vertices: int
    max_task_edges: int
    max_task_vertices: int
    seed: tuple[int, ...]

    @property
    def is_hasty(self) -> bool:
        """With so few passes, clustering takes few big steps too."""
        return self.passes <= FEW_PASSES

    @classmethod
    def of(cls, settings: Partition, seed: int, vertices: int, edges: int) -> "SearchPlan":
        quick = min(max(_FREE_VISITS // edges, FEW_PASSES), _MOST_AUTO_PASSES)
        passes = settings.passes or (_BEST_PASSES if settings.method == "best" else quick)
        cap = most_edges(edges, settings.parts)
        return cls(settings.parts, cap, passes, vertices, settings.max_task_edges, settings.max_task_vertices, (seed,))


def most_edges(edges: int, parts: int, percent: int = _BALANCE) -> int:
    """What the balance limit allows one part."""
    return max(-(-edges // parts), edges * percent // (100 * parts))


def search_cut(runner: Runner, blocks: Sequence[Block], plan: SearchPlan) -> list[Block]:
    """The blocks, none of them empty, with a `partition`."""
    if plan.parts <= _MOST_AT_ONCE:
        return _cut(runner, blocks, np.ones(plan.parts, np.int64), plan)
    count = math.ceil(math.sqrt(plan.parts))
    starts = np.arange(count + 1) * plan.parts // count
    tighter = replace(plan, cap=most_edges(total_rows(blocks), plan.parts, _GROUP_BALANCE))
    grouped = _cut(runner, blocks, np.diff(starts), tighter)
    trip = shuffle_edges(runner, grouped, _to_groups, partial(_cut_group, runner.scratch, starts.tolist(), plan), count)
    return trip.send_back(runner, [partial(_joined, *result) for result in trip.results])


def _to_groups(block: Block) -> tuple[pa.Table, np.ndarray]:
    return block.read(["src", "dst"]), partitions(block)


def _cut_group(
    scratch: Scratch, starts: list[int], plan: SearchPlan, group: int, tables: Iterator[pa.Table]
) -> tuple[list[Block], int]:
    """A group is a graph of its own, which this task cuts as the engine did the whole."""
    own = replace(plan, parts=starts[group + 1] - starts[group], seed=(*plan.seed, group + 1))
    with open_engine(settings=EngineSettings(threads=1, shuffle_memory=8 * plan.max_task_edges)) as own_core:
        return search_cut(
            Runner(own_core, scratch, memory=8 * plan.max_task_edges),
            [Block.store(scratch, table, "") for table in tables],
            own,
        ), starts[group]


def _joined(blocks: list[Block], first_part: int) -> np.ndarray:
    return np.concatenate([partitions(block) for block in blocks]) + np.int16(first_part)


def _cut(runner: Runner, blocks: Sequence[Block], shares: np.ndarray, plan: SearchPlan) -> list[Block]:
    """Into len(shares) pieces, each with room for that many parts."""
    bits = stripe_bits(plan.vertices, total_rows(blocks), min(plan.max_task_vertices, MOST_ROWS), plan.max_task_edges)
    return runner.run(partial(_cut_stripes, runner, blocks, shares, plan, bits), in_one_task=bits == 0)


def _cut_stripes(
    runner: Runner, blocks: Sequence[Block], shares: np.ndarray, plan: SearchPlan, bits: int
) -> list[Block]:
    waves = (_HASTY_WAVES if plan.is_hasty else _WAVES) if bits else 1
    reach = _NEAREST // 2 if plan.is_hasty else _NEAREST
    scratches, limit = (runner.new_scratch(), runner.new_scratch()), plan.max_task_edges
    lists, level, sent = Listing(*scratches, blocks, plan.vertices, bits, reach, waves, limit).run(runner)
    del scratches  # with `level`, the second one's files go
    sketches = plan.is_hasty and len(shares) > _MOST_EXACT
    refiner = Refiner(runner.new_scratch(), lists, shares * plan.cap, plan.seed, sketches)
    totals = np.array([total_rows(blocks), sum(it.vertices for it in lists)])
    placed = _clustering(runner.new_scratch(), bits, shares, totals, plan).parts(runner, level, refiner.start)
    del level
    return send_back(runner, blocks, sent, lists, refiner.improve(runner, placed, plan.passes))


def _clustering(scratch: Scratch, bits: int, shares: np.ndarray, totals: np.ndarray, plan: SearchPlan) -> Clustering:
    budget = max(_LEAST_LINKS, int(totals[0]) * min(plan.passes, _MOST_AUTO_PASSES) // _VISITS_PER_LINK)
    nodes = min(plan.max_task_vertices, max(_LEAST_NODES, min(plan.vertices // 8, _MOST_NODES)))
    links = min(plan.max_task_edges, enough_links(budget, nodes), _MOST_LINKS)
    spacing = _HASTY_SPACING if plan.is_hasty else _SPACING
    return Clustering(scratch, bits, shares, totals, nodes, links, budget, _ROUNDS, spacing, plan.seed)
