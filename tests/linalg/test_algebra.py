import gc
import itertools
import subprocess
import sys

import numpy as np
import pytest
import scipy.sparse

from linalg_ops import BlockMatrix, CoordinateMatrix, CutMatrix, RowMatrix, Workspace
from linalg_ops.matrices.coordinates import EntryBlock
from linalg_ops.matrices.implicit import Padded
from linalg_ops.matrices.renumbering import renumber
from linalg_ops.matrices.tiles import Entries
from tests.linalg.support import LAYOUTS, assert_close, scattered
from tests.servers import eventually
from tests.support import fails

A, B = scattered(90, 70, 1, 0.3), scattered(70, 50, 2, 0.3)
PAIRS = list(itertools.product(LAYOUTS, repeat=2))


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("array", [A, A.T, np.zeros((70, 3)), np.ones((1, 1)), np.zeros((0, 4))], ids=np.shape)
def test_conversions_keep_the_matrix(space, layout, array):
    matrix = LAYOUTS[layout](space, array)
    for converted in (
        matrix,
        matrix.to_rows(),
        matrix.to_blocks(),
        matrix.to_coordinates(),
        matrix.to_rows().persist(),
    ):
        assert_close(converted, array)
        assert_close(converted.to_scipy().toarray(), array)
        assert_close((-2 * converted.T / 4).to_rows(), -array.T / 2)


@pytest.mark.parametrize(("left", "right"), PAIRS)
def test_products_of_each_pairing(space, left, right):
    a, b = LAYOUTS[left](space, A), LAYOUTS[right](space, B)
    assert_close(a @ b, A @ B)
    assert_close(b.T @ a.T, B.T @ A.T)
    wide = scattered(70, 300, 3)
    assert_close(a @ LAYOUTS[right](space, wide), A @ wide)


@pytest.mark.parametrize(("left", "right"), PAIRS)
def test_sums_of_each_pairing(space, left, right):
    other = scattered(70, 90, 4)
    difference = LAYOUTS[left](space, A) - 3 * LAYOUTS[right](space, other).T
    assert_close(difference, A - 3 * other.T)
    assert_close(difference @ B, (A - 3 * other.T) @ B)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_local_factors_on_either_side(space, layout):
    matrix = LAYOUTS[layout](space, A)
    for factor in (B, B[:, :13], B[:, 0], scipy.sparse.csr_array(B)):
        assert_close(matrix @ factor, A @ factor)
    for factor in (A.T[:5], A[:, 0], scipy.sparse.csr_array(A.T)):
        assert_close(factor @ matrix, factor @ A)
    assert_close(A - matrix + A, A)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_implicit_matrices_and_their_transposes_act_as_the_formed_ones(space, layout):
    matrix = LAYOUTS[layout](space, A)
    rows, cols = (np.where(sums > 0, sums, 1) for sums in (A.sum(axis=1, keepdims=True), A.sum(axis=0)))
    scaled = A / np.sqrt(rows * cols)
    for implicit, formed in [
        (matrix.centered(), A - A.mean(axis=0)),
        (matrix.degree_scaled(), scaled),
        (2 * matrix.degree_scaled(-1, 0), 2 * A / rows),
        (-matrix.degree_scaled().centered(), scaled.mean(axis=0) - scaled),
    ]:
        assert_close(implicit, formed)
        assert_close(implicit.T, formed.T)
        assert_close(implicit @ B, formed @ B)
        assert_close(matrix.T @ implicit, A.T @ formed)
        assert_close(implicit.T @ A[:, :3], formed.T @ A[:, :3])


def test_each_kind_of_product_on_each_engine(spread):
    entries = CoordinateMatrix.from_numpy(spread, A)
    assert_close(entries @ CoordinateMatrix.from_numpy(spread, B), A @ B)
    assert_close(CutMatrix.of(entries) @ B, A @ B)
    assert_close(entries.centered() @ B, (A - A.mean(axis=0)) @ B)
    wide = scattered(70, 300, 3)
    assert_close(BlockMatrix.from_numpy(spread, A) @ wide, A @ wide)


def test_entries_at_one_place_add_up(space):
    rng = np.random.default_rng(0)
    rows, cols, values = rng.integers(0, 9, 5000), rng.integers(0, 7, 5000), rng.normal(size=5000)
    expected, matrix = np.zeros((9, 7)), CoordinateMatrix.from_entries(space, rows, cols, values)
    np.add.at(expected, (rows, cols), values)
    assert_close(matrix.to_blocks(), expected)
    assert_close(matrix @ np.eye(7), expected)
    assert matrix.summed().entries == 63


def test_entries_need_no_room_for_a_huge_shape(space):
    far = 10**15
    matrix = CoordinateMatrix.from_entries(space, [0, far, 5], [far, 5, 5], [2.0, 3.0, 4.0])
    product = sorted(tuple(row.values()) for row in (matrix @ matrix).to_arrow().to_pylist())
    assert product == [(0, 5, 6), (5, 5, 16), (far, 5, 12)]


def test_a_hub_is_multiplied_in_bounded_parts():
    with Workspace(block_bytes=1 << 16) as space:
        star = CoordinateMatrix.from_numpy(space, np.ones((300, 1)))
        product = star @ star.T
        assert_close(product, np.ones((300, 300)))
        assert max(part.entries for part in product.parts) < 4000


