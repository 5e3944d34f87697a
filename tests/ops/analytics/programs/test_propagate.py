"""propagate, against the linear system that it iterates towards."""

import numpy as np
import pytest

from graphbuilder_ops import propagate
from tests.ops.analytics.programs.graphs import LAYOUTS, by_key
from tests.support import TINY_TASKS, build, build_edges, cli, fails

TYPES = ["person", "place", "organisation", "thing"]
EVEN = [0.25] * 4
SPEC = {
    "sources": {"phrases": "phrases.csv", "pairs": "pairs.csv"},
    "vertices": {"Phrase": {"from": "phrases", "key": "key", "properties": dict.fromkeys(TYPES, "double")}},
    "edges": {
        "OCCURS_IN": {
            "from": "pairs",
            "source": {"type": "Phrase", "key": "phrase"},
            "target": {"type": "Context", "key": "context"},
            "weight": "count",
        }
    },
}


def build_nouns(folder, phrases, pairs):
    def csv(*rows):
        return "".join(",".join(map(str, row)) + "\n" for row in rows)

    files = {
        "phrases.csv": csv(["key", *TYPES], *([key, *guess] for key, guess in phrases.items())),
        "pairs.csv": csv(["phrase", "context", "count"], *pairs),
    }
    return build(folder, SPEC, files, overrides=TINY_TASKS)


def solved(phrases, pairs, words):
    links = list(pairs)
    if words:
        links += [(key, ("any", word), 1) for key in phrases for word in key.split()]
        links += [(key, ("last", key.split()[-1]), 1) for key in phrases]
        links += [
            (key, tuple(key.split()[:2] if key[0] == "_" else key.split()[-2:]), 1) for key in {it[1] for it in pairs}
        ]
    place = {
        key: index for index, key in enumerate(dict.fromkeys([*phrases, *(end for it in links for end in it[:2])]))
    }
    matrix, known = np.zeros((len(place),) * 2), np.zeros((len(place), 4))
    for one, other, count in links:
        matrix[[place[one], place[other]], [place[other], place[one]]] += count
    known[: len(phrases)] = [np.array(guess) - min(guess) for guess in phrases.values()]
    openness = (1 - known.sum(axis=1)) / np.maximum(matrix.sum(axis=1), 1)
    openness[: len(phrases)] *= 0.5
    evidence = np.linalg.solve(np.eye(len(place)) - openness[:, None] * matrix, known)
    evidence /= evidence[: len(phrases)].sum(axis=0)
    return {
        key: row / row.sum()
        for key, row in zip(place, evidence, strict=True)
        if isinstance(key, str) and row.sum() > 1e-12
    }


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("words", [True, False])
def test_scores_solve_the_linear_system(tmp_path, words, layout):
    rng = np.random.default_rng(0)
    guesses = [*np.eye(4).tolist(), [0.625, 0.125, 0.125, 0.125], [0, 0.5, 0, 0.5], *[EVEN] * 40]
    phrases = {f"w{rng.integers(30)} " * (index % 3) + f"w{index}": guess for index, guess in enumerate(guesses)}
    contexts = [pattern.format(index % 7, index) for index in range(15) for pattern in ("_ a{} b{}", "b{1} a{0} _")]
    pairs = [(str(rng.choice(list(phrases))), str(rng.choice(contexts)), int(rng.integers(1, 4))) for _ in range(70)]
    graph, expected = build_nouns(tmp_path, phrases, pairs), solved(phrases, pairs, words)
    summary = propagate(graph, words=words, damping=0.5, tolerance=1e-6, **layout).summary
    rows = [row for row in graph.result("propagate").to_pylist() if row["label"]]
    assert {row["key"] for row in rows} == set(expected)
    for row in rows:
        assert [row[name] for name in TYPES] == pytest.approx(expected[row["key"]], abs=1e-4)
        assert row[row["label"]] == max(row[name] for name in TYPES)
    assert summary["phrases"]["unreached"] == len(phrases.keys() - expected.keys())
    assert sum(summary["phrases"].values()) == len(phrases)


def test_a_phrase_takes_the_type_of_the_seeds_that_share_its_contexts(tmp_path, engine):
    phrases = {"paris": [0, 1, 0, 0], "mayor": [1, 0, 0, 0], "oslo": EVEN, "ann": EVEN, "zinc": EVEN}
    pairs = [("paris", "flew to _", 2), ("oslo", "drove to _", 1), ("mayor", "_ said", 1), ("ann", "_ said", 1)]
    graph = build_nouns(tmp_path, phrases, pairs)
    propagate(graph, engine)
    labels = by_key(graph, "propagate", "label")
    assert [labels[key] for key in ("oslo", "ann", "zinc", "_ said")] == ["place", "person", None, "person"]


def test_graphs_that_give_nothing_to_spread(tmp_path):
    graph = build_edges(tmp_path / "plain", "e.csv", "a,b\n1,2\n")
    assert "--as noun-context" in cli("propagate", graph.root, "--no-words", status=1)
    with fails("No phrase is a seed"):
        propagate(build_nouns(tmp_path / "unseeded", {"ann": EVEN}, [("ann", "_ said", 1)]))
    with fails("'person' 7.0", "from 0 to 1"):
        propagate(build_nouns(tmp_path / "wrong", {"ann": [7, 0, 0, 0]}, []))
    assert not any(propagate(build_nouns(tmp_path / "empty", {}, [])).summary["phrases"].values())
