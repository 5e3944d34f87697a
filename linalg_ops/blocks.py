"""BlockMatrix: a grid of dense or sparse blocks."""

import functools
import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from graphbuilder_engine.base import stop_if_cancelled
from linalg_ops.kernels import aligned_zeros
from linalg_ops.matrix import Operator
from linalg_ops.rows import RowMatrix, two_dimensional
from linalg_ops.tiles import Array, Span, Tile, real, window
from linalg_ops.workspace import Cuts, Workspace, even_cuts, spans

if TYPE_CHECKING:
    from linalg_ops.coordinates import CoordinateMatrix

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
        array, shelf = two_dimensional(array), space.shelf()
        row_cuts, col_cuts = dense_grid(space, array.shape)
        tiles = [
            Tile.store(shelf, real(array[top:bottom, left:right]).copy(), top, left)
            for top, bottom in spans(row_cuts)
            for left, right in spans(col_cuts)
        ]
        return cls(space, row_cuts, col_cuts, tiles)

    @classmethod
    def from_scipy(cls, space: Workspace, array: Array) -> "BlockMatrix":
        from linalg_ops.coordinates import CoordinateMatrix

        return CoordinateMatrix.from_scipy(space, array).to_blocks()

    def window(self, rows: Span, cols: Span) -> Array:
        """A rectangle of the matrix, in the calling process."""
        return window(self.tiles, rows, cols, self.sparse)

    def recut(self, row_cuts: Cuts, col_cuts: Cuts) -> "BlockMatrix":
        """The same matrix on another grid."""
        if (row_cuts, col_cuts) == (self.row_cuts, self.col_cuts):
            return self
        if self.sparse:
            return self.to_coordinates().to_grid(row_cuts, col_cuts)
        shelf, cells = self.space.shelf(), [(rows, cols) for rows in spans(row_cuts) for cols in spans(col_cuts)]
        tiles = self.space.map(cells, lambda cell: Tile.store(shelf, self.window(*cell), cell[0][0], cell[1][0]))
        return BlockMatrix(self.space, row_cuts, col_cuts, tiles)

    def times(self, x: RowMatrix) -> RowMatrix:
        """A stripe's task streams the stripes of X past its tiles. Heavy stripes are first shared among tasks.

        A sparse matrix keeps vectors that are stored as float32 so, which halves the bytes that a pass moves.
        """
        stored = x.tiles[0].values if x.tiles and self.sparse else None
        dtype = np.float32 if stored and stored.dtype == np.dtype(np.float32).str else np.float64
        read, width, cuts = x.recut(self.col_cuts).block, x.shape[1], self.row_cuts
        stripe_at = {left: index for index, left in enumerate(self.col_cuts[:-1])}

        def product(index: int, tiles: Sequence[Tile]) -> np.ndarray:
            out = aligned_zeros(cuts[index + 1] - cuts[index], width, dtype)
            for tile in tiles:
                stop_if_cancelled()
                tile.add_times(out, read(stripe_at[tile.left]))
            return out

        shares = self._shares
        if all(len(own) == 1 for own in shares):
            return RowMatrix(self.space, cuts, width, lambda index: product(index, shares[index][0]))
        shelf, tasks = self.space.shelf(), [(index, tiles) for index, own in enumerate(shares) for tiles in own]
        partials = iter(self.space.map(tasks, lambda task: shelf.put(product(*task))))
        terms = [[next(partials) for _ in own] for own in shares]
        return RowMatrix(self.space, cuts, width, lambda index: sum(term.read() for term in terms[index]))

    @functools.cached_property
    def _shares(self) -> list[list[list[Tile]]]:
        """For each stripe, its tiles in runs that are one task's work."""
        by_top = defaultdict(list)
        for tile in self.tiles:
            by_top[tile.top].append(tile)
        limit = _TASK_BLOCKS * self.space.block_bytes
        stripes = [by_top[top] for top in self.row_cuts[:-1]]
        return [runs(tiles, lambda tile: tile.nbytes, limit) or [[]] for tiles in stripes]

    def operator(self, width: int = 1) -> Operator:
        longest = max(stop - start for cuts in (self.row_cuts, self.col_cuts) for start, stop in spans(cuts))
        if longest <= 2 * vector_stripe(self.space, width):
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

    def to_blocks(self) -> "BlockMatrix":
        return self

    def to_rows(self) -> RowMatrix:
        cuts, cols = self.row_cuts if self.sparse else self.space.cuts(self.shape[0], 8 * self.shape[1]), self.shape[1]
        return RowMatrix(self.space, cuts, cols, lambda i: self.window((cuts[i], cuts[i + 1]), (0, cols)), self.sparse)

    def to_coordinates(self) -> "CoordinateMatrix":
        from linalg_ops.coordinates import CoordinateMatrix, Part

        groups = runs(self.tiles, lambda tile: 24 * tile.count, self.space.block_bytes)
        return CoordinateMatrix(self.space, self.shape, [Part.of_tiles(group) for group in groups])


def runs(items: Sequence[Any], weigh: Callable[[Any], int], limit: int) -> list[list[Any]]:
    """The items in order, in groups that weigh up to `limit` or hold one item."""
    groups: list[list[Any]] = []
    room = 0
    for item in items:
        if not groups or weigh(item) > room:
            groups.append([])
            room = limit
        groups[-1].append(item)
        room -= weigh(item)
    return groups


def vector_stripe(space: Workspace, width: int) -> int:
    """The most rows in a stripe of `width` vectors."""
    return max(1, space.block_bytes // (4 * max(width, 32)))


def dense_grid(space: Workspace, shape: tuple[int, int], width: int = 1) -> tuple[Cuts, Cuts]:
    """Square blocks where the matrix has room for them, else long ones."""
    cells = space.block_bytes // 8
    side = min(max(math.isqrt(cells), cells // max(min(shape), 1)), max(math.isqrt(cells), vector_stripe(space, width)))
    counts = [math.ceil(length / side) for length in shape]
    rows, cols = (even_cuts(length, n + n % 2 * (n > 1)) for length, n in zip(shape, counts, strict=True))
    return rows, cols
