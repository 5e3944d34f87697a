"""`auto` and `best`: a first cut from clusters, improved pass by pass.

Each step runs on all stripes of the vertices at once, and a task holds only its stripe's vertices and edges.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from graphbuilder_engine.buckets import scatter
from graphbuilder_engine.choose import open_engine
from graphbuilder_engine.scratch import Scratch
from graphbuilder_engine.settings import EngineSettings
from graphbuilder_ops.spec.partition import Partition
from graphbuilder_ops.stages.partition.clusters import enough_links
from graphbuilder_ops.stages.partition.levels import Clustering
from graphbuilder_ops.stages.partition.ranked import MOST_ROWS, Listing, send_back
from graphbuilder_ops.stages.partition.refine import FEW_PASSES, Refiner
from graphbuilder_ops.stages.partition.routes import partitions, with_answers
from graphbuilder_ops.stages.partition.stripes import stripe_bits
from graphbuilder_ops.tables.blocks import ENDS, ROW, Block, total_rows
from graphbuilder_ops.tables.runner import Runner

_BALANCE, _GROUP_BALANCE = 105, 102  # percent
_MOST_AT_ONCE = 64  # parts; time and memory grow with their number, so more are cut in two steps
_GROUPS_IN_A_TASK = 4  # a group that is this much smaller than a task is cut in one
_MOST_EXACT = 16  # parts whose counts a hasty search sends whole
_BEST_PASSES = 256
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
    shares = runner.map(grouped, partial(_by_group, runner.scratch))
    groups = [
        _Group([own[group] for own in shares if group in own], int(starts[group]), _plan_for(plan, starts, group))
        for group in sorted({group for own in shares for group in own})
    ]
    if total_rows(blocks) <= count * plan.max_task_edges // _GROUPS_IN_A_TASK:
        cut = runner.map(groups, partial(_cut_in_this_task, runner.scratch))
    else:
        cut = runner.engine.side_by_side(groups, lambda group: search_cut(runner, group.blocks, group.plan))
    answers = {group.first_part: iter(own) for group, own in zip(groups, cut, strict=True)}
    by_block = [[(first := int(starts[group]), next(answers[first])) for group in own] for own in shares]
    return runner.map(list(zip(grouped, by_block, strict=True)), partial(_with_answers, runner.scratch))


class _Group(NamedTuple):
    """A graph of its own, which is cut as the whole was."""

    blocks: list[Block]
    first_part: int
    plan: SearchPlan


def _plan_for(whole: SearchPlan, starts: np.ndarray, group: int) -> SearchPlan:
    return replace(whole, parts=int(starts[group + 1] - starts[group]), seed=(*whole.seed, group + 1))


def _by_group(scratch: Scratch, block: Block) -> dict[int, Block]:
    edges = block.read([name for name in (*ENDS, ROW) if name in block.columns])
    return {group: Block.store(scratch, own, "") for group, own, _ in scatter(edges, partitions(block))}


def _cut_in_this_task(scratch: Scratch, group: _Group) -> list[Block]:
    memory = 8 * group.plan.max_task_edges
    with open_engine(settings=EngineSettings(threads=1, shuffle_memory=memory)) as own_core:
        return search_cut(Runner(own_core, scratch, memory=memory), group.blocks, group.plan)


def _with_answers(scratch: Scratch, item: tuple[Block, list[tuple[int, Block]]]) -> Block:
    """The answers come group by group, each with its first part."""
    block, answers = item
    return with_answers(scratch, block, partitions(block), [partitions(own) + first for first, own in answers])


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
