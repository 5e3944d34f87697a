"""Iceberg and Delta tables, other ADBC drivers and other graphs as sources."""

import os
from datetime import date
from decimal import Decimal
from pathlib import Path

import adbc_driver_duckdb
import deltalake
import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyiceberg import manifest
from pyiceberg.catalog.sql import SqlCatalog
from pyiceberg.table.snapshots import Operation, Snapshot, Summary
from pyiceberg.table.update import AddSnapshotUpdate, SetSnapshotRefUpdate
from pyiceberg.typedef import Record

import graphbuilder_ops
from graphbuilder_ops.sources.reading import Reader
from tests.support import TINY_TASKS, build, edges, fails, vertices, write


def rows(start, stop):
    numbers = range(start, stop)
    columns = {"src": [f"v{n}" for n in numbers], "dst": [f"v{n * 7 % 50}" for n in numbers]}
    return pa.table(columns | {"day": [f"day {n // 20}" for n in numbers], "size": list(numbers)})


def expected(table):
    return sorted(zip(*(table[name].to_pylist() for name in ("src", "dst", "day", "size")), strict=True), key=repr)


def built(folder, source, engine="embedded"):
    spec = {"as": "edges", "sources": {"input": source}, "gates": {"max_loss": 1}}
    return edges(build(folder, spec, engine=engine, overrides=TINY_TASKS), "day", "size")


def new_iceberg(folder, warehouse=None, **settings):
    catalog = SqlCatalog("lake", uri=f"sqlite:///{folder}/catalog.db", warehouse=warehouse or str(folder), **settings)
    catalog.create_namespace("shop")
    return catalog.create_table("shop.links", rows(0, 1).schema)


def without_catalog(table, folder):
    """Commit the table's current version to `folder`, as a Hadoop table does."""
    number = len(list(folder.glob("metadata/*"))) + 1
    write(folder, {f"metadata/v{number}.metadata.json": Path(table.refresh().metadata_location).read_bytes()})
    return str(folder)


@pytest.fixture
def read_files(monkeypatch):
    """By the extraction. Guessing the columns of `as: edges` also looks at the first rows."""
    names, rows = [], Reader.rows

    def noted(self, split, tally):
        names.extend(split.input.names[index] for index in split.part.where)
        return rows(self, split, tally)

    monkeypatch.setattr(Reader, "rows", noted)
    return names


def test_an_iceberg_table_on_s3_gives_its_rows_after_an_append_and_a_delete(tmp_path, minio, bucket, engine):
    table = new_iceberg(tmp_path, bucket, **{"s3.endpoint": minio, "s3.region": "us-east-1"})
    table.append(rows(0, 40))
    assert built(tmp_path, table.metadata_location, engine) == expected(rows(0, 40))
    table.append(rows(40, 90))
    table.delete("size >= 30 AND size < 45")
    assert built(tmp_path, table.metadata_location, engine) == expected(pa.concat_tables([rows(0, 30), rows(45, 90)]))


def add_delete_file(table, content, deletes, **more):
    """As Spark and Flink do, since PyIceberg itself only rewrites data files."""

    class DeleteManifest(manifest.ManifestWriterV2):
        def content(self):
            return manifest.ManifestContent.DELETES

        @property
        def _meta(self):
            return super()._meta | {"content": "deletes"}

    parent, io = table.current_snapshot(), table.io
    number, sequence, start = parent.snapshot_id + 1, parent.sequence_number + 1, f"{table.location()}/metadata/deletes"
    pq.write_table(deletes, path := f"{table.location()}/data/deletes.parquet")
    file = manifest.DataFile.from_args(
        content=content,
        file_path=path,
        file_format=manifest.FileFormat.PARQUET,
        partition=Record(),
        record_count=len(deletes),
        file_size_in_bytes=os.path.getsize(path),  # noqa: PTH202
        **more,
    )
    with DeleteManifest(table.spec(), table.schema(), io.new_output(f"{start}.avro"), number, "null") as writer:
        added = manifest.ManifestEntryStatus.ADDED
        writer.add(manifest.ManifestEntry.from_args(status=added, snapshot_id=number, data_file=file))
    listing = io.new_output(f"{start}-list.avro")
    with manifest.write_manifest_list(2, listing, number, parent.snapshot_id, sequence, "null") as lists:
        lists.add_manifests([writer.to_manifest_file(), *parent.manifests(io)])
    snapshot = Snapshot(
        snapshot_id=number,
        parent_snapshot_id=parent.snapshot_id,
        sequence_number=sequence,
        manifest_list=listing.location,
        summary=Summary(Operation.DELETE),
        schema_id=table.schema().schema_id,
    )
    head = SetSnapshotRefUpdate(ref_name="main", type="branch", snapshot_id=number)
    table.catalog.commit_table(table, (), (AddSnapshotUpdate(snapshot=snapshot), head))


