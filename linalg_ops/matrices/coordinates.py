"""CoordinateMatrix: entries in any order."""

import math
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import scipy

from graphbuilder_engine.base import Piece
from graphbuilder_engine.buckets import scatter, spread
from graphbuilder_engine.cuts import Cuts, block_of, even_cuts, runs, spans, wide_count
from graphbuilder_engine.errors import GraphBuilderError
from graphbuilder_engine.scratch import Scratch, Stored
from graphbuilder_engine.workspace import Workspace
from linalg_ops.matrices.blocks import BlockMatrix, vector_block_rows
from linalg_ops.matrices.matrix import Matrix, Operator, size
from linalg_ops.matrices.rows import RowMatrix, two_dimensional
from linalg_ops.matrices.tiles import MAX_SIDE, Array, Entries, Tile, largest_finite, real

ENTRY_BYTES = 24


class EntryBlock(NamedTuple):
    """Entries that one task can hold."""

    read: Callable[[], Entries]
    entries: int
    """About how many."""
    partition: int | None = None
    """Blocks of one partition use much the same rows and columns."""

    @classmethod
    def store(cls, scratch: Scratch, entries: Entries) -> "EntryBlock":
        largest_finite(entries)
        return cls(partial(_read_columns, [scratch.put(column) for column in entries]), len(entries.rows))

    @classmethod
    def of_tiles(cls, tiles: Sequence[Tile]) -> "EntryBlock":
        return cls(lambda: Entries.concat([tile.entries() for tile in tiles]), sum(tile.count for tile in tiles))

    def changed(self, change: Callable[[Entries], Entries]) -> "EntryBlock":
        return self._replace(read=lambda: change(self.read()))


def _read_columns(columns: Sequence[Stored]) -> Entries:
    return Entries(*(column.read() for column in columns))


