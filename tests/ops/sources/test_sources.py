"""JSON Lines, Parquet, folders, table formats and frames."""

import json
from datetime import UTC, date, datetime
from decimal import Decimal

import deltalake
import networkx as nx
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import graphbuilder_ops
from graphbuilder_engine.storage import Location
from tests.support import TINY_TASKS, build, build_edges, edges, fails, vertices, write

PAIRS = pa.table({"src": ["a", "b"], "dst": ["b", "c"], "weight": [1.5, 2]})
EXPECTED = [("a", "b", 1.5), ("b", "c", 2.0)]


def as_edges(folder, source, engine="embedded", **sections):
    spec = {"as": "edges", "sources": {"input": source}, "defaults": {"folder": str(folder)}, **sections}
    return graphbuilder_ops.build(spec, engine, out=folder / "graph")


def lines(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


def test_json_fields_keep_their_types_and_may_be_nested_or_rare(tmp_path):
    records = [{"user": {"id": n}, "size": n / 2, "ok": True, "tags": [n], "pad": "x" * 300} for n in range(1000)]
    spec = "sources: {v: v.jsonl}\nvertices: {V: {from: v, key: user.id, properties: [size, ok, tags, rare]}}"
    graph = build(
        tmp_path,
        spec,
        {"v.jsonl": lines(*records, {"user": {"id": "z"}, "rare": "yes"})},
        overrides={"tasks.size": 4096},
    )
    assert vertices(graph) == {str(n): {"size": n / 2, "ok": True, "tags": [n]} for n in range(1000)} | {
        "z": {"rare": "yes"}
    }
    with fails("v.jsonl", "'sise'", "Did you mean 'size'"):
        build(tmp_path, spec.replace("size", "sise"))


def test_a_late_json_field_is_not_lost_under_all(tmp_path):
    records = [{"src": n, "dst": n + 1, "pad": "x" * 300} for n in range(1000)]
    graph = build_edges(
        tmp_path,
        "e.jsonl",
        lines(*records, {"src": "a", "dst": "b", "weight": 3, "note": "late"}).replace(', "weight": 3', ""),
    )
    assert ("a", "b", "late") in edges(graph, "note")


@pytest.mark.parametrize("line", ['{"src": "x", "dst": ', "[1, 2]", "text", '{"src": "x"} {"src": "y"}'])
def test_a_line_that_is_no_json_object_fails_by_line(tmp_path, line):
    text = lines({"src": "a", "dst": "b"}) + "\n" + line + "\n"
    with fails("e.jsonl:3", "invalid JSON"):
        build_edges(tmp_path, "e.jsonl", text)
    assert edges(build_edges(tmp_path, "e.jsonl", text, ["gates.max_rejected=1"])) == [("a", "b")]


def test_a_json_key_renamed_in_one_file_fails(tmp_path):
    write(tmp_path, {"in/1.jsonl": lines({"src": "a", "dst": "b"}), "in/2.jsonl": lines({"src": "a", "dst_ref": "b"})})
    with fails("2.jsonl", "'dst'"):
        as_edges(tmp_path, "in")


def test_parquet_types_carry_over(tmp_path):
    table = pa.table(
        {
            "k": pa.array([7, 2**62], pa.int64()),
            "small": pa.array([1, None], pa.int8()),
            "price": pa.array([Decimal("1.10"), None], pa.decimal128(5, 2)),
            "day": [date(2024, 2, 29), None],
            "at": pa.array([datetime(2024, 1, 1, 12), None], pa.timestamp("ms")),
            "kind": pa.array(["x", "x"]).dictionary_encode(),
            "vector": pa.array([[1, 2], None], pa.list_(pa.float32(), 2)),
            "words": pa.array([["a"], []], pa.large_list(pa.large_string())),
            "point": [{"x": 1}, None],
            "raw": [b"\0\xff", None],
        }
    )
    pq.write_table(table, tmp_path / "v.parquet")
    graph = build(tmp_path, "sources: {v: v.parquet}\nvertices: {V: {from: v, key: k, properties: all}}")
    first = {name: table[name][0].as_py() for name in table.column_names[1:]} | {
        "at": datetime(2024, 1, 1, 12, tzinfo=UTC)
    }
    assert vertices(graph) == {"7": first, str(2**62): {"kind": "x", "words": []}}
    schema = graph.vertices().schema
    assert all(schema.field(name).type == table[name].type for name in ("small", "price", "day", "vector"))


def test_whole_floats_as_keys_meet_the_same_integers(tmp_path):
    graph = as_edges(tmp_path, pa.table({"src": [1, 10**15], "dst": [1e15, float("nan")]}))
    assert (edges(graph), len(graph.rejected())) == ([("1", "1000000000000000")], 1)


def test_invalid_utf8_in_parquet_is_refused(tmp_path):
    pq.write_table(pa.table({"a": pa.array([b"\xff"]).view(pa.string()), "b": ["b"]}), tmp_path / "e.parquet")
    with fails("e.parquet", "UTF8"):
        as_edges(tmp_path, "e.parquet")


def test_a_damaged_parquet_file_is_named(tmp_path):
    pq.write_table(PAIRS, tmp_path / "e.parquet")
    with fails("e.parquet", "cannot be read"):
        build_edges(tmp_path, "e.parquet", (tmp_path / "e.parquet").read_bytes()[:-20])


@pytest.mark.parametrize("path", ["in", "in/**/*.csv", ["in/a.csv", "in/*/b.csv", "in/a.csv"]])
def test_folders_and_globs_read_each_file_once_and_no_bookkeeping(tmp_path, path):
    files = {"in/a.csv": "src,dst,weight\na,b,1.5\n", "in/more/b.csv": "dst,src,weight\nc,b,2\n"}
    write(tmp_path, files | {"in/_SUCCESS": "", "in/.a.csv.crc": "x", "in/_temporary/c.csv": "src,dst\nx,y\n"})
    assert edges(as_edges(tmp_path, path), "weight") == EXPECTED


def test_a_path_that_matches_nothing_or_no_format_fails(tmp_path):
    write(tmp_path, {"in/edges.csv": "src,dst\n", "in/notes.md": "hello"})
    with fails("sources.input.path", "no file matches", "Did you mean 'edges.csv'"):
        as_edges(tmp_path, "in/edgs.csv")
    with fails("no file matches"):
        as_edges(tmp_path, ["in/edges.csv", "in/*.tsv"])
    with fails("notes.md", "`format`"):
        as_edges(tmp_path, "in")


def test_a_graph_inside_its_own_source_folder_is_not_input(tmp_path):
    pq.write_table(PAIRS, tmp_path / "e.parquet")
    assert as_edges(tmp_path, ".").id == as_edges(tmp_path, ".").id == 1


def test_hive_folders_give_columns_and_are_pruned_unopened(tmp_path):
    write(
        tmp_path,
        {
            "in/year=2023/city=Ayr/0.csv": b"\xff never opened",
            "in/year=2024/city=New%20York/0.csv": "src,dst\na,b\nb,b\n",
            "in/year=2025/city=__HIVE_DEFAULT_PARTITION__/0.csv": "src,dst\nb,c\n",
        },
    )
    graph = as_edges(tmp_path, {"path": "in", "where": "year >= 2024 AND src <> dst", "types": {"year": "int"}})
    assert edges(graph, "year", "city") == [("a", "b", 2024, "New York"), ("b", "c", 2025, None)]
    assert graph.manifest.stages["extract"].notes.pruned_files == 1


def test_a_delta_table_gives_only_its_live_rows_and_is_never_globbed(tmp_path):
    deltalake.write_deltalake(
        tmp_path / "table", pa.table({"src": ["old"], "dst": ["row"], "weight": [1.0]}), partition_by=["weight"]
    )
    assert edges(as_edges(tmp_path, "table")) == [("old", "row")]
    deltalake.write_deltalake(tmp_path / "table", PAIRS, mode="overwrite")
    assert edges(as_edges(tmp_path, "table"), "weight") == EXPECTED
    for path in ("table/**/*.parquet", "table/weight=1.5", "."):
        with fails("Delta table"):
            as_edges(tmp_path, path)


def test_a_hudi_folder_is_refused(tmp_path):
    write(tmp_path, {"table/.hoodie/hoodie.properties": "", "table/data/0.parquet": ""})
    for path in ("table", "table/data/*.parquet"):
        with fails("Hudi", "`table`"):
            as_edges(tmp_path, path)


def test_files_on_s3_are_read_and_a_rewritten_one_is_noticed(tmp_path, bucket):
    for weight in ("1.5", "2.5"):
        text = f"src,dst,weight\na,b,{weight}\n" + "b,c,2\n" * 300
        (Location(bucket) / "in/day=1/e.csv").write(text.encode())
        graph = as_edges(tmp_path, f"{bucket}/in/*/*.csv", tasks={"size": TINY_TASKS["tasks.size"]})
        assert edges(graph, "weight", "day") == [("a", "b", float(weight), "1")] + [("b", "c", 2, "1")] * 300


@pytest.mark.parametrize("frame", [PAIRS, PAIRS.to_pandas()], ids=["arrow", "pandas"])
def test_a_frame_is_a_source_and_is_always_read(tmp_path, frame):
    assert edges(as_edges(tmp_path, frame), "weight") == EXPECTED
    assert edges(as_edges(tmp_path, {"frame": frame[::-1], "where": "weight > 1.5"}), "weight") == EXPECTED[1:]


def test_a_spark_frame_and_a_catalog_table_are_sources_on_spark(tmp_path, spark_engine):
    frame = spark_engine.session.createDataFrame(PAIRS.to_pandas())
    frame.createOrReplaceTempView("pairs")
    assert edges(as_edges(tmp_path / "1", frame, spark_engine.session), "weight") == EXPECTED
    assert edges(as_edges(tmp_path / "2", {"table": "pairs"}, spark_engine), "weight") == EXPECTED
    with fails("--engine spark"):
        as_edges(tmp_path, {"table": "pairs"})
    with fails("pears") as failure:
        as_edges(tmp_path, {"table": "pears"}, spark_engine)
    assert not failure.value.is_transient


@pytest.mark.parametrize("kind", [nx.Graph, nx.MultiDiGraph])
def test_a_networkx_graph_comes_back_the_same(tmp_path, kind):
    original = kind(nx.karate_club_graph())
    original.add_node(99, club="alone")
    for graph in (graphbuilder_ops.build(original, out=tmp_path / "whole"), as_edges(tmp_path, original)):
        back = graph.to_networkx()
        back = nx.relabel_nodes(back, {node: int(key) for node, key in back.nodes(data="key")})
        assert dict(back.nodes(data="club")) == dict(original.nodes(data="club"))
        assert back.is_directed() == original.is_directed()
        assert (nx.to_numpy_array(back, list(original)) == nx.to_numpy_array(original)).all()
