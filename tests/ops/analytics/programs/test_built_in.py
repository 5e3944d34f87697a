"""rank, components and paths, against networkx and the LDBC Graphalytics validation files."""

import itertools
import math

import networkx as nx
import numpy as np
import pytest
import scipy.sparse
from scipy.sparse.csgraph import connected_components

from graphbuilder_engine.embedded import EmbeddedEngine
from graphbuilder_ops import components, load_spec, paths, rank
from graphbuilder_ops.analytics.components.depth_first import strong_components
from graphbuilder_ops.jobs.results.analyse import run_refresh
from tests.ops.analytics.programs.graphs import LAYOUTS, SPREAD, build_both, by_key, groups, random_edges
from tests.support import TINY_TASKS, build, build_edges, cli, fails


def pagerank(oracle, **options):
    return pytest.approx(nx.pagerank(oracle, tol=1e-14, max_iter=1000, **options), abs=1e-7)


def reached(graph, name="paths"):
    return {key: distance for key, distance in by_key(graph, name).items() if distance is not None}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(("seed", "count", "directed"), [(1, 190, True), (2, 70, False)])
def test_results_match_networkx(tmp_path, seed, count, directed, layout):
    graph, oracle = build_both(tmp_path, range(110), random_edges(100, count, seed), directed, TINY_TASKS)
    assert rank(graph, **layout).summary["blocks"] == (5 if layout else 1)
    assert by_key(graph, "rank") == pagerank(oracle)
    rank(graph, weight="none", damping=0.5, sources=[1, 7], **layout)
    assert by_key(graph, "rank") == pagerank(oracle, alpha=0.5, weight=None, personalization={"1": 1, "7": 1})
    rank(graph, restart="size", damping=0.2, **layout)
    assert by_key(graph, "rank") == pagerank(oracle, alpha=0.2, personalization={key: len(key) for key in oracle})

    arcs, uids = (
        oracle.to_directed(),
        dict(zip(*graph.vertices().select(["key", "uid"]).to_pydict().values(), strict=True)),
    )
    for strong, find in ((False, nx.weakly_connected_components), (True, nx.strongly_connected_components)):
        summary, expected = components(graph, strong=strong, **layout).summary, list(find(arcs))
        assert by_key(graph, "components") == {key: min(map(uids.get, own)) for own in expected for key in own}
        assert summary["components"] == len(expected)
        assert summary["largest"] == sorted(map(len, expected), reverse=True)[:5]

    for direction, seen in {
        "forward": arcs,
        "backward": arcs.reverse(),
        "both": nx.MultiDiGraph([*arcs.edges(data=True), *arcs.reverse().edges(data=True)]),
    }.items():
        paths(graph, sources=["0", "3"], direction=direction, **layout)
        assert reached(graph) == nx.multi_source_dijkstra_path_length(seen, {"0", "3"})
    paths(graph, sources="0", weight="none", **layout)
    assert reached(graph) == nx.single_source_shortest_path_length(oracle, "0")


