"""Products inside one task."""

from typing import Any

import numba as nb
import numpy as np
from llvmlite import ir
from numba.extending import intrinsic

from graphbuilder_engine.kernel import F64, I32, MutF64, kernel, prefetch

_SLAB_BYTES = 256 << 10  # of a temporary that should stay in the cache
_AHEAD = 24  # entries between a prefetch and its use


def aligned_zeros(rows: int, width: int) -> np.ndarray:
    """Zeros that start on a cache line, so that a row of eight takes one line and not two."""
    padded = np.zeros(rows * width + 7)
    start = -padded.ctypes.data % 64 // 8
    return padded[start : start + rows * width].reshape(rows, width)


def add_product(out: np.ndarray, left: np.ndarray, right: np.ndarray) -> None:
    """out += left @ right, without a temporary as big as `out`."""
    step = max(_SLAB_BYTES // (8 * max(out.shape[1], 1)), min(right.shape))
    for start in range(0, len(out), step):
        out[start : start + step] += left[start : start + step] @ right


def add_rows(out: np.ndarray, rows: np.ndarray, x: np.ndarray) -> None:
    """out[rows] += x, where rows that repeat add up."""
    places = np.arange(len(rows), dtype=np.int32)
    add_sparse_product(out.reshape(-1), rows.astype(np.int32), places, np.empty(0), 1.0, x.ravel(), out.shape[1])


def _lanes(count: int) -> Any:
    """out[at : at + count] += factor * x[start : start + count] as one vector operation, which Numba does not find."""

    @intrinsic
    def add_scaled(_context: Any, out: Any, at: Any, x: Any, start: Any, factor: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
            vector = ir.VectorType(ir.DoubleType(), count)

            def address(index: int) -> Any:
                data = context.make_array(signature.args[index])(context, builder, arguments[index]).data
                return builder.bitcast(builder.gep(data, [arguments[index + 1]]), vector.as_pointer())

            factors = ir.Constant(vector, ir.Undefined)
            for lane in range(count):
                factors = builder.insert_element(factors, arguments[4], ir.IntType(32)(lane))
            scaled = builder.fmul(factors, builder.load(address(2), align=8))
            builder.store(builder.fadd(builder.load(address(0), align=8), scaled), address(0), align=8)

        return nb.void(out, at, x, start, factor), generate

    return add_scaled


_add_eight, _add_four, _add_one = _lanes(8), _lanes(4), _lanes(1)


@kernel
def add_sparse_product(out: MutF64, rows: I32, cols: I32, values: F64, factor: float, x: F64, width: int) -> None:
    """out[row] += factor * value * x[col] for each entry, where `out` and `x` are flat rows of `width`.

    No values means all ones. The caller ensures that every row and col is in range.
    """
    count, weighted = len(rows), len(values) > 0
    for entry in range(count):
        ahead = min(entry + _AHEAD, count - 1)
        for lane in range(0, min(width, 32), 8):
            prefetch(x, cols[ahead] * width + lane)
            prefetch(out, rows[ahead] * width + lane)
        scale = factor * values[entry] if weighted else factor
        at, start, lane = rows[entry] * width, cols[entry] * width, 0
        while lane + 8 <= width:
            _add_eight(out, at + lane, x, start + lane, scale)
            lane += 8
        if lane + 4 <= width:
            _add_four(out, at + lane, x, start + lane, scale)
            lane += 4
        while lane < width:
            _add_one(out, at + lane, x, start + lane, scale)
            lane += 1


def inner(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return left.T @ right
