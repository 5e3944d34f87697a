"""Sums and products, for each pairing of layouts."""

from collections.abc import Generator, Iterator
from typing import Any

import numpy as np
import scipy

from graphbuilder_engine.base import Piece, stop_if_cancelled
from graphbuilder_engine.buckets import scatter, spread
from graphbuilder_engine.cuts import even_cuts, spans
from graphbuilder_engine.errors import GraphBuilderError
from graphbuilder_engine.workspace import Workspace
from linalg_ops.matrices.blocks import BlockMatrix, dense_grid
from linalg_ops.matrices.coordinates import ENTRY_BYTES, CoordinateMatrix, EntryBlock, gathered
from linalg_ops.matrices.implicit import Implicit, transposed
from linalg_ops.matrices.matrix import Matrix, size
from linalg_ops.matrices.rows import RowMatrix
from linalg_ops.matrices.tiles import Entries, Span, Tile, real

_NARROW = 256  # up to this many dense columns are vectors, which stream past the other factor's blocks
_FEW_TASKS = 8


@Matrix.__add__.register
def add(left: Matrix, other: Any, factor: float = 1.0) -> Matrix:
    right = _distributed(left.space, other)
    if left.shape != right.shape:
        raise GraphBuilderError(f"Cannot add a {size(left.shape)} and a {size(right.shape)} matrix: shapes must match.")
    right = right.scaled_by(factor)
    if left.sparse and right.sparse:
        return CoordinateMatrix(left.space, left.shape, left.to_coordinates().parts + right.to_coordinates().parts)
    if left.sparse:
        left, right = right, left
    if isinstance(left, BlockMatrix):
        tiles = left.tiles + right.to_blocks().recut(left.row_cuts, left.col_cuts).tiles
        return BlockMatrix(left.space, left.row_cuts, left.col_cuts, tiles)
    return left.to_rows().map(lambda a, b: a + b, right.to_rows())


@Matrix.__matmul__.register
def multiply(left: Matrix, other: Any) -> Any:
    local = not isinstance(other, Matrix) and not scipy.sparse.issparse(other)
    other = real(other, "The factor") if local else other
    if len(other.shape) not in (1, 2) or left.shape[1] != other.shape[0]:
        _mismatch(left.shape, other.shape)
    if local and other.ndim == 1:
        return multiply(left, other[:, None]).to_numpy()[:, 0]
    if local and isinstance(left, RowMatrix) and other.nbytes <= left.space.block_bytes:
        return left.times_local(other)
    right = _distributed(left.space, other)
    if left.sparse and right.sparse:
        return _join_and_sum(left.to_coordinates(), right.to_coordinates())
    if isinstance(left, Implicit) or (not right.sparse and right.shape[1] <= _NARROW):
        return left.operator(right.shape[1]).times(_vectors(right)).persist()
    if isinstance(right, Implicit):
        return transposed(right.operator(left.shape[0])).times(_vectors(left.T)).T
    return _block_product(left.to_blocks(), right.to_blocks())


@Matrix.__rmatmul__.register
def multiply_from_left(right: Matrix, other: Any) -> Any:
    other = real(other, "The factor")
    if other.ndim not in (1, 2) or other.shape[-1] != right.shape[0]:
        _mismatch(other.shape, right.shape)
    return multiply(right.T, other.T).T


def _mismatch(left: tuple[int, ...], right: tuple[int, ...]) -> None:
    raise GraphBuilderError(
        f"Cannot multiply {size(left) or 'a number'} by {size(right) or 'a number'}: the first needs as many columns "
        "as the second has rows. Is a transpose (.T) missing?"
    )


def _distributed(space: Workspace, other: Any) -> Matrix:
    if scipy.sparse.issparse(other):
        return CoordinateMatrix.from_scipy(space, other)
    if not isinstance(other, Matrix):
        return RowMatrix.from_numpy(space, other)
    if other.space is not space:
        raise GraphBuilderError("The two matrices are in different workspaces. Make both in the same one.")
    return other


