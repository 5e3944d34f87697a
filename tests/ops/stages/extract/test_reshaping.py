"""explode, lookup, and columns that come and go."""

import io
import json
import random
import sqlite3
from contextlib import closing

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from graphbuilder_ops import load_spec
from graphbuilder_ops.cli.text import check_report, description
from graphbuilder_ops.jobs.building.check import check
from tests.support import TINY_TASKS, build, edges, fails, vertices, write

EVENTS = [
    {"user": "alice", "devices": [{"id": 1, "trust": 0.5, "os": {"name": "ios"}}, {"id": 2, "trust": 1}]},
    {"user": "bob", "devices": []},
    {"user": "carol", "devices": [{"id": 9007199254740993, "trust": None, "os": {"name": "linux"}}]},
    {"user": "dan", "devices": None},
]
USED = [("alice", "1", 0.5), ("alice", "2", 1.0), ("carol", "9007199254740993", None)]


def lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def parquet(rows):
    pq.write_table(pa.Table.from_pylist(rows), buffer := io.BytesIO())
    return buffer.getvalue()


def csv_of_json(rows):
    texts = ((row["user"], json.dumps(row["devices"]).replace('"', '""') if row["devices"] else "") for row in rows)
    return "user,devices\n" + "".join(f'{user},"{text}"\n' for user, text in texts)


def spec_of(sources, source="user", target="devices.id", **mapping):
    ends = {"source": {"type": "A", "key": source}, "target": {"type": "B", "key": target}}
    return {"sources": sources, "edges": {"E": {"from": next(iter(sources)), **ends, **mapping}}}


def extracted(graph):
    return graph.manifest.stages["extract"]


@pytest.mark.parametrize("name, content", [("e.jsonl", lines), ("e.parquet", parquet), ("e.csv", csv_of_json)])
def test_objects_in_lists_keep_their_fields_and_types(tmp_path, name, content):
    spec = spec_of({"events": {"path": name, "explode": "devices"}}, properties="all")
    graph = build(tmp_path, spec, {name: content(EVENTS)})
    assert edges(graph, "devices.trust") == USED
    schema = graph.manifest.edge_types["E"].properties
    assert dict(zip(schema.names, schema.types, strict=True)) == {
        "devices.trust": pa.float64(),
        "devices.os.name": pa.string(),
    }
    assert [name for *_, name in edges(graph, "devices.os.name")] == ["ios", None, "linux"]
    assert (extracted(graph).dropped, extracted(graph).rejected) == ({"empty list": 2}, {})


@pytest.mark.parametrize("name, content", [("e.jsonl", lines), ("e.parquet", parquet)])
def test_sql_sees_the_fields_of_items(tmp_path, name, content):
    source = {"path": name, "explode": "devices", "where": "devices.trust < 1", "select": {"os": '"devices.os.name"'}}
    graph = build(tmp_path, spec_of({"events": source}, properties=["os"]), {name: content(EVENTS)})
    assert edges(graph, "os") == [("alice", "1", "ios")]


@pytest.mark.parametrize("name, content", [("e.jsonl", lines), ("e.parquet", parquet)])
def test_a_misspelt_field_is_an_error(tmp_path, name, content):
    spec = spec_of({"events": {"path": name, "explode": "devices"}}, properties=["devices.trusty"])
    with fails("devices.trusty", "Did you mean 'devices.trust'"):
        build(tmp_path, spec, {name: content(EVENTS)})


@pytest.mark.parametrize("name, content", [("e.jsonl", lines), ("e.parquet", parquet)])
def test_lists_within_items_explode_in_turn(tmp_path, name, content):
    orders = [
        {"no": 1, "items": [{"sku": "x", "n": 2}, {"sku": "y", "n": 1}]},
        {"no": 2, "items": [{"sku": "x", "n": 5}]},
    ]
    source = {"path": name, "explode": ["orders", "orders.items"]}
    spec = spec_of({"s": source}, "orders.no", "orders.items.sku", weight="orders.items.n", properties=["user"])
    graph = build(tmp_path, spec, {name: content([{"user": "u", "orders": orders}])})
    assert edges(graph, "weight", "user") == [("1", "x", 2, "u"), ("1", "y", 1, "u"), ("2", "x", 5, "u")]


@pytest.mark.parametrize(
    "settings", [{"types": {"tags": {"split": "|"}}}, {"select": {"tags": "string_split(tags, '|')"}}]
)
def test_text_explodes_once_it_is_split(tmp_path, settings):
    spec = spec_of({"s": {"path": "s.csv", "explode": "tags", **settings}}, target="tags", properties={"tags": None})
    graph = build(tmp_path, spec, {"s.csv": "user,tags\na,x|y\nb,z\n"})
    assert edges(graph, "tags") == [("a", "x", "x"), ("a", "y", "y"), ("b", "z", "z")]


def test_what_is_no_list_cannot_be_exploded(tmp_path):
    spec = spec_of({"events": {"path": "e.jsonl", "explode": "devices"}})
    with fails("e.jsonl:5", "devices", "is not a list"):
        build(tmp_path, spec, {"e.jsonl": lines([*EVENTS, {"user": "eve", "devices": {"id": 3}}])})


