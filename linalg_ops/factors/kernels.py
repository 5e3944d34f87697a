"""One stripe's updates. A stripe is in CSR form, and factors are flat rows of `width`, a multiple of LANES."""

from typing import Any

import numba as nb
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic

from graphbuilder_engine.kernel import F32, I32, I64, MutF32, MutF64, MutI16, MutI64, Word, kernel, prefetch
from linalg_ops.kernels import Lanes

LANES = 8
_AHEAD = 8  # entries between a prefetch and its use
_CURSORS = 8  # tokens that are drawn together
_LAG = 8  # such draws between updates of the divisors
_SOLVED = 1e-10  # a squared residual this far below the first is rounding
_TINY = 1e-30  # below this, float32 loses the products of a step


def _steps(builder: Any, width: Any) -> Any:
    return cgutils.for_range_slice(builder, width.type(0), width, width.type(LANES))


@intrinsic
def _dot(_context: Any, x: Any, at: Any, y: Any, start: Any, width: Any) -> Any:
    """x[at:][:width] @ y[start:][:width]. Numba's own loops use no vectors for so few numbers."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        width = arguments[-1]
        lanes = Lanes(LANES, context, builder, signature, arguments)
        total = cgutils.alloca_once_value(builder, ir.Constant(lanes.vector, None))
        with _steps(builder, width) as (lane, _):
            left, right = (lanes.load(lanes.address(it, builder.add(arguments[it + 1], lane))) for it in (0, 2))
            builder.store(builder.fadd(builder.load(total), builder.fmul(left, right)), total)
        sums = [builder.extract_element(builder.load(total), ir.IntType(32)(lane)) for lane in range(LANES)]
        while half := len(sums) // 2:
            sums = [builder.fadd(a, b) for a, b in zip(sums[:half], sums[half:], strict=True)]
        return sums[0]

    return nb.float32(x, nb.int64, y, nb.int64, nb.int64), generate


@intrinsic
def _add(_context: Any, out: Any, at: Any, x: Any, start: Any, width: Any, factor: Any) -> Any:
    """out[at:][:width] += factor * x[start:][:width]"""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        _, at, _, start, width, factor = arguments
        lanes = Lanes(LANES, context, builder, signature, arguments)
        with _steps(builder, width) as (lane, _):
            target, source = lanes.address(0, builder.add(at, lane)), lanes.address(2, builder.add(start, lane))
            lanes.store(lanes.add_scaled(lanes.load(target), factor, source), target)

    return nb.void(out, nb.int64, x, nb.int64, nb.int64, nb.float32), generate


@intrinsic
def _draw(
    _context: Any, x: Any, at: Any, y: Any, start: Any, scales: Any, sums: Any, width: Any, a: Any, b: Any, u: Any
) -> Any:
    """k with chances (x[at + k] + a[k]) (y[start + k] + b) scales[k], for a uniform u. `sums` is scratch.

    It keeps a running sum in each lane, and picks first the lane and then the place in it, without a branch.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        _, at, _, start, _, _, width, _, b, u = arguments
        lanes = Lanes(LANES, context, builder, signature, arguments)
        zeros, integer = ir.Constant(lanes.vector, None), width.type

        def shuffled(vector: Any, places: list[int]) -> Any:
            return builder.shuffle_vector(vector, zeros, ir.Constant(ir.VectorType(ir.IntType(32), LANES), places))

        def filled(number: Any) -> Any:
            return shuffled(builder.insert_element(zeros, number, integer(0)), [0] * LANES)

        def shifted(vector: Any, by: int) -> Any:
            return shuffled(vector, [LANES] * by + list(range(LANES - by)))

        total = cgutils.alloca_once_value(builder, zeros)
        with _steps(builder, width) as (place, _):
            term = lanes.load(lanes.address(4, place))
            for array, first, shift in ((0, at, lanes.load(lanes.address(7, place))), (2, start, filled(b))):
                counts = lanes.load(lanes.address(array, builder.add(first, place)))
                term = builder.fmul(term, builder.fadd(counts, shift))
            builder.store(builder.fadd(builder.load(total), term), total)
            lanes.store(builder.load(total), lanes.address(5, place))
        passed = builder.load(total)
        for by in (1, 2, 4):
            passed = builder.fadd(passed, shifted(passed, by))
        drawn = builder.fmul(builder.extract_element(passed, integer(LANES - 1)), u)
        below = builder.bitcast(builder.fcmp_ordered("<=", passed, filled(drawn)), ir.IntType(LANES))
        lane = builder.and_(builder.zext(builder.ctpop(below), integer), integer(LANES - 1))
        rest = builder.fsub(drawn, builder.extract_element(shifted(passed, 1), lane))
        chosen = cgutils.alloca_once_value(builder, lane)
        with _steps(builder, width) as (place, _):
            beyond = builder.fcmp_ordered("<=", builder.load(lanes.address(5, builder.add(place, lane))), rest)
            builder.store(builder.add(builder.load(chosen), builder.select(beyond, integer(LANES), integer(0))), chosen)
        return builder.load(chosen)

    return nb.int64(x, nb.int64, y, nb.int64, scales, sums, nb.int64, a, nb.float32, nb.float32), generate