def test_a_cut_moves_only_the_rows_that_each_block_touches():
    """Four blocks that share no vertex move each row once; the same entries dealt at random move it four times."""
    array = scipy.sparse.block_diag([np.ones((50, 50))] * 4).tocoo()
    entries, x, moved = Entries.of(array), np.ones((200, 8)), []
    with Workspace() as space:
        for part_of in (entries.rows // 50, np.random.default_rng(0).integers(0, 4, array.nnz)):
            parts = [EntryBlock.store(space.new_scratch(), entries.take(part_of == part)) for part in range(4)]
            cut, vectors = CutMatrix.of(CoordinateMatrix(space, array.shape, parts)), RowMatrix.from_numpy(space, x)
            before = space.usage.bytes_written
            product = cut.times(vectors)
            moved.append((space.usage.bytes_written - before) / x.nbytes)
            assert_close(product, array @ x)
    assert moved == [2, 8]


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
def test_nan_and_infinity_are_refused_with_their_place(space, layout, bad):
    array = A.copy()
    array[80, 61] = bad
    with fails(f"has {bad} at row 80, column 61"):
        LAYOUTS[layout](space, array)


def test_a_task_reports_overflow_on_each_engine(spread):
    matrix = BlockMatrix.from_numpy(spread, np.full((40, 40), 1e200))
    with fails("has inf at row", "scale the inputs down"):
        matrix @ matrix


def test_mistakes_are_named(space):
    matrix = RowMatrix.from_numpy(space, A)
    for mistake, message in [
        (lambda: matrix @ matrix, "Cannot multiply 90 x 70 by 90 x 70"),
        (lambda: B @ matrix, "Cannot multiply 70 x 50 by 90 x 70"),
        (lambda: matrix + matrix.T, "Cannot add a 90 x 70 and a 70 x 90"),
        (lambda: matrix * matrix, "use @"),
        (lambda: matrix * np.nan, "scaled by nan"),
        (lambda: matrix @ np.full(70, np.nan), "has nan at row 0"),
        (lambda: (-matrix).degree_scaled(), "Remove the negative weights"),
        (lambda: RowMatrix.from_numpy(space, A * 1j), "complex128"),
        (lambda: RowMatrix.from_numpy(space, A[0]), "the array has 1"),
        (lambda: RowMatrix.generate(space, (4, 2), lambda *_: np.ones((3, 2))).persist(), "instead of 4 x 2"),
        (lambda: CoordinateMatrix.from_entries(space, [0, -1], [0, 0]), "row -1, column 0 is outside"),
        (lambda: CoordinateMatrix.from_entries(space, [0], [3], shape=(3, 3)), "outside the 3 x 3 matrix"),
        (lambda: CoordinateMatrix.from_entries(space, [0.5], [0]), "Give integers"),
        (lambda: matrix @ RowMatrix.from_numpy(Workspace(), B), "different workspaces"),
    ]:
        with fails(message):
            mistake()


def test_a_matrix_is_a_copy(space):
    array = A.copy()
    matrices = [layout(space, array) for layout in LAYOUTS.values()]
    array[:] = 7
    for matrix in matrices:
        matrix.to_numpy()[:] = 8
        assert_close(matrix, A)


def test_blocks_are_deleted_with_their_matrix_and_the_rest_with_the_workspace(spread):
    matrix = RowMatrix.from_numpy(spread, A)
    files = spread.folder.files()
    product = (matrix @ B[:, :5]).persist()
    assert len(spread.folder.files()) > len(files)
    del product
    gc.collect()
    eventually(lambda: spread.folder.files() == files, 20)
    spread.close()
    assert not spread.folder.exists()
    with fails("workspace is closed"):
        matrix.to_numpy()


def test_a_scratch_folder_that_workers_cannot_see_is_named(spread):
    matrix = RowMatrix.from_numpy(spread, A)
    spread.folder.delete()
    with fails("A worker cannot see", "s3://"):
        matrix.gramian()


def test_importing_the_package_leaves_scipy_s_parts_for_later():
    check = "import sys, linalg_ops; sys.exit(any(f'scipy.{part}' in sys.modules for part in ('sparse', 'special')))"
    assert subprocess.run([sys.executable, "-c", check], check=False).returncode == 0


def test_a_padded_matrix_adds_a_diagonal(space):
    square, (left, right) = A[:70], np.random.default_rng(0).random((2, 70, 1))
    base = CutMatrix.of(CoordinateMatrix.from_scipy(space, scipy.sparse.csr_array(square)))
    padded = -2 * Padded(base, *(RowMatrix.from_numpy(space, side) for side in (left, right)))
    formed = -2 * (square + np.diagflat(left * right))
    assert_close(padded.to_rows(), formed)
    assert_close(padded @ B, formed @ B)
    assert_close(padded.T @ B, formed.T @ B)


@pytest.mark.parametrize("length", [1, 64, 700, 2**31 - 1])
@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_renumbering_keeps_the_order_of_the_ids(length, dtype):
    ids = [np.random.default_rng(count).integers(length, size=count).astype(dtype) for count in (300, 0, 50)]
    distinct = renumber(length, *(places := [own.copy() for own in ids]))
    assert distinct.tolist() == sorted({*ids[0], *ids[2]})
    assert [distinct[own].tolist() for own in places] == [own.tolist() for own in ids]


def test_small_partitions_share_a_block_and_vectors_may_have_any_cuts(space):
    rows, cols = np.nonzero(A)
    parts = [
        EntryBlock(lambda at=at: Entries(rows[at], cols[at], A[rows[at], cols[at]]), len(at), partition)
        for partition, at in enumerate(np.array_split(np.arange(len(rows)), 500))
    ]
    matrix = CutMatrix.of(CoordinateMatrix(space, A.shape, parts))
    stored, _, product = matrix.store_and_times(RowMatrix.from_numpy(space, B).recut((0, 3, 70)))
    assert len(matrix.blocks) <= 8
    assert_close(stored, B)
    assert_close(product, A @ B)
