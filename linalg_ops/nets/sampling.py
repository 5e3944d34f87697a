"""Choosing rows, and shuffling them into row blocks that are each a fair sample."""

import itertools
import math
from functools import partial

import numpy as np

from graphbuilder_engine.cuts import Cuts
from linalg_ops.formats.vectors import rows_by_index
from linalg_ops.matrices.blocks import BlockMatrix
from linalg_ops.matrices.coordinates import CoordinateMatrix, EntryBlock
from linalg_ops.matrices.rows import RowMatrix
from linalg_ops.matrices.tiles import Array, Entries


def chosen_rows(mask: RowMatrix, *matrices: RowMatrix) -> list[RowMatrix]:
    """Lazily, the rows of each matrix where the one column of `mask` is not 0. There must be some."""
    counts = mask.fold(lambda block: [int(np.count_nonzero(block))])
    filled, cuts = np.flatnonzero(counts).tolist(), (0, *itertools.accumulate(filter(None, counts)))

    def block(rows: RowMatrix, index: int) -> Array:
        return rows.block(filled[index])[np.flatnonzero(mask.block(filled[index]))]

    return [
        RowMatrix(matrix.space, cuts, matrix.shape[1], partial(block, matrix.recut(mask.row_cuts)), matrix.sparse)
        for matrix in matrices
    ]


def shuffled(rows: RowMatrix, cuts: Cuts, col_cuts: Cuts | None = None) -> RowMatrix | BlockMatrix:
    """The rows in another order, which depends only on their number. A sparse matrix is laid out on the grid.

    Row i goes to i times a stride, modulo n. A stride near the golden section spreads any run of rows evenly.
    """
    count = rows.shape[0]
    stride = next(step for step in itertools.count(int(count * 0.618034)) if math.gcd(step, count) == 1)

    def read(index: int) -> tuple[np.ndarray, Array]:
        start, stop = rows.row_cuts[index : index + 2]
        return (start * stride % count + np.arange(stop - start) * stride) % count, rows.block(index)

    def entries(index: int) -> Entries:
        places, block = read(index)
        own = Entries.of(block)
        return own._replace(rows=places[own.rows])

    if not rows.sparse:
        return rows_by_index(rows.space, rows.row_blocks, read, cuts, rows.shape[1])
    parts = [EntryBlock(partial(entries, index), 0) for index in rows.row_blocks]
    return CoordinateMatrix(rows.space, rows.shape, parts).to_grid(cuts, col_cuts or (0, rows.shape[1]))
