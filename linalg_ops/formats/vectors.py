"""Dense rows as Arrow lists, and a RowMatrix from numbered rows in any order."""

from collections.abc import Callable, Generator, Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphbuilder_engine.base import Item, Piece
from graphbuilder_engine.buckets import scatter
from graphbuilder_engine.cuts import Cuts, block_of
from graphbuilder_engine.workspace import Workspace
from linalg_ops.matrices.coordinates import require_within
from linalg_ops.matrices.kernels import add_rows
from linalg_ops.matrices.rows import RowMatrix
from linalg_ops.matrices.tiles import Entries, Tile, real, window


def rows_by_index(
    space: Workspace,
    items: Sequence[Item],
    read: Callable[[Item], tuple[np.ndarray, np.ndarray]],
    cuts: Cuts,
    width: int,
    dtype: type = np.float64,
) -> RowMatrix:
    """A dense matrix from the (row numbers, rows) of each item. Missing rows are zero, and repeated ones add up."""
    scratch = space.new_scratch()

    def emit(item: Item) -> Generator[Piece, None, None]:
        index, rows = read(item)
        require_within(Entries(index, np.zeros_like(index), index), (cuts[-1], width))
        yield from scatter({"row": index, "vector": as_lists(rows)}, block_of(index, cuts))

    def place(row_block: int, pieces: Iterator[Piece]) -> Tile:
        out = np.zeros((cuts[row_block + 1] - cuts[row_block], width))
        for _, table, _ in pieces:
            add_rows(out, table["row"].to_numpy() - cuts[row_block], as_array(table["vector"], width))
        return Tile.store(scratch, out.astype(dtype, copy=False), cuts[row_block], 0)

    tiles = space.shuffle(items, emit, place, len(cuts) - 1).reduced

    def block(index: int) -> np.ndarray:
        return window(tiles, (cuts[index], cuts[index + 1]), (0, width), sparse=False).astype(dtype, copy=False)

    return RowMatrix(space, cuts, width, block)


def as_lists(rows: np.ndarray) -> pa.Array:
    return pa.FixedSizeListArray.from_arrays(pa.array(rows.ravel()), rows.shape[1])


def as_rows(lists: pa.ChunkedArray, width: int | None = None) -> np.ndarray:
    """The inverse of `as_lists`. If their type does not fix their length, all must have `width`."""
    return pc.list_flatten(lists).to_numpy().reshape(len(lists), lists.type.list_size if width is None else width)


def as_array(lists: pa.ChunkedArray, width: int) -> np.ndarray:
    """For lists that all have this length."""
    return real(as_rows(lists, width))
