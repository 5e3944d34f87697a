"""The figures of a cut that is not written as a snapshot."""

from collections.abc import Generator, Iterator, Sequence
from functools import partial

import numpy as np

from graphbuilder_engine.base import Engine, Piece
from graphbuilder_ops.stages.arrays import scatter, values
from graphbuilder_ops.stages.draft import Block
from graphbuilder_ops.stages.partition.routes import partitions


def replicas_and_loads(engine: Engine, blocks: Sequence[Block], vertices: int, parts: int) -> tuple[int, list[int]]:
    """The number of replicas in all, and the edges of each partition that has any."""
    found = engine.shuffle(blocks, _by_partition, partial(_tally, vertices), parts)[1]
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