def _vectors(matrix: Matrix) -> RowMatrix:
    return matrix.to_rows().densified().persist()


def _block_product(left: BlockMatrix, right: BlockMatrix) -> BlockMatrix:
    """A task for each block of the result. If those are few, tasks share the inner sum, and their tiles add up."""
    space, scratch = left.space, left.space.new_scratch()
    row_cuts, col_cuts = dense_grid(space, (left.shape[0], right.shape[1]))
    inner_cuts = max(dense_grid(space, left.shape)[1], dense_grid(space, right.shape)[0], key=len)
    # Any rectangle of dense tiles can be read as it lies; entries have to be sorted into theirs.
    left = left.recut(row_cuts, inner_cuts) if left.sparse else left
    right = right.recut(inner_cuts, col_cuts) if right.sparse else right
    cells, inner = [(rows, cols) for rows in spans(row_cuts) for cols in spans(col_cuts)], spans(inner_cuts)
    splits = [inner[start:stop] for start, stop in spans(even_cuts(len(inner), _FEW_TASKS // len(cells)))]

    def product(task: tuple[Span, Span, list[Span]]) -> Tile:
        rows, cols, split = task
        out = np.zeros((rows[1] - rows[0], cols[1] - cols[0]))
        for between in split:
            stop_if_cancelled()
            out += left.window(rows, between) @ right.window(between, cols)
        return Tile.store(scratch, out, rows[0], cols[0])

    tiles = space.map([(*cell, split) for cell in cells for split in splits], product)
    return BlockMatrix(space, row_cuts, col_cuts, tiles)


def _join_and_sum(left: CoordinateMatrix, right: CoordinateMatrix) -> CoordinateMatrix:
    """Entries meet by their inner index; each bucket multiplies what it got; a second shuffle adds the buckets up."""
    space, scratch, buckets = left.space, left.space.new_scratch(), left.bucket_count() + right.bucket_count()

    def emit(item: tuple[CoordinateMatrix, EntryBlock, str]) -> Generator[Piece, None, None]:
        matrix, part, side = item
        entries = matrix.read(part)
        yield from scatter(entries._asdict(), spread(entries.cols if side == "left" else entries.rows, buckets), side)

    def join(_bucket: int, pieces: Iterator[Piece]) -> list[EntryBlock]:
        held = list(pieces)
        a, b = (gathered(piece for piece in held if piece.tag == side) for side in ("left", "right"))
        return [EntryBlock.store(scratch, entries) for entries in _products(a, b, space.block_bytes // ENTRY_BYTES)]

    items = [(matrix, part, side) for side, matrix in (("left", left), ("right", right)) for part in matrix.parts]
    parts = [part for own in space.shuffle(items, emit, join, buckets).reduced for part in own]
    return CoordinateMatrix(space, (left.shape[0], right.shape[1]), parts).summed()


def _products(a: Entries, b: Entries, limit: int) -> Iterator[Entries]:
    """The entries of a product, about `limit` at a time: a hub's row and column multiply into very many."""
    row_ids, rows = np.unique(a.rows, return_inverse=True)
    col_ids, cols = np.unique(b.cols, return_inverse=True)
    inner_ids, inner = np.unique(np.concatenate([a.cols, b.rows]), return_inverse=True)
    left = Entries(rows, inner[: len(rows)], a.values).to_scipy((len(row_ids), len(inner_ids)))
    right = Entries(inner[len(rows) :], cols, b.values).to_scipy((len(inner_ids), len(col_ids)))
    terms = np.bincount(rows, np.diff(right.indptr)[inner[: len(rows)]], len(row_ids))
    slab_of_row = np.minimum(terms, len(col_ids)).cumsum() // limit
    for start, stop in spans((*np.unique(slab_of_row, return_index=True)[1].tolist(), len(row_ids))):
        stop_if_cancelled()
        found = Entries.of(left[start:stop] @ right, start)
        if len(found.rows):
            yield Entries(row_ids[found.rows], col_ids[found.cols], found.values)
