"""What the methods share: the goal, the count of passes, and the step from a subspace to checked triplets."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from graphbuilder_engine.errors import GraphBuilderError
from linalg_ops.matrices.matrix import Operator
from linalg_ops.matrices.rows import RowMatrix, combination
from linalg_ops.solvers.basis import Basis

NOISE = 1e-13  # of the largest value: what rounding leaves of a residual
MAX_SPAN = 1e3  # of the wanted values, past which squaring the matrix loses the smallest


class NotConverged(GraphBuilderError):
    """The method did not reach the tolerance."""


class Triplets(NamedTuple):
    """A v = s u holds by construction, and `residuals` are the measured |A' u - s v|."""

    u: RowMatrix
    values: np.ndarray
    v: RowMatrix
    residuals: np.ndarray
    pulled: RowMatrix
    """A' U"""


@dataclass
class Problem:
    matrix: Operator
    rank: int
    tolerance: float
    max_passes: int
    rng: np.random.Generator
    cancelled: float
    block_size: int
    passes: int = 0
    steps: list[str] = field(default_factory=list)
    """The methods that ran."""

    def count_pass(self) -> None:
        if self.passes >= self.max_passes:
            raise NotConverged(
                f"The {self.rank} largest singular values did not reach the tolerance {self.tolerance:g} in "
                f"{self.passes} passes of {self.steps[-1]}. Raise max_passes or the tolerance."
            )
        self.passes += 1

    def times(self, x: RowMatrix) -> RowMatrix:
        self.count_pass()
        return self.matrix.times(x)

    def transpose_times(self, y: RowMatrix) -> RowMatrix:
        self.count_pass()
        return self.matrix.transpose_times(y)

    def left_basis(self) -> Basis:
        return Basis(self.matrix.space, self.matrix.row_cuts, self.rng)

    def right_basis(self) -> Basis:
        return Basis(self.matrix.space, self.matrix.col_cuts, self.rng)

    def allowed(self, values: np.ndarray) -> np.ndarray:
        """The residual that each value may have."""
        return np.maximum(self.tolerance * values, NOISE * max(values[0], self.cancelled))

    def is_solved(self, found: Triplets) -> bool:
        return bool((found.residuals <= self.allowed(found.values))[: self.rank].all())

    def spans_too_much(self, values: np.ndarray) -> bool:
        """Whether A'A would lose the smallest of these values, or keep it from the tolerance."""
        return bool(values[0] > values[self.rank - 1] * min(MAX_SPAN, np.sqrt(self.tolerance / 1e-15)))

    def triplets(self, subspace: RowMatrix) -> Triplets:
        """The best triplets within an orthonormal subspace, in two passes: A V = Q R, and the SVD of the small R."""
        q, _, r = self.left_basis().orthonormalize(self.times(subspace))
        left, values, right = np.linalg.svd(r)
        u, v = combination([(q, left)]), combination([(subspace, right.T)])

        def squares(index: int, pulled: np.ndarray) -> np.ndarray:
            error = v.block(index) * -values
            error += pulled
            return np.einsum("ij,ij->j", error, error)

        pulled, sums = combination([(self.transpose_times(q), left)]).persist_and(squares)
        return Triplets(u, values, v, np.sqrt(sum(sums)), pulled)
