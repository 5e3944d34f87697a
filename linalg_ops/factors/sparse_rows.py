"""A sparse matrix in blocks of whole rows, and a row of factors for each of its rows or columns."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import scipy

from graphbuilder_engine.base import Piece
from graphbuilder_engine.cuts import Cuts, spans
from graphbuilder_engine.errors import GraphBuilderError
from graphbuilder_engine.scratch import Scratch, Stored
from graphbuilder_engine.workspace import Workspace
from linalg_ops.factors.kernels import LANES
from linalg_ops.matrices.coordinates import ENTRY_BYTES, CoordinateMatrix, gathered
from linalg_ops.matrices.exchange import Mirrors, Published, publish
from linalg_ops.matrices.renumbering import renumber
from linalg_ops.matrices.rows import RowMatrix
from linalg_ops.matrices.tiles import Entries

LARGEST_VALUE = 1e12  # factors are 32-bit, and their updates square a value


class Moments(NamedTuple):
    """Of a set of values."""

    entries: int = 0
    total: float = 0.0
    squares: float = 0.0
    least: float = np.inf
    most: float = -np.inf
    fractional: bool = False
    sizes: float = 0.0
    """The sum of their magnitudes."""

    @classmethod
    def of(cls, values: np.ndarray) -> "Moments":
        least, most = values.min(initial=np.inf), values.max(initial=-np.inf)
        fractional = bool((values != values.round()).any())
        return cls(len(values), values.sum(), np.square(values).sum(), least, most, fractional, np.abs(values).sum())

    @classmethod
    def joined(cls, parts: Sequence["Moments"]) -> "Moments":
        entries, totals, squares, least, most, fractional, sizes = zip(*parts, strict=True)
        return cls(sum(entries), sum(totals), sum(squares), min(least), max(most), any(fractional), sum(sizes))


class CsrBlock(NamedTuple):
    """Whole rows in CSR form, each sorted by column."""

    top: int
    starts: Stored
    cols: Stored
    """Places in `needed`."""
    values: Stored
    needed: Mirrors
    """The columns that have an entry here. A task fetches only their factors."""
    moments: Moments

    @classmethod
    def store(
        cls, scratch: Scratch, entries: Entries, top: int, bottom: int, col_cuts: Cuts, add_up: bool
    ) -> "CsrBlock":
        needed = renumber(col_cuts[-1], cols := entries.cols.copy())
        rows = entries.rows.astype(np.int64) - top
        order = np.argsort(rows * len(needed) + cols)
        starts = np.r_[0, np.bincount(rows, minlength=bottom - top).cumsum()]
        block = scipy.sparse.csr_array((entries.values[order], cols[order], starts), (bottom - top, len(needed)))
        if add_up:
            block.sum_duplicates()
        arrays = block.indptr.astype(np.int64), block.indices.astype(np.int32), block.data.astype(np.float32)
        pointers, places, values = map(scratch.put, arrays)
        return cls(top, pointers, places, values, Mirrors.of(scratch, needed, col_cuts), Moments.of(block.data))

    def read(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return self.starts.read(), self.cols.read(), self.values.read()


@dataclass(frozen=True)
class Factors:
    """Rows of float32, padded with zeros for the kernels."""

    cuts: Cuts
    blocks: Sequence[Stored]
    published: Sequence[Published] = ()

    @classmethod
    def compute(
        cls,
        space: Workspace,
        cuts: Cuts,
        make: Callable[[int], tuple[np.ndarray, Any]],
        reader: "SparseRows | None" = None,
    ) -> tuple["Factors", Any]:
        """One job. `make` gives a row block's factors and a measure of them, and the measures are added up.

        `reader` is the matrix whose tasks will fetch the factors, as those of its columns.
        """
        scratch, readers = space.new_scratch(), [block.needed for block in reader.blocks] if reader else []

        def run(index: int) -> tuple[Stored, Published, Any]:
            block, measure = make(index)
            return (stored := scratch.put(block)), publish(scratch, block, index, readers, stored), measure

        blocks, published, measures = zip(*space.map(range(len(cuts) - 1), run), strict=True)
        return cls(cuts, blocks, published), sum(measures)

    def to_rows(self, space: Workspace, width: int) -> RowMatrix:
        return RowMatrix(space, self.cuts, width, lambda index: self.blocks[index].read()[:, :width].astype(np.float64))


@dataclass(frozen=True)
class SparseRows:
    """A matrix in row blocks."""

    space: Workspace
    cuts: Cuts
    col_cuts: Cuts
    blocks: list[CsrBlock]
    width: int
    """Of a factor row, with its padding."""

    @classmethod
    def of(cls, matrix: CoordinateMatrix, width: int, add_up: bool, like: "SparseRows | None" = None) -> "SparseRows":
        """One shuffle. Entries at the same place become one if `add_up`. It takes the blocks of what it is `like`."""
        space, width, scratch = matrix.space, -(-width // LANES) * LANES, matrix.space.new_scratch()
        entry_bytes = 2 * ENTRY_BYTES + width  # entries bring other rows' factors into a task
        cuts, col_cuts = (space.cuts(n, 16 * width + entry_bytes * matrix.entries / max(n, 1)) for n in matrix.shape)
        cuts, col_cuts = (like.cuts, like.col_cuts) if like else (cuts, col_cuts)
        bounds = spans(cuts)

        def lay_out(index: int, pieces: Iterator[Piece]) -> tuple[int, CsrBlock]:
            return index, CsrBlock.store(scratch, gathered(pieces), *bounds[index], col_cuts, add_up)

        filled = dict(space.shuffle(matrix.parts, partial(matrix.to_row_blocks, cuts), lay_out, len(bounds)).reduced)
        blocks = [filled.get(index) or lay_out(index, iter(()))[1] for index in range(len(bounds))]
        side = cls(space, cuts, col_cuts, blocks, width)
        if not (side.moments.entries or like):
            raise GraphBuilderError("The matrix has no entries, so there is nothing to learn from.")
        if (largest := max(side.moments.most, -side.moments.least)) > LARGEST_VALUE:
            raise GraphBuilderError(f"A weight is {largest:g}, and the limit is {LARGEST_VALUE:g}. Scale them down.")
        return side

    def entries(self, index: int) -> Entries:
        """A block's, with its rows counted from 0."""
        starts, cols, values = (csr := self.blocks[index]).read()
        return Entries(np.arange(len(starts) - 1).repeat(np.diff(starts)), csr.needed.ids(self.col_cuts)[cols], values)

    @property
    def moments(self) -> Moments:
        return Moments.joined([csr.moments for csr in self.blocks])


def padded(block: np.ndarray, width: int) -> np.ndarray:
    out = np.zeros((len(block), width), np.float32)
    out[:, : block.shape[1]] = block
    return out
