"""What every distributed matrix offers, stored or implicit.

A method that makes another layout, or needs several, is a generic function. The module that has those layouts
registers its code, so no layout imports one above it.
"""

import numbers
import os
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import singledispatch
from typing import Any

import numpy as np
import pyarrow as pa

from graphbuilder_engine.cuts import Cuts
from graphbuilder_engine.errors import GraphBuilderError
from graphbuilder_engine.workspace import Workspace
from linalg_ops.matrices.tiles import Array, dense

_generic: Callable[[Callable[..., Any]], Any] = singledispatch


class Matrix(ABC):
    """An immutable matrix of float64 in a workspace."""

    __array_ufunc__ = None  # so that `array @ matrix` comes here

    space: Workspace
    shape: tuple[int, int]
    sparse: bool

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.shape[0]} x {self.shape[1]}, {'sparse' if self.sparse else 'dense'}>"

    @property
    @abstractmethod
    def T(self) -> "Matrix": ...

    @abstractmethod
    def scaled_by(self, factor: float) -> "Matrix": ...

    @abstractmethod
    def to_rows(self) -> Any: ...

    @abstractmethod
    def operator(self, width: int = 1) -> "Operator":
        """The matrix laid out for repeated products with about `width` vectors."""

    @_generic
    def to_blocks(self) -> Any:
        """As a BlockMatrix."""

    @_generic
    def to_coordinates(self) -> Any:
        """As a CoordinateMatrix."""

    def to_scipy(self) -> Array:
        """The whole matrix on the driver, as a CSR array."""
        return self.to_coordinates().to_scipy()

    def to_numpy(self) -> np.ndarray:
        """The whole matrix on the driver."""
        return dense(self.to_scipy()) if self.sparse else self.to_rows().to_numpy()

    @_generic
    def to_arrow(self) -> pa.Table:
        """The whole matrix on the driver: `row` and `vector` for a dense RowMatrix, else `row`, `col` and `value`."""

    def to_pandas(self) -> Any:
        return self.to_arrow().to_pandas()

    @_generic
    def to_spark(self, spark: Any) -> Any:
        """A DataFrame with the columns of `to_arrow()`. It reads from the workspace, so use it before that closes."""

    @_generic
    def write_parquet(self, folder: str | os.PathLike[str]) -> None:
        """Into a new or empty folder, with the columns of `to_arrow()`."""

    @_generic
    def write_matrix_market(self, file: str | os.PathLike[str]) -> None:
        """Into one file, through the driver."""

    @_generic
    def centered(self) -> Any:
        """A - 1 m', with m the columns' means. It is never formed, so a sparse matrix stays small."""

    @_generic
    def degree_scaled(self, rows: float = -0.5, cols: float = -0.5) -> Any:
        """R^rows A C^cols, with R and C the diagonals of row and column sums. An empty row or column stays zero."""

    @_generic
    def __matmul__(self, other: Any) -> Any: ...

    @_generic
    def __rmatmul__(self, other: Any) -> Any: ...

    @_generic
    def __add__(self, other: Any, factor: float = 1.0) -> Any: ...

    __radd__ = __add__

    def __sub__(self, other: Any) -> "Matrix":
        return self.__add__(other, -1.0)

    def __rsub__(self, other: Any) -> "Matrix":
        return -self + other

    def __mul__(self, factor: Any) -> "Matrix":
        return self.scaled_by(_scalar(factor))

    __rmul__ = __mul__

    def __truediv__(self, divisor: Any) -> "Matrix":
        if _scalar(divisor) == 0:
            raise GraphBuilderError("A matrix cannot be divided by 0.")
        return self * (1 / divisor)

    def __neg__(self) -> "Matrix":
        return self.scaled_by(-1.0)


class Operator(Matrix):
    """A matrix that multiplies vectors in place. Solvers need nothing else of it.

    A product is lazy, and computed again on each use: `persist()` it, or use it once.
    """

    row_cuts: Cuts
    col_cuts: Cuts

    @abstractmethod
    def times(self, x: Any) -> Any:
        """A X, in the row blocks `row_cuts`, for a dense and stored X."""

    def store_and_times(
        self, x: Any, measure: Callable[[int, Array], Any] = lambda index, block: None
    ) -> tuple[Any, list[Any], Any]:
        """As `persist_and` of a lazy X, and then A X. A layout may do both in one job."""
        stored, measured = x.persist_and(measure)
        return stored, measured, self.times(stored)

    def transpose_times(self, y: Any) -> Any:
        """A' Y, in the row blocks `col_cuts`."""
        return self.T.operator().times(y)

    @property
    @abstractmethod
    def magnitude(self) -> float:
        """About the largest entry's size."""

    @property
    @abstractmethod
    def nbytes(self) -> int:
        """What a product reads of it."""

    @property
    def cancelled(self) -> float:
        """The norm of what is subtracted inside a product. Rounding errors are relative to it too."""
        return 0.0

    def operator(self, width: int = 1) -> "Operator":
        return self


def _scalar(value: Any) -> float:
    if not isinstance(value, numbers.Real):
        raise GraphBuilderError(f"* and / take a number, not a {type(value).__name__}. For a matrix product, use @.")
    if not np.isfinite(float(value)):
        raise GraphBuilderError(f"A matrix cannot be scaled by {value}. Give a finite number.")
    return float(value)


def size(shape: tuple[int, ...]) -> str:
    return " x ".join(f"{length:,}" for length in shape)
