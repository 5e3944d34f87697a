"""What only a cluster does to an analysis: it runs tasks twice, and makes products follow the cut."""

import numpy as np
import pytest

from graphbuilder_engine.embedded import EmbeddedEngine
from graphbuilder_ops import components, embed, paths, rank
from graphbuilder_ops.analytics.adjacency import follows_cut
from graphbuilder_ops.analytics.embed.links import _sparseness
from linalg_ops import CoordinateMatrix, Workspace
from linalg_ops.matrices.coordinates import EntryBlock, as_entries
from tests.ops.analytics.programs.graphs import SPREAD, build_both, by_key, random_edges


class Speculating(EmbeddedEngine):
    """Keeps the first attempt's result for some tasks, and the second's for others. Its tasks share only files."""

    shares_memory = False

    def map(self, items, function):
        attempts = [super(Speculating, self).map(items, function) for _ in range(2)]
        return [attempts[index % 2][index] for index in range(len(items))]


@pytest.fixture(scope="module")
def graph(tmp_path_factory):
    return build_both(tmp_path_factory.mktemp("graph"), range(70), random_edges(60, 150, 5))[0]


@pytest.mark.parametrize(("job", "settings"), [(rank, {"iterations": 4}), (paths, {"sources": "0"}), (components, {})])
def test_tasks_that_run_twice_change_no_result(graph, job, settings):
    name, engine = job.__name__, Speculating()
    engine.shuffle = EmbeddedEngine().shuffle  # its own tasks are the engine's, and hold what was sent
    job(graph, name=f"{name}-once", **settings, **SPREAD)
    job(graph, engine, **settings, **SPREAD)
    assert by_key(graph, name) == by_key(graph, f"{name}-once")


def test_products_follow_the_cut_only_where_a_grid_would_send_more(graph):
    with Workspace(Speculating()) as cluster, Workspace() as machine:
        assert follows_cut(graph, cluster, 128)
        assert not follows_cut(graph, cluster, 2)
        assert not follows_cut(graph, machine, 128)


@pytest.mark.parametrize("method", ["propagated", "spectral"])
@pytest.mark.parametrize("directed", [False, True])
def test_embed_over_the_cut_gives_the_grid_s_vectors(graph, monkeypatch, directed, method):
    vectors = []
    for follows in (False, True):
        monkeypatch.setattr("graphbuilder_ops.analytics.adjacency.follows_cut", lambda *_, follows=follows: follows)
        embed(graph, name=(name := f"{method}-{directed}-{follows}"), dim=8, directed=directed, method=method)
        vectors.append(np.array(list(by_key(graph, name).values())))
    np.testing.assert_allclose(vectors[0] @ vectors[0].T, vectors[1] @ vectors[1].T, atol=2e-3)


@pytest.mark.parametrize(("sampled", "error"), [(1 << 19, 0), (30_000, 0.05)])
def test_embed_counts_parallel_edges_as_one_neighbour(monkeypatch, sampled, error):
    monkeypatch.setattr("graphbuilder_ops.analytics.embed.links._SAMPLED_PLACES", sampled)
    rows = np.repeat(np.arange(4000), 11)
    part = EntryBlock(lambda: as_entries(rows, (rows + np.tile(np.arange(11), 4000)) % 4000), len(rows))
    with Workspace() as space:
        assert _sparseness(CoordinateMatrix(space, (4000, 4000), [part] * 3), 4000) == pytest.approx(0.5, abs=error)
