"""Cutting sorted runs at exact ranks, without merging them. No task then holds more than a run or a share."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from graphbuilder_engine.scratch import Scratch, Stored

_KEY = "S16"


class Keys(NamedTuple):
    stored: Stored
    bits: np.ndarray
    """Whether any of them has each of the 128."""


def store_keys(scratch: Scratch, major: np.ndarray, minor: np.ndarray | int) -> Keys:
    """A run, which is sorted by `major` and then by `minor`. Neither is negative."""
    words = np.empty((len(major), 2), ">u8")
    words[:, 0], words[:, 1] = major, minor
    used = np.array([np.bitwise_or.reduce(np.ravel(half)) for half in (major, minor)], ">u8")
    return Keys(scratch.put(words.view(_KEY).ravel()), np.unpackbits(used.view(np.uint8)))


def cuts_at(runs: Sequence[Keys], ranks: np.ndarray) -> np.ndarray:
    """By run and rank, how many of the run's keys come before that rank. Of equal keys, an earlier run's are first."""
    found = np.zeros((len(ranks), 16), np.uint8)

    def places(wanted: np.ndarray, is_past: bool = False) -> np.ndarray:
        """One run is mapped at a time."""
        keys = wanted.view(_KEY).ravel()
        return np.array([run.stored.read().searchsorted(keys, "right" if is_past else "left") for run in runs])

    for bit in np.flatnonzero(np.any([run.bits for run in runs], axis=0)).tolist():  # of each rank's key, from the top
        (trial := found.copy())[:, bit >> 3] |= 128 >> (bit & 7)
        found = np.where((places(trial).sum(axis=0) <= ranks)[:, None], trial, found)
    below = places(found)
    equal = places(found, is_past=True) - below
    return below + np.clip(ranks - below.sum(axis=0) - (equal.cumsum(axis=0) - equal), 0, equal)
