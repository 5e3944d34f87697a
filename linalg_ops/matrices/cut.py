"""A layout that keeps a given split of the entries, such as a graph's vertex cut."""

from functools import partial
from typing import NamedTuple

import numpy as np

from graphbuilder_engine.cuts import Cuts
from graphbuilder_engine.jit.lanes import aligned_zeros
from graphbuilder_engine.scratch import Stored
from graphbuilder_engine.workspace import Workspace
from linalg_ops.matrices.coordinates import CoordinateMatrix, EntryBlock
from linalg_ops.matrices.exchange import Mirrors, Published, collect, publish
from linalg_ops.matrices.kernels import add_rows
from linalg_ops.matrices.matrix import Operator
from linalg_ops.matrices.rows import RowMatrix
from linalg_ops.matrices.tiles import Entries, Tile


class _CutBlock(NamedTuple):
    rows: Mirrors
    cols: Mirrors
    tile: Tile
    """Over the mirrored rows and columns only."""


class CutMatrix(Operator):
    """A block for each part of a CoordinateMatrix. In a product, a block's task gets only the rows of X that its
    entries meet and returns only the rows that they add to, so the traffic follows the cut's replication factor."""

    sparse = True

    def __init__(self, space: Workspace, row_cuts: Cuts, col_cuts: Cuts, blocks: list[_CutBlock]) -> None:
        self.space, self.row_cuts, self.col_cuts, self.blocks = space, row_cuts, col_cuts, blocks
        self.shape = row_cuts[-1], col_cuts[-1]

    @classmethod
    def of(cls, matrix: CoordinateMatrix, width: int = 1, grid: tuple[Cuts, Cuts] | None = None) -> "CutMatrix":
        """Needs no shuffle. `width` is about how many vectors it will multiply, and `grid` their row blocks."""
        scratch, (row_cuts, col_cuts) = matrix.space.new_scratch(), grid or matrix.grid(width)

        def lay_out(part: EntryBlock) -> _CutBlock:
            entries = matrix.read(part)
            (rows, local_rows), (cols, local_cols) = (np.unique(index, return_inverse=True) for index in entries[:2])
            local = Entries(local_rows, local_cols, entries.values)
            tile = Tile.of_entries(scratch, local, 0, 0, (len(rows), len(cols)))
            return _CutBlock(Mirrors.of(scratch, rows, row_cuts), Mirrors.of(scratch, cols, col_cuts), tile)

        blocks = matrix.space.map(matrix.parts, lay_out)
        return cls(matrix.space, row_cuts, col_cuts, [block for block in blocks if block.tile.count])

    def times(self, x: RowMatrix) -> RowMatrix:
        x, width, cuts = x.recut(self.col_cuts), x.shape[1], self.row_cuts
        inputs, outputs, read, dtype = self.space.new_scratch(), self.space.new_scratch(), x.block, x.stored_type
        rows, cols = [block.rows for block in self.blocks], [block.cols for block in self.blocks]
        tiles = [block.tile for block in self.blocks]

        def offer(owner: int) -> Published:
            return publish(inputs, read(owner), owner, cols)

        def multiply(published: list[Published], index: int) -> Stored:
            out = aligned_zeros((rows[index].rows, width), dtype)
            tiles[index].add_times(out, cols[index].fetch(published, index))
            return outputs.put(out)

        _, partials = self.space.map_then(x.row_blocks, offer, len(tiles), multiply)

        def add_up(owner: int) -> np.ndarray:
            out = aligned_zeros((cuts[owner + 1] - cuts[owner], width), dtype)
            for places, values in collect(owner, rows, partials):
                add_rows(out, places, values)
            return out

        return RowMatrix(self.space, self.row_cuts, width, add_up)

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
