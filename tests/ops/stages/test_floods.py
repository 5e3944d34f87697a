"""Many copies of one edge fill no task. Those that merge shrink first, and give what all of them would."""

import math
import random
from itertools import count

import numpy as np
import pytest

from graphbuilder_engine.choose import open_engine
from graphbuilder_engine.scratch import Scratch
from graphbuilder_engine.storage import Location
from graphbuilder_ops.stages.partition import ranked, stage
from graphbuilder_ops.tables.ranks import cuts_at, store_keys
from graphbuilder_ops.tables.sums import condensed, exact_sums
from tests.support import build, edges, fails, vertices

SPEC = """
sources: {e: e.csv}
edges:
  E: {from: e, source: {type: V, key: a}, target: {type: V, key: b}, weight: w, properties: [note], merge: {latest: t}}
"""


def flood():
    rng = random.Random(0)
    rows = [
        ("hot" if rng.random() < 0.97 else f"k{rng.randrange(30)}", rng.uniform(-1, 1) * 10 ** rng.randrange(-9, 9), t)
        for t in rng.sample(range(10**6), 4000)
    ]
    return rows, "a,b,w,t,note\n" + "".join(f"{a},z,{w!r},{t},{f'n{t}' * (t % 2)}\n" for a, w, t in rows)


def test_sums_equal_fsum_in_any_grouping():
    rng = np.random.default_rng(0)
    sizes = rng.integers(1, 12, 3000)
    numbers = rng.integers(-3, 4, sizes.sum()) * 2.0 ** rng.choice([0, -53, -54, -106, 53], sizes.sum())
    expected = [math.fsum(run) for run in np.split(numbers, np.cumsum(sizes)[:-1])]
    assert exact_sums(numbers, sizes).tolist() == expected
    assert exact_sums(condensed(numbers, sizes)[0], sizes).tolist() == expected


@pytest.mark.parametrize("size", [1 << 26, 20_000])
@pytest.mark.parametrize("rule", ["sum", "mean", "max", "min", "count", "latest"])
def test_a_flood_merges_exactly_for_any_task_size(tmp_path, rule, size):
    (rows, text), expected = flood(), []
    for key in {row[0] for row in rows}:
        times, weights = zip(*sorted((t, w) for a, w, t in rows if a == key), strict=True)
        total = math.fsum(weights)
        found = {"sum": total, "mean": total / len(weights), "max": max(weights), "min": min(weights)}
        found |= {"count": len(weights), "latest": weights[-1]}
        expected.append((key, "z", found[rule], next((f"n{t}" for t in reversed(times) if t % 2), None)))
    graph = build(tmp_path, SPEC, {"e.csv": text}, overrides={"edges.E.merge.weight": rule, "tasks.size": size})
    assert sorted(edges(graph, "weight", "note")) == sorted(expected)
    assert graph.manifest.stages["transform"].dropped == {"duplicate edge": len(rows) - len(expected)}


def test_a_flood_does_not_travel(tmp_path):
    text = "a,b,w,t,note\n" + "".join(f"x,y,0.1,{t},n\n" for t in range(100_000))
    with open_engine("embedded") as engine:
        graph = build(tmp_path, SPEC, {"e.csv": text}, engine, {"tasks.size": 1 << 20})
        assert engine.shuffle_totals()["shuffle_bytes"] < 20_000
    assert edges(graph, "weight") == [("x", "y", math.fsum([0.1] * 100_000))]


def test_a_conflict_within_a_flood_is_still_found(tmp_path):
    text = "a,b,w,t,note\n" + "x,y,1,5,same\n" * 3000 + "x,y,1,5,other\n" + "x,y,1,5,same\n" * 3000
    with fails("e.csv:2 ", "e.csv:3002"):
        build(tmp_path, SPEC, {"e.csv": text}, overrides={"tasks.size": 20_000})
    assert edges(build(tmp_path, SPEC, {"e.csv": text + "x,y,1,6,last\n"}), "note") == [("x", "y", "last")]


