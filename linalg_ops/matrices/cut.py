"""A layout that keeps a given split of the entries, such as a graph's vertex cut."""

from collections.abc import Callable
from functools import partial
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from graphbuilder_engine.cuts import Cuts
from graphbuilder_engine.jit.lanes import aligned_zeros
from graphbuilder_engine.scratch import Stored
from graphbuilder_engine.workspace import Workspace
from linalg_ops.matrices.coordinates import CoordinateMatrix, EntryBlock
from linalg_ops.matrices.exchange import Mirrors, Published, collect, publish
from linalg_ops.matrices.grouping import grouped
from linalg_ops.matrices.kernels import add_rows
from linalg_ops.matrices.matrix import Operator
from linalg_ops.matrices.renumbering import renumber
from linalg_ops.matrices.rows import RowMatrix
from linalg_ops.matrices.tiles import Array, Entries, Tile


class _CutBlock(NamedTuple):
    rows: Mirrors
    cols: Mirrors
    tile: Tile
    """Over the mirrored rows and columns only."""


class _Offer(NamedTuple):
    published: Published
    dtype: type
    returned: Any


class CutMatrix(Operator):
    """Blocks that follow the partitions of a CoordinateMatrix. In a product, a block's task gets only the rows of X
    that its entries meet and returns only those that they add to, so the traffic follows the replication factor."""

    sparse = True

    def __init__(self, space: Workspace, row_cuts: Cuts, col_cuts: Cuts, blocks: list[_CutBlock]) -> None:
        self.space, self.row_cuts, self.col_cuts, self.blocks = space, row_cuts, col_cuts, blocks
        self.shape = row_cuts[-1], col_cuts[-1]

    @classmethod
    def of(cls, matrix: CoordinateMatrix, width: int = 1, grid: tuple[Cuts, Cuts] | None = None) -> "CutMatrix":
        """Needs no shuffle. `width` is about how many vectors it will multiply, and `grid` their row blocks."""
        scratch, (row_cuts, col_cuts) = matrix.space.new_scratch(), grid or matrix.grid(width)

        def read(part: EntryBlock) -> Entries:
            rows, cols, values = matrix.read(part)
            return Entries(rows.astype(matrix.index_type), cols.astype(matrix.index_type), values)

        def lay_out(parts: list[EntryBlock]) -> _CutBlock:
            entries = Entries.concat([read(part) for part in parts])
            rows, cols = map(renumber, matrix.shape, entries)
            tile = Tile.of_entries(scratch, entries, 0, 0, (len(rows), len(cols)))
            return _CutBlock(Mirrors.of(scratch, rows, row_cuts), Mirrors.of(scratch, cols, col_cuts), tile)

        blocks = matrix.space.map(_by_partition(matrix), lay_out)
        return cls(matrix.space, row_cuts, col_cuts, [block for block in blocks if block.tile.count])

    def times(self, x: RowMatrix) -> RowMatrix:
        read = x.recut(self.col_cuts).block
        return self._product(x.shape[1], lambda owner: (read(owner), None))[1]

    def store_and_times(
        self, x: RowMatrix, measure: Callable[[int, Array], Any] = lambda index, block: None
    ) -> tuple[RowMatrix, list[Any], RowMatrix]:
        if x.row_cuts != self.col_cuts:
            return super().store_and_times(x, measure)
        scratch = self.space.new_scratch()

        def store(owner: int) -> tuple[np.ndarray, tuple[Tile, Any]]:
            block = x.block(owner)
            return block, (Tile.store(scratch, block, x.row_cuts[owner], 0), measure(owner, block))

        stored, product = self._product(x.shape[1], store)
        tiles, measured = map(list, zip(*stored, strict=True))
        return RowMatrix.of_tiles(self.space, x.row_cuts, tiles), measured, product

    def _product(self, width: int, make: Callable[[int], tuple[np.ndarray, Any]]) -> tuple[list[Any], RowMatrix]:
        """One job. `make` gives a row block of X, and something for the caller."""
        inputs, outputs, cuts = self.space.new_scratch(), self.space.new_scratch(), self.row_cuts
        rows, cols = [block.rows for block in self.blocks], [block.cols for block in self.blocks]
        tiles = [block.tile for block in self.blocks]

        def offer(owner: int) -> _Offer:
            block, returned = make(owner)
            dtype = np.float32 if block.dtype == np.float32 else np.float64
            return _Offer(publish(inputs, block.astype(dtype, copy=False), owner, cols), dtype, returned)

        def multiply(offers: list[_Offer], index: int) -> Stored:
            out = aligned_zeros((rows[index].rows, width), offers[0].dtype)
            tiles[index].add_times(out, cols[index].fetch([it.published for it in offers], index))
            return outputs.put(out)

        offers, partials = self.space.map_then(range(len(self.col_cuts) - 1), offer, len(tiles), multiply)
        dtype = offers[0].dtype

        def add_up(owner: int) -> np.ndarray:
            out = aligned_zeros((cuts[owner + 1] - cuts[owner], width), dtype)
            for places, values in collect(owner, rows, partials):
                add_rows(out, places, values)
            return out

        return [it.returned for it in offers], RowMatrix(self.space, cuts, width, add_up)

    @property
    def magnitude(self) -> float:
        return max((block.tile.largest for block in self.blocks), default=0.0)

    @property
    def nbytes(self) -> int:
        return sum(block.tile.nbytes for block in self.blocks)

    @property
    def T(self) -> "CutMatrix":
        blocks = [_CutBlock(block.cols, block.rows, block.tile.transposed()) for block in self.blocks]
        return CutMatrix(self.space, self.col_cuts, self.row_cuts, blocks)

    def scaled_by(self, factor: float) -> "CutMatrix":
        blocks = [block._replace(tile=block.tile.scaled(factor)) for block in self.blocks]
        return CutMatrix(self.space, self.row_cuts, self.col_cuts, blocks)

    def to_coordinates(self) -> CoordinateMatrix:
        def entries(block: _CutBlock) -> Entries:
            rows, cols, values = block.tile.entries()
            return Entries(block.rows.ids(self.row_cuts)[rows], block.cols.ids(self.col_cuts)[cols], values)

        parts = [EntryBlock(partial(entries, block), block.tile.count) for block in self.blocks]
        return CoordinateMatrix(self.space, self.shape, parts)

    def to_rows(self) -> RowMatrix:
        return self.to_coordinates().to_rows()


def _by_partition(matrix: CoordinateMatrix) -> list[list[EntryBlock]]:
    """Each mirror costs a row of vectors, so a partition stays whole as far as a task has room."""
    partitions = groupby(matrix.parts, lambda part: object() if part.partition is None else part.partition)
    return grouped(matrix.space, [list(parts) for _, parts in partitions], kept_whole=matrix.entries)
