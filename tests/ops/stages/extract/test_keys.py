"""One id, one vertex."""

import random
import re
from decimal import Decimal

import pyarrow as pa
import pytest

import graphbuilder_ops
from graphbuilder_ops.sources.numerals import as_integers
from tests.support import TINY_TASKS, build, build_edges, counts, edges, fails, vertices


def from_frame(folder, source, target):
    spec = {"as": "edges", "sources": {"input": pa.table({"source": source, "target": target})}}
    return graphbuilder_ops.build(spec, out=folder / "graph")


def advice(error):
    """The options that join the keys, and those that keep them apart."""
    return [re.findall(r"--set (\S+)", line) for line in str(error.value).splitlines()[1:]]


def test_numerals_are_respelt_as_decimal_arithmetic_says():
    rng = random.Random(1)
    texts = ["".join(rng.choices("0001159..eE+-", k=rng.randrange(8))) for _ in range(30_000)]
    texts += ["1e+05", "1.5e1", "-0.0", "100e-2", "1e37", "1e38", "9007199254740993.000", None, "é"]

    def expected(text):
        if not re.fullmatch(r"-?(0|[1-9]\d*)(\.\d+|(\.\d+)?[eE][+-]?\d{1,3})", text or ""):
            return text
        mantissa, _, exponent = text.lower().partition("e")
        digits, number = len(mantissa.lstrip("-").partition(".")[0]) + int(exponent or 0), Decimal(text)
        return str(int(number)) if digits <= 38 and number == int(number) else text

    assert as_integers(pa.array(["x", *texts])[1:]).to_pylist() == list(map(expected, texts))


@pytest.mark.parametrize(
    "target",
    [
        pa.array([2.0, 100000.0, 1e18]),
        pa.array(map(Decimal, [2, 100000, 10**18]), pa.decimal128(30, 8)),
        pa.array([[Decimal(2)], [Decimal(100000)], [Decimal(10**18)]], pa.list_(pa.decimal128(30, 2))),
    ],
)
def test_a_whole_number_is_one_key_in_any_type(tmp_path, target):
    graph = from_frame(tmp_path, [10**18, 2, 100000], target)
    assert (set(vertices(graph)), counts(graph)) == ({"2", "100000", str(10**18)}, (3, 3))


def test_json_numbers_are_one_key_and_nan_is_none(tmp_path):
    text = '{"source": 1, "target": 2.0}\n{"source": 2, "target": 1e0}\n{"source": 1, "target": NaN}\n'
    graph = build_edges(tmp_path, "e.jsonl", text)
    assert (edges(graph), graph.rejected()["reason"].to_pylist()) == ([("1", "2"), ("2", "1")], ["empty endpoint"])


def test_nan_is_a_missing_key(tmp_path):
    graph = from_frame(tmp_path, [1, 2], [float("nan"), 1.0])
    assert (edges(graph), graph.rejected()["reason"].to_pylist()) == ([("2", "1")], ["empty endpoint"])


def test_a_float_that_has_lost_digits_is_no_key(tmp_path):
    with fails("too large to tell one key from the next", "select: {target: target::HUGEINT::VARCHAR}"):
        from_frame(tmp_path, [1], [float(2**60)])
    source = {
        "frame": pa.table({"source": [1], "target": [float(2**60)]}),
        "select": {"target": "target::HUGEINT::VARCHAR"},
    }
    graph = graphbuilder_ops.build({"as": "edges", "sources": {"input": source}}, out=tmp_path / "graph")
    assert edges(graph) == [("1", str(2**60))]


@pytest.mark.parametrize(
    "one, other, joined",
    [
        ("1", "1.0", "1"),
        ("100000", "1e+05", "100000"),
        ("1.0", "1.00", "1"),
        ("ann", "ann ", "ann"),
        ("1", "1.0 ", "1"),
    ],
)
def test_lookalike_keys_stop_the_build_and_either_advice_works(tmp_path, one, other, joined):
    text = f"source,target\n{one},x\ny,{other}\n"
    with fails(repr(one), repr(other)) as error:
        build_edges(tmp_path, "e.csv", text)
    join, keep = advice(error)
    assert set(vertices(build_edges(tmp_path, "e.csv", text, join))) == {joined, "x", "y"}
    assert set(vertices(build_edges(tmp_path, "e.csv", text, keep))) == {one, other, "x", "y"}


