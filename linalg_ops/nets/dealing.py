"""Choosing rows, and dealing them into stripes that are each a fair sample."""

import itertools
import math
from functools import partial

import numpy as np

from linalg_ops.blocks import BlockMatrix
from linalg_ops.coordinates import CoordinateMatrix, Part
from linalg_ops.formats.vectors import rows_by_index
from linalg_ops.rows import RowMatrix
from linalg_ops.tiles import Array, Entries
from linalg_ops.workspace import Cuts


def chosen_rows(mask: RowMatrix, *matrices: RowMatrix) -> list[RowMatrix]:
    """Lazily, the rows of each matrix where the one column of `mask` is not 0. There must be some."""
    counts = mask.fold(lambda block: [int(np.count_nonzero(block))])
    filled, cuts = np.flatnonzero(counts).tolist(), (0, *itertools.accumulate(filter(None, counts)))

    def block(rows: RowMatrix, index: int) -> Array:
        return rows.block(filled[index])[np.flatnonzero(mask.block(filled[index]))]

    return [
        RowMatrix(it.space, cuts, it.shape[1], partial(block, it.recut(mask.row_cuts)), it.sparse) for it in matrices
    ]


def dealt(rows: RowMatrix, cuts: Cuts, col_cuts: Cuts | None = None) -> RowMatrix | BlockMatrix:
    """The rows in another order, which depends only on their number. A sparse matrix is laid out on the grid.

    Row i goes to i times a stride, modulo n. A stride near the golden section spreads any run of rows evenly.
    """
    count = rows.shape[0]
    stride = next(it for it in itertools.count(int(count * 0.618034)) if math.gcd(it, count) == 1)

    def read(index: int) -> tuple[np.ndarray, Array]:
        start, stop = rows.row_cuts[index : index + 2]
        return (start * stride % count + np.arange(stop - start) * stride) % count, rows.block(index)

    def entries(index: int) -> Entries:
        places, block = read(index)
        own = Entries.of(block)
        return own._replace(rows=places[own.rows])

    if not rows.sparse:
        return rows_by_index(rows.space, rows.stripes, read, cuts, rows.shape[1])
    parts = [Part(partial(entries, index), 0) for index in rows.stripes]
    return CoordinateMatrix(rows.space, rows.shape, parts).to_grid(cuts, col_cuts or (0, rows.shape[1]))
