"""Cuts that need only the edge itself."""

import math

import numpy as np

from graphbuilder_engine.buckets import range_of
from graphbuilder_engine.jit.kernel import I32, I64, MutI32, Word, helper, kernel
from graphbuilder_ops.tables.hashing import hash_pairs, secret


def random_cut(src: np.ndarray, dst: np.ndarray, parts: int, seed: int) -> np.ndarray:
    return range_of(hash_pairs(src, dst, ("random", seed)), parts)


def grid_cut(src: np.ndarray, dst: np.ndarray, parts: int, seed: int) -> np.ndarray:
    """The source picks a row of a near-square grid and the target a column: at most about 2 sqrt(parts) replicas.

    Rows differ in length by one at most, and a longer row is picked more often, so any number of parts is even.
    """
    rows = math.isqrt(parts)
    starts = np.arange(rows + 1) * parts // rows
    lengths = np.diff(starts)
    assigned = np.empty(len(src), np.int32)
    _grid(src, dst, starts[:-1].repeat(lengths), lengths.repeat(lengths), secret("grid", seed)[0], assigned)
    return assigned


@helper
def _pick(vertex: int, word: Word, choices: int) -> int:
    mixed = (np.uint64(vertex) ^ word) * np.uint64(0xBF58476D1CE4E5B9)
    mixed = (mixed ^ (mixed >> np.uint64(31))) * np.uint64(0x94D049BB133111EB)
    return (np.int64(mixed >> np.uint64(32)) * choices) >> 32  # type: ignore[return-value]


@kernel
def _grid(src: I32, dst: I32, row_start: I64, row_length: I64, word: Word, assigned: MutI32) -> None:
    for edge in range(len(src)):
        cell = _pick(src[edge], word, len(row_start))
        assigned[edge] = row_start[cell] + _pick(dst[edge], ~word, row_length[cell])
