"""Exact sums of runs of doubles, by Shewchuk's expansions. No order or grouping of the terms changes them."""

import math

import numpy as np

from graphbuilder_engine.jit.kernel import F64, I64, MutF64, MutI64, kernel


def condensed(numbers: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The same exact sum for each run, held by its first few terms and then zeros; and how many those are."""
    terms, counts = numbers.astype(np.float64), np.empty(len(sizes), np.int64)
    _condense(terms, sizes, counts)
    return terms, counts


def exact_sums(numbers: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """The double nearest to each run's true sum, as `math.fsum` gives it."""
    (terms, counts), sums = condensed(numbers, sizes), np.empty(len(sizes))
    _round(terms, sizes, counts, sums)
    return sums


@kernel
def _condense(terms: MutF64, sizes: I64, counts: MutI64) -> None:
    """A run's first terms become parts that rise in size and share no bit."""
    start = 0
    for run in range(len(sizes)):
        end = start
        for row in range(start, start + sizes[run]):
            total, kept = terms[row] + 0.0, start
            for at in range(start, end):
                rounded = total + terms[at]
                taken = rounded - total
                lost = (total - (rounded - taken)) + (terms[at] - taken)
                if lost != 0 and math.isfinite(lost):
                    terms[kept] = lost
                    kept += 1
                total = rounded
            terms[row] = 0
            terms[kept], end = total, kept + 1
        for at in range(end, start + sizes[run]):
            terms[at] = 0
        counts[run] = end - start
        start += sizes[run]


@kernel
def _round(terms: F64, sizes: I64, counts: I64, sums: MutF64) -> None:
    start = 0
    for run in range(len(sizes)):
        at = start + counts[run] - 1
        total, lost = terms[at], 0.0
        while at > start and lost == 0:
            at -= 1
            rounded = total + terms[at]
            total, lost = rounded, terms[at] - (rounded - total)
        # What looked like a tie is none, if a smaller part lies on the side that was rounded away.
        if at > start and (lost < 0) == (terms[at - 1] < 0) and (total + 2 * lost) - total == 2 * lost:
            total += 2 * lost
        sums[run] = total
        start += sizes[run]
