"""`auto` and `best`, on bare blocks of edges."""

import math
from collections import Counter

import networkx as nx
import numpy as np
import pyarrow as pa
import pytest

from graphbuilder_engine.embedded import EmbeddedEngine
from graphbuilder_engine.scratch import Scratch
from graphbuilder_engine.storage import Location
from graphbuilder_ops.spec.partition import Partition
from graphbuilder_ops.stages.partition import levels, placing, ranked, refine, search
from graphbuilder_ops.stages.partition.routes import partitions
from graphbuilder_ops.stages.partition.search import SearchPlan, search_cut
from graphbuilder_ops.tables.blocks import ROW, Block
from graphbuilder_ops.tables.runner import Runner


def shuffled(graph):
    random, edges = np.random.default_rng(0), np.array(nx.convert_node_labels_to_integers(graph).edges())
    return random.permutation(random.permutation(len(graph))[edges])


SOCIAL = shuffled(nx.powerlaw_cluster_graph(1200, 5, 0.5, seed=1))
AWKWARD = {
    "one edge": [(0, 1)],
    "one loop": [(3, 3)],
    "star": [(0, leaf) for leaf in range(1, 900)],
    "parallel edges": [(0, 1)] * 700 + [(1, 0)] * 300 + [(1, 2)],
    "loops": [(0, 0)] * 600 + [(vertex, vertex) for vertex in range(300)],
    "matching": [(2 * pair, 2 * pair + 1) for pair in range(700)],
    "biclique": [(left, 5 + right) for left in range(5) for right in range(300)],
    "clique": list(nx.complete_graph(50).edges),
    "social": SOCIAL,
}


def cut(folder, edges, blocks=1, engine=None, seed=0, order=None, columns=3, **settings):
    """Each edge's partition. The blocks have the edges in `order`."""
    edges, scratch = np.array(edges, np.int32), Scratch(Location(str(folder)), 1 << 26)
    order = np.arange(len(edges)) if order is None else order
    tables = (pa.table({"src": edges[it, 0], "dst": edges[it, 1], ROW: it}) for it in np.array_split(order, blocks))
    plan = SearchPlan.of(Partition(**settings), seed, int(edges.max()) + 1, len(edges))
    found = search_cut(
        Runner(engine or EmbeddedEngine(), scratch),
        [Block.store(scratch, it.select(range(columns)), "") for it in tables],
        plan,
    )
    return np.concatenate([partitions(block) for block in found])[np.argsort(order)]


