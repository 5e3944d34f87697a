"""Dense rows as Arrow lists, and a RowMatrix from numbered rows in any order."""

from collections.abc import Callable, Generator, Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphbuilder_engine.base import Item, Piece
from linalg_ops.coordinates import require_within, scatter
from linalg_ops.kernels import add_rows
from linalg_ops.rows import RowMatrix
from linalg_ops.tiles import Entries, Tile, real, window
from linalg_ops.workspace import Cuts, Workspace, stripe_of


def rows_by_index(
    space: Workspace,
    items: Sequence[Item],
    read: Callable[[Item], tuple[np.ndarray, np.ndarray]],
    cuts: Cuts,
    width: int,
    dtype: type = np.float64,
) -> RowMatrix:
    """A dense matrix from the (row numbers, rows) of each item. Missing rows are zero, and repeated ones add up."""
    shelf = space.shelf()

    def emit(item: Item) -> Generator[Piece, None, None]:
        index, rows = read(item)
        require_within(Entries(index, np.zeros_like(index), index), (cuts[-1], width))
        yield from scatter({"row": index, "vector": as_lists(rows)}, stripe_of(index, cuts))

    def place(stripe: int, pieces: Iterator[Piece]) -> Tile:
        out = np.zeros((cuts[stripe + 1] - cuts[stripe], width))
        for _, table, _ in pieces:
            add_rows(out, table["row"].to_numpy() - cuts[stripe], as_array(table["vector"], width))
        return Tile.store(shelf, out.astype(dtype, copy=False), cuts[stripe], 0)

    tiles = space.shuffle(items, emit, place, len(cuts) - 1)

    def block(index: int) -> np.ndarray:
        return window(tiles, (cuts[index], cuts[index + 1]), (0, width), sparse=False).astype(dtype, copy=False)

    return RowMatrix(space, cuts, width, block)


def as_lists(rows: np.ndarray) -> pa.Array:
    return pa.FixedSizeListArray.from_arrays(pa.array(rows.ravel()), rows.shape[1])


def as_array(lists: pa.ChunkedArray, width: int) -> np.ndarray:
    """For lists that all have this length."""
    return real(pc.list_flatten(lists).to_numpy()).reshape(len(lists), width)