def test_icebergs_position_deletes_apply_and_only_changed_files_are_read(tmp_path, read_files):
    table = new_iceberg(tmp_path)
    table.append(rows(0, 40))
    [first] = [task.file.file_path for task in table.scan().plan_files()]
    assert built(tmp_path, without_catalog(table, tmp_path / "plain")) == expected(rows(0, 40))
    table.append(rows(40, 60))
    read_files.clear()
    assert built(tmp_path, without_catalog(table, tmp_path / "plain")) == expected(rows(0, 60))
    assert len(read_files) == 1
    assert first not in read_files
    positions = pa.table({"file_path": [first] * 3, "pos": [0, 1, 39]})
    add_delete_file(table, manifest.DataFileContent.POSITION_DELETES, positions)
    assert built(tmp_path, without_catalog(table, tmp_path / "plain")) == expected(
        pa.concat_tables([rows(2, 39), rows(40, 60)])
    )


def test_icebergs_equality_deletes_are_refused(tmp_path):
    table = new_iceberg(tmp_path)
    table.append(rows(0, 5))
    add_delete_file(table, manifest.DataFileContent.EQUALITY_DELETES, pa.table({"src": ["v1"]}), equality_ids=[1])
    with fails("equality deletes", "Compact"):
        built(tmp_path, without_catalog(table, tmp_path / "plain"))


def test_an_iceberg_column_is_known_by_its_id_and_not_by_its_name(tmp_path):
    table = new_iceberg(tmp_path)
    table.append(rows(0, 5))
    built(tmp_path, without_catalog(table, tmp_path / "plain"))
    table.update_schema().rename_column("day", "old").commit()
    table.update_schema().union_by_name(pa.schema({"day": pa.string()})).commit()
    assert {day for _, _, day, _ in built(tmp_path, without_catalog(table, tmp_path / "plain"))} == {None}


def test_an_iceberg_table_is_named_by_its_catalog_or_by_one_version(tmp_path, monkeypatch):
    table = new_iceberg(tmp_path)
    table.append(rows(0, 5))
    version = table.metadata_location
    table.append(rows(5, 9))
    (tmp_path / "shop/links/metadata/00003-never-committed.metadata.json").write_text("{}")
    with fails("`catalog`", "current"):
        built(tmp_path, table.location())
    for _ in range(11):  # v10 sorts before v9
        folder = without_catalog(table, tmp_path / "plain")
    write(tmp_path, {"plain/metadata/v9.metadata.json": Path(version).read_bytes()})
    assert built(tmp_path, folder) == expected(rows(0, 9))
    with fails("Iceberg table", "own folder"):
        built(tmp_path, "shop/links/data/*.parquet")
    assert built(tmp_path, version) == expected(rows(0, 5))
    settings = {"catalog": {"lake": {"uri": f"sqlite:///{tmp_path}/catalog.db"}}}
    monkeypatch.setattr("pyiceberg.catalog._ENV_CONFIG.config", settings)  # it reads its settings once
    assert built(tmp_path, {"catalog": "lake", "table": "shop.links"}) == expected(rows(0, 9))
    with fails("sources.input.table", "shop.lynx"):
        built(tmp_path, {"catalog": "lake", "table": "shop.lynx"})


def test_an_append_to_a_delta_table_is_read_by_itself(tmp_path, read_files):
    deltalake.write_deltalake(tmp_path / "table", rows(0, 40), partition_by=["day"])
    assert built(tmp_path, "table") == expected(rows(0, 40))
    deltalake.write_deltalake(tmp_path / "table", rows(40, 50), mode="append")
    read_files.clear()
    assert built(tmp_path, "table") == expected(rows(0, 50))
    assert len(read_files) == 1
    deltalake.DeltaTable(tmp_path / "table").delete("size < 25")
    read_files.clear()
    assert built(tmp_path, "table") == expected(rows(25, 50))
    assert len(read_files) == 1


