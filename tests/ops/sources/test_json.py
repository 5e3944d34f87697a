"""JSON arrays, exact numbers, and lists of objects."""

import json
import random
from decimal import Decimal

import pyarrow as pa
import pytest

from graphbuilder_ops.sources.tables.json_values import json_lists
from tests.support import build, build_edges, edges, fails, vertices

RECORDS = [{"src": f'a"],{n}\\', "dst": "{é", "tags": [[n], {"b": "]"}]} for n in range(40)]
LAYOUTS = {
    "one line": json.dumps(RECORDS),
    "indented": "\ufeff \n" + json.dumps(RECORDS, indent=2, ensure_ascii=False) + "\n",
    "as jq prints": "\n".join(json.dumps(record, indent=2) for record in RECORDS),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_records_are_read_wherever_the_blocks_end(tmp_path, layout, monkeypatch):
    monkeypatch.setattr("graphbuilder_ops.sources.tables.text._BLOCK_BYTES", 23)
    graph = build_edges(tmp_path, "e.json", LAYOUTS[layout])
    assert sorted(edges(graph)) == sorted((record["src"], record["dst"]) for record in RECORDS)


@pytest.mark.parametrize(
    ("text", "fragment"),
    [
        (LAYOUTS["one line"][:-1], "cut short"),
        (LAYOUTS["one line"] * 2, "more follows"),
        (LAYOUTS["as jq prints"][:-3], "cut short"),
        ('[{"src": "a", "dst": "b"}, 7]', "e.json:2"),
    ],
)
def test_a_damaged_array_is_refused(tmp_path, text, fragment):
    with fails("e.json", fragment):
        build_edges(tmp_path, "e.json", text)


@pytest.mark.parametrize("code", ["00501", "+4712"])
def test_a_code_beyond_the_sample_does_not_become_a_number(tmp_path, monkeypatch, code):
    monkeypatch.setattr("graphbuilder_ops.sources.tables.jsonl._SAMPLE_BYTES", 50)
    text = '{"k": 1, "zip": 0.5}\n{"k": 2, "zip": 0}\n' * 3 + f'{{"k": 3, "zip": "{code}"}}\n'

    def built(properties):
        spec = {"sources": {"v": "v.jsonl"}, "vertices": {"V": {"from": "v", "key": "k", "properties": properties}}}
        return vertices(build(tmp_path, spec, {"v.jsonl": text}))["3"]["zip"]

    with fails("v.jsonl:7", code, "state another type"):
        built(["zip"])
    assert (built({"zip": "string"}), built({"zip": "double"})) == (code, int(code))


def test_a_long_number_is_exact_as_a_decimal_as_a_key_and_inside_an_object(tmp_path):
    numbers = ["12345678901234567.89", "12345678901234567.88", "-12345678901234567.87"]
    text = "".join(f'{{"k": {n}, "n": {n}, "all": [{n}], "in": {{"n": {n}}}}}\n' for n in numbers)
    properties = {"n": "decimal(20,2)", "all": "list<decimal(20,2)>", "in": "string"}
    spec = {"sources": {"v": "v.jsonl"}, "vertices": {"V": {"from": "v", "key": "k", "properties": properties}}}
    assert vertices(build(tmp_path, spec, {"v.jsonl": text})) == {
        n: {"n": Decimal(n), "all": [Decimal(n)], "in": f'{{"n":{n}}}'} for n in numbers
    }


def test_a_whole_number_is_one_key_however_it_is_written(tmp_path):
    text = '{"src": 100, "dst": 1e2}\n{"src": 100.00, "dst": 0.1E+3}\n{"src": "007", "dst": 7.0}\n'
    assert edges(build_edges(tmp_path, "e.jsonl", text)) == [("007", "7"), ("100", "100"), ("100", "100")]


def test_rewriting_keeps_the_value_of_every_number():
    rng = random.Random(5)

    def number():
        digits = "".join(rng.choices("0019", k=rng.randint(1, 25)))
        whole = rng.choice(["0", "7", "120", "9" * 20])
        return (
            rng.choice(["", "-"])
            + whole
            + rng.choice(["", f".{digits}"])
            + rng.choice(["", "e3", "E+30", "e-2", "e50"])
        )

    numbers = [number() for _ in range(3000)]
    texts = pa.array([f'["1.0\\"2.0",{n}]' for n in numbers])
    found = json_lists(texts).to_pylist()
    assert [(text, Decimal(value)) for text, value in found] == [('1.0"2.0', Decimal(n)) for n in numbers]


def test_the_objects_of_an_exploded_list_keep_their_types_and_digits(tmp_path):
    text = '[{"u": 1, "devices": [{"id": 12345678901234567.89, "trust": 0.5}, {"id": 7.0, "trust": 1}]}, {"u": 2}]'
    ends = {"source": {"type": "User", "key": "u"}, "target": {"type": "Device", "key": "devices.id"}}
    spec = {
        "sources": {"e": {"path": "e.json", "explode": "devices"}},
        "edges": {"USED": {"from": "e", **ends, "properties": ["devices.trust"]}},
    }
    graph = build(tmp_path, spec, {"e.json": text})
    assert edges(graph, "devices.trust") == [("1", "12345678901234567.89", 0.5), ("1", "7", 1)]
