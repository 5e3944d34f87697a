import json
import shlex
import signal
import subprocess
import sys
import time

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import graphbuilder_ops
from tests.support import build_edges, cli, edges, vertices, write


def test_the_demo_builds_and_what_it_suggests_works(tmp_path):
    printed = cli("demo", cwd=tmp_path)
    suggestions = [
        shlex.split(line)[1:]
        for line in printed.partition("Try next:\n")[2].partition("\n\n")[0].splitlines()
        if "YOUR" not in line
    ]
    assert len(suggestions) == 5
    assert printed.endswith("graphbuilder explore demo-graph\n")
    page = next(tmp_path.rglob("report.html"))
    assert str(page) in printed
    assert all(f"<h2>{it}</h2>".encode() in page.read_bytes() for it in ("Map of the embeddings", "Topics"))
    for arguments in suggestions:
        cli(*arguments, cwd=tmp_path)
    shown = json.loads(cli("show", "demo-graph", "--json", cwd=tmp_path))
    assert (shown["partition"]["parts"], shown["edge_types"]["BORROWED"]["count"]) == (16, 30_000)
    assert "is whole" in cli("verify", "demo-graph@1", cwd=tmp_path)


def test_build_reports_every_row_that_it_left_out(tmp_path):
    write(tmp_path, {"e.csv": "src,dst\na,a\na,b\n,b\n\x1b[2J,b\n"})
    arguments = ["build", "e.csv", "--as", "edges", "--out", "g", "--set", "transform.self_loops=drop"]
    printed = cli(*arguments, cwd=tmp_path)
    assert all(part in printed for part in ("3 vertices, 2 edges", "1 self loop", "1 empty endpoint", "e.csv:4"))
    assert "Nothing has changed" in cli(*arguments, cwd=tmp_path)
    assert "\x1b" not in cli("show", "g", cwd=tmp_path)


@pytest.mark.parametrize(
    ("command", "fragment"),
    [
        ("build e.csv --out g", "--as edges"),
        ("build nothing.yaml", "no such spec"),
        ("build e.csv --as edges", "--out"),
        ("build e.csv --as edges --out e.csv", "needs a folder"),
        ("build e.csv --as edges --out e.csv/g", "e.csv"),
        ("build e.csv --as edges --out gs://b/g", "not a supported store"),
        ("build e.csv --as edges --out g --engine sprak", "Did you mean 'spark'"),
        ("build e.csv --as edges --out g --date tomorrow", "not a date"),
        ("show g", "holds no graph"),
        ("export g --to ladybg --out x", "Did you mean 'ladybug'"),
    ],
)
def test_a_mistake_gets_a_message_and_a_failing_status(tmp_path, command, fragment):
    write(tmp_path, {"e.csv": "src,dst\na,b\n"})
    assert fragment in cli(*command.split(), cwd=tmp_path, status=1)
    assert [path.name for path in tmp_path.iterdir()] == ["e.csv"]


