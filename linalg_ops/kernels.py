"""Products inside one task."""

from typing import Any

import numba as nb
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic

from graphbuilder_engine.kernel import F32, F64, I32, MutF32, MutF64, helper, kernel, prefetch

_SLAB_BYTES = 256 << 10  # of a temporary that should stay in the cache
_AHEAD = 24  # entries between a prefetch and its use
_THIN = 1024  # with up to this many coefficients, BLAS spends more on packing a tall factor than on the product


def aligned_zeros(rows: int, width: int, dtype: Any = np.float64) -> np.ndarray:
    """Zeros that start on a cache line, so that a row of eight takes one line and not two."""
    padded = np.zeros(rows * width + 15, dtype)
    start = -padded.ctypes.data % 64 // padded.itemsize
    return padded[start : start + rows * width].reshape(rows, width)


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
    add_sparse_product(out.reshape(-1), rows.astype(np.int32), places, np.empty(0), 1.0, x.ravel(), out.shape[1])


class Lanes:
    """Builds operations on `count` neighbouring numbers as one vector, which Numba does not find by itself."""

    def __init__(self, count: int, context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        self.vector, self.builder = ir.VectorType(context.get_value_type(signature.args[0].dtype), count), builder
        self._data = lambda index: context.make_array(signature.args[index])(context, builder, arguments[index]).data

    def address(self, array: int, offset: Any) -> Any:
        return self.builder.gep(self._data(array), [offset])

    def load(self, address: Any) -> Any:
        return self.builder.load(self.builder.bitcast(address, self.vector.as_pointer()), align=4)

    def store(self, value: Any, address: Any) -> None:
        self.builder.store(value, self.builder.bitcast(address, self.vector.as_pointer()), align=4)

    def add_scaled(self, total: Any, factor: Any, address: Any) -> Any:
        factors = ir.Constant(self.vector, ir.Undefined)
        for lane in range(self.vector.count):
            factors = self.builder.insert_element(factors, factor, ir.IntType(32)(lane))
        fused = ["contract"]
        return self.builder.fadd(total, self.builder.fmul(factors, self.load(address), flags=fused), flags=fused)


def _scaled_adder(count: int) -> Any:
    """out[at : at + count] += factor * x[start : start + count]"""

    @intrinsic
    def add(_context: Any, out: Any, at: Any, x: Any, start: Any, factor: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
            lanes = Lanes(count, context, builder, signature, arguments)
            target = lanes.address(0, arguments[1])
            lanes.store(lanes.add_scaled(lanes.load(target), arguments[4], lanes.address(2, arguments[3])), target)

        return nb.void(out, at, x, start, factor), generate

    return add


def _sum_adder(count: int) -> Any:
    """out[at : at + count] += a[first + k] * x[start + k * stride :][:count] for each k < terms, in a register."""

    @intrinsic
    def add(_context: Any, out: Any, at: Any, x: Any, start: Any, stride: Any, a: Any, first: Any, terms: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
            _, at, _, start, stride, _, first, terms = arguments
            lanes = Lanes(count, context, builder, signature, arguments)
            total = cgutils.alloca_once_value(builder, lanes.load(lanes.address(0, at)))
            with cgutils.for_range(builder, terms) as loop:
                factor = builder.load(lanes.address(5, builder.add(first, loop.index)))
                row = lanes.address(2, builder.add(start, builder.mul(loop.index, stride)))
                builder.store(lanes.add_scaled(builder.load(total), factor, row), total)
            lanes.store(builder.load(total), lanes.address(0, at))

        return nb.void(out, at, x, start, stride, a, first, terms), generate

    return add


_add_eight, _add_four, _add_one = map(_scaled_adder, (8, 4, 1))
_sum_eight, _sum_four, _sum_one = map(_sum_adder, (8, 4, 1))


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
            _sum_eight(out, at + lane, right, lane, width, left, first, terms)
            lane += 8
        if lane + 4 <= width:
            _sum_four(out, at + lane, right, lane, width, left, first, terms)
            lane += 4
        while lane < width:
            _sum_one(out, at + lane, right, lane, width, left, first, terms)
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
            _add_eight(out, at + lane, x, start + lane, scale)
            lane += 8
        if lane + 4 <= width:
            _add_four(out, at + lane, x, start + lane, scale)
            lane += 4
        while lane < width:
            _add_one(out, at + lane, x, start + lane, scale)
            lane += 1