def test_all_finds_a_field_that_only_a_late_item_has(tmp_path, monkeypatch):
    monkeypatch.setattr("graphbuilder_ops.sources.items._SAMPLED_ROWS", 2)
    spec = spec_of({"events": {"path": "in", "explode": "devices"}}, properties="all")
    late = {"user": "eve", "devices": [{"id": 3, "rooted": True}]}
    graph = build(tmp_path, spec, {"in/1.jsonl": lines([*EVENTS, late])})
    assert edges(graph, "devices.rooted")[-1] == ("eve", "3", True)
    graph = build(tmp_path, spec, {"in/2.jsonl": lines(EVENTS[:1])})
    assert (edges(graph, "devices.rooted")[-1], extracted(graph).notes.reused_files) == (("eve", "3", True), 1)


PAYMENTS = "user,shop,mcc\na,s1,5411\nb,s2,5812\nc,s3,9999\nd,s4,\n"
CODES = "mcc,category,risk\n5411,food,1\n5812,dining,2\n7000,unused,3\n"


def looking_up(codes="codes.csv", **lookup):
    payments = {"path": "payments", "lookup": {"from": "codes", "on": "mcc", "take": ["category"]} | lookup}
    return spec_of({"payments": payments, "codes": codes}, target="shop", properties=["category"])


def categories(graph):
    return [category for *_, category in edges(graph, "category")]


def test_rows_that_match_nothing_stay_and_are_counted(tmp_path):
    graph = build(tmp_path, looking_up(), {"payments/1.csv": PAYMENTS, "codes.csv": CODES})
    assert categories(graph) == ["food", "dining", None, None]
    assert extracted(graph).notes.source_rows == {"payments": 4, "codes": 3}
    for text in (description(graph), check_report(check(load_spec(tmp_path / "spec.yaml")))):
        assert "unmatched  2 rows of payments, looked up in codes by mcc" in text


@pytest.mark.parametrize("overrides", [{}, {"tasks.size": 64}])
def test_a_key_that_matches_twice_fails(tmp_path, overrides):
    codes = CODES + "".join(f"{code},other,0\n" for code in range(20))
    files = {"payments/1.csv": PAYMENTS, "codes.csv": codes + "7000,again,3\n"}
    assert categories(build(tmp_path, looking_up(), files, overrides=overrides))[0] == "food"
    with fails("1.csv:3", "'5812' matches twice", "codes.csv:3", "codes.csv:25"):
        build(tmp_path, looking_up(), {"codes.csv": codes + "5812,bars,2\n"}, overrides=overrides)


def test_a_changed_lookup_source_changes_the_rows(tmp_path):
    build(tmp_path, looking_up(), {"payments/1.csv": PAYMENTS, "codes.csv": CODES})
    graph = build(tmp_path, looking_up(), {"payments/2.csv": "user,shop,mcc\ne,s5,1\n"})
    assert (extracted(graph).notes.reused_files, *extracted(graph).notes.unmatched_rows.values()) == (1, 3)
    graph = build(tmp_path, looking_up(), {"codes.csv": CODES.replace("food", "fuel") + "9999,misc,0\n"})
    assert categories(graph) == ["fuel", "dining", "misc", None, None]


def test_a_database_is_looked_up_and_files_are_reused_while_it_stays_the_same(tmp_path):
    def run(sql):
        with closing(sqlite3.connect(tmp_path / "codes.db")) as database, database:
            database.executescript(sql)

    run("CREATE TABLE codes(code INTEGER, label TEXT); INSERT INTO codes VALUES (5411, 'food')")
    codes = {"database": "codes.db", "query": "SELECT * FROM codes"}
    spec = looking_up(codes, on={"mcc": "code"}, take={"category": "label"})
    build(tmp_path, spec, {"payments/1.csv": PAYMENTS})
    graph = build(tmp_path, spec, {"payments/2.csv": "user,shop,mcc\ne,s5,5411\n"})
    assert (categories(graph), extracted(graph).notes.reused_files) == (["food", None, None, None, "food"], 1)
    run("UPDATE codes SET label = 'fuel'")
    assert categories(build(tmp_path, spec)) == ["fuel", None, None, None, "fuel"]


def test_a_looked_up_source_may_be_a_feed_look_up_another_and_be_mapped(tmp_path):
    codes = {
        "path": "codes.csv",
        "changes": {"key": "mcc", "order": "at", "operation": "op"},
        "lookup": {"from": "groups", "on": "group", "take": "category"},
    }
    spec = looking_up(codes) | {"vertices": {"Code": {"from": "codes", "key": "mcc"}}}
    spec["sources"]["groups"] = "groups.jsonl"
    files = {
        "payments/1.csv": PAYMENTS,
        "codes.csv": "mcc,group,at,op\n5411,1,1,i\n5812,1,1,i\n5411,2,2,u\n5812,,2,d\n",
        "groups.jsonl": lines([{"group": 1, "category": 10}, {"group": 2.0, "category": 20}]),
    }
    graph = build(tmp_path, spec, files)
    assert (categories(graph), list(vertices(graph, "Code"))) == ([20, None, None, None], ["5411"])
    assert extracted(graph).notes.source_rows == {"payments": 4, "codes": 4, "groups": 2}
    assert extracted(graph).dropped == {"deletion": 1, "change that a later one replaces": 2}