def test_help_and_show_load_no_engine(tmp_path):
    cli("demo", "--out", tmp_path)
    for arguments in (["--help"], ["show", tmp_path]):
        command = [sys.executable, "-X", "importtime", "-m", "graphbuilder_ops", *arguments]
        lines = subprocess.run(command, capture_output=True, text=True, check=True).stderr.splitlines()
        imported = {line.rpartition("|")[2].strip() for line in lines}
        assert "typer" in imported
        assert not imported & {"numba", "pyspark", "duckdb", "scipy"}


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_stopped_build_publishes_nothing_and_prints_no_traceback(tmp_path, stop):
    pq.write_table(pa.table({"a": np.arange(3_000_000), "b": np.arange(3_000_000) // 2}), tmp_path / "e.parquet")
    command = [sys.executable, "-m", "graphbuilder_ops", "build", "e.parquet", "--as", "edges", "--out", "g"]
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True) as process:
        while process.poll() is None and not (tmp_path / "g").exists():
            time.sleep(0.005)
        process.send_signal(stop)
        assert "Traceback" not in process.stderr.read()
    assert process.returncode == 130
    assert not (tmp_path / "g/log").exists()


SHOP = {
    "shop/customers.csv": "id;name;zip;joined;balance;manager_id\n"
    + "".join(f"{n};Name {n};0{n}1;2024-01-0{n % 9 + 1};{n},5;{n // 5 + 1}\n" for n in range(1, 30)),
    "shop/products.jsonl": "".join(
        json.dumps({"sku": f"p{n}", "tags": ["red", f"t{n % 3}"], "price": n}) + "\n" for n in range(9)
    ),
    **{
        f"shop/orders/day={day}/part-{day}.csv": "customer_id,product,quantity\n"
        + "".join(f"{n % 7 + 1},p{n % 9},{n}\n" for n in range(20))
        for day in (1, 2)
    },
    "shop/README.md": "Notes",
}


def test_init_guesses_a_spec_that_checks_and_builds_unedited(tmp_path):
    write(tmp_path, SHOP)
    cli("init", "shop", cwd=tmp_path)
    assert "matches nothing: 0" in cli("check", "graph.yaml", cwd=tmp_path)
    assert not (tmp_path / "graphs").exists()
    graph = graphbuilder_ops.build(tmp_path / "graph.yaml")
    found = {name: (*kind.endpoints[0], kind.count) for name, kind in graph.manifest.edge_types.items()}
    assert found == {
        "ORDERS": ("Customer", "Product", 40),
        "HAS_TAG": ("Product", "Tag", 18),
        "HAS_MANAGER": ("Customer", "Customer", 29),
    }
    customer = vertices(graph, "Customer")["2"]
    assert (customer["zip"], customer["balance"], str(customer["joined"])) == ("021", 2.5, "2024-01-03")
    assert ("4", "p3", 3.0) in edges(graph, "weight", type="ORDERS")
    assert "exists already" in cli("init", "shop", cwd=tmp_path, status=1)


def test_check_counts_an_object_as_mapped_once_a_field_is(tmp_path):
    spec = "sources: {v: v.jsonl}\nvertices: {V: {from: v, key: user.id}}"
    write(tmp_path, {"s.yaml": spec, "v.jsonl": '{"user": {"id": 1}, "place": {"lat": 2}}'})
    assert "v: place\n" in cli("check", "s.yaml", cwd=tmp_path)


def test_check_shows_unmapped_columns_unmatched_endpoints_and_bad_rows(tmp_path):
    spec = """
sources: {v: v.csv, e: e.csv}
vertices: {V: {from: v, key: id, properties: {age: int}}}
edges: {E: {from: e, source: {type: V, key: a}, target: {type: V, key: b}}}
"""
    write(
        tmp_path,
        {"s.yaml": spec, "v.csv": "id,age,town\nx,1,Ayr\ny,2,Ely\n", "e.csv": "a,b\nx,y\nx,ghost\n" + "y,x\n" * 20_000},
    )
    printed = cli("check", "s.yaml", cwd=tmp_path)
    assert all(
        part in printed
        for part in ("the first 10,000 rows", "age: long", "v: town", "e.csv:3: V 'ghost'", "(V 'x') age=1")
    )
    write(tmp_path, {"v.csv": "id,age,town\nx,old,Ayr\ny,2,Ely\n"})
    assert "v.csv:2: age 'old'" in cli("check", "s.yaml", cwd=tmp_path, status=1)


def test_a_build_says_that_a_file_has_gone_and_an_export_that_its_result_is_older(tmp_path):
    key = "https://example.org/" + "long/" * 40
    write(tmp_path, {f"in/{day}.csv": f"src,dst\nx{day},{key}\n" for day in range(3)})
    command = ["build", tmp_path / "in", "--as", "edges", "--out", graph := tmp_path / "graph"]
    assert "gone" not in cli(*command)
    assert key in cli("rank", graph)
    (tmp_path / "in/0.csv").unlink()
    assert "gone       1 of the last snapshot's input files" in cli(*command)
    exported = cli("export", graph, "--to", "parquet", "--results", "rank", "--out", tmp_path / "out")
    assert "The result rank is from snapshot 1" in exported


def test_memory_takes_a_size_as_the_tasks_section_does(tmp_path):
    graph = build_edges(tmp_path, "e.csv", "src,dst\na,b\nb,c\nc,d\nd,a\n")
    for name, memory in {"roomy": "1g", "none": "0"}.items():
        cli("rank", graph.root, "--name", name, "--memory", memory)
    assert [graph.require_result(name).summary["blocks"] > 1 for name in ("roomy", "none")] == [False, True]
    assert "memory" in cli("rank", graph.root, "--memory", "lots", status=1)
