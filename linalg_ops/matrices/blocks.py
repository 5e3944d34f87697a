"""BlockMatrix: a grid of dense or sparse blocks."""

import functools
import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from graphbuilder_engine.base import stop_if_cancelled
from graphbuilder_engine.cache import Packed
from graphbuilder_engine.cuts import Cuts, even_cuts, runs, spans
from graphbuilder_engine.jit.lanes import aligned_zeros
from graphbuilder_engine.workspace import Workspace
from linalg_ops.matrices.matrix import Matrix, Operator
from linalg_ops.matrices.rows import RowMatrix, two_dimensional
from linalg_ops.matrices.tiles import Array, Span, Tile, real, window

_TASK_BLOCKS = 4  # a product's task reads up to this many blocks' bytes of the matrix


class BlockMatrix(Operator):
    """Each tile fills one cell of the grid. A cell may have none, or several, which add up."""

    def __init__(self, space: Workspace, row_cuts: Cuts, col_cuts: Cuts, tiles: Sequence[Tile]) -> None:
        self.space, self.row_cuts, self.col_cuts = space, row_cuts, col_cuts
        self.tiles = [tile for tile in tiles if tile.count]
        self.shape = row_cuts[-1], col_cuts[-1]
        self.sparse = all(tile.indexes for tile in self.tiles)

    @classmethod
    def from_numpy(cls, space: Workspace, array: Any) -> "BlockMatrix":
        """A copy of a 2-D array, which may be memory-mapped."""
        array, scratch = two_dimensional(array), space.new_scratch()
        row_cuts, col_cuts = dense_grid(space, array.shape)
        tiles = [
            Tile.store(scratch, real(array[top:bottom, left:right]).copy(), top, left)
            for top, bottom in spans(row_cuts)
            for left, right in spans(col_cuts)
        ]
        return cls(space, row_cuts, col_cuts, tiles)

    @classmethod
    def from_scipy(cls, space: Workspace, array: Array) -> "BlockMatrix":
        return RowMatrix.from_scipy(space, array).to_coordinates().to_blocks()

    def window(self, rows: Span, cols: Span) -> Array:
        """A rectangle of the matrix, in the calling process."""
        return window(self.tiles, rows, cols, self.sparse)

    def recut(self, row_cuts: Cuts, col_cuts: Cuts) -> "BlockMatrix":
        """The same matrix on another grid."""
        if (row_cuts, col_cuts) == (self.row_cuts, self.col_cuts):
            return self
        if self.sparse:
            return self.to_coordinates().to_grid(row_cuts, col_cuts)
        scratch, cells = (
            self.space.new_scratch(),
            [(rows, cols) for rows in spans(row_cuts) for cols in spans(col_cuts)],
        )
        tiles = self.space.map(cells, lambda cell: Tile.store(scratch, self.window(*cell), cell[0][0], cell[1][0]))
        return BlockMatrix(self.space, row_cuts, col_cuts, tiles)

    def times(self, x: RowMatrix) -> RowMatrix:
        """A row block's task streams the row blocks of X past its tiles. Heavy row blocks are first shared among tasks.

        A sparse matrix keeps vectors that are stored as float32 so, which halves the bytes that a pass moves.
        """
        dtype = x.stored_type if self.sparse else np.float64
        read, width, cuts = x.recut(self.col_cuts).block, x.shape[1], self.row_cuts
        block_at = {left: index for index, left in enumerate(self.col_cuts[:-1])}

        def product(index: int, tiles: Sequence[Tile]) -> np.ndarray:
            out = aligned_zeros((cuts[index + 1] - cuts[index], width), dtype)
            for tile in tiles:
                stop_if_cancelled()
                tile.add_times(out, read(block_at[tile.left]))
            return out

        splits = self._splits
        if all(len(own) == 1 for own in splits):
            packed = self._packed
            return RowMatrix(self.space, cuts, width, lambda index: product(index, packed[index].get()))
        scratch, tasks = self.space.new_scratch(), [(index, tiles) for index, own in enumerate(splits) for tiles in own]
        partials = iter(self.space.map(tasks, lambda task: scratch.put(product(*task))))
        terms = [[next(partials) for _ in own] for own in splits]
        return RowMatrix(self.space, cuts, width, lambda index: sum(term.read() for term in terms[index]))

    @functools.cached_property
    def _splits(self) -> list[list[list[Tile]]]:
        """For each row block, its tiles in runs that are one task's work."""
        by_top = defaultdict(list)
        for tile in self.tiles:
            by_top[tile.top].append(tile)
        limit = _TASK_BLOCKS * self.space.block_bytes
        row_blocks = [by_top[top] for top in self.row_cuts[:-1]]
        return [runs(tiles, lambda tile: tile.nbytes, limit) or [[]] for tiles in row_blocks]

    @functools.cached_property
    def _packed(self) -> list[Packed[list[Tile]]]:
        """A wide grid has too many tiles for each task to unpickle them all."""
        return [Packed(own[0]) for own in self._splits]

    def operator(self, width: int = 1) -> Operator:
        longest = max(stop - start for cuts in (self.row_cuts, self.col_cuts) for start, stop in spans(cuts))
        if longest <= 2 * vector_block_rows(self.space, width):
            return self
        if self.sparse:
            return self.to_coordinates().operator(width)
        return self.recut(*dense_grid(self.space, self.shape, width))

    def transpose_times(self, y: RowMatrix) -> RowMatrix:
        return self.T.times(y)

    @property
    def magnitude(self) -> float:
        return max((tile.largest for tile in self.tiles), default=0.0)

    @property
    def nbytes(self) -> int:
        return sum(tile.nbytes for tile in self.tiles)

    @functools.cached_property
    def T(self) -> "BlockMatrix":
        return BlockMatrix(self.space, self.col_cuts, self.row_cuts, [tile.transposed() for tile in self.tiles])

    def scaled_by(self, factor: float) -> "BlockMatrix":
        return BlockMatrix(self.space, self.row_cuts, self.col_cuts, [tile.scaled(factor) for tile in self.tiles])

    def to_rows(self) -> RowMatrix:
        cuts, cols = self.row_cuts if self.sparse else self.space.cuts(self.shape[0], 8 * self.shape[1]), self.shape[1]
        return RowMatrix(self.space, cuts, cols, lambda i: self.window((cuts[i], cuts[i + 1]), (0, cols)), self.sparse)


@Matrix.to_blocks.register
def _as_blocks(matrix: Matrix) -> BlockMatrix:
    if isinstance(matrix, BlockMatrix):
        return matrix
    rows = matrix.to_rows()
    return BlockMatrix(rows.space, rows.row_cuts, rows.col_cuts, rows.persist().tiles or [])


def vector_block_rows(space: Workspace, width: int) -> int:
    """The most rows in a row block of `width` vectors."""
    return max(1, space.block_bytes // (4 * max(width, 32)))


def dense_grid(space: Workspace, shape: tuple[int, int], width: int = 1) -> tuple[Cuts, Cuts]:
    """Square blocks where the matrix has room for them, else long ones."""
    cells = space.block_bytes // 8
    side = min(
        max(math.isqrt(cells), cells // max(min(shape), 1)), max(math.isqrt(cells), vector_block_rows(space, width))
    )
    counts = [math.ceil(length / side) for length in shape]
    rows, cols = (even_cuts(length, n + n % 2 * (n > 1)) for length, n in zip(shape, counts, strict=True))
    return rows, cols