@kernel
def solve_rows(
    own: MutF32, starts: I64, cols: I32, weights: F32, targets: F32, other: F32, shared: F32, ridges: F32, free: F32,
    steps: int, work: MutF32,
) -> None:  # fmt: skip
    """Conjugate gradients from own[row] towards the x of (shared + ridge I + sum of weight y y') x = sum of target y.

    The sums are over the row's entries, with y = other[col]. Only places where `free` is 1 change. `shared` is a
    symmetric matrix or empty, and `work` has room for three rows.
    """
    width, last = len(free), len(cols) - 1
    residual, direction, product = 0, width, 2 * width
    for row in range(len(starts) - 1):
        at, size, first = row * width, 0.0, 0.0
        for k in range(width):
            work[direction + k] = own[at + k]
        for step in range(steps + 1):  # step 0 finds the residual
            for k in range(width):
                work[product + k] = ridges[row] * work[direction + k]
            for k in range(len(shared) // width):
                _add(work, product, shared, k * width, width, work[direction + k])
            for entry in range(starts[row], starts[row + 1]):
                factor = weights[entry] * _dot(work, direction, other, cols[entry] * width, width)
                if step == 0:
                    prefetch(other, cols[min(entry + _AHEAD, last)] * width)
                    factor -= targets[entry]
                _add(work, product, other, cols[entry] * width, width, factor)
            if step == 0:
                for k in range(width):
                    work[residual + k], work[direction + k] = -free[k] * work[product + k], 0
            else:
                length = np.float32(size / _dot(work, direction, work, product, width))
                _add(own, at, work, direction, width, length)
                for k in range(width):
                    work[residual + k] -= length * free[k] * work[product + k]
            before, size = size, _dot(work, residual, work, residual, width)
            first = max(first, size)
            if size <= _SOLVED * first + _TINY:
                break
            keep = np.float32(size / before if step else 0)
            for k in range(width):
                work[direction + k] = work[residual + k] + keep * work[direction + k]


@kernel
def predict(out: MutF32, starts: I64, cols: I32, own: F32, other: F32, width: int) -> None:
    """out[entry] = own[row] @ other[col]"""
    for row in range(len(starts) - 1):
        for entry in range(starts[row], starts[row + 1]):
            out[entry] = _dot(own, row * width, other, cols[entry] * width, width)


@kernel
def keep_best(
    best: MutI64, best_scores: MutF32, top: int, rows: I64, scores: F32, ids: I64, starts: I64, known: I64
) -> None:
    """Merge scores[i, j], of rows[i] for ids[j], into each row's `top` best; skip the row's sorted `known`."""
    for index in range(len(rows)):
        row, own = rows[index], scores[index * len(ids) :]
        worst = (row + 1) * top - 1
        bar = best_scores[worst]
        for j in range(len(ids)):
            if own[j] > bar:
                low, high = starts[row], starts[row + 1]
                while low < high:
                    middle = (low + high) // 2
                    low, high = (middle + 1, high) if known[middle] < ids[j] else (low, middle)
                if low == starts[row + 1] or known[low] != ids[j]:
                    at = worst
                    while at > row * top and best_scores[at - 1] < own[j]:
                        best[at], best_scores[at] = best[at - 1], best_scores[at - 1]
                        at -= 1
                    best[at], best_scores[at] = ids[j], own[j]
                    bar = best_scores[worst]


@kernel
def resample(
    topics: MutI16, documents: MutF32, words: MutF32, totals: MutF64, rows: I32, cols: I32, count: int,
    alphas: F32, beta: float, smoothing: float, state: Word, scales: MutF32, sums: MutF32,
) -> None:  # fmt: skip
    """One sweep of collapsed Gibbs sampling: draw each token's topic, of `count`, and keep the three counts in step.

    p(k) is in proportion to (documents[row, k] + alphas[k]) (words[col, k] + beta) / (totals[k] + smoothing), where
    the divisor lags by a few tokens. `scales` and `sums` are rows of zeros.
    """
    width, tokens, index = len(scales), len(topics), np.uint64  # an unsigned index is not checked for being negative
    stride = -(-tokens // _CURSORS)
    for first in range(stride):
        if first % _LAG == 0:
            for k in range(count):
                scales[k] = 1 / (totals[k] + smoothing)
        # Tokens of different documents do not wait for each other's counts, so the processor overlaps them.
        for token in range(first, tokens, stride):
            prefetch(words, cols[index(min(token + 2, tokens - 1))] * width)
            own, at, k = rows[index(token)] * width, cols[index(token)] * width, int(topics[index(token)])
            documents[index(own + k)] -= np.float32(1)
            words[index(at + k)] -= np.float32(1)
            totals[index(k)] -= 1
        for token in range(first, tokens, stride):
            own, at = rows[index(token)] * width, cols[index(token)] * width
            state = state * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
            uniform = np.float32(np.int32(state >> np.uint64(40))) * np.float32(2.0**-24)
            k = _draw(documents, own, words, at, scales, sums, width, alphas, beta, uniform)
            if k < count:  # rounding may reach the padding
                topics[index(token)] = k
        for token in range(first, tokens, stride):
            own, at, k = rows[index(token)] * width, cols[index(token)] * width, int(topics[index(token)])
            documents[index(own + k)] += np.float32(1)
            words[index(at + k)] += np.float32(1)
            totals[index(k)] += 1
