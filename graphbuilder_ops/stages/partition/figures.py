"""The figures of a cut that is not written as a snapshot."""

from collections.abc import Generator, Iterator, Sequence
from functools import partial

import numpy as np

from graphbuilder_engine.base import Piece
from graphbuilder_engine.buckets import scatter
from graphbuilder_ops.stages.partition.routes import partitions
from graphbuilder_ops.tables.arrays import values
from graphbuilder_ops.tables.blocks import Block
from graphbuilder_ops.tables.runner import Runner


def replicas_and_loads(runner: Runner, blocks: Sequence[Block], vertices: int, parts: int) -> tuple[int, list[int]]:
    """The number of replicas in all, and the edges of each partition that has any."""
    found = runner.shuffle(blocks, _by_partition, partial(_tally, vertices), parts).reduced
    return sum(replicas for replicas, _ in found), [edges for _, edges in found]


def _by_partition(block: Block) -> Generator[Piece, None, None]:
    yield from scatter(block.read(["src", "dst"]), partitions(block))


def _tally(vertices: int, _part: int, pieces: Iterator[Piece]) -> tuple[int, int]:
    held, edges = np.zeros(vertices, bool), 0
    for piece in pieces:
        edges += len(piece.table)
        for ids in piece.table.columns:
            held[values(ids)] = True
    return int(np.count_nonzero(held)), edges
