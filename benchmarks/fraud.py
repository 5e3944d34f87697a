"""The spec in examples/fraud, built and with its components, beside the same job in DuckDB with SciPy's components.

usage: python benchmarks/fraud.py FOLDER [--rows N] [--events jsonl|parquet] [--runs N]
"""

import argparse
import sys
from pathlib import Path

import duckdb
import yaml
from measure import GRAPHBUILDER, HERE, measure, side_by_side

import graphbuilder_ops

EXAMPLE = HERE.parent / "examples/fraud"


def prepared(folder: Path, rows: int, events: str) -> tuple[Path, Path]:
    """The data and the spec. Like the peer, the spec loads no database and cuts by a hash."""
    data, file = folder / f"data-{rows}-{events}", folder / f"fraud-{rows}-{events}.yaml"
    if not (data / "codes.xlsx").exists():
        measure([sys.executable, EXAMPLE / "make_data.py", data, "--people", rows // 10, "--events", events], settle=0)
    spec = yaml.load((EXAMPLE / "graph.yaml").read_text(), yaml.BaseLoader)  # to which `on` is no boolean
    spec |= {"defaults": {"folder": data.name}, "partition": {"parts": 8, "method": "grid"}, "load": []}
    file.write_text(yaml.safe_dump(spec))
    return data, file


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--rows", type=int, default=20_000_000)
    parser.add_argument("--events", choices=["jsonl", "parquet"], default="jsonl")
    parser.add_argument("--runs", type=int, default=3, help="with 0, only write the data")
    options = parser.parse_args()
    graph, peer = options.folder / "graph", options.folder / "duckdb"
    measure([*GRAPHBUILDER, "run", prepared(options.folder, 20_000, options.events)[1]], graph, 0)  # compiles kernels
    data, spec = prepared(options.folder, options.rows, options.events)
    if not options.runs:
        return
    commands = {
        "graphbuilder": ([*GRAPHBUILDER, "run", spec], graph),
        "DuckDB and SciPy": ([sys.executable, HERE / "peers/fraud_duckdb.py", data, peer], peer),
    }
    ours, theirs = side_by_side(commands, options.runs).values()
    print(f"graphbuilder is {theirs.seconds / ours.seconds:.2f}x as fast; CPU {ours.cpu_seconds:.1f} s ", end="")
    print(f"against {theirs.cpu_seconds:.1f} s")
    manifest = graphbuilder_ops.open_graph(graph).manifest
    for type, kind in (manifest.vertex_types | manifest.edge_types).items():
        files = f"{peer / type}/*/*.parquet" if type in manifest.edge_types else f"{peer / type}.parquet"
        assert len(duckdb.read_parquet(files)) == kind.count, type


if __name__ == "__main__":
    main()