@pytest.mark.parametrize(
    "lookup, fragments",
    [
        ({"from": "code"}, ["lookup.from", "Did you mean 'codes'"]),
        ({"from": "payments"}, ["circle"]),
        ({"take": ["categroy"]}, ["lookup.take", "Did you mean 'category'"]),
        ({"on": {"mc": "mcc"}}, ["lookup", "Did you mean 'mcc'"]),
        ({"take": {"shop": "category"}}, ["has a column 'shop' already", "take: {codes_shop: category}"]),
    ],
)
def test_mistakes_in_a_lookup_are_named(tmp_path, lookup, fragments):
    with fails(*fragments):
        build(tmp_path, looking_up(**lookup), {"payments/1.csv": PAYMENTS, "codes.csv": CODES})


@pytest.mark.parametrize("overrides", [{}, {"tasks.size": 2048}])
def test_explode_and_lookups_of_any_size_agree_with_duckdb(tmp_path, engine, overrides):
    rng = random.Random(5)
    events = [
        {"user": f"u{n % 7}", "devices": [{"id": rng.choice([0, rng.randrange(500)]), "at": at} for at in range(n % 4)]}
        for n in range(200)
    ]
    models = [{"device": n, "model": f"m{n % 11}", "price": n / 4} for n in rng.sample(range(1, 500), 400)]
    models.append({"device": 0, "model": "hub", "price": 1.0})
    lookup = {"from": "models", "on": {"devices.id": "device"}, "take": ["model", "price"]}
    source = {"path": "in", "explode": "devices", "lookup": lookup, "where": "price IS NULL OR price < 100"}
    spec = spec_of({"events": source, "models": "models.parquet"}, properties=["model", "devices.at"])
    spec["edges"]["E"]["merge"] = {"collect": ["model", "devices.at"]}
    files = {"in/1.jsonl": lines(events[:99]), "in/2.parquet": parquet(events[99:]), "models.parquet": parquet(models)}
    graph = build(tmp_path, spec, files, engine, overrides)
    database = duckdb.connect()
    database.register("events", pa.Table.from_pylist([event | {"line": n} for n, event in enumerate(events)]))
    database.register("models", pa.Table.from_pylist(models))
    joined = "(SELECT user, line, unnest(devices) AS d FROM events) LEFT JOIN models ON d.id = device"
    expected = database.sql(
        f"SELECT user, d.id::VARCHAR, list(d.at ORDER BY line, d.at), count(model) FROM {joined} "
        "WHERE price IS NULL OR price < 100 GROUP BY ALL"
    ).fetchall()
    found = [(*row, len(models or [])) for *row, models in edges(graph, "devices.at", "model")]
    assert sorted(found) == sorted(expected)
    unmatched = database.sql(f"SELECT count(*) FROM {joined} WHERE device IS NULL").fetchall()[0]
    assert tuple(extracted(graph).notes.unmatched_rows.values()) == unmatched


def people(**source):
    mapping = {"from": "people", "key": "id", "properties": {"name": None, "age": "long"}}
    return {"sources": {"people": {"path": "in", **source}}, "vertices": {"P": mapping}}


@pytest.mark.parametrize("overrides", [{}, TINY_TASKS])
def test_a_property_that_only_some_files_have_is_null_in_the_others(tmp_path, overrides):
    spec = people(changes={"key": "id", "order": "at", "operation": "op"})
    build(tmp_path, spec, {"in/1.csv": "id,at,op,name,age\n1,1,i,ann,30\n2,1,i,bob,40\n3,1,i,cy,50\n"})
    files = {"in/2.csv": "id,at,op,name\n1,2,u,anne\n", "in/3.parquet": parquet([{"id": 2, "at": 3, "op": "d"}])}
    graph = build(tmp_path, spec, files, overrides=overrides)
    assert vertices(graph) == {"1": {"name": "anne"}, "3": {"name": "cy", "age": 50}}
    assert "age of people is null in 2 file(s)" in description(graph)


def test_a_property_that_no_file_has_or_that_is_spelt_otherwise_is_an_error(tmp_path):
    with fails("has no column 'age'"):
        build(tmp_path, people(), {"in/1.csv": "id,name\n1,ann\n"})
    with fails("3.csv has no column 'age'", "Rename its 'Age'"):
        build(tmp_path, people(), {"in/2.csv": "id,age\n2,5\n", "in/3.csv": "id,Age\n3,6\n"})


def test_a_key_must_be_in_every_file_unless_select_says_what_stands_in(tmp_path):
    write(tmp_path, {"in/1.csv": "id,name,age\n1,ann,3\n", "in/2.csv": "number,name\n2,bob\n"})
    with fails("2.csv has no column 'id'", """select: {id: 'coalesce("id", """):
        build(tmp_path, people())
    assert set(vertices(build(tmp_path, people(select={"id": 'coalesce("id", number)'})))) == {"1", "2"}