class CoordinateMatrix(Matrix):
    """Entries (row, column, value), counted from 0. Entries at the same place add up."""

    sparse = True

    def __init__(self, space: Workspace, shape: tuple[int, int], parts: Sequence[EntryBlock]) -> None:
        self.space, self.shape, self.parts = space, (int(shape[0]), int(shape[1])), list(parts)
        self._grids: dict[tuple[Cuts, Cuts], BlockMatrix] = {}

    @classmethod
    def from_entries(
        cls, space: Workspace, rows: Any, cols: Any, values: Any = None, shape: tuple[int, int] | None = None
    ) -> "CoordinateMatrix":
        """From arrays on the driver. Values are 1 by default, and the shape is the least that holds the entries."""
        entries = as_entries(rows, cols, values)
        shape = shape or extent(entries)
        require_within(entries, shape)
        scratch, cuts = space.new_scratch(), space.cuts(len(entries.rows), ENTRY_BYTES)
        slices = (entries.take(slice(*span)) for span in spans(cuts))
        return cls(space, shape, [EntryBlock.store(scratch, Entries(*map(np.array, part))) for part in slices])

    @classmethod
    def from_scipy(cls, space: Workspace, array: Array) -> "CoordinateMatrix":
        array = real(two_dimensional(array))
        return cls.from_entries(space, *Entries.of(array), shape=array.shape)

    from_numpy = from_scipy

    @property
    def entries(self) -> int:
        """About how many entries it holds."""
        return sum(part.entries for part in self.parts)

    @property
    def nbytes(self) -> int:
        return ENTRY_BYTES * self.entries

    @property
    def index_type(self) -> type:
        return np.int32 if max(self.shape) <= MAX_SIDE else np.int64

    def read(self, part: EntryBlock) -> Entries:
        """A part's entries, checked, in the calling process."""
        entries = part.read()
        require_within(entries, self.shape)
        largest_finite(entries)
        return entries

    @property
    def T(self) -> "CoordinateMatrix":
        parts = [
            part.changed(lambda entries: Entries(entries.cols, entries.rows, entries.values)) for part in self.parts
        ]
        return CoordinateMatrix(self.space, self.shape[::-1], parts)

    def scaled_by(self, factor: float) -> "CoordinateMatrix":
        parts = [part.changed(lambda entries: entries._replace(values=factor * entries.values)) for part in self.parts]
        return CoordinateMatrix(self.space, self.shape, parts)

    def summed(self) -> "CoordinateMatrix":
        """The same matrix, stored, with one entry for each place."""
        scratch, buckets = self.space.new_scratch(), self.bucket_count()

        def emit(part: EntryBlock) -> Generator[Piece, None, None]:
            entries = self.read(part)
            yield from scatter(entries._asdict(), spread(entries.rows * 0x9E3779B1 + entries.cols, buckets))

        def add_up(_bucket: int, pieces: Iterator[Piece]) -> EntryBlock:
            entries = gathered(pieces)
            return EntryBlock.store(scratch, _merged(entries.take(np.lexsort((entries.cols, entries.rows)))))

        return CoordinateMatrix(self.space, self.shape, self.space.shuffle(self.parts, emit, add_up, buckets).reduced)

    def bucket_count(self) -> int:
        return len(self.space.cuts(self.entries, ENTRY_BYTES)) - 1

    def to_row_blocks(self, cuts: Cuts, part: EntryBlock) -> Generator[Piece, None, None]:
        """For a shuffle: a part's entries, on the way to their row blocks."""
        rows, cols, values = self.read(part)
        columns = {"rows": rows.astype(self.index_type), "cols": cols.astype(self.index_type), "values": values}
        yield from scatter(columns, block_of(rows, cuts))

    def to_grid(self, row_cuts: Cuts, col_cuts: Cuts) -> BlockMatrix:
        """Shuffle the entries to their row blocks, and sort each into tiles. It is done once for a grid."""
        if (row_cuts, col_cuts) not in self._grids:
            scratch, limit = self.space.new_scratch(), 2 * self.space.block_bytes

            def lay_out(row_block: int, pieces: Iterator[Piece]) -> list[Tile]:
                top, bottom = row_cuts[row_block : row_block + 2]
                batches = (gathered(batch) for batch in _batches(pieces, limit))
                return [tile for entries in batches for tile in _tiles(scratch, entries, top, bottom, col_cuts)]

            row_blocks = self.space.shuffle(
                self.parts, partial(self.to_row_blocks, row_cuts), lay_out, len(row_cuts) - 1
            ).reduced
            tiles = [tile for row_block in row_blocks for tile in row_block]
            self._grids[row_cuts, col_cuts] = BlockMatrix(self.space, row_cuts, col_cuts, tiles)
        return self._grids[row_cuts, col_cuts]

    def operator(self, width: int = 1) -> Operator:
        return self.to_blocks(width)

    def to_blocks(self, width: int = 1) -> BlockMatrix:
        return self.to_grid(*self.grid(width))

    def grid(self, width: int) -> tuple[Cuts, Cuts]:
        """Row blocks that suit products with `width` vectors."""
        by_entries = math.ceil(math.sqrt(self.entries * 16 / self.space.block_bytes))
        by_entries = max(by_entries, wide_count(self.entries * 16, self.space.block_bytes))
        row_bytes = self.space.block_bytes / vector_block_rows(self.space, width)
        rows, cols = (max(self.space.cuts(n, row_bytes), even_cuts(n, by_entries), key=len) for n in self.shape)
        return rows, cols

    def to_rows(self) -> RowMatrix:
        cuts = self.space.cuts(self.shape[0], 64 + 16 * self.entries / max(self.shape[0], 1))
        return self.to_grid(cuts, (0, self.shape[1])).to_rows()

    def to_coordinates(self) -> "CoordinateMatrix":
        return self

    def to_scipy(self) -> "scipy.sparse.csr_array":
        self.space.require_open()
        return Entries.concat([self.read(part) for part in self.parts]).to_scipy(self.shape)


