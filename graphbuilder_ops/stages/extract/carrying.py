"""Carrying what an earlier extraction holds over to today's inputs."""

from collections import defaultdict
from functools import partial
from itertools import accumulate, groupby

import numpy as np
import pyarrow as pa

from graphbuilder_engine.scratch import Scratch
from graphbuilder_ops.sources.accounts import Account, CachedRows, origins, with_origins
from graphbuilder_ops.tables.arrays import values, with_column
from graphbuilder_ops.tables.blocks import INPUT, PLACE_BITS, ROW, Block
from graphbuilder_ops.tables.runner import Runner

_SMALL = 16  # a block below this fraction of a task is small, and so many small ones of a type are joined


def matches(earlier: CachedRows, identities: dict[int, str | None], as_of: int) -> dict[int, int]:
    """Today's number of each earlier input that would be read just as it was."""
    today = {identity: number for number, identity in identities.items() if identity}
    return {
        number: today[account.identity]
        for number, account in earlier.accounts.items()
        if account.identity in today and account.since <= as_of < account.until
    }


def carry(runner: Runner, earlier: CachedRows, kept: dict[int, int], identities: dict[int, str | None]) -> CachedRows:
    """The accounts and rows of the `kept` inputs under their new numbers, and empty accounts for the others."""
    accounts = {number: Account(identity) for number, identity in identities.items()}
    accounts |= {new: earlier.accounts[old] for old, new in kept.items()}
    blocks = earlier.blocks if kept else []
    if any(kept.get(number) != number for number in earlier.accounts):
        numbers = np.full(max(earlier.accounts) + 1, -1)
        numbers[list(kept)] = list(kept.values())
        blocks = [block for block in runner.map(blocks, partial(_renumbered, runner.scratch, numbers)) if block]
    return CachedRows(accounts=accounts, blocks=_join_small(runner, blocks))


def _renumbered(scratch: Scratch, numbers: np.ndarray, block: Block) -> Block | None:
    """Codes stay as they are, and so do the files of all columns that need no change."""
    old = origins(block.read([INPUT]))
    new = numbers[old]
    if np.array_equal(old, new):
        return block
    if not (stays := new >= 0).any():
        return None
    changing = [name for name in block.columns if name != INPUT and (name == ROW or not stays.all())]
    table = block.model_copy(update={"codes": {}}).read([*changing, INPUT]).drop_columns(INPUT)
    if not stays.all():
        table, new = table.filter(stays), new[stays]
    places = new << PLACE_BITS
    if ROW in changing:
        table = with_column(table, ROW, values(table[ROW]) & ((1 << PLACE_BITS) - 1) | places)
    changed = Block.store(scratch, with_origins(table, places), block.type).columns
    size = block.bytes * len(new) // block.rows
    return block.model_copy(update={"columns": block.columns | changed, "rows": len(new), "bytes": size})


def _join_small(runner: Runner, blocks: list[Block]) -> list[Block]:
    """Each build adds a block, and after a year of nights every stage would pay for them all."""
    result, small, task_bytes = list[Block](), defaultdict[str, list[Block]](list), runner.scratch.task_bytes
    for block in blocks:
        (small[block.type] if block.bytes * _SMALL < task_bytes else result).append(block)
    runs = []
    for own in small.values():
        if len(own) < _SMALL:
            result += own
            continue
        ends = accumulate(block.bytes for block in own)
        by_task = groupby(zip(own, ends, strict=True), lambda pair: 2 * pair[1] // task_bytes)
        runs += [[block for block, _ in run] for _, run in by_task]
    return result + runner.map(runs, partial(_joined, runner.scratch))


def _joined(scratch: Scratch, blocks: list[Block]) -> Block:
    names = list(blocks[0].columns)
    return Block.store(scratch, pa.concat_tables(block.read(names) for block in blocks), blocks[0].type)
