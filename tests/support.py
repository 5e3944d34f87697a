"""What tests share."""

import os
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest
import yaml

import graphbuilder_ops

ROOT = Path(__file__).parent.parent
CASES = ROOT / "tests" / "cases"
TINY_TASKS = {"tasks.size": 512}  # so that small inputs take the paths of big ones: many tasks, sharded joins


def missing(reason):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_for_port(port, process, seconds=120):
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline and process.poll() is None:
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", port)) == 0:
                return
        time.sleep(0.1)
    pytest.fail(f"{process.args[0]} did not listen on port {port}")


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())


def build(folder, spec, files=None, engine="embedded", overrides=(), **options):
    """Write the files and the spec (YAML text or a dict) into `folder`, and build it into folder/graph."""
    write(
        folder, {**(files or {}), "spec.yaml": spec if isinstance(spec, str) else yaml.safe_dump(spec, sort_keys=False)}
    )
    options.setdefault("out", folder / "graph")
    return graphbuilder_ops.build(folder / "spec.yaml", engine, overrides=overrides, **options)


def build_edges(folder, name, content, overrides=(), **options):
    """One file, `--as edges`."""
    return build(folder, {"as": "edges", "sources": {"input": name}}, {name: content}, overrides=overrides, **options)


def fails(*fragments):
    """Expect an error for the user that holds all the fragments."""

    def check(error):
        return all(fragment in str(error) for fragment in fragments)

    return pytest.raises(graphbuilder_ops.GraphBuilderError, check=check)


def vertices(graph, type=None):
    """{key: {property: value}}, without nulls."""
    rows = graph.vertices(type).drop_columns(["id", "uid", "type"]).to_pylist()
    return {row["key"]: {name: it for name, it in row.items() if it is not None and name != "key"} for row in rows}


def edges(graph, *columns, type=None):
    """Sorted (source key, target key, *columns)."""
    keys = graph.vertices()["key"].to_pylist()
    rows = graph.edges(type).to_pylist()
    return sorted(((keys[row["src"]], keys[row["dst"]], *(row[name] for name in columns)) for row in rows), key=repr)


def counts(graph):
    return graph.vertices().num_rows, graph.edges().num_rows


def cli(*arguments, cwd=None, status=0):
    """Run the real command, and give its output and its errors together."""
    command = [sys.executable, "-m", "graphbuilder_ops", *map(str, arguments)]
    done = subprocess.run(command, cwd=cwd, text=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, check=False)
    assert done.returncode == status, done.stdout
    assert "Traceback" not in done.stdout
    return done.stdout


def load_into_ladybug(folder):
    """Run an export's Cypher in a new database beside it, and give a function that queries that."""
    import ladybug

    database = ladybug.Database(f"{folder}.lbug", buffer_pool_size=1 << 29)
    connection = ladybug.Connection(database)
    if script := (folder / "load.cypher").read_text(encoding="utf-8").strip():
        connection.execute(script)
    return lambda cypher: connection.execute(cypher).get_all()
