"""Small transforms of tall matrices: row lengths, moments, and the rotation of one matrix onto another."""

import numpy as np

from linalg_ops.matrices.rows import RowMatrix

_SLAB_ROWS = 4096
_NOISE = 1e-12  # of a Gramian's largest eigenvalue: what rounding to float32 leaves


def row_lengths(block: np.ndarray) -> np.ndarray:
    return np.sqrt(np.einsum("ij,ij->i", block, block, dtype=np.float64))[:, None]


def unit_rows(block: np.ndarray, length: float = 1.0) -> np.ndarray:
    """Each row at this length. Rows that are zero, or too short for float32, become zero."""
    lengths = row_lengths(block)
    return block * np.divide(length, lengths, out=np.zeros_like(lengths), where=lengths > 1e-36).astype(block.dtype)


def cross(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """left' right, summed in float64 whatever they hold."""
    total = np.zeros((left.shape[1], right.shape[1]))
    for start in range(0, len(left), _SLAB_ROWS):
        slab = left[start : start + _SLAB_ROWS].astype(np.float64, copy=False)
        total += slab.T @ (slab if right is left else right[start : start + _SLAB_ROWS])
    return total


def with_gramian(rows: RowMatrix) -> tuple[RowMatrix, np.ndarray]:
    """The rows stored, and their Gramian, in one job."""
    stored, parts = rows.persist_and(lambda _, block: cross(block, block))
    return stored, np.sum(parts, axis=0)


def powered_axes(gramian: np.ndarray, power: float) -> tuple[np.ndarray, np.ndarray]:
    """The eigenvectors, from the largest eigenvalue down, and those values to a power. Noise gives zeros."""
    values, axes = np.linalg.eigh(gramian)
    values, axes = values[::-1], axes[:, ::-1]
    signs = np.sign(axes[np.abs(axes).argmax(axis=0), np.arange(len(axes))])
    return axes * signs, np.power(values, power, out=np.zeros_like(values), where=values > _NOISE * abs(values[0]))


def procrustes(rows: RowMatrix, target: RowMatrix) -> np.ndarray:
    """The orthogonal Q that brings `rows` Q nearest to `target`. Rows that are zero in either have no say."""
    return nearest_rotation(rows.fold(cross, target, result_bytes=8 * rows.shape[1] ** 2))


def nearest_rotation(square: np.ndarray) -> np.ndarray:
    left, _, right = np.linalg.svd(square)
    return left @ right
