"""A tile: a stored rectangle of a matrix, dense or as entries. Tiles that overlap add up."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import scipy

from graphbuilder_engine.errors import GraphBuilderError
from graphbuilder_engine.scratch import Scratch, Stored, joined
from linalg_ops.matrices.kernels import add_product, add_single_product, add_sparse_product

Array = Any
"""A 2-D NumPy array or a SciPy sparse array."""
Span = tuple[int, int]
MAX_SIDE = np.iinfo(np.int32).max


class Entries(NamedTuple):
    rows: np.ndarray
    cols: np.ndarray
    values: np.ndarray

    @classmethod
    def of(cls, block: Array, top: int = 0, left: int = 0) -> "Entries":
        found = scipy.sparse.coo_array(block)
        return cls(found.row.astype(np.int64) + top, found.col.astype(np.int64) + left, found.data)

    @classmethod
    def concat(cls, parts: Sequence["Entries"]) -> "Entries":
        return cls(*map(joined, zip(*(parts or [NO_ENTRIES]), strict=True)))

    def take(self, chosen: Any) -> "Entries":
        return Entries(*(column[chosen] for column in self))

    def to_scipy(self, shape: tuple[int, int]) -> Array:
        return scipy.sparse.csr_array((self.values, (self.rows, self.cols)), shape=shape)


NO_ENTRIES = Entries(np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0))


def real(array: Any, what: str = "The matrix") -> Array:
    """As float64. Complex numbers and text are refused, not cut down."""
    array = array if scipy.sparse.issparse(array) else np.asarray(array)
    if array.dtype.kind not in "biuf":
        raise GraphBuilderError(f"{what} holds {array.dtype} values. Give real numbers.")
    return array.astype(np.float64, copy=False)


def dense(block: Array) -> np.ndarray:
    return block.toarray() if scipy.sparse.issparse(block) else block


def largest_finite(block: np.ndarray | Entries, top: int = 0, left: int = 0) -> float:
    """The largest magnitude. NaN and infinity are errors."""
    values = block.values if isinstance(block, Entries) else block
    largest = max(values.max(initial=0.0), -values.min(initial=0.0))
    if np.isfinite(largest):
        return float(largest)
    place = tuple(np.argwhere(~np.isfinite(values))[0])
    row, col = (block.rows[place], block.cols[place]) if isinstance(block, Entries) else place
    raise GraphBuilderError(
        f"The matrix has {values[place]} at row {top + int(row)}, column {left + int(col)} (counted from 0). "
        "Remove or replace NaN and infinity; if it comes from arithmetic, scale the inputs down."
    )


@dataclass(frozen=True, eq=False)
class Tile:
    top: int
    left: int
    shape: tuple[int, int]
    largest: float
    values: Stored | None
    """2-D if the tile is dense. None if each entry is 1."""
    indexes: tuple[Stored, Stored] | None = None
    """Each entry's row and column within the tile."""
    factor: float = 1.0
    flipped: bool = False
    """The stored arrays are those of the transpose."""

    @classmethod
    def store(cls, scratch: Scratch, block: Array, top: int, left: int) -> "Tile":
        if scipy.sparse.issparse(block):
            return cls.of_entries(scratch, Entries.of(block), top, left, block.shape)
        return cls(top, left, block.shape, largest_finite(block, top, left), scratch.put(block))

    @classmethod
    def of_entries(cls, scratch: Scratch, entries: Entries, top: int, left: int, shape: tuple[int, int]) -> "Tile":
        if max(shape) > MAX_SIDE:
            raise GraphBuilderError(f"A block cannot be {shape[0]:,} x {shape[1]:,}. Keep the matrix as entries.")
        largest = largest_finite(entries, top, left)
        rows, cols = (scratch.put(index.astype(np.int32, copy=False)) for index in entries[:2])
        values = None if (entries.values == 1).all() else scratch.put(entries.values)
        return cls(top, left, shape, largest, values, (rows, cols))

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in (self.values, *(self.indexes or ())) if array is not None)

    @property
    def count(self) -> int:
        return len(self.indexes[0]) if self.indexes else self.shape[0] * self.shape[1]

    def transposed(self) -> "Tile":
        return replace(self, top=self.left, left=self.top, shape=self.shape[::-1], flipped=not self.flipped)

    def scaled(self, factor: float) -> "Tile":
        return replace(self, factor=self.factor * factor, largest=self.largest * abs(factor))

    def overlaps(self, rows: Span, cols: Span) -> bool:
        return (self.top < rows[1] and rows[0] < self.top + self.shape[0]) and (
            self.left < cols[1] and cols[0] < self.left + self.shape[1]
        )

    def entries(self) -> Entries:
        """With the whole matrix's indexes."""
        if self.indexes is None:
            return Entries.of(self.dense_part((0, self.shape[0]), (0, self.shape[1])), self.top, self.left)
        rows, cols = (index.astype(np.int64) for index in self._indexes())
        values = np.ones(len(rows)) if self.values is None else self.values.read()
        return Entries(rows + self.top, cols + self.left, self.factor * values)

    def dense_part(self, rows: Span, cols: Span) -> np.ndarray:
        assert self.values is not None
        outer, inner = (cols, rows) if self.flipped else (rows, cols)
        stored = self.values if outer == (0, len(self.values)) else self.values[slice(*outer)]
        part = stored.read()[:, slice(*inner)]
        part = part.T if self.flipped else part
        return part if self.factor == 1 else self.factor * part

    def add_times(self, out: np.ndarray, x: np.ndarray) -> None:
        """out += tile @ x, for a C-ordered `out`."""
        assert out.shape == (self.shape[0], x.shape[1]) and len(x) == self.shape[1]
        if self.indexes is None:
            add_product(out, self.dense_part((0, self.shape[0]), (0, self.shape[1])), x)
        else:
            values = np.empty(0) if self.values is None else self.values.read()
            rows, cols = self._indexes()
            add = add_single_product if out.dtype == np.float32 else add_sparse_product
            add(out.reshape(-1), rows, cols, values, self.factor, x.ravel(), x.shape[1])

    def _indexes(self) -> list[np.ndarray]:
        return [index.read() for index in self.indexes or ()][:: -1 if self.flipped else 1]


def window(tiles: Sequence[Tile], rows: Span, cols: Span, sparse: bool) -> Array:
    """The sum of the tiles over a rectangle."""
    tiles = [tile for tile in tiles if tile.overlaps(rows, cols)]
    shape = rows[1] - rows[0], cols[1] - cols[0]
    found = Entries.concat([_entries_within(tile, rows, cols) for tile in tiles if tile.indexes]).to_scipy(shape)
    if sparse:
        return found
    out = None
    for tile in (tile for tile in tiles if not tile.indexes):
        top, left = max(tile.top, rows[0]), max(tile.left, cols[0])
        part = tile.dense_part(
            (top - tile.top, min(rows[1] - tile.top, tile.shape[0])),
            (left - tile.left, min(cols[1] - tile.left, tile.shape[1])),
        )
        if len(tiles) == 1 and part.shape == shape:
            return part
        out = found.toarray() if out is None else out
        out[top - rows[0] :, left - cols[0] :][: part.shape[0], : part.shape[1]] += part
    return found.toarray() if out is None else out


def _entries_within(tile: Tile, rows: Span, cols: Span) -> Entries:
    row, col, values = tile.entries()
    inside = (row >= rows[0]) & (row < rows[1]) & (col >= cols[0]) & (col < cols[1])
    return Entries(row - rows[0], col - cols[0], values).take(inside)