@pytest.mark.parametrize("size", [1 << 26, 20_000])
def test_a_tabulations_totals_are_exact(tmp_path, size):
    rows, text = flood()
    spec = {"as": "edges", "sources": {"input": "e.csv"}, "tabulate": {"function": "add"}}
    graph = build(tmp_path, spec, {"e.csv": text}, overrides={"edges.EDGE.weight": "w", "tasks.size": size})
    totals = {(key, "z", math.fsum(w for a, w, _ in rows if a == key)) for key in {row[0] for row in rows}}
    assert set(edges(graph, "weight")) == totals


def test_a_flood_of_one_vertex_does_not_travel(tmp_path):
    spec = """
    sources: {v: v.csv}
    vertices: {V: {from: v, key: id, properties: [mail, note], merge: {latest: t}}}
    transform: {resolve: {V: {match: mail}}}
    """
    text = "id,mail,note,t\n" + "".join(f"{'ab'[t % 2]},m,n{t},{t}\n" for t in range(100_000))
    with open_engine("embedded") as engine:
        graph = build(tmp_path, spec, {"v.csv": text}, engine, {"tasks.size": 1 << 20})
        assert engine.shuffle_totals()["shuffle_bytes"] < 20_000
    assert vertices(graph) == {"a": {"mail": "m", "note": "n99999", "members": ["a", "b"]}}


KEPT = """
sources: {e: "e*.csv"}
edges:
  E: {from: e, source: {type: V, key: a}, target: {type: V, key: b}, weight: w}
"""


def copies(start, stop):
    """Two floods among other edges. The weights count the rows."""
    rng = random.Random(start)
    ends = (rng.choice(["x,y", "x,y", "y,x", f"x,k{rng.randrange(50)}", f"k{rng.randrange(50)},k0"]) for _ in count())
    return "a,b,w\n" + "".join(f"{next(ends)},{row}\n" for row in range(start, stop))


def stored(graph):
    return list(zip(*graph.edges().select(["partition", "src", "dst", "weight"]).to_pydict().values(), strict=True))


@pytest.mark.parametrize("method", ["auto", "oblivious"])
def test_kept_copies_fill_no_task_of_the_cut(tmp_path, monkeypatch, method):
    held, found, settings = [], [], {"partition": {"method": method, "parts": 5, "max_task_edges": 8000}}
    for module, name in ((ranked, "_sorted"), (stage, "greedy_cut")):
        real = getattr(module, name)
        monkeypatch.setattr(module, name, lambda *given, real=real: held.append(len(given[0])) or real(*given))
    for size in (1 << 26, 30_000):
        graph = build(
            tmp_path / str(size), KEPT, {"e.csv": copies(0, 15_000)}, overrides=settings | {"tasks.size": size}
        )
        found.append(sorted(stored(graph)))
    assert found[0] == found[1]
    assert sorted(weight for *_, weight in found[0]) == list(range(15_000))
    assert sum(held) < 2 * 6500
    assert graph.manifest.partition.balance <= 1.05


@pytest.mark.parametrize("method", ["grid", "auto"])
def test_kept_copies_are_written_in_order_by_several_tasks(tmp_path, method):
    settings = {"partition": {"method": method, "parts": 2}, "tasks.size": 20_000}
    for name, start, stop in (("e1.csv", 0, 12_000), ("e2.csv", 12_000, 13_000)):
        graph = build(tmp_path, KEPT, {name: copies(start, stop)}, overrides=settings)
        rows = stored(graph)
        assert rows == sorted(rows)
        assert sorted(weight for *_, weight in rows) == list(range(stop))
        assert max(file.rows for file in graph.manifest.edge_types["E"].files) < 2000
    assert graph.manifest.stages["partition"].notes.edges_that_kept_their_partition == 12_000


@pytest.mark.parametrize("seed", range(5))
def test_runs_are_cut_where_a_stable_sort_would_cut_them(tmp_path, seed):
    rng, scratch = np.random.default_rng(seed), Scratch(Location(str(tmp_path)), 1 << 20)
    runs = [sorted(rng.choice([0, 1, 128, 256, 2**62], (size, 2)).tolist()) for size in (40, 0, 1, 70)]
    merged = sorted((key, index) for index, run in enumerate(runs) for key in run)
    cuts = cuts_at([store_keys(scratch, *np.array(run, int).reshape(-1, 2).T) for run in runs], np.arange(112))
    assert cuts.tolist() == [[sum(own == run for _, own in merged[:rank]) for rank in range(112)] for run in range(4)]
