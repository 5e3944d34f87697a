"""A layout that keeps a given split of the entries, such as a graph's vertex cut."""

from typing import NamedTuple

import numpy as np

from linalg_ops.coordinates import CoordinateMatrix, Part
from linalg_ops.kernels import add_rows, aligned_zeros
from linalg_ops.matrix import Operator
from linalg_ops.rows import RowMatrix
from linalg_ops.scratch import Stored
from linalg_ops.tiles import Entries, Tile
from linalg_ops.workspace import Cuts, Workspace


class _Touched(NamedTuple):
    """The rows, or the columns, in which a block has entries."""

    ids: Stored
    """Sorted."""
    bounds: list[int]
    """Where each stripe of the vectors starts among them."""

    def within(self, stripe: int) -> slice:
        return slice(self.bounds[stripe], self.bounds[stripe + 1])


class _Block(NamedTuple):
    rows: _Touched
    cols: _Touched
    tile: Tile
    """Over the touched rows and columns only."""

    def entries(self) -> Entries:
        rows, cols, values = self.tile.entries()
        return Entries(self.rows.ids.read()[rows], self.cols.ids.read()[cols], values)


class CutMatrix(Operator):
    """A block for each part of a CoordinateMatrix. In a product, a block's task gets only the rows of X that its
    entries meet and returns only the rows that they add to, so the traffic follows the cut's replication factor."""

    sparse = True

    def __init__(self, space: Workspace, row_cuts: Cuts, col_cuts: Cuts, blocks: list[_Block]) -> None:
        self.space, self.row_cuts, self.col_cuts, self.blocks = space, row_cuts, col_cuts, blocks
        self.shape = row_cuts[-1], col_cuts[-1]

    @classmethod
    def of(cls, matrix: CoordinateMatrix, width: int = 1) -> "CutMatrix":
        """Needs no shuffle. `width` is about how many vectors it will multiply."""
        shelf, (row_cuts, col_cuts) = matrix.space.shelf(), matrix.grid(width)

        def touched(index: np.ndarray, cuts: Cuts) -> tuple[_Touched, np.ndarray]:
            ids, local = np.unique(index, return_inverse=True)
            return _Touched(shelf.put(ids), np.searchsorted(ids, cuts).tolist()), local

        def lay_out(part: Part) -> _Block:
            entries = matrix.read(part)
            (rows, local_rows), (cols, local_cols) = touched(entries.rows, row_cuts), touched(entries.cols, col_cuts)
            local = Entries(local_rows, local_cols, entries.values)
            return _Block(rows, cols, Tile.of_entries(shelf, local, 0, 0, (len(rows.ids), len(cols.ids))))

        blocks = matrix.space.map(matrix.parts, lay_out)
        return cls(matrix.space, row_cuts, col_cuts, [block for block in blocks if block.tile.count])

    def times(self, x: RowMatrix) -> RowMatrix:
        x, width = x.recut(self.col_cuts), x.shape[1]
        inputs, outputs = self.space.shelf(), self.space.shelf()

        def deal(stripe: int) -> list[Stored]:
            rows, first = x.block(stripe), self.col_cuts[stripe]
            wanted = (block.cols.ids[block.cols.within(stripe)].read() for block in self.blocks)
            return [inputs.put(rows.take(ids - first, axis=0)) for ids in wanted]

        dealt = self.space.map(x.stripes, deal)

        def multiply(index: int) -> Stored:
            tile = self.blocks[index].tile
            out = aligned_zeros(tile.shape[0], width)
            tile.add_times(out, np.concatenate([shares[index].read() for shares in dealt]))
            return outputs.put(out)

        partials = self.space.map(range(len(self.blocks)), multiply)

        def collect(stripe: int) -> np.ndarray:
            first, last = self.row_cuts[stripe : stripe + 2]
            out = aligned_zeros(last - first, width)
            for block, partial in zip(self.blocks, partials, strict=True):
                own = block.rows.within(stripe)
                add_rows(out, block.rows.ids[own].read() - first, partial[own].read())
            return out

        return RowMatrix(self.space, self.row_cuts, width, collect)

    @property
    def magnitude(self) -> float:
        return max((block.tile.largest for block in self.blocks), default=0.0)

    @property
    def nbytes(self) -> int:
        return sum(block.tile.nbytes for block in self.blocks)

    @property
    def T(self) -> "CutMatrix":
        blocks = [_Block(block.cols, block.rows, block.tile.transposed()) for block in self.blocks]
        return CutMatrix(self.space, self.col_cuts, self.row_cuts, blocks)

    def scaled_by(self, factor: float) -> "CutMatrix":
        blocks = [block._replace(tile=block.tile.scaled(factor)) for block in self.blocks]
        return CutMatrix(self.space, self.row_cuts, self.col_cuts, blocks)

    def to_coordinates(self) -> CoordinateMatrix:
        return CoordinateMatrix(self.space, self.shape, [Part(it.entries, it.tile.count) for it in self.blocks])

    def to_rows(self) -> RowMatrix:
        return self.to_coordinates().to_rows()