def test_duckdb_is_read_through_its_driver_in_ranges(tmp_path, engine):
    with duckdb.connect(tmp_path / "shop.duckdb") as database:
        database.from_arrow(rows(0, 90)).create("links")
    source = {"driver": "duckdb", "database": "shop.duckdb", "query": "FROM links", "range_column": "size"}
    assert built(tmp_path, source, engine) == expected(rows(0, 90))


def test_duckdbs_types_carry_over_and_its_file_is_never_made(tmp_path, monkeypatch):
    query = (
        "SELECT 1 AS id, 1.5::DECIMAL(4, 2) AS price, DATE '2024-01-02' AS day, 'a'::ENUM('a') AS kind, [1] AS sizes"
    )
    spec = {
        "sources": {"s": {"driver": "duckdb", "connection": "shop", "query": query}},
        "vertices": {"V": {"from": "s", "key": "id", "properties": "all"}},
    }
    monkeypatch.setenv("GRAPHBUILDER_CONN_SHOP", f"duckdb:///{tmp_path}/shop.duckdb")
    with fails("no DuckDB file"):
        build(tmp_path, spec)
    duckdb.connect(tmp_path / "shop.duckdb").close()
    found = {"price": Decimal("1.5"), "day": date(2024, 1, 2), "kind": "a", "sizes": [1]}
    assert vertices(build(tmp_path, spec)) == {"1": found}


def test_any_driver_is_found_by_its_manifest(tmp_path, monkeypatch):
    query = "SELECT 'a' AS src, 'b' AS dst, 'd' AS day, 7 AS size"
    source = {"driver": "other", "connection": "shop", "query": query, "range_column": "size"}
    monkeypatch.setenv("GRAPHBUILDER_CONN_SHOP", f"{tmp_path}/x.db")
    with fails("no ADBC driver 'other'", "adbc-driver-other"):
        built(tmp_path, source)
    library = adbc_driver_duckdb.driver_path()
    (tmp_path / "other.toml").write_text(f'[Driver]\nentrypoint = "duckdb_adbc_init"\nshared = "{library}"\n')
    monkeypatch.setenv("ADBC_DRIVER_PATH", str(tmp_path))
    assert built(tmp_path, source) == [("a", "b", "d", 7)]
    monkeypatch.setenv("GRAPHBUILDER_CONN_SHOP", f"{tmp_path}/no/x.db;token=hunter2")
    with fails("the database says") as raised:
        built(tmp_path, source)
    assert "hunter2" not in str(raised.value)


COPY = """
sources:
  people: {path: ../first/graph, vertices: Vertex, results: [rank]}
  links: {path: ../first/graph, edges: EDGE}
vertices: {Person: {from: people, key: key, properties: all}}
edges:
  KNOWS:
    from: links
    source: {type: Person, key: source_key}
    target: {type: Person, key: target_key}
    properties: [day, size]
"""


def test_another_graph_and_its_results_are_a_source(tmp_path, engine):
    def first(table):
        pq.write_table(table, tmp_path / "e.parquet")
        return build(tmp_path / "first", {"as": "edges", "sources": {"input": "../e.parquet"}}, overrides=TINY_TASKS)

    def require_copy(graph):
        copy, ranks = build(tmp_path / "second", COPY, engine=engine), graph.result("rank").to_pylist()
        assert edges(copy, "day", "size") == edges(graph, "day", "size")
        assert {key: own.get("rank") for key, own in vertices(copy).items()} == {v["key"]: v["rank"] for v in ranks}
        return copy.id

    graph = first(rows(0, 60))
    with fails("no result 'rank'"):
        build(tmp_path / "second", COPY)
    with fails("is a graph", "`vertices`"):
        built(tmp_path, "first/graph")
    graphbuilder_ops.rank(graph)
    assert require_copy(graph) == require_copy(graph)
    graph = first(rows(5, 70))  # whose ranks are still those of the first snapshot
    require_copy(graph)
    graphbuilder_ops.rank(graph)
    require_copy(graph)
