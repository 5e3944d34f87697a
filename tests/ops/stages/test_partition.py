from collections import Counter, defaultdict

import networkx as nx
import numpy as np
import pyarrow as pa
import pytest

import graphbuilder_ops
from graphbuilder_ops.stages.partition import placement
from graphbuilder_ops.stages.partition.greedy import greedy_cut
from graphbuilder_ops.stages.serialize import stage as serialize
from graphbuilder_ops.tables.arrays import sort_order
from tests.support import fails

PAIRS = [*nx.powerlaw_cluster_graph(1500, 5, 0.5, seed=1).edges, (0, 0), (0, 1), (0, 1)]


def cut(folder, tasks=1 << 26, **partition):
    spec = {
        "as": "edges",
        "sources": {
            "input": pa.table(dict(zip("ab", zip(*PAIRS, strict=True), strict=True))),
            "v": pa.table({"k": range(1510)}),
        },
        "vertices": {"Vertex": {"from": "v", "key": "k"}},
        "partition": partition,
        "tasks": {"size": tasks},
    }
    return graphbuilder_ops.build(spec, out=folder)


@pytest.mark.parametrize("method", ["random", "grid", "greedy", "oblivious", "auto"])
@pytest.mark.parametrize(("parts", "tasks"), [(1, 4096), (7, 4096), (130, 1 << 26)])
def test_owners_mirrors_and_figures_follow_from_the_edges(tmp_path, method, parts, tasks):
    graph = cut(tmp_path, tasks, method=method, parts=parts)
    rows, held = graph.edges().to_pylist(), defaultdict(set)
    for row in rows:
        held[row["src"]].add(row["partition"])
        held[row["dst"]].add(row["partition"])
    loads, figures = Counter(row["partition"] for row in rows), graph.manifest.partition
    ins, outs = Counter(row["dst"] for row in rows), Counter(row["src"] for row in rows)
    assert len(rows) == len(PAIRS)
    for vertex in graph.placement().to_pylist():
        assert sorted([vertex["owner"], *vertex["mirrors"]]) == sorted(
            held.get(vertex["id"], [vertex["owner"] % parts])
        )
        assert (vertex["in_degree"], vertex["out_degree"]) == (ins[vertex["id"]], outs[vertex["id"]])
    assert figures.replication_factor == pytest.approx(sum(map(len, held.values())) / len(held))
    assert figures.balance == pytest.approx(max(loads.values()) * parts / len(rows))
    assert figures.edges == [loads[part] for part in range(parts)]
    assert (sum(figures.owned_vertices), graph.manifest.statistics.isolated_vertices) == (1510, 10)
    if method in ("greedy", "oblivious", "auto"):
        assert figures.balance <= 1.05
    if method == "grid":
        assert max(map(len, held.values())) <= 2 * parts**0.5 + 1


def test_the_more_a_method_knows_the_fewer_replicas_it_makes(tmp_path):
    factors = {
        it: cut(tmp_path / it, method=it, parts=32).manifest.partition.replication_factor
        for it in ("random", "grid", "oblivious", "greedy", "auto", "best")
    }
    assert factors["best"] < factors["auto"] < factors["greedy"] < factors["oblivious"] < factors["random"]
    assert factors["greedy"] < factors["grid"] < factors["random"]


def test_a_method_that_needs_more_than_a_task_holds_is_refused_and_auto_takes_more_tasks(tmp_path):
    assert cut(tmp_path / "a", max_task_edges=1000).manifest.partition.method == "auto"
    assert cut(tmp_path / "b", max_task_vertices=1000).manifest.partition.method == "auto"
    with fails("partition.max_task_edges"):
        cut(tmp_path, max_task_edges=1000, method="greedy")


@pytest.mark.parametrize("window", [1 << 18, 400])
def test_owners_are_even_and_do_not_depend_on_the_size_of_tasks(tmp_path, monkeypatch, window):
    for module in (placement, serialize):
        monkeypatch.setattr(module, "WINDOW", window)
    one, other = (cut(tmp_path / str(tasks), tasks, parts=8) for tasks in (4096, 1 << 26))
    assert one.placement().equals(other.placement())
    owned = Counter(one.placement()["owner"].to_pylist())
    assert [owned[part] for part in range(8)] == one.manifest.partition.owned_vertices
    assert max(owned.values()) <= 1.05 * 1510 / 8


@pytest.mark.parametrize(("parts", "stride"), [(3, 1), (70, 1), (5, 10**6)])
def test_greedy_follows_its_rule(parts, stride):
    src, dst = np.random.default_rng(parts).integers(0, 300, (2, 2000), np.int32) * stride
    held, loads, limit = defaultdict(set), [0] * parts, max(int(1.03 * 2000 / parts), -(-2000 // parts))
    for a, b, part in zip(src.tolist(), dst.tolist(), greedy_cut(src, dst, parts).tolist(), strict=True):
        room = {it for it in range(parts) if loads[it] < limit}
        shared, either = held[a] & held[b] & room, (held[a] | held[b]) & room
        assert part in (shared or either or room)
        if shared or not either:
            assert loads[part] == min(loads[it] for it in shared or room)
        loads[part] += 1
        held[a].add(part)
        held[b].add(part)


@pytest.mark.parametrize("bits", [3, 40, 64])
def test_sort_order_is_numpy_s(bits):
    rng = np.random.default_rng(bits)
    keys = rng.choice(rng.integers(0, 2**bits, 50, np.uint64), 5000) ^ rng.integers(0, 4, 5000, np.uint64)
    ties = rng.integers(0, 3, 5000)
    assert np.array_equal(sort_order(keys), np.argsort(keys, kind="stable"))
    assert np.array_equal(sort_order(keys, ties), np.lexsort((ties, keys)))
