"""Each method, from a problem and an optional warm start to triplets."""

from collections.abc import Callable

import numpy as np

from graphbuilder_engine.errors import GraphBuilderError
from graphbuilder_engine.workspace import one_blas_thread
from linalg_ops.matrices.matrix import size
from linalg_ops.matrices.rows import RowMatrix
from linalg_ops.solvers import lanczos
from linalg_ops.solvers.problem import NotConverged, Problem, Triplets

_DRIVER_BYTES = 2 << 30  # the most that a method may ask of the driver
_WARM_ROUNDS = 3


def gramian(problem: Problem, start: RowMatrix | None) -> Triplets:
    """Sum A'A over the blocks and solve it on the driver; TSQR takes over where that loses accuracy."""
    rows = _direct(problem, "gramian")
    squares, vectors = np.linalg.eigh(rows.gramian())
    if not problem.spans_too_much(np.sqrt(np.maximum(squares[::-1], 0))):
        found = _within(problem, vectors[:, ::-1])
        if problem.is_solved(found):
            return found
    return tsqr(problem, start)


def tsqr(problem: Problem, start: RowMatrix | None) -> Triplets:
    """The R of each block's QR, merged pairwise into the R of the matrix, which has its values and its V."""
    rows = _direct(problem, "tsqr")
    r = rows.densified().fold(
        lambda block: np.linalg.qr(block, "r"),
        combine=lambda upper, lower: np.linalg.qr(np.vstack([upper, lower]), "r"),
        result_bytes=8 * rows.shape[1] ** 2,
    )
    return _within(problem, np.linalg.svd(r)[2].T)


def block_lanczos(problem: Problem, start: RowMatrix | None) -> Triplets:
    with one_blas_thread():
        found = problem.triplets(lanczos.lanczos(problem, start))
        if problem.is_solved(found):
            return found
        return problem.triplets(lanczos.bidiagonalization(problem, found.v))


def arpack(problem: Problem, start: RowMatrix | None) -> Triplets:
    """ARPACK on the driver, over a distributed A'A v. One vector at a time misses repeats, so a block checks it."""
    import scipy.sparse.linalg

    problem.steps.append("arpack")
    matrix, rank = problem.matrix, problem.rank
    length = matrix.shape[1]
    if rank >= length:
        raise GraphBuilderError(f"ARPACK finds at most {length - 1} values of this matrix. Use the method auto.")
    _require_room(problem, "arpack", (length, max(2 * rank + 1, 20)))
    shift = 1e-6 * (matrix.magnitude or 1) ** 2  # ARPACK's test is relative, and no value of 0 would pass it

    def product(vector: np.ndarray) -> np.ndarray:
        x = RowMatrix.from_numpy(matrix.space, vector.reshape(-1, 1), matrix.col_cuts)
        return problem.transpose_times(problem.times(x).persist()).to_numpy().ravel() + shift * vector.ravel()

    first = problem.rng.standard_normal(length) / np.sqrt(length)
    first = first if start is None else start.to_numpy().sum(axis=1) + 1e-6 * first
    squared = scipy.sparse.linalg.LinearOperator((length, length), product, dtype=float)
    try:
        with one_blas_thread():
            _, vectors = scipy.sparse.linalg.eigsh(squared, rank, v0=first, tol=problem.tolerance / 4, maxiter=1 << 30)
    except scipy.sparse.linalg.ArpackError as error:
        raise NotConverged(f"{str(error).strip()} Use the method lanczos.") from None
    return block_lanczos(problem, RowMatrix.from_numpy(matrix.space, vectors, matrix.col_cuts))


def randomized(problem: Problem, start: RowMatrix | None) -> Triplets:
    """Subspace iteration from an oversampled random block, until each wanted residual is within the tolerance."""
    problem.steps.append("randomized")
    rank, basis = problem.rank, problem.right_basis()
    with one_blas_thread():
        subspace, rounds = basis.fresh(oversampled(rank), start), 0
        while True:
            found, rounds = problem.triplets(subspace), rounds + 1
            # A warm start may be converged and yet lack a vector, which the random ones need time to find.
            reach = (found.values + found.residuals - problem.allowed(found.values))[rank : rank + 1]
            searched = start is None or (rounds >= _WARM_ROUNDS and (reach <= found.values[rank - 1]).all())
            if problem.is_solved(found) and searched:
                return found
            subspace = basis.orthonormalize(found.pulled).q


def oversampled(rank: int) -> int:
    return rank + max(16, rank // 2)


METHODS: dict[str, Callable[[Problem, RowMatrix | None], Triplets]] = {
    "gramian": gramian,
    "tsqr": tsqr,
    "lanczos": block_lanczos,
    "arpack": arpack,
    "randomized": randomized,
}


def _direct(problem: Problem, method: str) -> RowMatrix:
    _require_room(problem, method, (problem.matrix.shape[1],) * 2)
    problem.steps.append(method)
    problem.count_pass()
    problem.matrix = rows = problem.matrix.to_rows()
    return rows


def _within(problem: Problem, vectors: np.ndarray) -> Triplets:
    matrix = problem.matrix
    return problem.triplets(RowMatrix.from_numpy(matrix.space, vectors[:, : problem.rank], matrix.col_cuts))


def _require_room(problem: Problem, method: str, shape: tuple[int, int]) -> None:
    if 8 * shape[0] * shape[1] > max(_DRIVER_BYTES, problem.matrix.space.memory):
        raise GraphBuilderError(f"The method {method} would hold {size(shape)} numbers on the driver. Use lanczos.")
