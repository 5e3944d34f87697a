import os
import shutil
import sqlite3
import subprocess
import tempfile
from datetime import UTC, datetime
from decimal import Decimal
from pathlib import Path

import adbc_driver_postgresql.dbapi as postgresql
import duckdb
import pytest

import graphbuilder_ops
from graphbuilder_ops.stages.extract import stage
from tests.support import ROOT, build, cli, edges, fails, free_port, missing, vertices

PASSWORD = "dummy-p4ss"
SHOP = """
CREATE TABLE products AS SELECT 'sku-' || n AS sku, 'Item ' || n AS name, (n * 1.25)::numeric(10, 2) AS price,
    md5(n::text)::uuid AS token, ARRAY[n, n + 1] AS sizes, jsonb_build_object('n', n) AS extra
    FROM generate_series(1, 50) AS n;
CREATE TABLE orders AS SELECT nullif(n * 3, 30) AS id, 'c' || n * n % 97 AS customer, 'sku-' || 1 + n % 50 AS sku,
    1 + n % 4 AS quantity, timestamptz '2024-01-01 00:00+02' + n * interval '1 hour' AS placed_at,
    n % 11 = 0 AS cancelled FROM generate_series(1, 5000) AS n
"""


def run_sql(uri, sql):
    with postgresql.connect(uri, autocommit=True) as link, link.cursor() as cursor:
        cursor.execute(sql)
        return cursor.fetch_arrow_table()


@pytest.fixture(scope="module")
def postgres():
    folders = [*map(str, Path("/usr/lib/postgresql").glob("*/bin")), os.environ["PATH"]]
    if not (initdb := shutil.which("initdb", path=os.pathsep.join(folders))):
        missing("these tests need Postgres's initdb")
    user, port = "nobody" if os.geteuid() == 0 else None, free_port()  # Postgres will not run as root
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "password").write_text(PASSWORD)
        if user:
            shutil.chown(folder, user)

        def run(program, *arguments):
            command = [Path(initdb).with_name(program), "-D", f"{folder}/data", *arguments]
            subprocess.run(command, user=user, cwd=folder, check=True, stdout=subprocess.DEVNULL)

        run("initdb", "-U", "shop", "-A", "scram-sha-256", "--pwfile=password", "--no-sync", "-E", "UTF8")
        run("pg_ctl", "start", "-w", "-l", "log", "-o", f"-h 127.0.0.1 -p {port} -k {folder}")
        try:
            uri = f"postgresql://shop:{PASSWORD}@127.0.0.1:{port}/postgres"
            for statement in SHOP.split(";"):
                run_sql(uri, statement)
            yield uri
        finally:
            run("pg_ctl", "stop", "-m", "immediate")


def test_the_postgres_example_matches_duckdb_and_leaks_no_password(postgres, tmp_path, monkeypatch):
    monkeypatch.setenv("GRAPHBUILDER_CONN_SHOP", postgres)
    printed = cli("check", ROOT / "examples/postgres.yaml")
    printed += cli("build", ROOT / "examples/postgres.yaml", "--out", tmp_path, "--set", "tasks.size=50000")
    graph, orders = graphbuilder_ops.open_graph(tmp_path), duckdb.from_arrow(run_sql(postgres, "SELECT * FROM orders"))
    expected = orders.filter("NOT cancelled AND id IS NOT NULL").project("customer, sku, quantity::DOUBLE, id::VARCHAR")
    assert edges(graph, "weight", "key") == sorted(expected.fetchall(), key=repr)
    assert [row["reason"] for row in graph.rejected().to_pylist()] == ["empty key"]
    assert " where " in graph.rejected()["file"][0].as_py()
    assert vertices(graph, "Product")["sku-3"] == {"name": "Item 3", "price": Decimal("3.75")}
    assert min(graph.edges()["placed_at"].to_pylist()) == datetime(2023, 12, 31, 23, tzinfo=UTC)
    stored = b"".join(file.read_bytes() for file in tmp_path.rglob("*") if file.is_file())
    assert PASSWORD not in printed
    assert PASSWORD.encode() not in stored


def products(query="SELECT * FROM products", **source):
    return {
        "sources": {"p": {"connection": "shop", "query": query, **source}},
        "vertices": {"P": {"from": "p", "key": "sku", "properties": "all"}},
    }


def test_postgres_types_that_arrow_lacks_become_text(postgres, tmp_path, monkeypatch):
    monkeypatch.setenv("AIRFLOW_CONN_SHOP", postgres.replace("postgresql:", "postgres:"))
    token = "c4ca4238-a0b9-2382-0dcc-509a6f75849b"
    expected = {"name": "Item 1", "price": "1.25", "token": token, "sizes": [1, 2], "extra": '{"n": 1}'}
    assert vertices(build(tmp_path, products()))["sku-1"] == expected


def test_all_ranges_see_the_table_as_it_was_at_one_moment(postgres, tmp_path, monkeypatch):
    monkeypatch.setenv("GRAPHBUILDER_CONN_SHOP", postgres)
    run_sql(postgres, "CREATE TABLE moving AS SELECT n AS sku FROM generate_series(1, 500) AS n")
    divide = stage.divide
    monkeypatch.setattr(stage, "divide", lambda *it: (run_sql(postgres, "DELETE FROM moving"), divide(*it))[1])
    graph = build(tmp_path, products("SELECT * FROM moving;", range_column="sku"), overrides={"tasks.size": 1000})
    assert len(graph.vertices()) == 500


def test_database_errors_are_clear_and_hold_no_password(postgres, tmp_path, monkeypatch):
    with fails("GRAPHBUILDER_CONN_SHOP"):
        build(tmp_path, products())
    monkeypatch.setenv("GRAPHBUILDER_CONN_SHOP", postgres)
    with fails("source p", '"prodcts" does not exist'):
        build(tmp_path, products("SELECT * FROM prodcts"))
    with fails("range_column", "integers"):
        build(tmp_path, products(range_column="name"))
    for wrong in ("wr0ng", "wr%zz0ng"):
        monkeypatch.setenv("GRAPHBUILDER_CONN_SHOP", postgres.replace(PASSWORD, wrong))
        with fails("source p") as raised:
            build(tmp_path, products())
        assert "0ng" not in str(raised.value)


def test_sqlite_is_read_in_ranges_whatever_its_columns_mix(tmp_path, engine):
    rows = [(n, str(n) if n % 7 else n, f"v{n % 13}", n / 3, None if n < 900 else "late", n % 2) for n in range(1000)]
    with sqlite3.connect(tmp_path / "shop.db") as database:
        database.execute("CREATE TABLE links (id, src, dst, weight, note, odd)")
        database.executemany("INSERT INTO links VALUES (?, ?, ?, ?, ?, ?)", rows)
    source = {"database": "shop.db", "query": "SELECT src, dst, weight, note, odd, id FROM links", "range_column": "id"}
    graph = build(tmp_path, {"as": "edges", "sources": {"input": source}, "tasks": {"size": 20_000}}, engine=engine)
    assert edges(graph, "weight", "note", "odd") == sorted(((str(row[1]), *row[2:]) for row in rows), key=repr)
    with fails("no SQLite file"):
        build(tmp_path, {"as": "edges", "sources": {"input": source | {"database": "shpo.db"}}})
