"""CSV with five typed properties, a filter and a split, beside the same job in DuckDB. Whole processes are timed.

usage: python benchmarks/tables.py FOLDER [--rows N] [--runs N]
"""

import argparse
import sys
from pathlib import Path

import duckdb
from measure import GRAPHBUILDER, HERE, measure, side_by_side

import graphbuilder_ops

SPEC = """
sources:
  orders: {path: %s, where: price >= 10}
edges:
  ORDERED:
    from: orders
    source: {type: Customer, key: customer}
    target: {type: Product, key: products, split: "|"}
    properties: {quantity: int, price: double, gift: boolean, placed: timestamp, channel: string}
partition: {parts: 8, method: grid}
"""
ROWS = """
SELECT 'c' || hash(n, 1) % ($rows // 10) AS customer,
       'p' || hash(n, 2) % 50000
           || CASE WHEN hash(n, 3) % 2 = 0 THEN '|p' || hash(n, 4) % 50000 ELSE '' END AS products,
       1 + hash(n, 5) % 9 AS quantity, hash(n, 6) % 10000 / 100 AS price, hash(n, 7) % 10 = 0 AS gift,
       TIMESTAMP '2024-01-01' + to_seconds((hash(n, 8) % 31536000)::INTEGER) AS placed,
       ['web', 'shop', 'phone, late'][1 + (hash(n, 9) % 3)::INTEGER] AS channel
FROM range($rows) AS numbers(n)
"""
CHECKSUM = (
    "SELECT count(*), sum(quantity), sum(price::DECIMAL(9, 2)), sum(epoch_ms(placed)) FROM '%s/edges/**/*.parquet'"
)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()
    source, spec, graph, peer = (
        options.folder / it for it in (f"orders-{options.rows}.csv", "orders.yaml", "graph", "duckdb")
    )
    options.folder.mkdir(parents=True, exist_ok=True)
    if not source.exists():
        duckdb.sql(ROWS, params={"rows": options.rows}).write_csv(str(source))
    spec.write_text(SPEC % source.name)
    measure([*GRAPHBUILDER, "check", spec])  # compiles the kernels
    commands = {
        "graphbuilder check": ([*GRAPHBUILDER, "check", spec], None),
        "graphbuilder": ([*GRAPHBUILDER, "build", spec, "--out", graph], graph),
        "DuckDB": ([sys.executable, HERE / "peers/tables_duckdb.py", source, peer], peer),
    }
    results = side_by_side(commands, options.runs)
    print(f"graphbuilder is {results['DuckDB'].seconds / results['graphbuilder'].seconds:.2f}x as fast as DuckDB")
    ours, theirs = (duckdb.sql(CHECKSUM % it).fetchall() for it in (graphbuilder_ops.open_graph(graph).folder, peer))
    assert ours == theirs, (ours, theirs)


if __name__ == "__main__":
    main()
