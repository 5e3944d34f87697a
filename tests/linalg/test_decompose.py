import numpy as np
import pytest
import scipy.io
import scipy.sparse

from linalg_ops import BlockMatrix, CoordinateMatrix, NotConverged, RowMatrix, Workspace, pca, read_matrix_market, svd
from tests.linalg.support import LAYOUTS, assert_close, assert_svd, scattered, with_values
from tests.support import fails

METHODS = ["gramian", "tsqr", "lanczos", "arpack", "randomized"]
DECAY = 0.7 ** np.arange(60)
HARD = {
    "condition 1e12": (with_values(160, 130, np.logspace(0, -12, 12)), 12),
    "condition 1e12 above a tail": (with_values(160, 130, np.logspace(0, -24, 24)), 12),
    "rank below k": (with_values(160, 130, [5, 3, 1]), 7),
    "repeats beyond the block": (with_values(200, 170, [9, *[5] * 19, *DECAY]), 22),
    "two values repeat": (with_values(260, 230, [*[7] * 17, *[5] * 26, *DECAY]), 44),
    "empty rows and blocks": (scattered(260, 220, density=0.03) * 0.9 ** np.arange(220), 5),
    "one entry": (np.pad([[-2.0]], ((70, 80), (90, 40))), 4),
    "star": (np.pad(np.ones((1, 382)), ((0, 382), (1, 0))) + np.pad(np.ones((382, 1)), ((1, 0), (0, 382))), 19),
    "zeros": (np.zeros((150, 130)), 3),
    "identity": (np.eye(140), 11),
    "wide": (with_values(130, 300, DECAY), 6),
    "huge": (with_values(150, 130, DECAY) * 1e200, 3),
    "tiny": (with_values(150, 130, DECAY) * 1e-200, 3),
}


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("case", HARD)
def test_hard_cases_match_lapack(space, case, method):
    array, rank = HARD[case]
    layout = CoordinateMatrix if np.count_nonzero(array) < array.size / 2 else BlockMatrix
    assert_svd(svd(layout.from_numpy(space, array), rank, method=method), array, rank)


def test_a_cluster_wider_than_the_basis_converges():
    rng = np.random.default_rng(0)
    array = with_values(400, 380, np.r_[1 + 1e-5 * rng.random(60), 0.99 * rng.random(250)])
    with Workspace() as space:
        assert_svd(svd(BlockMatrix.from_numpy(space, array), 5), array, 5)


@pytest.mark.parametrize("method", ["auto", "randomized"])
@pytest.mark.parametrize("name", ["494_bus.mtx", "ash219.mtx", "cryg2500.mtx.gz", "lp_e226.mtx", "west0479.mtx"])
def test_public_matrices_match_lapack(space, public_data, name, method):
    file = public_data / "validation" / "matrices" / name
    array = scipy.io.mmread(file).toarray()
    space.block_bytes *= 1 + len(array) // 400
    assert_svd(svd(read_matrix_market(space, file), 10, method=method), array, 10)


@pytest.mark.parametrize("name", ["494_bus.mtx", "ash219.mtx", "lp_e226.mtx", "west0479.mtx"])
def test_the_whole_spectrum_of_public_matrices(space, public_data, name):
    file, space.block_bytes = public_data / "validation" / "matrices" / name, max(space.block_bytes, 1 << 17)
    array = scipy.io.mmread(file).toarray()
    assert_svd(svd(read_matrix_market(space, file), min(array.shape)), array, min(array.shape))


