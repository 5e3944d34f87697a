"""Matrices that are never formed: their scalings and low-rank terms are applied inside each product."""

from dataclasses import dataclass

import numpy as np
import scipy

from graphbuilder_engine.cuts import Cuts
from graphbuilder_engine.errors import GraphBuilderError
from graphbuilder_engine.workspace import Workspace
from linalg_ops.matrices.matrix import Matrix, Operator
from linalg_ops.matrices.rows import RowMatrix
from linalg_ops.matrices.tiles import Array


@dataclass(eq=False, repr=False)
class Implicit(Operator):
    """`base`, changed by stored `left` and `right`, which have a row for each of its rows and columns."""

    base: Operator
    left: RowMatrix
    right: RowMatrix
    _keeps_zeros = False

    def __post_init__(self) -> None:
        base = self.base
        self.space, self.shape, self.row_cuts, self.col_cuts = base.space, base.shape, base.row_cuts, base.col_cuts
        self.sparse = base.sparse and self._keeps_zeros
        self.left, self.right = self.left.recut(self.row_cuts).persist(), self.right.recut(self.col_cuts).persist()

    @property
    def nbytes(self) -> int:
        return self.base.nbytes + self.left.nbytes + self.right.nbytes

    def operator(self, width: int = 1) -> Operator:
        base = self.base.operator(width)
        return self if base is self.base else type(self)(base, self.left, self.right)

    @property
    def T(self) -> "Implicit":
        return type(self)(transposed(self.base), self.right, self.left)


class Scaled(Implicit):
    """diag(left) A diag(right)"""

    _keeps_zeros = True

    def times(self, x: RowMatrix) -> RowMatrix:
        *_, product = self.base.store_and_times(x.recut(self.col_cuts).map(np.multiply, self.right))
        return product.map(np.multiply, self.left)

    @property
    def magnitude(self) -> float:
        return self.left.magnitude * self.base.magnitude * self.right.magnitude

    @property
    def cancelled(self) -> float:
        return self.left.magnitude * self.base.cancelled * self.right.magnitude

    def scaled_by(self, factor: float) -> "Scaled":
        return Scaled(self.base, self.left.scaled_by(factor), self.right)

    def to_rows(self) -> RowMatrix:
        def scale(block: Array, left: np.ndarray) -> Array:
            scaled = block * left * self.right.rows(0, self.shape[1]).T
            return scipy.sparse.csr_array(scaled) if self.sparse else scaled

        return self.base.to_rows().map(scale, self.left)


class Padded(Implicit):
    """A + diag(left) diag(right), for a square and sparse A"""

    _keeps_zeros = True

    def times(self, x: RowMatrix) -> RowMatrix:
        return self.base.times(x).map(np.add, x.map(np.multiply, self.left).map(np.multiply, self.right))

    @property
    def magnitude(self) -> float:
        return max(self.base.magnitude, self.left.magnitude * self.right.magnitude)

    def scaled_by(self, factor: float) -> "Padded":
        return Padded(self.base.scaled_by(factor).operator(), self.left, self.right.scaled_by(factor))

    def to_rows(self) -> RowMatrix:
        rows = self.base.to_rows()
        cuts, diagonal = rows.row_cuts, self.left.map(np.multiply, self.right).recut(rows.row_cuts)

        def block(index: int) -> Array:
            own = rows.block(index)
            return own + scipy.sparse.diags_array(diagonal.block(index).ravel(), offsets=cuts[index], shape=own.shape)

        return RowMatrix(self.space, cuts, self.shape[1], block, sparse=True)


class Shifted(Implicit):
    """A - left right'"""

    def times(self, x: RowMatrix) -> RowMatrix:
        weights = self.right.inner(x)
        return self.base.times(x).map(lambda product, left: product - left @ weights, self.left)

    @property
    def magnitude(self) -> float:
        return max(self.base.magnitude, self.left.magnitude * self.right.magnitude)

    @property
    def cancelled(self) -> float:
        left, right = (np.sqrt(np.trace(factor.gramian())) for factor in (self.left, self.right))
        return self.base.cancelled + float(left * right)

    def scaled_by(self, factor: float) -> "Shifted":
        return Shifted(self.base.scaled_by(factor).operator(), self.left, self.right.scaled_by(factor))

    def to_rows(self) -> RowMatrix:
        rows = self.base.to_rows().densified()
        return rows.map(lambda block, left: block - left @ self.right.rows(0, self.shape[1]).T, self.left)


class _Flipped(Operator):
    """A', in the layout of A."""

    def __init__(self, base: Operator) -> None:
        self.base, self.space, self.sparse = base, base.space, base.sparse
        self.shape, self.row_cuts, self.col_cuts = base.shape[::-1], base.col_cuts, base.row_cuts

    def times(self, x: RowMatrix) -> RowMatrix:
        return self.base.transpose_times(x)

    def transpose_times(self, y: RowMatrix) -> RowMatrix:
        return self.base.times(y)

    @property
    def magnitude(self) -> float:
        return self.base.magnitude

    @property
    def cancelled(self) -> float:
        return self.base.cancelled

    @property
    def nbytes(self) -> int:
        return self.base.nbytes

    @property
    def T(self) -> Operator:
        return self.base

    def scaled_by(self, factor: float) -> Operator:
        return _Flipped(self.base.scaled_by(factor).operator())

    def to_rows(self) -> RowMatrix:
        return self.base.T.to_rows()


def transposed(matrix: Operator) -> Operator:
    return matrix.base if isinstance(matrix, _Flipped) else _Flipped(matrix)


def ones(space: Workspace, cuts: Cuts) -> RowMatrix:
    return RowMatrix.generate(space, (cuts[-1], 1), lambda start, stop: np.ones((stop - start, 1)), cuts).persist()


@Matrix.centered.register
def centered(given: Matrix) -> Shifted:
    matrix = given.operator()
    each = ones(matrix.space, matrix.row_cuts)
    return Shifted(matrix, each, matrix.transpose_times(each).scaled_by(1 / max(matrix.shape[0], 1)))


@Matrix.degree_scaled.register
def degree_scaled(given: Matrix, rows: float = -0.5, cols: float = -0.5) -> Scaled:
    matrix = given.operator()
    return Scaled(matrix, _powered_sums(matrix, rows, "row"), _powered_sums(transposed(matrix), cols, "column"))


def _powered_sums(matrix: Operator, power: float, what: str) -> RowMatrix:
    if power == 0:
        return ones(matrix.space, matrix.row_cuts)
    sums = matrix.times(ones(matrix.space, matrix.col_cuts))

    def block(index: int) -> np.ndarray:
        own = sums.block(index)
        if (own < 0).any():
            raise GraphBuilderError(
                f"Degree scaling needs sums of 0 or more, but {what} {sums.row_cuts[index] + own.argmin()} "
                f"adds up to {own.min():g}. Remove the negative weights."
            )
        return np.power(own, power, out=np.zeros_like(own), where=own > 0)

    return RowMatrix(matrix.space, sums.row_cuts, 1, block)
