"""triangles, cores and communities, against networkx."""

import networkx as nx
import numpy as np
import pytest

import graphbuilder_ops
from graphbuilder_ops.analytics.communities.leiden import Level
from tests.ops.analytics.programs.graphs import LAYOUTS, build_both, by_key, groups, random_edges
from tests.ops.analytics.test_embed import planted, small_blocks
from tests.support import build_edges, fails


def simple(multigraph):
    """Weights add up, and loops go."""
    graph = nx.Graph()
    graph.add_nodes_from(multigraph)
    for a, b, weight in multigraph.edges(data="weight"):
        if a != b:
            graph.add_edge(a, b, weight=weight + graph.get_edge_data(a, b, {"weight": 0})["weight"])
    return graph


def plain(folder, edges):
    return build_edges(folder, "e.csv", "src,dst\n" + "".join(f"{a},{b}\n" for a, b, *_ in edges))


@pytest.fixture(scope="module")
def messy(tmp_path_factory):
    graph, oracle = build_both(tmp_path_factory.mktemp("messy"), range(320), random_edges(300, 1500, 0))
    return graph, simple(oracle)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_triangles_and_cores_equal_networkx(messy, engine, layout):
    (graph, oracle), name = messy, f"{type(engine).__name__}-{len(layout)}"
    summary = graphbuilder_ops.triangles(graph, engine, name=name, **layout).summary
    assert by_key(graph, name) == nx.triangles(oracle)
    assert by_key(graph, name, "clustering") == pytest.approx(nx.clustering(oracle))
    assert summary["transitivity"] == pytest.approx(nx.transitivity(oracle))
    assert summary["average_clustering"] == pytest.approx(nx.average_clustering(oracle))
    assert summary["top"][0]["triangles"] == max(nx.triangles(oracle).values())
    assert (summary["blocks"] > 1) == bool(layout)
    graphbuilder_ops.cores(graph, engine, name=f"cores-{name}", checkpoint_seconds=0, **layout)
    assert by_key(graph, f"cores-{name}") == nx.core_number(oracle)


def test_a_task_takes_its_neighbours_lists_in_batches(messy, monkeypatch):
    small_blocks(monkeypatch, 512)
    monkeypatch.setattr("graphbuilder_ops.analytics.neighbours.lists._LEAST_BATCH", 1)
    graphbuilder_ops.triangles(messy[0], name="batches")
    assert by_key(messy[0], "batches") == nx.triangles(messy[1])


@pytest.mark.parametrize(("weight", "resolution"), [("weight", 1), ("none", 1), ("weight", 3), ("none", 0.3)])
def test_communities_are_connected_and_as_good_as_louvain(messy, weight, resolution):
    (graph, oracle), name = messy, f"{weight}-{resolution}"
    summary = graphbuilder_ops.communities(graph, weight=weight, resolution=resolution, name=name).summary
    found, options = groups(by_key(graph, name)), {"weight": weight, "resolution": resolution}
    assert summary["modularity"] == pytest.approx(nx.community.modularity(oracle, found, **options), abs=1e-6)
    louvain = nx.community.louvain_communities(oracle, seed=0, **options)
    assert summary["modularity"] >= nx.community.modularity(oracle, louvain, **options) - 0.002
    assert all(nx.is_connected(oracle.subgraph(group)) for group in found)
    sizes = np.bincount(graph.result(name)["community"])
    assert len(sizes) == summary["communities"] and (np.diff(sizes) <= 0).all()


def test_engines_and_blocks_change_no_community(messy, engine, monkeypatch):
    graph, name = messy[0], f"leiden-{type(engine).__name__}"
    graphbuilder_ops.communities(graph, engine, iterations=1, name=name)
    small_blocks(monkeypatch, 4096)
    assert graphbuilder_ops.communities(graph, engine, iterations=1, name=f"{name}-0", memory=0).summary["blocks"] > 1
    assert graph.result(name) == graph.result(f"{name}-0")


