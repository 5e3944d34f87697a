"""SQL over a snapshot."""

import csv
import datetime

import openpyxl
import pyarrow.parquet as pq
import pytest

import graphbuilder_ops
from tests.ops.explore.test_vertex import FILES, FILMS, run
from tests.support import build, build_edges, edges, fails


@pytest.fixture(scope="module")
def films(tmp_path_factory):
    graphbuilder_ops.rank(graph := build(tmp_path_factory.mktemp("films"), FILMS, FILES))
    graphbuilder_ops.svd(graph, 1)
    return graph


def test_each_type_is_a_view_with_results_and_endpoints_keys(films):
    seen = films.sql("SELECT source_key, target_key, weight, note FROM SAW").to_pylist()
    assert sorted((tuple(row.values()) for row in seen), key=repr) == edges(films, "weight", "note")
    assert films.sql("SELECT id, type, key, rank FROM vertices ORDER BY id") == films.result("rank")
    assert films.sql("FROM Film").column_names == [
        "id",
        "uid",
        "key",
        "year",
        "out",
        "called",
        "rank",
        "svd_u",
        "svd_v",
    ]
    joined = "SELECT called, avg(weight) AS stars FROM SAW JOIN Film ON target_key = Film.key GROUP BY ALL ORDER BY 1"
    assert run("sql", films.uri, joined).split("\n")[1:3] == ["Alien (1979)    4.0", "Heat            4.0"]
    assert films.sql("SELECT DISTINCT type, source_type FROM edges").to_pylist() == [
        {"type": "SAW", "source_type": "User"}
    ]
    assert len(films.sql("PIVOT (SELECT source_key, target_key FROM SAW) ON target_key")) == 2
    assert "source_key" in run("sql", films.uri, "DESCRIBE SAW")
    assert "The first 100 of 250 rows" in run("sql", films.uri, "FROM range(250)")
    assert "No rows" in run("sql", films.uri, "FROM Film WHERE false")


def test_names_that_sql_cannot_tell_apart_or_that_need_quotes(tmp_path):
    ends = {"source": {"type": "a", "key": "x"}, "target": {"type": 'it\'s "b"', "key": "y"}}
    spec = {"sources": {"e": "e.csv"}, "edges": {"A": {"from": "e", "properties": ["source_key"], **ends}}}
    graph = build(tmp_path, spec, {"e.csv": "x,y,source_key\n1,2,own\n"})
    assert graph.sql('SELECT key FROM "it\'s ""b"""')[0].to_pylist() == ["2"]
    assert graph.sql("SELECT source_key, source_key_ FROM A_").to_pylist() == [
        {"source_key": "1", "source_key_": "own"}
    ]


def test_an_empty_graph_has_empty_views(tmp_path):
    graph = build_edges(tmp_path, "e.csv", "src,dst\n")
    assert [len(graph.sql(f"FROM {view}")) for view in ("vertices", "edges", "EDGE")] == [0, 0, 0]


def test_it_can_neither_change_the_graph_nor_reach_another_file(films, tmp_path):
    files = {file: file.read() for file in films.root.files()}
    victim = films.folder / films.manifest.edge_files()[0].path
    (other := tmp_path / "other.csv").write_text("a\n1\n")
    for query in ("DELETE FROM SAW", f"COPY Film TO '{victim}'", "SELECT 1; DROP VIEW SAW", "SET threads = 1", ""):
        with fails("Give one query"):
            films.sql(query)
    for query in (f"EXPLAIN ANALYZE COPY Film TO '{victim}'", f"FROM '{other}'"):
        with fails("no other file"):
            films.sql(query)
    with fails("inside the graph"):
        run("sql", films.uri, "FROM Film", "--out", victim)
    assert files == {file: file.read() for file in films.root.files()}


def test_a_mistake_is_explained_and_leaves_the_old_file(films, tmp_path):
    (out := tmp_path / "out.csv").write_text("old")
    with fails("no view 'Flim'", "Did you mean 'Film'"):
        films.sql("FROM Flim")
    with fails("syntax error"):
        films.sql("SELEC 1")
    with fails("late"):
        run("sql", films.uri, "SELECT if(range > 300000, error('late'), 1) FROM range(400000)", "--out", out)
    with fails(".parquet, .csv, .xlsx"):
        run("sql", films.uri, "FROM Film", "--out", tmp_path / "out.txt")
    with fails("A sheet holds 1,048,575 rows"):
        run("sql", films.uri, "FROM range(2000000)", "--out", tmp_path / "out.xlsx")
    assert out.read_text() == "old" and list(tmp_path.iterdir()) == [out]


def test_files_hold_the_same_values_and_text_stays_text(films, tmp_path):
    texts = ["=1+1", "+1", "@a", "007", "{=1}", "http://example.org", "<r><t>a</t></r>", 'a,"b"\nc']
    query = (
        f'SELECT unnest([{", ".join(f"$${text}$$" for text in texts)}]) AS "=x", 9007199254740993 AS big, 1.5 AS real, '
        "DATE '2020-01-02' AS day, TIMESTAMPTZ '2020-01-02 03:04:05+01' AS moment, [1, 2] AS list, NULL::INT AS none"
    )
    for ending in ("parquet", "csv", "xlsx"):
        assert "Wrote 8 rows" in run("sql", films.uri, query, "--out", tmp_path / f"new/out.{ending}")
    assert pq.read_table(tmp_path / "new/out.parquet").to_pylist() == films.sql(query).to_pylist()
    with (tmp_path / "new/out.csv").open(newline="") as file:
        _, *rows = csv.reader(file)
    assert rows == [
        [text, "9007199254740993", "1.5", "2020-01-02", "2020-01-02T02:04:05.000000Z", "[1,2]", ""] for text in texts
    ]
    sheet = openpyxl.load_workbook(tmp_path / "new/out.xlsx").active
    assert [(cell.value, cell.data_type) for cell in sheet["A"]] == [(text, "s") for text in ["=x", *texts]]
    times = datetime.datetime(2020, 1, 2), datetime.datetime(2020, 1, 2, 2, 4, 5)
    assert [cell.value for cell in sheet[2][1:]] == ["9007199254740993", 1.5, *times, "[1,2]", None]


def test_a_printed_time_has_a_fraction_only_if_it_needs_one(films):
    query = "SELECT TIMESTAMPTZ '2020-01-02 03:04:10', TIMESTAMP '2020-01-02 03:04:05.05', DATE '2020-01-10'"
    row = run("sql", films.uri, query).split("\n")[1]
    assert row.split() == ["2020-01-02", "03:04:10Z", "2020-01-02", "03:04:05.050000", "2020-01-10"]


def test_a_difference_of_times_is_text(films, tmp_path):
    query = "SELECT n, TIMESTAMP '2020-01-03 01:00' - TIMESTAMP '2020-01-01' AS took FROM range(2) _(n) ORDER BY n DESC"
    assert films.sql(query).to_pydict() == {"n": [1, 0], "took": ["2 days 01:00:00"] * 2}
    for ending in ("csv", "parquet", "xlsx"):
        assert "Wrote 2 rows" in run("sql", films.uri, query, "--out", tmp_path / f"out.{ending}")


def test_show_tables_lists_just_the_views(films):
    views = {*films.manifest.vertex_types, *films.manifest.edge_types, "vertices", "edges"}
    assert set(films.sql("SHOW TABLES")["name"].to_pylist()) == views