@pytest.mark.parametrize("seed", range(24))
def test_random_shapes_match_lapack(space, seed):
    rng = np.random.default_rng(seed)
    rows, cols = np.exp(rng.uniform(0, 5.3, 2)).astype(int)
    rank = int(rng.integers(1, min(rows, cols, 25) + 1))
    array = scattered(rows, cols, seed, rng.uniform(0.02, 1)) * rng.uniform(0.6, 1) ** np.arange(cols)
    matrix = list(LAYOUTS.values())[seed % len(LAYOUTS)](space, array)
    method = ["auto", "lanczos", "randomized", "lanczos"][seed // len(LAYOUTS)]
    assert_svd(svd(matrix, rank, method=method, seed=seed, block_size=int(rng.integers(2, 9))), array, rank)


@pytest.mark.parametrize(("layout", "method"), [("dense rows", "tsqr"), ("entries", "lanczos")])
def test_fully_distributed_on_each_engine(spread, layout, method):
    array = with_values(240, 200, 0.2 ** np.arange(18))
    found = svd(LAYOUTS[layout](spread, array), 3, method=method)
    assert_svd(found, array, 3)
    assert len(found.u.row_blocks) >= 4
    assert found.usage.jobs > found.passes


def test_a_small_problem_iterates_inside_one_spark_task(spark_engine):
    array = scattered(400, 300)
    with Workspace(spark_engine) as space:
        found = svd(BlockMatrix.from_scipy(space, array), 6)
        assert_svd(found, array, 6)
    assert (found.method, found.usage.jobs) == ("lanczos", 1)


def test_blocks_and_vectors_can_live_on_s3(bucket, engine):
    array = with_values(200, 130, 0.2 ** np.arange(18))
    with Workspace(engine, bucket, block_bytes=1 << 16, memory=0) as space:
        assert_svd(svd(CoordinateMatrix.from_numpy(space, array), 3), array, 3)
        assert space.folder.files()
    assert not space.folder.files()


@pytest.mark.parametrize(
    ("shape", "values", "rank", "tolerance", "method"),
    [
        ((2000, 300), DECAY, 5, 1e-8, "gramian"),
        ((300, 2000), DECAY, 5, 1e-8, "gramian"),
        ((2000, 300), DECAY, 40, 1e-8, "gramian + tsqr"),
        ((500, 400), DECAY, 5, 1e-8, "lanczos"),
        ((500, 400), DECAY, 40, 1e-8, "lanczos + bidiagonalization"),
        ((700, 600), 0.99 ** np.arange(600), 100, 1e-2, "randomized"),
    ],
)
def test_auto_picks_from_shape_and_span(shape, values, rank, tolerance, method):
    array = with_values(*shape, values)
    with Workspace() as space:
        found = svd(RowMatrix.from_numpy(space, array), rank, tolerance=tolerance)
        assert_svd(found, array, rank, tolerance)
    assert found.method == method


def test_a_seed_fixes_the_result_and_the_sign_rule_makes_methods_agree(space):
    matrix = BlockMatrix.from_numpy(space, with_values(150, 140, DECAY))
    first, again, other = (svd(matrix, 4, method="lanczos", seed=seed) for seed in (1, 1, 2))
    assert np.array_equal(first.u.to_numpy(), again.u.to_numpy())
    for found in (other, svd(matrix, 4, method="tsqr")):
        np.testing.assert_allclose(found.u.to_numpy(), first.u.to_numpy(), atol=1e-7)


@pytest.mark.parametrize("method", ["lanczos", "randomized"])
@pytest.mark.parametrize("shape", [(300, 260), (260, 300)])
def test_a_warm_start_saves_passes(space, shape, method):
    before = with_values(*shape, np.r_[np.linspace(2, 1.3, 6), 0.99 ** np.arange(200)])
    after = before + 1e-6 * scattered(*shape)
    start = svd(BlockMatrix.from_numpy(space, before), 6, method="gramian")
    cold, warm = (svd(BlockMatrix.from_numpy(space, after), 6, method=method, start=it) for it in (None, start))
    assert_svd(warm, after, 6)
    assert warm.passes < cold.passes


@pytest.mark.parametrize("method", ["lanczos", "randomized", "arpack"])
def test_a_warm_start_does_not_hide_a_new_value(space, method):
    """The old vectors are exact for the new matrix too."""
    old = with_values(150, 150, 0.9 ** np.arange(150))
    before, after = (scipy.sparse.block_diag([old, [[corner]]]).toarray() for corner in (0, 0.75))
    start = svd(RowMatrix.from_numpy(space, before), 4)
    assert_svd(svd(BlockMatrix.from_numpy(space, after), 4, method=method, start=start), after, 4)


@pytest.mark.parametrize("method", ["lanczos", "arpack", "randomized"])
def test_too_few_passes_is_an_error(space, method):
    with pytest.raises(NotConverged, match=r"in 4 passes.*Raise max_passes"):
        svd(CoordinateMatrix.from_numpy(space, scattered(200, 200)), 5, method=method, max_passes=4)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rank": 0}, "rank is 0"),
        ({"rank": 2.5}, "rank is 2.5"),
        ({"rank": 4}, "5 x 3 matrix has 3"),
        ({"rank": 1, "method": "lanzcos"}, "Did you mean 'lanczos'?"),
        ({"rank": 1, "tolerance": 0}, "tolerance is 0"),
        ({"rank": 1, "start": np.ones((5, 1))}, "start is 5 x 1"),
        ({"rank": 3, "method": "arpack"}, "at most 2 values"),
    ],
)
def test_bad_settings_are_named(options, message):
    with Workspace() as space, fails(message):
        svd(RowMatrix.from_numpy(space, np.ones((5, 3))), **options)


@pytest.mark.parametrize("method", ["auto", "lanczos"])
@pytest.mark.parametrize("layout", ["entries", "dense rows"])
@pytest.mark.parametrize("shape", [(200, 40), (40, 200)])
def test_pca_matches_the_centred_matrix(space, shape, layout, method):
    array = scattered(*shape, density=0.4) * 0.9 ** np.arange(shape[1])
    centred = array - array.mean(axis=0)
    found = pca(LAYOUTS[layout](space, array), 3, method=method)
    assert_svd(found.svd, centred, 3)
    variances = np.linalg.eigvalsh(np.cov(array.T))[::-1]
    assert_close(found.explained_variance, variances[:3])
    assert_close(found.explained_variance_ratio, variances[:3] / variances.sum())
    scores = centred @ found.components.to_numpy()
    np.testing.assert_allclose(found.scores.to_numpy(), scores, atol=1e-7)
    assert_close(found.transform(LAYOUTS[layout](space, array[:7])), scores[:7])


def test_pca_survives_a_mean_far_larger_than_the_spread(space):
    array = with_values(300, 20, DECAY[:20]) + 1e5
    found = pca(RowMatrix.from_numpy(space, array), 4)
    np.testing.assert_allclose(found.svd.values, np.linalg.svd(array - array.mean(axis=0))[1][:4], rtol=1e-8)


def test_the_svd_of_a_degree_scaled_matrix(space):
    array = scattered(150, 140, density=0.2) * 0.8 ** np.abs(np.subtract.outer(range(150), range(140)))
    rows, cols = (np.where(sums > 0, sums, 1) ** -0.5 for sums in (array.sum(axis=1), array.sum(axis=0)))
    for method in ("gramian", "lanczos"):
        found = svd(CoordinateMatrix.from_numpy(space, array).degree_scaled(), 3, method=method)
        assert_svd(found, rows[:, None] * array * cols, 3)