@pytest.mark.parametrize("layout", LAYOUTS)
def test_spark_gives_the_same(tmp_path, spark_engine, layout):
    graph, _ = build_both(tmp_path, range(12), random_edges(10, 30, 3), overrides={"partition.parts": 4})
    other = (paths, {"sources": "0", "weight": "none"}) if layout else (components, {"strong": True})
    for job, settings in [(rank, {"iterations": 2}), other]:
        job(graph, name=f"here-{job.__name__}", **settings, **layout)
        job(graph, spark_engine, **settings, **layout)
        assert by_key(graph, job.__name__) == by_key(graph, f"here-{job.__name__}")


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("directed", [True, False])
def test_graphalytics(public_data, tmp_path, directed, layout):
    data, kind = public_data / "validation/graphalytics", "dir" if directed else "undir"
    example = f"example/example-{kind}ected"

    def rows(name):
        return [line.split() for line in (data / name).read_text().splitlines() if line.strip()]

    def load(name):
        if (data / f"{name}.e").exists():
            keys, edges = [key for (key,) in rows(f"{name}.v")], rows(f"{name}.e")
        else:
            keys = {key for row in rows(name) for key in row}
            edges = [(a, b, 1) for a, *others in rows(name) for b in others if directed or int(a) <= int(b)]
        return build_both(tmp_path / name, keys, edges, directed)[0]

    def expected(name):
        return {key: float(value) for key, value in rows(name) if float(value) < 2**62}

    small, source = load(example), "1" if directed else "2"
    for graph, iterations, output in (
        (small, 2, f"{example}-PR"),
        (load(f"pr/{kind}-input"), 14 if directed else 26, f"pr/{kind}-output"),
    ):
        rank(graph, iterations=iterations, weight="none", **layout)
        assert by_key(graph, "rank") == pytest.approx(expected(output), rel=1e-4)
    for job, weight, error in (("bfs", "none", 0), ("sssp", "weight", 1e-4)):
        for graph, key, output in (
            (small, source, f"{example}-{job.upper()}"),
            (load(f"{job}/{kind}-input"), "1", f"{job}/{kind}-output"),
        ):
            paths(graph, sources=key, weight=weight, **layout)
            assert reached(graph) == pytest.approx(expected(output), rel=error, abs=0)
    for graph, output in ((small, f"{example}-WCC"), (load(f"wcc/{kind}-input"), f"wcc/{kind}-output")):
        components(graph, **layout)
        assert groups(by_key(graph, "components")) == groups(expected(output))


def test_a_long_chain_takes_two_steps(tmp_path):
    edges = [(str(a), str(b), 1) for a, b in itertools.pairwise(range(20_000))]
    graph, _ = build_both(tmp_path, range(20_000), edges)
    assert paths(graph, sources="0").summary["steps"] == 2
    assert reached(graph) == {str(key): key for key in range(20_000)}


def test_the_jobs_for_components_grow_only_with_the_logarithm_of_a_chain(tmp_path, monkeypatch):
    edges = [(str(a), str(b), 1) for a, b in itertools.pairwise(range(5000)) if b != 1000]
    graph, _ = build_both(tmp_path, range(5000), edges)
    maps, run = [], EmbeddedEngine.map
    monkeypatch.setattr(EmbeddedEngine, "map", lambda *arguments: maps.append(1) or run(*arguments))
    assert components(graph, **SPREAD).summary["largest"] == [4000, 1000]
    assert len(maps) < 12 * math.log2(5000)
    assert groups(by_key(graph, "components")) == {frozenset(map(str, it)) for it in (range(1000), range(1000, 5000))}


def test_paths_that_crawl_over_the_cut_finish_in_one_task(tmp_path):
    edges = [(str(a), str(b), 1 + a % 3) for a, b in itertools.pairwise(range(4000))]
    graph, oracle = build_both(tmp_path, range(4000), edges, directed=False)
    assert paths(graph, sources="0", memory=200_000).summary["steps"] == 2  # room for the vertices, not the edges
    assert reached(graph) == nx.single_source_dijkstra_path_length(oracle, "0")


@pytest.mark.parametrize("seed", range(30))
def test_the_search_for_strong_components_agrees_with_scipy(seed):
    rng = np.random.default_rng(seed)
    count = int(rng.integers(1, 300))
    ends = rng.integers(count, size=(2, int(count * rng.uniform(0, 3))))
    matrix = scipy.sparse.csr_array((np.ones(ends.shape[1]), tuple(ends)), (count, count))
    found = strong_components(matrix.indptr.astype(np.int32), matrix.indices.astype(np.int32))
    expected = connected_components(matrix, connection="strong")[1]
    assert groups(dict(enumerate(found))) == groups(dict(enumerate(expected)))


@pytest.mark.parametrize("is_cluster", [False, True])
def test_strong_components_of_a_deep_graph_finish_in_one_task(tmp_path, is_cluster):
    pairs = [*itertools.pairwise(range(4000)), *((a + 2, a) for a in range(0, 3990, 7))]
    graph, oracle = build_both(tmp_path, range(4000), [(str(a), str(b), 1) for a, b in pairs])
    engine = type("Engine", (EmbeddedEngine,), {"shares_memory": not is_cluster})()
    assert "rounds" not in components(graph, engine, strong=True, memory=200_000).summary
    assert groups(by_key(graph, "components")) == set(map(frozenset, nx.strongly_connected_components(oracle)))


