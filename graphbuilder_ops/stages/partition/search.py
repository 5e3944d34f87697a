"""`auto` and `best`: a first cut from clusters, improved pass by pass.

The engine ranks and sorts the edges. One task then streams them past the vertices' state, a chunk at a time.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import accumulate
from tempfile import SpooledTemporaryFile

import numpy as np
import pyarrow as pa

from graphbuilder_engine.base import stop_if_cancelled
from graphbuilder_engine.choose import open_engine
from graphbuilder_engine.scratch import Scratch
from graphbuilder_engine.settings import EngineSettings
from graphbuilder_ops.spec.partition import Partition
from graphbuilder_ops.stages.partition.clusters import first_parts
from graphbuilder_ops.stages.partition.ranked import Chunk, Lists, column, rank_edges
from graphbuilder_ops.stages.partition.refine import Refiner
from graphbuilder_ops.stages.partition.routes import partitions, shuffle_edges
from graphbuilder_ops.tables.blocks import Block, total_rows
from graphbuilder_ops.tables.runner import Runner

_BALANCE, _GROUP_BALANCE = 105, 102  # percent
_MOST_AT_ONCE = 64  # parts; time and memory grow with their number, so more are cut in two steps
_BEST_PASSES = 200
_AUTO_PASSES, _MOST_AUTO_PASSES, _FREE_VISITS = 3, 8, 1 << 22  # a small graph gets more, as they take no time


@dataclass(frozen=True)
class SearchPlan:
    parts: int
    cap: int
    """The most edges in a part."""
    passes: int
    vertices: int
    max_task_edges: int
    seed: tuple[int, ...]

    @classmethod
    def of(cls, settings: Partition, seed: int, vertices: int, edges: int) -> "SearchPlan":
        quick = min(max(_FREE_VISITS // edges, _AUTO_PASSES), _MOST_AUTO_PASSES)
        passes = settings.passes or (_BEST_PASSES if settings.method == "best" else quick)
        cap = most_edges(edges, settings.parts)
        return cls(settings.parts, cap, passes, vertices, settings.max_task_edges, (seed,))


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
            Runner(own_core, scratch), [Block.store(scratch, table, "") for table in tables], own
        ), starts[group]


def _joined(blocks: list[Block], first_part: int) -> np.ndarray:
    return np.concatenate([partitions(block) for block in blocks]) + np.int16(first_part)


def _cut(runner: Runner, blocks: Sequence[Block], shares: np.ndarray, plan: SearchPlan) -> list[Block]:
    """Into len(shares) pieces, each with room for that many parts."""
    degrees, trip = rank_edges(runner, blocks, plan.vertices, plan.max_task_edges)
    [answers] = runner.map([trip.results], partial(_stream, runner.scratch, degrees, shares, plan))
    return trip.send_back(
        runner, [partial(Chunk.in_arrival_order, *answered) for answered in zip(trip.results, answers, strict=True)]
    )


def _stream(scratch: Scratch, by_rank: Block, shares: np.ndarray, plan: SearchPlan, chunks: list[Chunk]) -> list[Block]:
    """Each chunk's partitions. If the edges are too many to hold, each pass reads them again."""
    *starts, edges = accumulate((chunk.edges.rows for chunk in chunks), initial=0)
    readers: list[Callable[[], Lists]] = [
        cache(chunk.read) if edges <= plan.max_task_edges else chunk.read for chunk in chunks
    ]
    degrees, random = column(by_rank, "degree"), np.random.default_rng(plan.seed)
    labels = first_parts(readers, degrees, shares, plan.passes, plan.max_task_edges, random)
    refiner = Refiner(degrees, shares * plan.cap, edges)
    with SpooledTemporaryFile(plan.max_task_edges, prefix="graphbuilder-") as spool:  # a byte for each edge
        for read in readers:
            lists = read()
            refiner.add(lists, assigned := labels[lists.vertices].repeat(np.diff(lists.offsets)))
            spool.write(assigned.data)

        def recall(index: int) -> np.ndarray:
            spool.seek(starts[index])
            return np.frombuffer(spool.read(chunks[index].edges.rows), np.uint8).copy()

        for heat in refiner.heats(plan.passes):
            for index, read in enumerate(readers):
                stop_if_cancelled()
                refiner.improve(read(), assigned := recall(index), heat, random)
                spool.seek(starts[index])
                spool.write(assigned.data)
        return [Block.store(scratch, pa.table({"partition": recall(index)}), "") for index in range(len(chunks))]
