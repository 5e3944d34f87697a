"""The truncated SVD, and PCA."""

import math
import numbers
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from graphbuilder_engine.cuts import Cuts
from graphbuilder_engine.errors import GraphBuilderError, suggest
from graphbuilder_engine.scratch import Scratch, Usage
from graphbuilder_engine.workspace import Workspace
from linalg_ops.matrices.implicit import Shifted, centered, transposed
from linalg_ops.matrices.matrix import Matrix, Operator, size
from linalg_ops.matrices.rows import RowMatrix, combination, distributed
from linalg_ops.matrices.tiles import Array, Tile, dense
from linalg_ops.saving import Path, load_arrays, save_arrays
from linalg_ops.solvers.lanczos import basis_limit
from linalg_ops.solvers.methods import METHODS, oversampled
from linalg_ops.solvers.problem import NotConverged, Problem

_TIE = 1 - 1e-6  # entries this close to the largest count as equal to it, so that rounding does not decide a sign


@dataclass(frozen=True)
class SVD:
    """A is about U diag(values) V'. In each column of V, the first entry of the largest magnitude is positive."""

    u: RowMatrix
    values: np.ndarray
    """From the largest down."""
    v: RowMatrix
    residuals: np.ndarray
    """For each triplet, the larger of |A v - s u| and |A'u - s v|. A singular value lies that close to s."""
    method: str
    """The methods that ran, such as "gramian + tsqr"."""
    passes: int
    """How often the matrix was read."""
    usage: Usage


def svd(
    matrix: Matrix,
    rank: int,
    *,
    method: str = "auto",
    tolerance: float = 1e-8,
    seed: int = 0,
    start: SVD | RowMatrix | np.ndarray | None = None,
    max_passes: int = 2000,
    block_size: int | None = None,
) -> SVD:
    """The `rank` largest singular triplets, or an error: never fewer, and none unconverged.

    Each residual is at most `tolerance` times its value, or 1e-13 of the largest value. `method` is auto, gramian,
    tsqr, lanczos, arpack or randomized. `start` is an earlier result, or a guess at V. `block_size` is Lanczos's.
    """
    _check(matrix, rank, method, tolerance, seed, max_passes, block_size)
    space, operator = matrix.space, matrix.operator(rank)
    method = choose_method(method, matrix.shape, rank, tolerance)
    width = {"lanczos": basis_limit(rank, 8), "randomized": 2 * oversampled(rank)}.get(method, 3 * rank)
    fits = space.fits_one_task(operator.nbytes, operator.nbytes + 8 * width * sum(matrix.shape))
    # Narrow blocks take the least arithmetic, and wider ones the fewest passes and jobs.
    block_size = block_size or (4 if fits and rank <= 24 else 8 * min(8, math.ceil(rank / 40)))
    task = _Decomposition(operator, rank, method, tolerance, seed, _warm(operator, rank, start), max_passes, block_size)
    before, scratch = replace(space.usage), space.new_scratch()
    solved = space.run(partial(task.solve, scratch), in_one_task=fits)
    usage = replace(space.usage)
    usage.add(before, -1)
    u, v = (RowMatrix.of_tiles(space, *stored) for stored in (solved.u, solved.v))
    return SVD(u, solved.values, v, solved.residuals, solved.method, solved.passes, usage)


class _Solved(NamedTuple):
    u: tuple[Cuts, list[Tile]]
    values: np.ndarray
    v: tuple[Cuts, list[Tile]]
    residuals: np.ndarray
    method: str
    passes: int