def test_threads_share_a_whole_graph_and_give_the_same_ranks(tmp_path, monkeypatch):
    graph, oracle = build_both(tmp_path, range(50), random_edges(50, 120, 6))
    monkeypatch.setattr("graphbuilder_ops.analytics.programs.layout._THREAD_EDGES", 10)
    rank(graph, EmbeddedEngine(threads=3))
    assert by_key(graph, "rank") == pagerank(oracle)


def test_a_warm_start_reaches_the_same_ranks_sooner(tmp_path):
    edges = [(str(key), str((key + step) % 300), 1) for key in range(300) for step in (1, 2)] + random_edges(300, 30, 0)
    rank(build_both(tmp_path, range(300), edges)[0])
    graph, oracle = build_both(tmp_path, range(301), [*edges, ("7", "300", 0.001)])
    warm, cold = rank(graph, **SPREAD).summary, rank(graph, name="cold").summary
    assert warm["warm_start"] and not cold["warm_start"] and warm["steps"] < cold["steps"]
    assert by_key(graph, "rank") == pagerank(oracle)
    assert rank(graph, iterations=0).summary["warm_start"] is None
    assert set(by_key(graph, "rank").values()) == {1 / 301}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("count", [0, 3])
def test_graphs_without_edges(tmp_path, count, layout):
    graph, _ = build_both(tmp_path, range(count), [])
    rank(graph, **layout)
    assert by_key(graph, "rank") == pytest.approx({str(key): 1 / count for key in range(count)})
    for strong in (False, True):
        assert components(graph, strong=strong, **layout).summary["components"] == count
    if count:
        paths(graph, sources="1", **layout)
        assert by_key(graph, "paths") == {"0": None, "1": 0, "2": None}


def test_bad_input_is_refused_and_nothing_is_committed(tmp_path):
    graph = build_edges(
        tmp_path,
        "e.csv",
        "src,dst,weight,huge\na,b,-2,1e308\nb,c,1,1e308\nb,d,1,1e308\n",
        {"edges.EDGE.properties": {"huge": "double"}},
    )
    for fragment, job, settings in [
        ("has the 'weight' -2.0", rank, {}),
        ("has the 'weight' -2.0", paths, {"sources": "a"}),
        ("too extreme", rank, {"weight": "huge"}),
        ("too long", paths, {"sources": "a", "weight": "huge"}),
        ("No vertex has the key 'A'", paths, {"sources": "A"}),
        ("Did you mean 'Vertex'", paths, {"sources": "a", "source_type": "vertex"}),
        ("sources", paths, {}),
        ("No vertex type has a numeric property 'size'", rank, {"restart": "size"}),
        ("damping", rank, {"damping": 1}),
        ("damping", rank, {"damping": math.nan}),
    ]:
        with fails(fragment):
            job(graph, **settings)
    assert not graph.results()
    assert components(graph).summary["largest"] == [4]


def test_commands_and_refresh_jobs_on_a_graph_of_two_types(tmp_path):
    ends = {"source": {"type": "User", "key": "user"}, "target": {"type": "Item", "key": "item"}}
    spec = {
        "sources": {"sales": "sales.csv"},
        "edges": {"BOUGHT": {"from": "sales", **ends}},
        "refresh": {
            "rank": {"edges": "BOUGHT"},
            "components": {},
            "paths": {"sources": 1, "source_type": "User", "direction": "both"},
        },
    }
    graph = build(tmp_path, spec, {"sales.csv": "user,item\n1,1\n2,1\n3,2\n"})
    for job in spec["refresh"]:
        run_refresh(load_spec(tmp_path / "spec.yaml"), job, graph)
    rows = graph.result("paths").to_pylist()
    assert {(it["type"], it["key"]): it["distance"] for it in rows if it["distance"]} == {
        ("Item", "1"): 1,
        ("User", "2"): 2,
    }
    printed = cli("rank", graph.root, "--edges", "BOUGHT").splitlines()
    assert "Nothing has changed" in printed[0] and printed[2].endswith("Item  1")
    assert "largest     1, 1, 1, 1, 1" in cli("components", graph.root, "--strong")
    assert "Set source_type" in cli("paths", graph.root, "--source", "1", status=1)
