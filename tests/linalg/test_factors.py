"""ALS against its normal equations, and LDA against planted topics."""

import numpy as np
import pytest
import scipy.sparse

from linalg_ops import CoordinateMatrix, Workspace
from linalg_ops.factors import best as best_items
from linalg_ops.factors.als import PRIOR_ENTRIES, als
from linalg_ops.factors.lda import lda
from tests.support import fails


@pytest.fixture(params=[{}, {"block_bytes": 60_000, "memory": 0}], ids=["whole", "striped"])
def space(request):
    with Workspace(**request.param) as space:
        yield space


def ratings(users=60, items=45, count=1500, seed=0):
    """With repeats. The last user and the last item have none."""
    rng = np.random.default_rng(seed)
    rows, cols = rng.integers(users - 1, size=count), rng.integers(items - 1, size=count)
    tastes = rng.normal(size=(users, 3)) @ rng.normal(size=(3, items))
    return rows, cols, np.round(tastes[rows, cols] + rng.normal(1, 0.3, count)), (users, items)


def test_ratings_are_fitted_by_the_least_squares_solution_with_each_repeat_apart(space):
    rows, cols, values, shape = given = ratings()
    model = als(CoordinateMatrix.from_entries(space, *given), 5, iterations=40, regularization=0.05)
    users, items = model.users.to_numpy(), model.items.to_numpy()
    assert model.rmse == pytest.approx(np.sqrt(np.mean(((users[rows] * items[cols]).sum(1) - values) ** 2)), rel=1e-4)
    assert model.rmse < 0.4 * values.std()
    standard = (users - values.mean() * np.eye(7)[5]) / values.std()
    for item in range(shape[1]):
        own = standard[rows[cols == item]]
        wanted, known = (values[cols == item] - values.mean()) / values.std() - own[:, 5], np.delete(own, 5, axis=1)
        ridge = 0.05 * (len(own) + PRIOR_ENTRIES) * np.eye(6)
        expected = np.linalg.solve(known.T @ known + ridge, known.T @ wanted)
        np.testing.assert_allclose(items[item], np.insert(expected, 5, 1), atol=2e-3)


def test_implicit_feedback_counts_every_pair_and_adds_repeats_up(space):
    rows, cols, values, shape = given = ratings()
    model = als(CoordinateMatrix.from_entries(space, *given), 9, implicit=True, iterations=40, alpha=2)
    users, items = model.users.to_numpy(), model.items.to_numpy()
    amounts = scipy.sparse.coo_array((values, (rows, cols)), shape).toarray()
    for item, own in enumerate(amounts.T):
        weighted = users.T * (1 + 2 * np.abs(own))
        ridge = 0.1 * (len(set(rows[cols == item])) + PRIOR_ENTRIES) * np.eye(9)
        np.testing.assert_allclose(
            items[item], np.linalg.solve(weighted @ users + ridge, weighted @ (own > 0)), atol=3e-3
        )


@pytest.mark.parametrize("implicit", [False, True])
@pytest.mark.parametrize(("shape", "top"), [((60, 45), 30), ((600, 1500), 4)])
def test_the_best_items_are_exactly_the_highest_unseen_scores(space, implicit, shape, top):
    rows, cols, *_ = given = ratings(*shape, count=3000)
    model = als(CoordinateMatrix.from_entries(space, *given), 4, implicit=implicit, iterations=2, regularization=0.01)
    users = model.users.to_numpy()
    expected = users @ model.items.to_numpy().T
    expected[rows, cols] = expected[:, ~np.isin(range(shape[1]), cols)] = -np.inf
    expected[~(users.any(axis=1) & np.isin(range(shape[0]), rows))] = -np.inf
    best, scores = (it.to_numpy() for it in model.best(top))
    for user, own in enumerate(best.astype(int)):
        listed, highest = own[own >= 0], np.sort(expected[user][np.isfinite(expected[user])])[::-1][:top]
        assert len(set(listed)) == len(highest)
        np.testing.assert_allclose([expected[user, listed], scores[user, own >= 0]], [highest] * 2, atol=1e-5)


def test_a_task_does_not_read_the_items_that_cannot_get_into_its_lists(monkeypatch):
    rng, tiers_read, read_all = np.random.default_rng(0), [], best_items.read_all
    monkeypatch.setattr(best_items, "read_all", lambda tier: tiers_read.append(tier[0]) or read_all(tier))
    rows, cols = rng.integers(3000, size=20_000), (3000 * rng.random(20_000) ** 3).astype(int)
    with Workspace(block_bytes=60_000, memory=0) as space:
        model = als(CoordinateMatrix.from_entries(space, rows, cols, np.ones(20_000), (3000, 3000)), 4, iterations=1)
        best, blocks = model.popularity().best(3)[0].to_numpy(), len(model.by_user.cuts) - 1
    assert len(tiers_read) == blocks > 3
    assert set(best[best >= 0]) <= set(np.argsort(-np.bincount(cols))[:20])


@pytest.mark.parametrize("topics", [3, 11])
def test_lda_finds_planted_topics(space, topics):
    rng = np.random.default_rng(topics)
    planted, mixtures = rng.dirichlet(np.full(150, 0.04), topics), rng.dirichlet(np.full(topics, 0.15), 200)
    counts = np.pad(rng.multinomial(80, mixtures @ planted), (0, 1))
    found = lda(CoordinateMatrix.from_scipy(space, counts), topics, iterations=150)
    words, documents = found.words.to_numpy(), found.documents.to_numpy()
    distances = np.abs(planted[:, None] - words.T[:, :-1]).sum(axis=2) / 2
    assert np.median(distances.min(axis=1)) < 0.1
    assert np.median(np.abs(documents[:-1, distances.argmin(axis=1)] - mixtures).sum(axis=1) / 2) < 0.2
    np.testing.assert_allclose([*words.sum(axis=0), *documents[:-1].sum(axis=1), found.shares.sum()], 1, atol=1e-5)
    assert not (words[-1].any() or documents[-1].any())
    assert (found.tokens, sorted(found.shares, reverse=True)) == (16_000, list(found.shares))


def test_stripes_on_spark_give_what_they_give_embedded(spark_engine):
    rows, cols, values, shape = ratings()

    def fitted(engine):
        with Workspace(engine, block_bytes=60_000, memory=0) as space:
            matrix = CoordinateMatrix.from_entries(space, rows, cols, np.abs(values), shape)
            return [als(matrix, 3, iterations=1).best(5)[1].to_numpy(), lda(matrix, 3, iterations=1).words.to_numpy()]

    np.testing.assert_equal(fitted(spark_engine), fitted("embedded"))


@pytest.mark.parametrize(
    ("fit", "values", "fragment"),
    [
        (lambda it: lda(it, 2), [1, 2.5], "whole numbers"),
        (lambda it: lda(it, 2), [1, -2], "none negative"),
        (lambda it: lda(it, 2), [0, 0], "not all 0"),
        (lambda it: lda(it, 2), [1, 1e10], "the limit is 200,000,000"),
        (lambda it: lda(it, 0), [1, 1], "Give 1 to"),
        (lambda it: als(it, implicit=False), [3, 3], "Every rating is 3"),
        (als, [1, 1e30], "Scale them down"),
        (als, [], "no entries"),
    ],
)
def test_what_cannot_be_fitted_is_refused(fit, values, fragment):
    places = np.arange(len(values))
    with Workspace() as space, fails(fragment):
        fit(CoordinateMatrix.from_entries(space, places, places, values, (2, 2)))
