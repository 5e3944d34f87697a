"""RowMatrix: blocks of whole rows. Tall data, and the vectors of every iterative method."""

import operator
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import scipy

from graphbuilder_engine.base import Result
from graphbuilder_engine.cuts import Cuts, spans
from graphbuilder_engine.errors import GraphBuilderError
from graphbuilder_engine.jit.lanes import aligned_zeros
from graphbuilder_engine.scratch import Scratch, joined
from graphbuilder_engine.workspace import Workspace
from linalg_ops.matrices.kernels import add_product
from linalg_ops.matrices.matrix import Matrix, Operator, size
from linalg_ops.matrices.tiles import Array, Tile, dense, largest_finite, real, window


class RowMatrix(Operator):
    """`block(i)` gives the rows from `cuts[i]` to `cuts[i + 1]`, dense or sparse, in whichever task asks.

    Row-wise steps are lazy and fuse into the job that needs them. `persist()` computes and stores the rows.
    """

    def __init__(
        self, space: Workspace, cuts: Cuts, width: int, block: Callable[[int], Array], sparse: bool = False
    ) -> None:
        self.space, self.block, self.sparse = space, block, sparse
        self.row_cuts, self.col_cuts, self.shape = cuts, (0, width), (cuts[-1], width)
        self.tiles: list[Tile] | None = None

    @classmethod
    def of_tiles(cls, space: Workspace, cuts: Cuts, tiles: list[Tile]) -> "RowMatrix":
        """One tile for each row block."""
        width, sparse = tiles[0].shape[1], tiles[0].indexes is not None

        def block(index: int) -> Array:
            if sparse:
                return window([tiles[index]], (cuts[index], cuts[index + 1]), (0, width), sparse)
            return tiles[index].dense_part((0, tiles[index].shape[0]), (0, width))

        matrix = cls(space, cuts, width, block, sparse)
        matrix.tiles = tiles
        return matrix

    @classmethod
    def from_numpy(cls, space: Workspace, array: Any, cuts: Cuts | None = None) -> "RowMatrix":
        """A copy of a 2-D array, which may be memory-mapped."""
        array = two_dimensional(array)
        cuts, scratch = cuts or space.cuts(len(array), 8 * array.shape[1]), space.new_scratch()
        tiles = [Tile.store(scratch, real(array[start:stop]).copy(), start, 0) for start, stop in spans(cuts)]
        return cls.of_tiles(space, cuts, tiles)

    @classmethod
    def from_scipy(cls, space: Workspace, array: Array) -> "RowMatrix":
        rows, scratch = scipy.sparse.csr_array(real(two_dimensional(array))), space.new_scratch()
        cuts = space.cuts(rows.shape[0], 64 + 16 * rows.nnz / max(rows.shape[0], 1))
        return cls.of_tiles(
            space, cuts, [Tile.store(scratch, rows[start:stop], start, 0) for start, stop in spans(cuts)]
        )

    @classmethod
    def generate(
        cls, space: Workspace, shape: tuple[int, int], rows: Callable[[int, int], np.ndarray], cuts: Cuts | None = None
    ) -> "RowMatrix":
        """Lazily, the dense matrix whose rows from `start` to `stop` are `rows(start, stop)`."""
        row_blocks = cuts or space.cuts(shape[0], 8 * shape[1])

        def block(index: int) -> np.ndarray:
            start, stop = row_blocks[index : index + 2]
            if (made := real(rows(start, stop))).shape != (stop - start, shape[1]):
                wanted = size((stop - start, shape[1]))
                raise GraphBuilderError(f"rows({start}, {stop}) gave {size(made.shape)} values instead of {wanted}.")
            return made

        return cls(space, row_blocks, shape[1], block)

    @classmethod
    def random(cls, space: Workspace, cuts: Cuts, width: int, seed: int) -> "RowMatrix":
        """Lazily, normal deviates."""

        def rows(start: int, stop: int) -> np.ndarray:
            return np.random.default_rng([seed, start]).standard_normal((stop - start, width))

        return cls.generate(space, (cuts[-1], width), rows, cuts)

    @property
    def row_blocks(self) -> range:
        return range(len(self.row_cuts) - 1)

    @property
    def stored_type(self) -> type:
        """float32 if the rows are stored so, and else float64."""
        stored = self.tiles[0].values if self.tiles else None
        return np.float32 if stored and stored.dtype == np.dtype(np.float32).str else np.float64

    def map(self, function: Callable[..., Array], *others: "RowMatrix", width: int | None = None) -> "RowMatrix":
        """Lazily, `function` of each block and the same rows of the others. With `width`, the result is dense."""
        sparse = self.sparse and width is None
        width = self.shape[1] if width is None else width
        return RowMatrix(self.space, self.row_cuts, width, self._zipped(function, others), sparse)

    def fold(
        self,
        function: Callable[..., Result],
        *others: "RowMatrix",
        combine: Callable[[Result, Result], Result] = operator.add,
        result_bytes: int = 1,
    ) -> Result:
        """Run `function` on each block and the same rows of the others, and combine the results on the driver."""
        return self.space.fold(self.row_blocks, self._zipped(function, others), combine, result_bytes)

    def persist(self) -> "RowMatrix":
        return self if self.tiles else self.persist_and(lambda index, block: None)[0]

    def persist_and(
        self, measure: Callable[[int, Array], Result], scratch: Scratch | None = None
    ) -> tuple["RowMatrix", list[Result]]:
        """Store the rows, and in the same job call `measure(index, block)` on each block."""
        return persist_together([(self, measure)], scratch)[0]

    def rows(self, start: int, stop: int) -> Array:
        """These rows, in the calling process."""
        cuts = self.row_cuts
        if self.tiles:
            return window(self.tiles, (start, stop), (0, self.shape[1]), self.sparse)
        first = min(bisect_right(cuts, start), len(cuts) - 1) - 1
        indexes = range(first, max(bisect_left(cuts, stop), first + 1))
        parts = [self.block(index)[max(start - cuts[index], 0) : stop - cuts[index]] for index in indexes]
        return scipy.sparse.vstack(parts, "csr") if self.sparse else joined(parts)

    def take(self, rows: np.ndarray) -> np.ndarray:
        """These rows, whose numbers are in order, in the calling process. It reads one block at a time."""
        bounds = spans(tuple(np.searchsorted(rows, self.row_cuts)))
        parts = [
            dense(self.block(index)[rows[start:stop] - self.row_cuts[index]])
            for index, (start, stop) in enumerate(bounds)
            if start < stop
        ]
        return joined(parts or [np.empty((0, self.shape[1]))])

    def recut(self, cuts: Cuts) -> "RowMatrix":
        """The same matrix in other row blocks."""
        if cuts == self.row_cuts:
            return self
        stored = self.persist()
        return RowMatrix(self.space, cuts, self.shape[1], lambda i: stored.rows(cuts[i], cuts[i + 1]), self.sparse)

    def densified(self) -> "RowMatrix":
        if not self.sparse:
            return self
        return self.recut(self.space.cuts(self.shape[0], 8 * self.shape[1])).map(dense, width=self.shape[1])

    def inner(self, other: "RowMatrix") -> np.ndarray:
        """A' B, on the driver."""
        return self.fold(lambda a, b: dense(a.T @ b), other, result_bytes=8 * self.shape[1] * other.shape[1])

    def gramian(self) -> np.ndarray:
        """A' A, on the driver."""
        return self.fold(lambda block: dense(block.T @ block), result_bytes=8 * self.shape[1] ** 2)

    def times_local(self, factor: np.ndarray) -> "RowMatrix":
        """Lazily, A F for a small F, which every task gets."""
        largest_finite(factor)
        shared = self.space.new_scratch().put(np.array(factor))
        fitting = self.space.cuts(self.shape[0], 4 * factor.shape[1])
        rows = self.recut(fitting) if len(fitting) > 2 * len(self.row_cuts) else self
        return rows.map(lambda block: block @ shared.read(), width=factor.shape[1])

    def times(self, x: "RowMatrix") -> "RowMatrix":
        return self.map(lambda block: block @ x.rows(0, x.shape[0]), width=x.shape[1])

    def transpose_times(self, y: "RowMatrix") -> "RowMatrix":
        return RowMatrix.from_numpy(self.space, self.inner(y), self.col_cuts)

    def operator(self, width: int = 1) -> Operator:
        if self.shape[1] * max(width, 8) * 8 <= self.space.block_bytes and not self.sparse:
            return self.persist()
        return self.to_coordinates().operator(width) if self.sparse else self.to_blocks().operator(width)

    @property
    def magnitude(self) -> float:
        return max(tile.largest for tile in self.persist().tiles or [])

    @property
    def nbytes(self) -> int:
        return sum(tile.nbytes for tile in self.tiles) if self.tiles else 8 * self.shape[0] * self.shape[1]

    @property
    def T(self) -> Operator:
        return self.to_blocks().T

    def scaled_by(self, factor: float) -> "RowMatrix":
        if self.tiles:
            return RowMatrix.of_tiles(self.space, self.row_cuts, [tile.scaled(factor) for tile in self.tiles])
        return self.map(lambda block: factor * block)

    def to_rows(self) -> "RowMatrix":
        return self

    def to_numpy(self) -> np.ndarray:
        self.space.require_open()
        array = np.require(dense(self.persist().rows(0, self.shape[0])), requirements=["C", "W"])
        largest_finite(array)
        return array

    def _zipped(self, function: Callable[..., Result], others: Sequence["RowMatrix"]) -> Callable[[int], Result]:
        for other in others:
            if other.shape[0] != self.shape[0]:
                raise GraphBuilderError(f"A {size(self.shape)} and a {size(other.shape)} matrix differ in their rows.")
        blocks = [self.block, *(other.recut(self.row_cuts).block for other in others)]
        return lambda index: function(*(block(index) for block in blocks))