def test_007_is_not_7_and_a_lone_odd_key_stays(tmp_path):
    text = "source,target\n007,7\n1.5,1.50\n3.0,+7\n"
    assert set(vertices(build_edges(tmp_path, "e.csv", text))) == {"007", "7", "1.5", "1.50", "3.0", "+7"}
    numeric = {f"edges.EDGE.{end}.numeric": True for end in ("source", "target")}
    assert set(vertices(build_edges(tmp_path, "e.csv", text, numeric))) == {"007", "7", "1.5", "1.50", "3", "+7"}


def test_lookalikes_are_found_across_shards_nights_and_parts_of_a_key(tmp_path, engine):
    end = {"type": "V", "key": ["site", "id"]}
    spec = {
        "sources": {"v": "v.csv", "e": "in"},
        "vertices": {"V": {"from": "v", "key": ["site", "id"]}},
        "edges": {"E": {"from": "e", "source": end, "target": {"type": "W", "key": "id"}, "dangling": "drop"}},
    }
    files = {"v.csv": "site,id\na,7.0\n" + "".join(f"a,{n}\n" for n in range(200)), "in/1.csv": "site,id\na,7\n"}
    assert counts(build(tmp_path, spec, files, engine, TINY_TASKS)) == (202, 1)
    with fails("'a|8' and 'a|8.0'") as error:
        build(tmp_path, spec, {"in/2.csv": "site,id\na,8.0\n"}, engine, TINY_TASKS)
    assert edges(build(tmp_path, spec, overrides=advice(error)[0])) == [("a|7", "7"), ("a|8", "8.0")]


def test_a_deletion_does_not_miss_its_row_by_its_spelling(tmp_path):
    source = {"path": "in", "changes": {"key": "id", "order": "at", "operation": "op"}}
    spec = {"sources": {"s": source}, "vertices": {"V": {"from": "s", "key": "id"}}}
    build(tmp_path, spec, {"in/1.csv": "id,at,op\n1,1,i\n2,1,i\n3,1,i\n"})
    with fails("changes of s", "'1' and '1.0'") as error:
        build(tmp_path, spec, {"in/2.csv": "id,at,op\n1.0,2,d\n"})
    assert [set(vertices(build(tmp_path, spec, overrides=sets))) for sets in advice(error)] == [set("23"), set("123")]


@pytest.mark.parametrize("size", [64, 1 << 20])
@pytest.mark.parametrize("own, theirs", [("5.0", "5"), ("5", "5.0"), ("5.0", "5.00"), ("x ", "x")])
def test_a_lookup_does_not_miss_its_row_by_its_spelling(tmp_path, own, theirs, size):
    spec = {
        "sources": {"s": {"path": "s.csv", "lookup": {"from": "t", "on": "code", "take": "name"}}, "t": "t.csv"},
        "vertices": {"V": {"from": "s", "key": "id", "properties": ["name"]}},
        "tasks": {"size": size},
    }
    others = "".join(f"{code},other\n" for code in range(10, 20))
    with fails("s.csv:2 does not match", "t.csv:2", f"{own!r} and {theirs!r}") as error:
        build(tmp_path, spec, {"s.csv": f"id,code\na,{own}\n", "t.csv": f"code,name\n{theirs},five\n{others}"})
    assert [vertices(build(tmp_path, spec, overrides=sets))["a"] for sets in advice(error)] == [{"name": "five"}, {}]
    both = {"t.csv": f"code,name\n{theirs},five\n{own},exact\n{others}"}
    assert vertices(build(tmp_path, spec, both))["a"] == {"name": "exact"}