@dataclass(frozen=True)
class _Decomposition:
    """A whole decomposition, which the driver or a single task can run."""

    matrix: Operator
    rank: int
    method: str
    tolerance: float
    seed: int
    start: RowMatrix | None
    max_passes: int
    block_size: int

    def solve(self, scratch: Scratch) -> _Solved:
        matrix, rank, start = self.matrix, self.rank, self.start
        # The methods take up to the fourth power of an entry.
        if not math.isfinite(magnitude := matrix.magnitude):
            raise GraphBuilderError("The matrix has entries too large for 64-bit numbers. Scale it down.")
        scale = 1.0 if not magnitude or 1e-30 < magnitude < 1e30 else 2.0 ** min(-math.frexp(magnitude)[1], 1000)
        matrix = matrix if scale == 1 else matrix.scaled_by(scale).operator(rank)
        wide = matrix.shape[0] < matrix.shape[1]
        rng, tall = np.random.default_rng(self.seed), transposed(matrix) if wide else matrix
        problem = Problem(tall, rank, self.tolerance, self.max_passes, rng, matrix.cancelled, self.block_size)
        if wide and start and self.method not in ("gramian", "tsqr"):
            start = problem.right_basis().orthonormalize(problem.transpose_times(start)).q
        found = METHODS[self.method](problem, start)
        if not problem.is_solved(found):
            worst = int(np.argmax((found.residuals - problem.allowed(found.values))[:rank]))
            raise NotConverged(
                f"Singular value {worst + 1}, {found.values[worst] / scale:g}, keeps a residual of "
                f"{found.residuals[worst] / scale:g}, and the tolerance is {self.tolerance:g}. Raise the tolerance."
            )
        u, v = (found.v, found.u) if wide else (found.u, found.v)
        signs = np.eye(len(found.values), rank) * _signs(v)[:rank]
        left, right = (_stored(combination([(vectors, signs)]), scratch) for vectors in (u, v))
        values, residuals = found.values[:rank] / scale, found.residuals[:rank] / scale
        return _Solved(left, values, right, residuals, " + ".join(problem.steps), problem.passes)


def _stored(vectors: RowMatrix, scratch: Scratch) -> tuple[Cuts, list[Tile]]:
    return vectors.row_cuts, vectors.persist_and(lambda index, block: None, scratch)[0].tiles or []


def _signs(vectors: RowMatrix) -> np.ndarray:
    def leading(block: np.ndarray) -> np.ndarray:
        sizes = np.abs(block)
        return np.take_along_axis(block, (sizes >= _TIE * sizes.max(axis=0)).argmax(axis=0)[None], axis=0)

    return np.sign(vectors.fold(leading, combine=lambda a, b: leading(np.vstack([a, b])))[0])


def choose_method(method: str, shape: tuple[int, int], rank: int, tolerance: float) -> str:
    if method != "auto":
        return method
    short, long = sorted(shape)
    if short <= 200 or (short <= 2000 and long >= 4 * short) or (short <= 8000 and 4 * rank >= short):
        return "gramian"
    return "randomized" if rank >= 100 and tolerance >= 1e-2 else "lanczos"


def _check(matrix: Any, rank: Any, method: str, tolerance: float, seed: Any, passes: Any, block_size: Any) -> None:
    if not isinstance(matrix, Matrix):
        raise GraphBuilderError(
            f"This is a {type(matrix).__name__}, not a distributed matrix. "
            "Use RowMatrix.from_numpy(space, array) or CoordinateMatrix.from_scipy(space, array)."
        )
    if method != "auto" and method not in METHODS:
        raise GraphBuilderError(f"There is no method {method!r}. {suggest(method, ['auto', *METHODS])}")
    counts = {"rank": (rank, 1), "seed": (seed, 0), "max_passes": (passes, 3), "block_size": (block_size or 1, 1)}
    for name, (value, least) in counts.items():
        if not isinstance(value, numbers.Integral) or int(value) < least:
            raise GraphBuilderError(f"{name} is {value!r}. Give a whole number, {least} or more.")
    if rank > min(matrix.shape):
        raise GraphBuilderError(
            f"rank is {rank}, but a {size(matrix.shape)} matrix has {min(matrix.shape):,} values. Ask for fewer."
        )
    if not 0 < tolerance < 1:
        raise GraphBuilderError(f"tolerance is {tolerance}. Give a number between 0 and 1, such as 1e-8.")


