"""One row block's updates. A row block is in CSR form, and factors are flat rows of `width`, a multiple of LANES."""

import numpy as np

from graphbuilder_engine.jit.kernel import F32, I32, I64, MutF32, MutF64, MutI16, MutI64, Word, helper, kernel, routine
from graphbuilder_engine.jit.lanes import draw_lane, loader, multiply_add, store, sum_of
from graphbuilder_engine.jit.words import prefetch

LANES = 8
_load = loader(LANES)
_AHEAD = 8  # entries between a prefetch and its use
_CURSORS = 8  # tokens that are drawn together
_LAG = 8  # such draws between updates of the divisors
_SOLVED = 1e-10  # a squared residual this far below the first is rounding
_TINY = 1e-30  # below this, float32 loses the products of a step


@routine
def _dot(x: F32, at: int, y: F32, start: int, width: int) -> float:
    """x[at:][:width] @ y[start:][:width]"""
    total = _load(x, at) * _load(y, start)
    for lane in range(LANES, width, LANES):
        total = total + _load(x, at + lane) * _load(y, start + lane)
    return sum_of(total)


@routine
def _add(out: MutF32, at: int, x: F32, start: int, width: int, factor: float) -> None:
    """out[at:][:width] += factor * x[start:][:width]"""
    for lane in range(0, width, LANES):
        store(out, at + lane, multiply_add(factor, _load(x, start + lane), _load(out, at + lane)))


@helper
def _draw(
    x: F32, at: int, y: F32, start: int, scales: F32, sums: MutF32, width: int, a: F32, b: float, u: float
) -> int:
    """Draw k with chances (x[at + k] + a[k]) (y[start + k] + b) scales[k], for a uniform u. `sums` is scratch.

    It keeps a running sum in each lane, and picks first the lane and then the place in it, without a branch.
    """
    total = _load(scales, 0) * 0
    for k in range(0, width, LANES):
        total = total + _load(scales, k) * (_load(x, at + k) + _load(a, k)) * (_load(y, start + k) + b)
        store(sums, k, total)
    lane, rest = draw_lane(total, u)
    chosen = lane
    for k in range(0, width, LANES):
        chosen += LANES * (sums[np.uint64(k + lane)] <= rest)
    return chosen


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
