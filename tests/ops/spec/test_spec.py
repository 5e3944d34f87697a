import json

import jsonschema
import pytest
import yaml

from graphbuilder_ops import load_spec
from graphbuilder_ops.spec.load import json_schema
from tests.support import ROOT, fails

SPEC = """\
name: films
sources:
  ratings: ratings.csv
  movies: {path: movies.csv}
vertices:
  Movie: {from: movies, key: movieId, properties: {title: string}}
edges:
  RATED:
    from: ratings
    source: {type: User, key: userId}
    target: {type: Movie, key: movieId}
    weight: rating
partition: {parts: 8, method: auto}
"""


@pytest.fixture
def load(tmp_path, monkeypatch):
    def loaded(text=SPEC, *overrides):
        (tmp_path / "graph.yaml").write_bytes(text if isinstance(text, bytes) else text.encode())
        return load_spec("graph.yaml", overrides)

    monkeypatch.chdir(tmp_path)
    return loaded


@pytest.mark.parametrize(
    ("old", "new", "fragments"),
    [
        ("weight:", "wieght:", ["graph.yaml, line 12", "edges.RATED.wieght", "Did you mean 'weight'"]),
        ("method: auto", "method: gird", ["line 13", "'gird'", "Did you mean 'grid'"]),
        ("parts: 8", "parts: many", ["line 13", "partition.parts", "'many'"]),
        ("parts: 8", "parts: 5000", ["'5000'", "4096"]),
        ("from: ratings", "from: rating", ["line 9", "Did you mean 'ratings'"]),
        ("title: string", "title: strnig", ["line 6", "properties.title", "Did you mean 'string'"]),
        ("title: string", "title: decimal(10,2)", ["line 6", "in quotes"]),
        ("type: Movie,", "type: Movies,", ["line 11", "'Movies'", "'Movie'"]),
        ("type: User, key", "type: {colum: kind}, key", ["line 10", "Did you mean 'column'"]),
        ("{type: Movie, key: movieId}", "{type: Movie, key: [a, b]}", ["line 11", "1 column(s), not 2"]),
        ("{type: User, key: userId}", "{type: User}", ["line 10", "`key` is missing"]),
        ("{type: User, key: userId}", "userId", ["line 10", "'userId'", "settings"]),
        ("name: films", "name: a\nname: b", ["line 2", "given twice"]),
        ("name: films", "schedule: @daily", ["line 1", "quotes"]),
        ("  ratings:", "\tratings:", ["line 3", "spaces"]),
        ("name: films", "as: edgs", ["line 1", "Did you mean 'edges'"]),
        ("name: films", "tabulate: [{function: tfdif}]", ["line 1", "Did you mean 'tfidf'"]),
        ("name: films", "tabulate: [{function: tf, edges: RATE}]", ["Did you mean 'RATED'"]),
        ("name: films", "transform: {subgraph: {vertex_types: [Usr]}}", ["Did you mean 'User'"]),
        ("{path: movies.csv}", "{path: movies.csv, encoding: utf9}", ["line 4", "'utf9'"]),
    ],
)
def test_a_mistake_is_named_with_its_line_and_a_remedy(load, old, new, fragments):
    with fails(*fragments) as raised:
        load(SPEC.replace(old, new))
    assert len(str(raised.value).splitlines()) <= 2


def test_a_password_in_a_spec_is_refused_and_not_repeated(load):
    with fails("password") as raised:
        load(SPEC.replace("{path: movies.csv}", "{query: SELECT 1, database: 'postgresql://me:hunter2@127.0.0.1/db'}"))
    assert "hunter2" not in str(raised.value)


def test_names_that_yaml_would_convert_stay_text(load):
    spec = load(
        SPEC.replace("key: userId", "key: no").replace("{path: movies.csv}", "{path: 007, nulls: [NULL, 1.0, ~]}")
    )
    assert spec.edges["RATED"][0].source.key == ["no"]
    assert (spec.sources["movies"].path, spec.sources["movies"].nulls) == (["007"], ["NULL", "1.0", "~"])


def test_a_spec_saved_on_windows_is_the_same(load):
    assert load(b"\xef\xbb\xbf" + SPEC.replace("\n", "\r\n").encode()).as_json() == load().as_json()
    assert load(SPEC.encode("utf-16")).as_json() == load().as_json()


def test_set_overrides_any_key(load):
    spec = load(SPEC, "partition.parts=32", "sources.ratings.delimiter=|", "export=[json]", "edges.RATED.weight=null")
    assert (spec.partition.parts, spec.sources["ratings"].delimiter) == (32, "|")
    assert ([export.to for export in spec.export], spec.edges["RATED"][0].weight) == (["json"], None)
    with fails("--set: partition.prts", "Did you mean 'parts'"):
        load(SPEC, "partition.prts=3")
    with fails("KEY=VALUE"):
        load(SPEC, "partition.parts")


def test_defaults_reach_the_sources_that_do_not_say_otherwise(load):
    spec = load(SPEC.replace("movies.csv}", "movies.csv, delimiter: tab}") + "defaults: {delimiter: ';', nulls: NA}")
    assert [(source.delimiter, source.nulls) for source in spec.sources.values()] == [(";", ["NA"]), ("\t", ["NA"])]


def test_anchors_and_merge_keys_work(load):
    spec = load(
        SPEC.replace("RATED:", "RATED: &rated").replace("partition:", "  SAW: {<<: *rated, weight: null}\npartition:")
    )
    assert (spec.edges["SAW"][0].source.key, spec.edges["SAW"][0].weight) == (["userId"], None)


@pytest.mark.parametrize(
    "text",
    [
        "[" * 200 + "]" * 200,
        "a: &a [x, x, x, x, x, x]\n"
        + "".join(f"{b}: &{b} [{f'*{a}, ' * 9}]\n" for a, b in zip("abcdefgh", "bcdefghi", strict=True)),
    ],
    ids=["deep", "wide"],
)
def test_a_spec_past_the_limits_is_refused(load, text):
    with fails("a spec may"):
        load(text)


@pytest.mark.parametrize("path", sorted((ROOT / "examples").glob("*.yaml")), ids=lambda path: path.name)
def test_examples_fit_the_json_schema_and_survive_being_stored(path):
    jsonschema.validate(yaml.safe_load(path.read_text()), json_schema())
    stored = load_spec(path).as_json()
    assert load_spec(json.loads(json.dumps(stored))).as_json() == stored


def test_the_json_schema_refuses_an_unknown_key():
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(yaml.safe_load(SPEC.replace("weight:", "wieght:")), json_schema())


def test_an_override_that_misspells_an_entry_is_not_blamed_on_the_spec():
    ends = {"source": {"type": "Port", "key": "a"}, "target": {"type": "Port", "key": "b"}}
    spec = {"sources": {"trips": "trips.csv"}, "edges": {"SHIPS": {"from": "trips", **ends}}}
    with fails("--set: the spec has no 'SHIP' under `edges`. Did you mean 'SHIPS'?"):
        load_spec(spec, ["edges.SHIP.dangling=drop"])
