"""Floods: edges with so many copies that they would fill a task. The others are cut without them.

The floods then fill up the partitions one after another, with the copies of each in input order.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from graphbuilder_engine.scratch import Scratch
from graphbuilder_ops.spec.partition import Partition
from graphbuilder_ops.stages.partition.refine import apportion
from graphbuilder_ops.stages.partition.routes import partitions, with_partitions
from graphbuilder_ops.stages.partition.search import most_edges
from graphbuilder_ops.tables.arrays import edge_pairs, values
from graphbuilder_ops.tables.blocks import ENDS, ROW, Block, total_rows
from graphbuilder_ops.tables.hashing import Index
from graphbuilder_ops.tables.ranks import Keys, cuts_at, store_keys
from graphbuilder_ops.tables.runner import Runner

_FLOODS_IN_A_TASK, _MOST_FLOODS, _LEAST_COPIES = 64, 4096, 1024
_SAMPLED, _SUSPECT = 64, 16  # copies of the least flood in a sample; fewer than 16 turn up once in 10^12 times
Cut = Callable[[list[Block]], list[Block]]


class _Split(NamedTuple):
    others: Block | None
    copies: Keys


def around_floods(runner: Runner, blocks: list[Block], settings: Partition, cut: Cut) -> list[Block]:
    """The blocks with a `partition`, which `cut` gives to all edges but the floods."""
    if not len(floods := _find(runner, blocks, settings.max_task_edges)):
        return cut(blocks)
    parts = settings.parts
    splits = runner.map(blocks, partial(_split, runner.scratch, runner.new_scratch(on_disk=True), floods))
    others = [split.others for split in splits if split.others]
    others = cut(others) if others else []
    loads = sum(runner.map(others, partial(_loads, parts)), np.zeros(parts, np.int64))
    room = np.maximum(most_edges(total_rows(blocks), parts) - loads, 0)
    ranks = np.append(0, np.cumsum(apportion(total_rows(blocks) - total_rows(others), room)))
    [cuts] = runner.map([[split.copies for split in splits]], partial(cuts_at, ranks=ranks))
    done = iter(others)
    items = [(block, split.others and next(done), own) for block, split, own in zip(blocks, splits, cuts, strict=True)]
    return runner.map(items, partial(_record, runner.scratch, floods))


def _find(runner: Runner, blocks: Sequence[Block], max_task_edges: int) -> np.ndarray:
    """The floods' pairs of ids, in order. A sample names suspects, and their exact counts decide."""
    least = max(max_task_edges // _FLOODS_IN_A_TASK, total_rows(blocks) // _MOST_FLOODS, _LEAST_COPIES)
    if total_rows(blocks) <= 4 * least:
        return np.zeros(0, np.int64)
    samples = runner.map(list(enumerate(blocks)), partial(_sample, _SAMPLED / least))
    pairs, counts = np.unique(np.concatenate(samples), return_counts=True)
    if not len(suspects := pairs[counts >= _SUSPECT]):
        return suspects
    return suspects[runner.fold(blocks, partial(_count, suspects), result_bytes=suspects.nbytes) >= least]


def _sample(share: float, item: tuple[int, Block]) -> np.ndarray:
    random, block = np.random.default_rng(item[0]), item[1]
    return edge_pairs(block.read([*ENDS], rows=random.integers(block.rows, size=random.poisson(share * block.rows))))


def _numbers(floods: np.ndarray, block: Block) -> np.ndarray:
    """Each edge's place among the floods, or -1."""
    return Index(floods.view(np.uint64)).find(edge_pairs(block.read([*ENDS])).view(np.uint64))


def _count(suspects: np.ndarray, block: Block) -> np.ndarray:
    return np.bincount(_numbers(suspects, block) + 1, minlength=len(suspects) + 1)[1:]


def _copies(numbers: np.ndarray, block: Block) -> tuple[np.ndarray, np.ndarray]:
    """The rows of the floods' copies, in order, and the ROW of each."""
    rows = np.flatnonzero(numbers >= 0)
    places = values(block.read([ROW], rows=rows)[ROW]) if ROW in block.columns else np.zeros(len(rows), np.int64)
    order = np.lexsort([places, numbers.take(rows)])
    return rows.take(order), places.take(order)


def _split(scratch: Scratch, for_keys: Scratch, floods: np.ndarray, block: Block) -> _Split:
    rows, places = _copies(numbers := _numbers(floods, block), block)
    keys = store_keys(for_keys, numbers.take(rows), places)
    if len(rows) in (0, block.rows):
        return _Split(None if len(rows) else block, keys)
    others = block.read([name for name in (*ENDS, ROW) if name in block.columns], rows=np.flatnonzero(numbers < 0))
    return _Split(Block.store(scratch, others, block.type), keys)


def _loads(parts: int, block: Block) -> np.ndarray:
    return np.bincount(partitions(block), minlength=parts)


def _record(scratch: Scratch, floods: np.ndarray, item: tuple[Block, Block | None, np.ndarray]) -> Block:
    block, others, cuts = item
    numbers, assigned = _numbers(floods, block), np.empty(block.rows, np.int16)
    if others:
        assigned[numbers < 0] = partitions(others)
    assigned[_copies(numbers, block)[0]] = np.arange(len(cuts) - 1, dtype=np.int16).repeat(np.diff(cuts))
    return with_partitions(scratch, block, assigned)
