"""Products inside one task."""

from typing import Any

import numpy as np

from graphbuilder_engine.jit.kernel import F32, F64, I32, MutF32, MutF64, helper, kernel
from graphbuilder_engine.jit.lanes import loader, multiply_add, store
from graphbuilder_engine.jit.words import prefetch

_SLAB_BYTES = 256 << 10  # of a temporary that should stay in the cache
_AHEAD = 24  # entries between a prefetch and its use
_THIN = 1024  # with up to this many coefficients, BLAS spends more on packing a tall factor than on the product
_eight, _four, _one = map(loader, (8, 4, 1))


def add_product(out: np.ndarray, left: np.ndarray, right: np.ndarray) -> None:
    """out += left @ right for a C-ordered `out`, without a temporary of its size."""
    if right.size <= _THIN and left.flags.c_contiguous:
        _add_thin_product(out.reshape(-1), left.reshape(-1), right.ravel(), len(out), *right.shape)
        return
    step = max(_SLAB_BYTES // (8 * max(out.shape[1], 1)), min(right.shape))
    for start in range(0, len(out), step):
        out[start : start + step] += left[start : start + step] @ right


def add_rows(out: np.ndarray, rows: np.ndarray, x: np.ndarray) -> None:
    """out[rows] += x, where rows that repeat add up."""
    places = np.arange(len(rows), dtype=np.int32)
    add = add_single_product if out.dtype == np.float32 else add_sparse_product
    add(out.reshape(-1), rows.astype(np.int32), places, np.empty(0), 1.0, x.ravel(), out.shape[1])


@helper
def _add_scaled(load: Any, out: MutF64, at: int, x: F64, start: int, factor: float) -> None:
    store(out, at, multiply_add(factor, load(x, start), load(out, at)))


@helper
def _add_terms(
    load: Any, out: MutF64, at: int, x: F64, start: int, stride: int, a: F64, first: int, terms: int
) -> None:
    """out[at:] += a[first + k] * x[start + k * stride :] for each k < terms, summed in a register."""
    total = load(out, at)
    for term in range(terms):
        total = multiply_add(a[np.uint64(first + term)], load(x, start + term * stride), total)
    store(out, at, total)


@kernel
def _add_thin_product(out: MutF64, left: F64, right: F64, rows: int, terms: int, width: int) -> None:
    # Lanczos's usual widths get loops of their own, which the compiler unrolls.
    if terms == width == 4:
        _thin_loop(out, left, right, rows, 4, 4)
    elif terms == width == 8:
        _thin_loop(out, left, right, rows, 8, 8)
    else:
        _thin_loop(out, left, right, rows, terms, width)


@helper
def _thin_loop(out: MutF64, left: F64, right: F64, rows: int, terms: int, width: int) -> None:
    for row in range(rows):
        at, first, lane = row * width, row * terms, 0
        prefetch(left, first + 256)
        while lane + 8 <= width:
            _add_terms(_eight, out, at + lane, right, lane, width, left, first, terms)
            lane += 8
        if lane + 4 <= width:
            _add_terms(_four, out, at + lane, right, lane, width, left, first, terms)
            lane += 4
        while lane < width:
            _add_terms(_one, out, at + lane, right, lane, width, left, first, terms)
            lane += 1


@kernel
def add_sparse_product(out: MutF64, rows: I32, cols: I32, values: F64, factor: float, x: F64, width: int) -> None:
    """out[row] += factor * value * x[col] for each entry, where `out` and `x` are flat rows of `width`.

    No values means all ones. The caller ensures that every row and col is in range.
    """
    if width == 4:
        _sparse_loop(out, rows, cols, values, factor, x, 4, 8)
    elif width == 8:
        _sparse_loop(out, rows, cols, values, factor, x, 8, 8)
    else:
        _sparse_loop(out, rows, cols, values, factor, x, width, 8)


@kernel
def add_single_product(out: MutF32, rows: I32, cols: I32, values: F64, factor: float, x: F32, width: int) -> None:
    """As `add_sparse_product`, for vectors of float32."""
    _sparse_loop(out, rows, cols, values, factor, x, width, 16)


@helper
def _sparse_loop(out: MutF64, rows: I32, cols: I32, values: F64, factor: float, x: F64, width: int, line: int) -> None:
    """`line` numbers fill a cache line."""
    count, weighted = len(rows), len(values) > 0
    for entry in range(count):
        ahead = min(entry + _AHEAD, count - 1)
        for lane in range(0, min(width, 4 * line), line):
            prefetch(x, cols[ahead] * width + lane)
            prefetch(out, rows[ahead] * width + lane)
        scale = out.dtype.type(factor * values[entry] if weighted else factor)
        at, start, lane = rows[entry] * width, cols[entry] * width, 0
        while lane + 8 <= width:
            _add_scaled(_eight, out, at + lane, x, start + lane, scale)
            lane += 8
        if lane + 4 <= width:
            _add_scaled(_four, out, at + lane, x, start + lane, scale)
            lane += 4
        while lane < width:
            _add_scaled(_one, out, at + lane, x, start + lane, scale)
            lane += 1
