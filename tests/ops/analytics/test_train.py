"""train, with its scores recomputed by scikit-learn from the stored predictions."""

import json

import numpy as np
import pytest
from sklearn import metrics
from sklearn.preprocessing import MultiLabelBinarizer

from graphbuilder_ops import embed, train
from linalg_ops.nets.data_parallel import Averaged
from tests.ops.analytics.test_embed import GROUPS, planted, small_blocks
from tests.ops.analytics.test_svd import as_csv
from tests.support import build, cli, fails

TYPES = {"group": "string", "size": "double", "age": "long", "cost": "double", "tags": "list<string>", "one": "string"}


def people(folder, count=600):
    """Every tenth person has no labels, and every seventh no age. Clubs have no properties."""
    rng, records = np.random.default_rng(0), []
    for key in range(count):
        size, age, group = rng.normal(), int(rng.integers(20, 60)) + 10**6, key % GROUPS
        labels = {
            "group": f"g{group}",
            "cost": 1000 + 50 * abs(size),
            "tags": ["odd"] * (group % 2) + ["low"] * (group < 2) + ["any"],
        }
        records.append(
            {"id": key, "size": size, "one": "x", "age": age if key % 7 else None} | (labels if key % 10 else {})
        )
    person = {"type": "Person", "key": "a"}
    spec = {
        "sources": {"people": "people.jsonl", "knows": "knows.csv", "clubs": "clubs.csv"},
        "vertices": {"Person": {"from": "people", "key": "id", "properties": TYPES}},
        "edges": {
            "KNOWS": {"from": "knows", "source": person, "target": {"type": "Person", "key": "b"}},
            "IN": {"from": "clubs", "source": person, "target": {"type": "Club", "key": "b"}},
        },
    }
    files = {
        "people.jsonl": "\n".join(map(json.dumps, records)),
        "knows.csv": as_csv("a,b,w", planted(count, 10 * count)),
        "clubs.csv": "a,b\n1,chess\n5,chess\n",
    }
    return build(folder, spec, files)


@pytest.fixture(scope="module")
def graph(tmp_path_factory):
    built = people(tmp_path_factory.mktemp("people"))
    embed(built, 8)
    return built


def held_out(graph, name, label):
    result, truth = graph.result(name).to_pydict(), graph.vertices()[label].to_pylist()
    assert None not in result["prediction"]
    assert [side is None for side in result["split"]] == [value is None for value in truth]
    rows = zip(truth, result["prediction"], result["split"], strict=True)
    return zip(*((value, predicted) for value, predicted, side in rows if side == "test"), strict=True)


@pytest.mark.parametrize("options", [{}, {"parallel": "gradients"}, {"features": "size", "neighbours": True}])
def test_classes(graph, monkeypatch, options):
    small_blocks(monkeypatch, 1 << 16)
    summary = train(graph, "group", name="classes", hidden=16, epochs=6, blocks=3, memory=0, **options).summary
    truth, predicted = held_out(graph, "classes", "group")
    expected = metrics.accuracy_score(truth, predicted), metrics.f1_score(truth, predicted, average="macro")
    assert tuple(summary["scores"]["test"].values()) == pytest.approx(expected)
    assert expected[0] > 0.9 and summary["vertices"]["test"] == len(truth)
    assert summary["parallel"] == ("model" if "neighbours" in options else options.get("parallel", "data"))
    result = graph.result("classes").to_pylist()
    assert (
        np.mean([row["prediction"] == f"g{int(row['key']) % GROUPS}" for row in result if row["key"][-1] == "0"]) > 0.9
    )


def test_money_is_learnt_as_a_number(tmp_path):
    mapping = {"from": "s", "key": "id", "properties": {"size": "double", "price": "decimal(12,2)"}}
    rows = "".join(f"{n},{n},{3 * n}.50\n" for n in range(300))
    graph = build(
        tmp_path, {"sources": {"s": "s.csv"}, "vertices": {"Flat": mapping}}, {"s.csv": f"id,size,price\n{rows}"}
    )
    assert train(graph, "price", features=["size"]).summary["scores"]["test"]["r2"] > 0.95