def persist_together(
    wanted: Sequence[tuple[RowMatrix, Callable[[int, Array], Any]]], scratch: Scratch | None = None
) -> list[tuple[RowMatrix, list[Any]]]:
    """As `persist_and` of each matrix with its measure, in one job."""
    space = wanted[0][0].space
    targets = [scratch or space.new_scratch() for _ in wanted]

    def store(task: tuple[int, int]) -> tuple[Tile, Any]:
        (index, which), (matrix, measure) = task, wanted[task[1]]
        block = matrix.block(index)
        return Tile.store(targets[which], block, matrix.row_cuts[index], 0), measure(index, block)

    tasks = sorted((index, which) for which, (matrix, _) in enumerate(wanted) for index in matrix.row_blocks)
    done, results = dict(zip(tasks, space.map(tasks, store), strict=True)), []
    for which, (matrix, _) in enumerate(wanted):
        tiles, measured = zip(*(done[index, which] for index in matrix.row_blocks), strict=True)
        results.append((RowMatrix.of_tiles(space, matrix.row_cuts, list(tiles)), list(measured)))
    return results


def distributed(space: Workspace, rows: Any) -> Matrix:
    """A matrix as it is; or a copy of a NumPy or SciPy array. A single dimension becomes a column."""
    if isinstance(rows, Matrix):
        return rows
    if scipy.sparse.issparse(rows):
        return RowMatrix.from_scipy(space, rows)
    array = np.asarray(rows)
    return RowMatrix.from_numpy(space, array[:, None] if array.ndim == 1 else array)


def combination(terms: Sequence[tuple[RowMatrix, np.ndarray]]) -> RowMatrix:
    """Lazily, the sum of X C over the terms (X, C), for dense X in the same row blocks. It reads one X at a time."""
    first, width = terms[0][0], terms[0][1].shape[1]
    cuts, used = first.row_cuts, [(x.block, np.ascontiguousarray(c)) for x, c in terms if c.any()]

    def block(index: int) -> np.ndarray:
        out = aligned_zeros((cuts[index + 1] - cuts[index], width))
        for read, coefficients in used:
            add_product(out, read(index), coefficients)
        return out

    return RowMatrix(first.space, cuts, width, block)


def two_dimensional(array: Any) -> Array:
    array = array if scipy.sparse.issparse(array) else np.asarray(array)
    if array.ndim != 2:
        raise GraphBuilderError(f"A matrix has 2 dimensions, but the array has {array.ndim}. Reshape it.")
    return array
