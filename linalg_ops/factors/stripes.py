"""A sparse matrix in stripes of whole rows, and a row of factors for each of its rows or columns."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from graphbuilder_engine.base import Piece
from graphbuilder_engine.errors import GraphBuilderError
from linalg_ops.coordinates import ENTRY_BYTES, CoordinateMatrix, gathered
from linalg_ops.factors.kernels import LANES
from linalg_ops.rows import RowMatrix
from linalg_ops.scratch import Shelf, Stored
from linalg_ops.tiles import Entries
from linalg_ops.workspace import Cuts, Workspace, spans

LARGEST_VALUE = 1e12  # factors are 32-bit, and their updates square a value


class Moments(NamedTuple):
    """Of a set of values."""

    entries: int = 0
    total: float = 0.0
    squares: float = 0.0
    least: float = np.inf
    most: float = -np.inf
    fractional: bool = False

    @classmethod
    def of(cls, values: np.ndarray) -> "Moments":
        least, most = values.min(initial=np.inf), values.max(initial=-np.inf)
        return cls(
            len(values), values.sum(), np.square(values).sum(), least, most, bool((values != values.round()).any())
        )

    @classmethod
    def joined(cls, parts: Sequence["Moments"]) -> "Moments":
        entries, totals, squares, least, most, fractional = zip(*parts, strict=True)
        return cls(sum(entries), sum(totals), sum(squares), min(least), max(most), any(fractional))


class Stripe(NamedTuple):
    """Whole rows in CSR form, each sorted by column."""

    top: int
    starts: Stored
    cols: Stored
    """Places in `needed`."""
    values: Stored
    needed: Stored
    """The columns that have an entry here, in order. A task fetches only their factors."""
    needed_cuts: np.ndarray
    """Where each stripe of columns starts in `needed`."""
    moments: Moments

    @classmethod
    def store(cls, shelf: Shelf, entries: Entries, top: int, bottom: int, col_cuts: Cuts, add_up: bool) -> "Stripe":
        needed, cols = np.unique(entries.cols, return_inverse=True)
        rows = entries.rows.astype(np.int64) - top
        order = np.argsort(rows * len(needed) + cols)
        starts = np.r_[0, np.bincount(rows, minlength=bottom - top).cumsum()]
        block = scipy.sparse.csr_array((entries.values[order], cols[order], starts), (bottom - top, len(needed)))
        if add_up:
            block.sum_duplicates()
        arrays = block.indptr.astype(np.int64), block.indices.astype(np.int32), block.data.astype(np.float32), needed
        pointers, places, values, stored = map(shelf.put, arrays)
        return cls(top, pointers, places, values, stored, np.searchsorted(needed, col_cuts), Moments.of(block.data))

    def read(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return self.starts.read(), self.cols.read(), self.values.read()


@dataclass(frozen=True)
class Factors:
    """Rows of float32, padded with zeros for the kernels."""

    cuts: Cuts
    blocks: Sequence[Stored]

    @classmethod
    def compute(
        cls, space: Workspace, cuts: Cuts, make: Callable[[int], tuple[np.ndarray, Any]]
    ) -> tuple["Factors", Any]:
        """One job. `make` gives a stripe's factors and a measure of them, and the measures are added up."""
        shelf = space.shelf()

        def run(index: int) -> tuple[Stored, Any]:
            block, measure = make(index)
            return shelf.put(block), measure

        blocks, measures = zip(*space.map(range(len(cuts) - 1), run), strict=True)
        return cls(cuts, blocks), sum(measures)

    def take(self, rows: np.ndarray) -> np.ndarray:
        """A copy of these rows, which are in order, in the calling process."""
        out, bounds = np.empty((len(rows), self.blocks[0].shape[1]), np.float32), np.searchsorted(rows, self.cuts)
        for index in np.flatnonzero(np.diff(bounds)).tolist():
            own = slice(*bounds[index : index + 2])
            self.blocks[index].read().take(rows[own] - self.cuts[index], 0, out[own], "clip")
        return out

    def to_rows(self, space: Workspace, width: int) -> RowMatrix:
        return RowMatrix(space, self.cuts, width, lambda index: self.blocks[index].read()[:, :width].astype(np.float64))


@dataclass(frozen=True)
class Side:
    """A matrix in stripes of rows."""

    space: Workspace
    cuts: Cuts
    col_cuts: Cuts
    stripes: list[Stripe]
    width: int
    """Of a factor row, with its padding."""

    @classmethod
    def of(cls, matrix: CoordinateMatrix, width: int, add_up: bool) -> "Side":
        """One shuffle. Entries at the same place become one if `add_up`."""
        space, width, shelf = matrix.space, -(-width // LANES) * LANES, matrix.space.shelf()
        entry_bytes = 2 * ENTRY_BYTES + width  # entries bring other rows' factors into a task
        cuts, col_cuts = (space.cuts(n, 16 * width + entry_bytes * matrix.entries / max(n, 1)) for n in matrix.shape)
        bounds = spans(cuts)

        def lay_out(index: int, pieces: Iterator[Piece]) -> tuple[int, Stripe]:
            return index, Stripe.store(shelf, gathered(pieces), *bounds[index], col_cuts, add_up)

        filled = dict(space.shuffle(matrix.parts, partial(matrix.to_stripes, cuts), lay_out, len(bounds)))
        stripes = [filled.get(index) or lay_out(index, iter(()))[1] for index in range(len(bounds))]
        side = cls(space, cuts, col_cuts, stripes, width)
        if not side.moments.entries:
            raise GraphBuilderError("The matrix has no entries, so there is nothing to learn from.")
        if (largest := max(side.moments.most, -side.moments.least)) > LARGEST_VALUE:
            raise GraphBuilderError(f"A weight is {largest:g}, and the limit is {LARGEST_VALUE:g}. Scale them down.")
        return side

    @property
    def moments(self) -> Moments:
        return Moments.joined([stripe.moments for stripe in self.stripes])


def padded(block: np.ndarray, width: int) -> np.ndarray:
    out = np.zeros((len(block), width), np.float32)
    out[:, : block.shape[1]] = block
    return out