def test_numbers_from_properties(graph):
    summary = train(graph, "cost", name="numbers", features=["size", "age"]).summary
    truth, predicted = held_out(graph, "numbers", "cost")
    expected = {"r2": metrics.r2_score(truth, predicted), "rmse": metrics.root_mean_squared_error(truth, predicted)}
    assert summary["scores"]["test"] == pytest.approx(expected) and expected["r2"] > 0.95
    assert summary["missing"] == {"size": 1, "age": 87}


def test_lists_of_labels(graph):
    summary = train(graph, "tags", name="lists").summary
    truth, predicted = map(
        MultiLabelBinarizer(classes=["any", "low", "odd"]).fit_transform, held_out(graph, "lists", "tags")
    )
    expected = {f"{it}_f1": metrics.f1_score(truth, predicted, average=it) for it in ("micro", "macro")}
    assert summary["scores"]["test"] == pytest.approx(expected) and expected["micro_f1"] > 0.95
    assert summary["features"] == ["size", "age", "cost", "embed"]


def test_held_out_labels_are_not_learned(graph):
    scores = train(graph, "age", name="noise", task="numbers", neighbours=True, split=[0.7, 0, 0.3], epochs=15).summary[
        "scores"
    ]
    assert scores["train"]["r2"] > 0.8 and scores["test"]["r2"] < 0.1 and "validation" not in scores


def test_engines_change_nothing(graph, engine):
    names = [f"{it}-{type(engine).__name__}" for it in ("first", "second")]
    for name, runner in zip(names, ("embedded", engine), strict=True):
        train(graph, "group", runner, name=name, features=["embed", "size"], epochs=2, blocks=2, memory=0)
    first, second = (graph.result(name).to_pydict() for name in names)
    assert first.pop("confidence") == pytest.approx(second.pop("confidence")) and first == second


def test_an_interrupted_run_resumes(graph, monkeypatch):
    whole, epoch = train(graph, "group", name="whole", epochs=5).summary, Averaged.epoch

    def interrupted(self, net, adam, seed):
        if adam.step >= 3 * self.steps:
            raise KeyboardInterrupt
        return epoch(self, net, adam, seed)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Averaged, "epoch", interrupted)
        train(graph, "group", name="resumed", epochs=5)
    assert not graph.find_result("resumed")
    resumed = train(graph, "group", name="resumed", epochs=5).summary
    assert resumed["resumed_at"] >= 1 and resumed["losses"] == whole["losses"]
    assert graph.result("resumed") == graph.result("whole")
    assert not [file for file in (graph.root / "_work").files() if "checkpoint" in file.uri]


def test_new_vectors_and_new_vertices_are_trained_on(tmp_path):
    first = people(tmp_path, 80)
    embed(first, 4)
    trained = train(first, "group", epochs=2)
    assert train(first, "group", epochs=2).id == trained.id
    embed(first, 6)
    assert train(first, "group", epochs=2).summary["sizes"][0] == 3 + 6
    assert train(people(tmp_path, 100), "group", epochs=2).summary["placed"]["embed"] == 20


def test_mistakes_are_named(graph):
    train(graph, "group", name="guess", epochs=1)
    for fragment, (label, options) in {
        "Did you mean 'group'": ("gruop", {}),
        "Did you mean 'embed'": ("group", {"features": "embedd"}),
        "'cost' holds the label": ("cost", {"features": "cost"}),
        "'guess' holds the label": ("group", {"features": "guess"}),
        "fewer than 2 classes": ("one", {}),
        "holds no numbers": ("group", {"task": "numbers"}),
        "left to train on": ("group", {"split": [0, 0.5, 0.5]}),
    }.items():
        with fails(fragment):
            train(graph, label, **options)


def test_the_command(graph):
    printed = cli("train", graph.uri, "--label", "group", "--hidden", 8, "--hidden", 6, "--split", 0.5, 0, 0.5)
    assert "11 > 8 > 6 > 4" in printed
    assert f"accuracy {graph.results()['train'].summary['scores']['test']['accuracy']:.4f}" in printed
