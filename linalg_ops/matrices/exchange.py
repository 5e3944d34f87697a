"""The exchange between owners and mirrors, under every iteration.

A vector's rows lie in row blocks, each with one task as its owner. A block of a matrix uses only some of those rows,
its mirrors. Owners `publish` their rows, a block's task `fetch`es its mirrors, and owners `collect` its results.
"""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from graphbuilder_engine.cuts import Cuts
from graphbuilder_engine.scratch import Scratch, Stored, read_all


class Bundle(NamedTuple):
    """Rows for each of several blocks, in one array."""

    rows: Stored
    bounds: list[int]

    def part(self, block: int) -> Stored:
        return self.rows[self.bounds[block] : self.bounds[block + 1]]


Published = Stored | Bundle
"""An owner's rows: all of them, or for each reader those that it mirrors."""


class Mirrors(NamedTuple):
    """The rows that one block uses, in order. The block knows each by its position here."""

    places: Stored
    """Each row's place in its owner's row block."""
    bounds: list[int]
    """Where each owner's rows start among them."""

    @classmethod
    def of(cls, scratch: Scratch, ids: np.ndarray, cuts: Cuts) -> "Mirrors":
        """For sorted, distinct row numbers."""
        bounds = np.searchsorted(ids, cuts)
        places = ids - np.array(cuts[:-1], ids.dtype).repeat(np.diff(bounds))
        return cls(scratch.put(places.astype(np.int32, copy=False)), bounds.tolist())

    @property
    def rows(self) -> int:
        return len(self.places)

    def ids(self, cuts: Cuts) -> np.ndarray:
        return self.places.read() + np.repeat(cuts[:-1], np.diff(self.bounds))

    def within(self, owner: int) -> slice:
        return slice(self.bounds[owner], self.bounds[owner + 1])

    def fetch(self, owners: Sequence[Published], reader: int) -> np.ndarray:
        """A copy of the mirrored rows. `reader` is this block's place among those that `publish` was given."""
        copies = [rows.part(reader) for rows in owners if isinstance(rows, Bundle)]
        whole = [rows for rows in owners if isinstance(rows, Stored)]
        if not whole:
            return np.concatenate(read_all(copies))
        out, places = np.empty((self.rows, *whole[0].shape[1:]), whole[0].dtype), self.places.read()
        for owner, rows in enumerate(whole):
            rows.take(places[self.within(owner)], out[self.within(owner)])
        return out


def mirrored_places(owner: int, blocks: Sequence[Mirrors]) -> tuple[np.ndarray, list[int]]:
    """The places of the owner's rows that each block mirrors, one block after another, and the blocks' bounds."""
    places = read_all([block.places[block.within(owner)] for block in blocks])
    return np.concatenate([np.empty(0, np.int32), *places]), list(itertools.accumulate(map(len, places), initial=0))


def publish(
    scratch: Scratch, rows: np.ndarray, owner: int, readers: Sequence[Mirrors], stored: Stored | None = None
) -> Published:
    """Offer an owner's rows, which may be `stored` already. No more crosses a network than the readers mirror."""
    if stored is not None and not scratch.is_remote:
        return stored
    places, bounds = mirrored_places(owner, readers)
    return Bundle(scratch.put(rows.take(places, axis=0)), bounds)


def collect(owner: int, senders: Iterable[Mirrors], sent: Iterable[Stored]) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """From each block, the places of the owner's rows that it mirrors, and its values for them."""
    handles = [
        rows[mirrors.within(owner)]
        for mirrors, values in zip(senders, sent, strict=True)
        for rows in (mirrors.places, values)
    ]
    arrays = read_all(handles)
    return zip(arrays[::2], arrays[1::2], strict=True)
