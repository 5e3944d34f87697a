"""A round trip: edges go to buckets, and each one's partition comes back to its block."""

from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from typing import Any, Generic

import numpy as np
import pyarrow as pa

from graphbuilder_engine.base import Piece, Result
from graphbuilder_engine.buckets import scatter
from graphbuilder_engine.scratch import Scratch
from graphbuilder_ops.tables.arrays import values, with_column
from graphbuilder_ops.tables.blocks import ROW, Block
from graphbuilder_ops.tables.runner import Runner

Route = Callable[[int, Block], tuple[pa.Table, np.ndarray]]
"""From a block and its number, a row for each of its edges, and that row's bucket."""
_Runs = list[tuple[int, int]]  # a bucket's edges, as (block, how many of that block's)


def ends(block: Block) -> list[np.ndarray]:
    return [values(column) for column in block.read(["src", "dst"]).columns]


def input_places(block: Block) -> np.ndarray:
    """They tell parallel edges apart. Edges that nothing else tells apart have none, and get 0."""
    return values(block.read([ROW])[ROW]) if ROW in block.columns else np.zeros(block.rows, np.int64)


def with_partitions(scratch: Scratch, block: Block, assigned: np.ndarray) -> Block:
    table = pa.table({"partition": assigned.astype(np.int16, copy=False)})
    return block.amended(scratch, table, block.bytes + table.nbytes * ("partition" not in block.columns))


def partitions(block: Block) -> np.ndarray:
    return values(block.read(["partition"])["partition"])


@dataclass(frozen=True)
class Trip(Generic[Result]):
    blocks: Sequence[Block]
    buckets: list[Block]
    """For each block, where its edges went."""
    runs: list[_Runs]
    results: list[Result]
    """Of each bucket that got edges."""

    def send_back(self, runner: Runner, answers: Sequence[Callable[[], np.ndarray]]) -> list[Block]:
        """The blocks with a `partition`. Each of `answers` gives a bucket's, in the order in which its edges came."""
        record = partial(_record, runner.scratch, self.blocks, self.buckets)
        return runner.shuffle(list(zip(answers, self.runs, strict=True)), _answer, record, len(self.blocks)).reduced


def shuffle_edges(
    runner: Runner,
    blocks: Sequence[Block],
    split: Route,
    receive: Callable[[int, Iterator[pa.Table]], Result],
    count: int,
) -> Trip[Result]:
    """`receive` gets a bucket's rows from each block in turn, with ROW, if there is one, to order parallel edges."""
    emit, reduce = partial(_send, runner.scratch, blocks, split, count), partial(_receive, receive)
    buckets, received = runner.shuffle(range(len(blocks)), emit, reduce, count)
    return Trip(blocks, buckets, [runs for runs, _ in received], [result for _, result in received])


def _send(
    scratch: Scratch, blocks: Sequence[Block], split: Route, count: int, index: int
) -> Generator[Piece, None, Block]:
    block = blocks[index]
    table, buckets = split(index, block)
    if any(ROW in other.columns for other in blocks):
        table = with_column(table, ROW, input_places(block))
    yield from scatter(table, buckets, str(index))
    return Block.store(scratch, pa.table({"bucket": buckets.astype(np.min_scalar_type(count), copy=False)}), "")


def _receive(receive: Callable[..., Any], bucket: int, pieces: Iterator[Piece]) -> tuple[_Runs, Any]:
    runs = []

    def tables() -> Iterator[pa.Table]:
        for tag, run in groupby(pieces, lambda piece: piece.tag):
            table = pa.concat_tables(piece.table for piece in run)
            runs.append((int(tag), len(table)))
            yield table

    return runs, receive(bucket, tables())


def _answer(bucket: tuple[Callable[[], np.ndarray], _Runs]) -> Generator[Piece, None, None]:
    assigned, start = pa.table({"partition": bucket[0]()}), 0
    for index, size in bucket[1]:
        yield Piece(index, assigned.slice(start, size))
        start += size


def _record(
    scratch: Scratch, blocks: Sequence[Block], buckets: list[Block], index: int, pieces: Iterator[Piece]
) -> Block:
    answers = [values(piece.table["partition"]) for piece in pieces]
    return with_answers(scratch, blocks[index], values(buckets[index].read()["bucket"]), answers)


def with_answers(scratch: Scratch, block: Block, buckets: np.ndarray, answers: list[np.ndarray]) -> Block:
    """The partitions of the block's edges come bucket by bucket, each in the block's own order."""
    assigned = np.empty(block.rows, np.int16)
    assigned[np.argsort(buckets, kind="stable")] = np.concatenate(answers)
    return with_partitions(scratch, block, assigned)
