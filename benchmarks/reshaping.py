"""`explode` and `lookup` on nested events, beside the same job in DuckDB. Whole processes are timed.

usage: python benchmarks/reshaping.py FOLDER [--rows N] [--devices N] [--format parquet|jsonl] [--runs N]
"""

import argparse
import sys
from pathlib import Path

import duckdb
from measure import GRAPHBUILDER, HERE, measure, side_by_side

import graphbuilder_ops

SPEC = """
sources:
  events:
    path: %s
    explode: devices
    lookup: {from: devices, on: {devices.id: id}, take: [model]}
  devices: %s
edges:
  USED:
    from: events
    source: {type: Person, key: user}
    target: {type: Device, key: devices.id}
    properties: {trust: {column: devices.trust}, model: null}
partition: {parts: 8, method: grid}
"""
EVENTS = """
SELECT 'u' || hash(n, 1) % ($rows // 10) AS user,
       [{id: 'd' || hash(n, item, 2) % $devices, trust: hash(n, item, 3) % 100 / 100}
        FOR item IN range((hash(n, 4) % 5)::INTEGER)] AS devices
FROM range($rows) AS numbers(n)
"""
DEVICES = "SELECT 'd' || n AS id, 'model ' || hash(n) % 1000 AS model FROM range($devices) AS numbers(n) WHERE n % 9"
CHECKSUM = "SELECT count(*), count(model), sum(trust::DECIMAL(9, 2)), sum(hash(model)) FROM '%s/edges/**/*.parquet'"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--rows", type=int, default=5_000_000)
    parser.add_argument("--devices", type=int, default=1_000_000)
    parser.add_argument("--format", choices=["parquet", "jsonl"], default="parquet")
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()
    names = f"events-{options.rows}-{options.devices}.{options.format}", f"devices-{options.devices}.parquet"
    events, devices, spec, graph, peer = (options.folder / name for name in (*names, "used.yaml", "graph", "duckdb"))
    options.folder.mkdir(parents=True, exist_ok=True)
    if not events.exists():
        duckdb.sql(f"COPY ({EVENTS}) TO '{events}'", params={"rows": options.rows, "devices": options.devices})
        duckdb.sql(f"COPY ({DEVICES}) TO '{devices}'", params={"devices": options.devices})
    spec.write_text(SPEC % names)
    measure([*GRAPHBUILDER, "check", spec])  # compiles the kernels
    commands = {
        "graphbuilder": ([*GRAPHBUILDER, "build", spec, "--out", graph], graph),
        "DuckDB": ([sys.executable, HERE / "peers/reshaping_duckdb.py", events, devices, peer], peer),
    }
    ours, theirs = side_by_side(commands, options.runs).values()
    print(f"graphbuilder takes {ours.seconds / theirs.seconds:.2f}x DuckDB's time")
    print(f"CPU seconds: {ours.cpu_seconds:.1f} and {theirs.cpu_seconds:.1f}")
    sums = [duckdb.sql(CHECKSUM % folder).fetchall() for folder in (graphbuilder_ops.open_graph(graph).folder, peer)]
    assert sums[0] == sums[1], sums


if __name__ == "__main__":
    main()
