"""Matrices with known properties, and the oracle for a decomposition."""

import numpy as np
import scipy.sparse

from linalg_ops import BlockMatrix, CoordinateMatrix, CutMatrix, Matrix, RowMatrix

LAYOUTS = {
    "entries": CoordinateMatrix.from_numpy,
    "dense rows": RowMatrix.from_numpy,
    "sparse rows": RowMatrix.from_scipy,
    "dense blocks": BlockMatrix.from_numpy,
    "sparse blocks": BlockMatrix.from_scipy,
    "cut": lambda space, array: CutMatrix.of(CoordinateMatrix.from_numpy(space, array)),
}


def scattered(rows, cols, seed=0, density=0.1):
    """A dense array of mostly zeros, with a band of empty rows and one of empty columns."""
    array = scipy.sparse.random_array((rows, cols), density=density, rng=seed).toarray()
    array[rows // 4 : rows // 2] = array[:, cols // 2 : 3 * cols // 4] = 0
    return array


def with_values(rows, cols, values, seed=0):
    rng = np.random.default_rng(seed)
    left, right = (np.linalg.qr(rng.standard_normal((length, len(values))))[0] for length in (rows, cols))
    return left * values @ right.T


def assert_close(actual, expected):
    actual = actual.to_numpy() if isinstance(actual, Matrix) else actual
    assert np.shape(actual) == expected.shape
    np.testing.assert_allclose(
        np.asarray(actual), expected, rtol=0, atol=1e-12 * max(1, np.abs(expected).max(initial=0))
    )


def assert_svd(found, array, rank, tolerance=1e-8):
    """Against LAPACK, with the residuals measured again."""
    expected = np.linalg.svd(array, compute_uv=False)[:rank]
    u, v, scale = found.u.to_numpy(), found.v.to_numpy(), expected[0] or 1
    allowed = np.maximum(tolerance * expected, 1e-13 * expected[0])
    assert (u.shape, found.values.shape, v.shape) == ((len(array), rank), (rank,), (array.shape[1], rank))
    assert (np.abs(found.values - expected) <= allowed).all(), (found.values - expected) / scale
    for vectors in (u, v):
        assert np.abs(vectors.T @ vectors - np.eye(rank)).max() <= 1e-10
    errors = array @ v - u * found.values, array.T @ u - v * found.values
    residuals = np.maximum(*(np.linalg.norm(error / scale, axis=0) for error in errors))
    assert (residuals <= allowed / scale + 1e-14).all()
    np.testing.assert_allclose(found.residuals / scale, residuals, rtol=1e-3, atol=5e-14)
    leading = (np.abs(v) >= (1 - 1e-6) * np.abs(v).max(axis=0)).argmax(axis=0)
    assert (v[leading, range(rank)] > 0).all()
