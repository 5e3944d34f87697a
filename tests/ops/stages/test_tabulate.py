import math
import random
from collections import Counter, defaultdict

import pytest

from tests.support import TINY_TASKS, build, build_edges, edges, fails, write

WORDS = """
sources: {docs: docs.csv}
edges: {CONTAINS: {from: docs, source: {type: Doc, key: id}, target: {type: Word, key: text, split: " "}}}
tabulate: [{function: TFIDF, edges: CONTAINS}]
"""
SHARES = """
import numpy as np

def share(edges):
    group, weight = edges["group"].to_numpy(), edges["weight"].to_numpy()
    return weight / np.bincount(group, weight)[group]
"""


def test_tfidf_of_two_documents(tmp_path):
    graph = build(tmp_path, WORDS, {"docs.csv": "id,text\nd1,a a b\nd2,b c\n"})
    assert edges(graph, "weight", "count") == [
        ("d1", "a", pytest.approx(0.200687, abs=1e-6), 2),
        ("d1", "b", 0, 1),
        ("d2", "b", 0, 1),
        ("d2", "c", pytest.approx(0.150515, abs=1e-6), 1),
    ]


def expected(rows, function):
    """(group, other, weight, count), by the definitions."""
    if function in ("wc", "tf", "tfidf"):
        merged = Counter()
        for group, other, weight in rows:
            merged[group, other] += weight
        rows = [(*pair, weight) for pair, weight in merged.items()]
    groups, df = defaultdict(list), Counter(other for _, other, _ in rows)
    for group, _, weight in rows:
        groups[group].append(weight)
    formulas = {
        "wc": lambda group, other, weight: weight,
        "add": lambda group, other, weight: sum(groups[group]),
        "mul": lambda group, other, weight: math.prod(groups[group]),
        "div": lambda group, other, weight: weight / sum(groups[group]),
        "tfidf": lambda group, other, weight: weight / sum(groups[group]) * math.log10(len(groups) / df[other]),
    }
    return [(*row[:2], formulas.get(function, formulas["div"])(*row), row[2]) for row in rows]


@pytest.mark.parametrize("function", ["wc", "tf", "tfidf", "add", "mul", "div", "shares.py:share"])
@pytest.mark.parametrize(("side", "overrides"), [("source", {}), ("target", {"tasks.size": 64})])
def test_each_function_follows_its_definition(tmp_path, function, side, overrides):
    rng = random.Random(1)
    rows = [(f"s{rng.randrange(25)}", f"t{rng.randrange(25)}", rng.randrange(1, 9) / 4) for _ in range(200)]
    write(tmp_path, {"shares.py": SHARES})
    text = "src,dst,weight\n" + "".join(f"{src},{dst},{weight}\n" for src, dst, weight in rows)
    graph = build_edges(tmp_path, "e.csv", text, {"tabulate": [{"function": function, "group_by": side}], **overrides})
    found = edges(graph, "weight", "count")
    if side == "target":
        rows, found = ([(dst, src, *rest) for src, dst, *rest in it] for it in (rows, found))
    assert sorted(found) == [pytest.approx(row) for row in sorted(expected(rows, function))]


def test_a_user_s_function_reaches_the_workers_and_is_never_stale(tmp_path, engine):
    for factor in (2, 3):
        write(tmp_path, {"code/scale.py": f"def times(edges):\n    return edges['weight'].to_numpy() * {factor}\n"})
        overrides = {"tabulate": [{"function": "code.scale:times"}]}
        graph = build(
            tmp_path,
            {"as": "edges", "sources": {"input": "e.csv"}},
            {} if factor == 3 else {"e.csv": "src,dst\na,b\n"},
            engine,
            overrides,
        )
        assert edges(graph, "weight", "count") == [("a", "b", factor, 1)]


@pytest.mark.parametrize(
    ("function", "fragments"),
    [
        ("mine.py:brokn", ["--set: tabulate.function", "Did you mean 'broken'"]),
        ("mine.py:broken", ["ZeroDivisionError", "mine.py, line 2"]),
        ("mine.py:short", ["one number for each"]),
        ("no_such_package.f", ["cannot be imported"]),
        ("div", ["no finite weight", "Vertex 'a'"]),
    ],
)
def test_a_function_that_fails_says_where(tmp_path, function, fragments):
    write(tmp_path, {"mine.py": "def broken(edges):\n    return 1 / 0\ndef short(edges):\n    return [1]\n"})
    with fails(*fragments):
        build_edges(tmp_path, "e.csv", "src,dst,weight\na,b,1\na,c,-1\n", {"tabulate": [{"function": function}]})


def test_counts_add_up_when_transform_merges_again(tmp_path):
    overrides = {"tabulate": [{"function": "tf"}], "transform": {"direction": "undirected", "duplicates": "merge"}}
    graph = build_edges(tmp_path, "e.csv", "src,dst,count\na,b,x\na,b,x\nb,a,x\n", overrides | TINY_TASKS)
    assert [row[2:] for row in edges(graph, "weight", "count", "count_")] == [(2, 3, "x")]