def test_a_large_graph_gets_another_iteration_only_if_that_pays(messy, tmp_path, monkeypatch):
    monkeypatch.setattr("graphbuilder_ops.analytics.communities.compute._VISITS", 1)
    once, default = (graphbuilder_ops.communities(messy[0], iterations=it, name=f"large-{it}") for it in (1, None))
    assert default.summary["modularity"] > once.summary["modularity"] + 0.001
    improve, sizes = Level.improve, []
    monkeypatch.setattr(Level, "improve", lambda own, *given: sizes.append(len(given[0])) or improve(own, *given))
    assert graphbuilder_ops.communities(plain(tmp_path, nx.ring_of_cliques(5, 8).edges)).summary["communities"] == 5
    assert sizes.count(40) == 1


def test_a_finer_level_finds_the_cliques_that_modularity_lumps_together(tmp_path):
    graph = plain(tmp_path, nx.ring_of_cliques(60, 4).edges)
    summary = graphbuilder_ops.communities(graph, levels=2).summary
    coarse, fine = (groups(by_key(graph, "communities", column)) for column in ("community", "community_2"))
    assert summary["counts"] == [len(coarse), 60] and len(coarse) < 40
    assert fine == {frozenset(map(str, range(start, start + 4))) for start in range(0, 240, 4)}
    assert all(any(part <= whole for whole in coarse) for part in fine)


@pytest.mark.parametrize("warm", [True, False])
def test_communities_keep_their_ids_and_an_id_is_never_used_again(tmp_path, warm):
    edges = planted()
    graphbuilder_ops.communities(first := plain(tmp_path, [*edges, ("x", "y")]))
    before, clique = by_key(first, "communities"), [(f"n{a}", f"n{b}") for a in range(120) for b in range(a)][::9]
    second = plain(tmp_path, edges[30:] + planted(count=30, seed=1) + clique)
    summary, after = graphbuilder_ops.communities(second, warm=warm).summary, by_key(second, "communities")
    assert summary["kept"] == np.mean([before[key] == after[key] for key in before.keys() & after.keys()]) > 0.98
    assert min(id for key, id in after.items() if key[0] == "n") > max(before.values())


def test_a_refresh_splits_a_community_that_fell_apart_and_lets_go_of_a_graph_that_is_gone(tmp_path):
    graphbuilder_ops.communities(plain(tmp_path, [*planted(inside=0), "ab", "bc", "cd", "ac", "bd"]))
    graphbuilder_ops.communities(graph := plain(tmp_path, [*planted(), "ab", "cd"]))
    planted_groups = {frozenset(map(str, range(group, 400, 4))) for group in range(4)}
    assert groups(by_key(graph, "communities")) == planted_groups | {frozenset("ab"), frozenset("cd")}


def test_a_failed_run_goes_on_from_its_checkpoint(messy, monkeypatch):
    graph, improve, passes = messy[0], Level.improve, []

    def counted(level, labels, *others):
        passes.extend([1] * (len(labels) == 320))
        if len(passes) == 2 and len(labels) == 320:
            raise MemoryError
        return improve(level, labels, *others)

    graphbuilder_ops.communities(graph, iterations=2, name="unbroken")
    monkeypatch.setattr(Level, "improve", counted)
    with pytest.raises(MemoryError):
        graphbuilder_ops.communities(graph, iterations=2, name="resumed", checkpoint_seconds=0)
    graphbuilder_ops.communities(graph, iterations=2, name="resumed")
    assert len(passes) == 3 and graph.result("resumed") == graph.result("unbroken")


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("edges", [[], ["aa"], ["ab"]])
def test_graphs_with_next_to_no_edges(tmp_path, edges, layout):
    graph, linked = plain(tmp_path, edges), edges == ["ab"]
    for job, expected in (("triangles", 0), ("cores", linked), ("communities", 0)):
        result = getattr(graphbuilder_ops, job)(graph, **layout)
        assert by_key(graph, job) == dict.fromkeys("".join(edges), expected)
        assert graphbuilder_ops.registry.ANALYSES.load(job).describe(result)
    graphbuilder_ops.report(graph, tmp_path / "report.html")


def test_a_negative_weight_is_refused(tmp_path):
    with fails("-2", "`none`"):
        graphbuilder_ops.communities(build_both(tmp_path, "ab", [("a", "b", -2)])[0])