@Matrix.to_coordinates.register
def _as_coordinates(matrix: Matrix) -> CoordinateMatrix:
    groups = runs(matrix.to_blocks().tiles, lambda tile: ENTRY_BYTES * tile.count, matrix.space.block_bytes)
    return CoordinateMatrix(matrix.space, matrix.shape, [EntryBlock.of_tiles(group) for group in groups])


def as_entries(rows: Any, cols: Any, values: Any = None) -> Entries:
    rows, cols = np.asarray(rows), np.asarray(cols)
    values = np.ones(rows.shape) if values is None else real(values)
    if not (rows.ndim == 1 and rows.shape == cols.shape == values.shape):
        shapes = ", ".join(str(column.shape) for column in (rows, cols, values))
        raise GraphBuilderError(f"Rows, columns and values have the shapes {shapes}. Give 1-D arrays of one length.")
    if len(rows) and not (rows.dtype.kind in "iu" and cols.dtype.kind in "iu"):
        raise GraphBuilderError(f"Rows and columns are {rows.dtype} and {cols.dtype}. Give integers.")
    return Entries(rows.astype(np.int64, copy=False), cols.astype(np.int64, copy=False), values)


def extent(entries: Entries) -> tuple[int, int]:
    return int(entries.rows.max(initial=-1)) + 1, int(entries.cols.max(initial=-1)) + 1


def require_within(entries: Entries, shape: tuple[int, int]) -> None:
    for index, length in zip(entries, shape, strict=False):
        if len(index) and (index.min() < 0 or index.max() >= length):
            at = np.argmax((index < 0) | (index >= length))
            raise GraphBuilderError(
                f"The entry at row {entries.rows[at]}, column {entries.cols[at]} is outside the {size(shape)} matrix. "
                "Count from 0, or give a larger shape."
            )


def gathered(pieces: Iterable[Piece]) -> Entries:
    return Entries.concat([Entries(*(column.to_numpy() for column in piece.table.columns)) for piece in pieces])


def _batches(pieces: Iterator[Piece], limit: int) -> Iterator[list[Piece]]:
    """So that a row block of hubs takes no more memory than any other."""
    batch, held = [], 0
    for piece in pieces:
        batch.append(piece)
        if (held := held + piece.table.nbytes) >= limit:
            yield batch
            batch, held = [], 0
    if batch:
        yield batch


def _merged(entries: Entries) -> Entries:
    """Add up the neighbours that share a place."""
    rows, cols, values = entries
    first = np.r_[True, (rows[1:] != rows[:-1]) | (cols[1:] != cols[:-1])]
    if first.all():
        return entries
    return Entries(rows[first], cols[first], np.add.reduceat(values, np.flatnonzero(first)))


def _tiles(scratch: Scratch, entries: Entries, top: int, bottom: int, col_cuts: Cuts) -> Iterator[Tile]:
    """One row block's tiles, as ranges of the same arrays, each sorted by row and column."""
    lefts, height = np.array(col_cuts), bottom - top
    row_blocks = block_of(entries.cols, col_cuts)
    keys = lefts[row_blocks] * (height - 1) + entries.cols
    keys += (entries.rows - top) * np.diff(lefts)[row_blocks]
    entries = _merged(entries.take(np.argsort(keys)))
    largest_finite(entries)
    row_blocks = block_of(entries.cols, col_cuts)
    local = Entries(entries.rows - top, entries.cols - lefts[row_blocks], entries.values)
    whole = Tile.of_entries(scratch, local, top, 0, (height, int(np.diff(lefts).max())))
    bounds = tuple(np.searchsorted(row_blocks, np.arange(len(col_cuts))).tolist())
    for (left, right), span in zip(spans(col_cuts), spans(bounds), strict=True):
        own = slice(*span)
        rows, cols = (index[own] for index in whole.indexes or ())
        values = None if whole.values is None else whole.values[own]
        yield replace(whole, left=left, shape=(height, right - left), values=values, indexes=(rows, cols))