def limits(edges):
    return {"max_task_edges": edges, "max_task_vertices": edges // 8}


def replication(edges, assigned):
    replicas = {(end, part) for edge, part in zip(edges.tolist(), assigned.tolist(), strict=True) for end in edge}
    return len(replicas) / len(np.unique(edges))


def assert_balanced(assigned, parts):
    loads, mean = Counter(assigned.tolist()), len(assigned) / parts
    assert loads.keys() <= set(range(parts))
    assert max(loads.values()) <= max(1.05 * mean, math.ceil(mean))


@pytest.mark.parametrize("name", AWKWARD)
@pytest.mark.parametrize(("parts", "passes", "limit"), [(2, 1, 10**6), (17, 4, 2500), (64, 14, 10**6), (67, 1, 2500)])
def test_any_graph_is_balanced(tmp_path, name, parts, passes, limit):
    assert_balanced(cut(tmp_path, AWKWARD[name], parts=parts, passes=passes, **limits(limit)), parts)


@pytest.mark.parametrize("name", ["one edge", "social"])
def test_4096_parts_are_balanced(tmp_path, name):
    assert_balanced(cut(tmp_path, AWKWARD[name], parts=4096, passes=1), 4096)


@pytest.mark.parametrize("seed", range(15))
def test_random_multigraphs_are_balanced(tmp_path, seed):
    random = np.random.default_rng(seed)
    edges = (random.integers(1, 400) * random.random((random.integers(1, 3000), 2)) ** 3).astype(int)
    parts, limit = int(random.integers(2, 65)), int(random.integers(600, 4000))
    assert_balanced(cut(tmp_path, edges, seed=seed, parts=parts, passes=seed % 5 + 1, **limits(limit)), parts)


@pytest.mark.parametrize(("parts", "passes", "limit"), [(8, 12, 10**6), (8, 2, 5000), (70, 1, 5000)])
def test_the_cut_follows_from_edges_settings_and_seed(tmp_path, engine, parts, passes, limit):
    edges, settings = np.concatenate([SOCIAL, SOCIAL[:500]]), {"parts": parts, "passes": passes, **limits(limit)}
    expected = cut(tmp_path, edges, engine=EmbeddedEngine(1), **settings)
    order = np.random.default_rng(1).permutation(len(edges))
    assert np.array_equal(cut(tmp_path, edges, 3, engine, order=order, **settings), expected)
    assert not np.array_equal(cut(tmp_path, edges, seed=1, **settings), expected)


def test_large_groups_of_parts_are_cut_by_the_whole_engine_to_the_same_end(tmp_path, monkeypatch, engine):
    settings = {"parts": 70, "passes": 1, "max_task_edges": 5000, "max_task_vertices": 1200}
    expected = cut(tmp_path, SOCIAL, **settings)
    monkeypatch.setattr(search, "_GROUPS_IN_A_TASK", 100)
    monkeypatch.setattr(search, "_cut_in_this_task", None)
    assert np.array_equal(cut(tmp_path, SOCIAL, 2, engine, **settings), expected)


def test_an_edge_and_its_reverse_do_not_depend_on_which_comes_first(tmp_path):
    edges, settings = (
        np.concatenate([SOCIAL, SOCIAL[:, ::-1]]),
        {"parts": 32, "passes": 2, "columns": 2, **limits(5000)},
    )
    backwards = np.arange(len(edges))[::-1]
    assert np.array_equal(cut(tmp_path, edges, **settings), cut(tmp_path, edges, order=backwards, **settings))


@pytest.mark.parametrize("share", [1, 4])
def test_planted_communities_and_a_mesh_s_regions_are_found(tmp_path, share):
    communities = shuffled(nx.random_partition_graph([150] * 8, 0.1, 0, seed=1))
    assigned = cut(tmp_path, communities, parts=8, **limits(len(communities) // share))
    assert replication(communities, assigned) < 1.1
    mesh = shuffled(nx.grid_2d_graph(80, 80))
    assigned = cut(tmp_path, mesh, parts=4, max_task_vertices=80**2 // share)
    assert replication(mesh, assigned) < 1 + 4 * 160 / 80**2  # four squares would have 160 mirrors


def test_no_task_holds_more_than_its_limits_and_the_cut_is_hardly_worse(tmp_path, monkeypatch):
    whole, edges, vertices = cut(tmp_path, SOCIAL, parts=16), [], []
    for module, name, held, size in (
        (ranked, "_sorted", edges, lambda keys, *_: len(keys)),
        (ranked, "_grades", vertices, len),
        (levels, "first_parts", edges, lambda links, *_: len(links.weights)),
        (levels, "first_parts", vertices, lambda _, sizes, *__: len(sizes) // 2),
        (placing, "recount", vertices, lambda *arguments: (len(arguments[-1]) - placing.SKETCHED_PARTS) // 16),
    ):
        monkeypatch.setattr(module, name, _recording(getattr(module, name), held, size))
    beyond = cut(tmp_path, SOCIAL, 8, parts=16, max_task_edges=len(SOCIAL) // 4, max_task_vertices=1200 // 8)
    assert 0 < max(edges) <= len(SOCIAL) // 4
    assert 0 < max(vertices) <= 1200 // 8
    assert replication(SOCIAL, beyond) < 1.05 * replication(SOCIAL, whole)
    assert np.bincount(beyond).min() > 0.8 * len(SOCIAL) / 16


def _recording(function, held, size):
    return lambda *arguments: held.append(size(*arguments)) or function(*arguments)


@pytest.mark.parametrize("seed", range(20))
def test_quotas_leave_room_for_every_edge_and_overfill_no_part(seed):
    random = np.random.default_rng(seed)
    loads = (50 * random.random((9, 5)) ** 4).astype(int)
    caps = np.full(5, -(-loads.sum() // 5) + seed % 3)
    allowed = refine.quotas(loads, caps, 3)
    assert (allowed >= 0).all()
    assert (allowed.sum(axis=1) >= loads[:3].sum(axis=1)).all()
    assert (allowed.sum(axis=0) <= caps).all()


@pytest.mark.parametrize("count", [20, 600])
@pytest.mark.parametrize("has_ties", [False, True])
def test_lists_are_sorted_where_the_keys_top_bits_agree(has_ties, count):
    random = np.random.default_rng(0)
    ranks, (rows, low) = random.permutation(1 << 18).astype(np.int32), random.integers(0, [[count], [20]], (2, 3000))
    ties = random.permutation(3000) if has_ties else np.zeros(0, np.int64)
    offsets, arrival, *_ = ranked._sorted((rows << ranked._ROW_AT | low).astype(np.uint64), ranks, ties)
    assert np.array_equal(arrival, np.lexsort([*[ties][:has_ties], low, ranks[rows]]))
    assert np.array_equal(np.diff(offsets), np.bincount(ranks[rows], minlength=len(ranks)))


def test_the_slack_of_the_other_parts_empties_none(tmp_path):
    edges = (20_000 * np.random.default_rng(0).random((150_000, 2)) ** [2, 4]).astype(int)
    assert np.bincount(cut(tmp_path, edges, parts=64, passes=3), minlength=64).min() > 0.7 * len(edges) / 64


@pytest.mark.parametrize("parts", [17, 32, 33, 64])
def test_a_sketch_has_the_level_of_each_count(parts):
    counts = np.random.default_rng(parts).choice([0, 1, 2, 5, 6, 127, 128, 255], (50, parts)).astype(np.uint8)
    sketches = placing.sketch(np.append(counts, np.full(placing.SKETCHED_PARTS, 255, np.uint8)), parts)
    levels = sketches.view(np.uint8).reshape(50, -1, 1, 8) >> np.arange(0, 8, 2, dtype=np.uint8)[:, None] & 3
    assert np.array_equal(levels.reshape(50, -1)[:, :parts], np.digitize(counts, [1, 2, 6]))


@pytest.mark.parametrize("parts", [20, 40])
def test_sketches_keep_the_balance_and_cost_the_cut_little(tmp_path, monkeypatch, parts):
    sketched = cut(tmp_path, SOCIAL, parts=parts, passes=4, **limits(3000))
    monkeypatch.setattr(search, "_MOST_EXACT", parts)
    exact = cut(tmp_path, SOCIAL, parts=parts, passes=4, **limits(3000))
    assert np.bincount(sketched).max() <= search.most_edges(len(SOCIAL), parts)
    assert replication(SOCIAL, exact) != replication(SOCIAL, sketched) < 1.03 * replication(SOCIAL, exact)