def _warm(matrix: Operator, rank: int, start: SVD | RowMatrix | np.ndarray | None) -> RowMatrix | None:
    if start is None:
        return None
    guess = start.v if isinstance(start, SVD) else start
    if isinstance(guess, RowMatrix) and guess.space is not matrix.space:
        guess = guess.to_numpy()
    vectors = guess if isinstance(guess, RowMatrix) else RowMatrix.from_numpy(matrix.space, guess)
    if vectors.shape[0] != matrix.shape[1] or not vectors.shape[1]:
        raise GraphBuilderError(
            f"start is {size(vectors.shape)}, but the matrix is {size(matrix.shape)}. Give a row for each column."
        )
    leading = np.eye(vectors.shape[1], min(rank, vectors.shape[1]))
    return combination([(vectors.densified().recut(matrix.col_cuts), leading)]).persist()


@dataclass(frozen=True)
class PCA:
    svd: SVD | None
    """Of the centred matrix. It is not saved."""
    components: RowMatrix
    """A column for each component."""
    mean: RowMatrix
    """A column with the mean of each of the matrix's columns."""
    explained_variance: np.ndarray
    explained_variance_ratio: np.ndarray

    @property
    def scores(self) -> RowMatrix:
        """The matrix's rows, in the components' coordinates."""
        if not self.svd:
            raise GraphBuilderError("A loaded PCA does not have the rows that it was fitted on. Use transform(rows).")
        return self.svd.u.times_local(np.diag(self.svd.values))

    def transform(self, matrix: Matrix | Array) -> Any:
        """Other rows, in the components' coordinates. A NumPy or SciPy array gives a NumPy array."""
        offset = self.mean.inner(self.components)
        rows = (distributed(self.mean.space, matrix) @ self.components).map(lambda block: block - offset)
        return rows if isinstance(matrix, Matrix) else rows.to_numpy()

    def save(self, path: Path) -> None:
        """As one .npz file, here or on S3."""
        variances = {"variance": self.explained_variance, "ratio": self.explained_variance_ratio}
        save_arrays(path, "PCA", {"components": self.components.to_numpy(), "mean": self.mean.to_numpy()} | variances)

    @classmethod
    def load(cls, path: Path, space: Workspace | None = None) -> "PCA":
        """By default into a workspace of its own."""
        saved, space = load_arrays(path, "PCA"), space or Workspace()
        components, mean = (RowMatrix.from_numpy(space, saved[name]) for name in ("components", "mean"))
        return cls(None, components, mean, saved["variance"], saved["ratio"])


def pca(matrix: Matrix | Array, components: int, **options: Any) -> PCA:
    """The principal components of the rows, without making a sparse matrix dense. `options` are those of `svd`.

    A NumPy or SciPy array gets a workspace of its own.
    """
    matrix = matrix if isinstance(matrix, Matrix) else distributed(Workspace(), matrix)
    if len(matrix.shape) != 2 or matrix.shape[0] < 2:
        raise GraphBuilderError(f"PCA needs a matrix of 2 or more rows, and this is {size(matrix.shape)}.")
    _check(matrix, components, "auto", 0.5, 0, 3, None)
    shifted, freedom = centered(matrix.operator(components)), matrix.shape[0] - 1
    found, total = svd(shifted, components, **options), _squared_norm(shifted)
    return PCA(found, found.v, shifted.right, found.values**2 / freedom, found.values**2 / (total or 1))


def _squared_norm(shifted: Shifted) -> float:
    """Of a centred matrix, without the cancellation of |A|^2 - n |m|^2."""

    def squares(block: Array) -> float:
        mean = shifted.right.rows(0, shifted.shape[1])[:, 0]
        if not shifted.base.sparse:
            return float(np.square(dense(block) - mean).sum())
        absent = block.shape[0] - np.bincount(block.indices, minlength=len(mean))
        return float(np.square(block.data - mean[block.indices]).sum() + absent @ mean**2)

    return shifted.base.to_rows().fold(squares)
