"""What a night's build must not get wrong in silence: its date, its rows and their counts."""

import json
import sqlite3
from contextlib import closing

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from graphbuilder_ops import load_spec
from graphbuilder_ops.jobs.building.check import check
from graphbuilder_ops.tables.sql import Expression
from tests.support import build, counts, edges, fails, vertices

HEADER = "a,b,dt\n"


def spec_of(**source):
    ends = {"source": {"type": "V", "key": "a"}, "target": {"type": "V", "key": "b"}}
    return {
        "sources": {"s": source if "query" in source else {"path": "in", **source}},
        "edges": {"E": {"from": "s", **ends}},
    }


@pytest.mark.parametrize(
    "text", ["unnest(l)", "upper(unlist(l))", "generate_subscripts(l, 1)", "regexp_split_to_table(a, 'x')"]
)
def test_no_expression_changes_the_rows(tmp_path, text):
    with fails("select.b", "`explode`"):
        build(
            tmp_path, spec_of(select={"b": text}), {"in/1.jsonl": '{"a": "x", "l": ["1", "2"]}\n{"a": "y", "l": []}\n'}
        )


def test_no_expression_reorders_the_rows():
    lists = [[str(n % 97), "x"] if n % 5 else None for n in range(10_000)]
    result, _, _ = Expression.parse("array_to_string(l, '-')").evaluate(pa.table({"l": lists}))
    assert result.to_pylist() == [items and "-".join(items) for items in lists]


def test_the_date_is_filled_in_where_and_select_and_only_that_source_is_read_again(tmp_path):
    spec = spec_of(where="dt <= '{date}'", select={"b": "b || '{date-1d:%d}' || {date: 'z'}['date']"})
    spec["sources"]["v"], spec["vertices"] = "v.csv", {"W": {"from": "v", "key": "id"}}
    files = {"in/1.csv": HEADER + "p,q,2024-01-02\nr,s,2024-01-03\n", "v.csv": "id,name\n1,x\n"}
    assert edges(build(tmp_path, spec, files, as_of="2024-01-02")) == [("p", "q01z")]
    graph = build(tmp_path, spec, as_of="2024-01-03")
    assert (edges(graph), graph.manifest.stages["extract"].notes.reused_files) == ([("p", "q02z"), ("r", "s02z")], 1)
    assert edges(build(tmp_path, spec, as_of="2024-01-01")) == []


def test_the_date_is_filled_in_a_query(tmp_path):
    with closing(sqlite3.connect(tmp_path / "d.db")) as database, database:
        database.executescript(
            "CREATE TABLE t(a, b, dt); INSERT INTO t VALUES ('p', 'q', '2024-01-02'), ('r', 's', '2024-01-03')"
        )
    spec = spec_of(database="d.db", query="SELECT a, b FROM t WHERE dt <= '{date}'")
    assert edges(build(tmp_path, spec, as_of="2024-01-02")) == [("p", "q")]


@pytest.mark.parametrize("rows", ["p,,1\nq,,1\n", "p,q,1,extra\np,q\n"])
def test_input_whose_every_row_is_rejected_fails(tmp_path, rows):
    with fails("Every row of the source s is rejected", "1.csv:"):
        build(tmp_path, spec_of(header=True), {"in/1.csv": HEADER + rows}, overrides={"gates.max_rejected": 10})
    assert "every row" in check(load_spec(tmp_path / "spec.yaml", {"gates.max_rejected": 10})).would_fail


@pytest.mark.parametrize("file, start", [("in/2.csv", HEADER), ("in/1.csv", HEADER + "p,q,1\n")])
def test_a_night_whose_new_rows_are_all_rejected_fails_each_time(tmp_path, file, start):
    build(tmp_path, spec_of(), {"in/1.csv": HEADER + "p,q,1\n"})
    for files in ({file: start + "r,,2\n"}, {}, {"in/3.csv": HEADER}):
        with fails("Every new row of the source s is rejected", "b is empty"):
            build(tmp_path, spec_of(), files)
    assert counts(build(tmp_path, spec_of(where="b IS NOT NULL"))) == (2, 1)
    assert counts(build(tmp_path, spec_of(), {"in/4.csv": HEADER + "r,s,3\n"})) == (4, 2)


def test_a_file_that_is_written_anew_may_gain_a_rejected_row(tmp_path):
    build(tmp_path, spec_of(), {"in/1.csv": HEADER + "p,q,1\n"})
    assert edges(build(tmp_path, spec_of(), {"in/1.csv": HEADER + "r,s,1\nt,,1\n"})) == [("r", "s")]


def test_a_filter_a_window_or_a_header_may_give_nothing(tmp_path):
    files = {"in/1.csv": HEADER + "p,q,2020-01-01\n"}
    assert counts(build(tmp_path / "where", spec_of(where="a = 'z'"), files)) == (0, 0)
    assert counts(build(tmp_path / "window", spec_of() | {"window": {"column": "dt", "days": 1}}, files)) == (0, 0)
    assert counts(build(tmp_path / "header", spec_of(), {"in/1.csv": HEADER})) == (0, 0)


def test_a_row_that_one_mapping_takes_is_not_lost_to_the_night(tmp_path):
    spec = spec_of() | {"vertices": {"V": {"from": "s", "key": "a"}}}
    assert counts(build(tmp_path, spec, {"in/1.csv": HEADER + "boss,,1\n"})) == (1, 0)


def test_an_empty_list_is_no_rejected_row(tmp_path):
    rows = [{"a": "p", "b": ["q"]}, {"a": "r", "b": []}, {"a": None, "b": ["q"]}]
    graph = build(tmp_path, spec_of(), {"in/1.jsonl": "\n".join(map(json.dumps, rows))})
    assert (graph.rejected()["place"].to_pylist(), graph.manifest.stages["extract"].dropped) == ([3], {"empty list": 1})


def test_counts_follow_when_only_dropped_rows_change(tmp_path):
    spec = spec_of(where="dt = 'in'")
    build(tmp_path, spec, {"in/1.csv": HEADER + "p,q,in\nr,s,out\n"})
    graph = build(tmp_path, spec, {"in/2.csv": HEADER + "t,u,out\n"})
    assert graph.manifest.stages["extract"].dropped == {"filtered by where": 2}


@pytest.mark.parametrize("is_json", [True, False])
def test_a_feeds_order_may_turn_from_whole_numbers_to_fractions(tmp_path, is_json):
    def night(number, *rows):
        rows = [dict(zip(("id", "at", "name"), row, strict=True)) for row in rows]
        (tmp_path / "in").mkdir(exist_ok=True)
        if is_json:
            (tmp_path / f"in/{number}.jsonl").write_text("\n".join(map(json.dumps, rows)))
        else:
            pq.write_table(pa.Table.from_pylist(rows), tmp_path / f"in/{number}.parquet")
        source = {"path": "in", "changes": {"key": "id", "order": "at"}}
        spec = {"sources": {"s": source}, "vertices": {"V": {"from": "s", "key": "id", "properties": ["name"]}}}
        return {key: own["name"] for key, own in vertices(build(tmp_path, spec)).items()}

    assert night(1, (1, 1700000000, "a"), (2, 1700000002, "b")) == {"1": "a", "2": "b"}
    assert night(2, (1, 1700000001.5, "new"), (2, 1700000001.5, "old")) == {"1": "new", "2": "b"}
