"""Every feature through the command, from Python and as a task of a real Airflow, beside a peer, at two sizes.

usage: python -m benchmarks.breadth FOLDER --wiki SAMPLE.bz2 [--sizes EDGES...] [--only cli|python|airflow|peer...]

Times gather in FOLDER/times.json, and the table shows all that it holds. Needs `uv sync --all-groups`.
"""

import argparse
import json
import shutil
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import yaml

import graphbuilder_ops
from benchmarks import make_edges
from benchmarks.airflow_tasks import task_seconds
from benchmarks.make_dump import pages
from benchmarks.measure import GRAPHBUILDER, HERE, measure
from tests.production.client import Airflow
from tests.servers import running
from tests.support import ROOT, free_port, write

WAYS = ("cli", "python", "airflow", "peer")
TIDY = {"transform": {"self_loops": "drop", "duplicates": "merge"}}
PLAIN = [sys.executable, HERE / "peers/plain.py"]


class Feature(NamedTuple):
    name: str
    job: str
    graph: str
    settings: dict
    peer: str = ""


def features(folder: Path) -> list[Feature]:
    """In an order in which each finds what it needs."""
    links = {"as": "edges", "sources": {"input": str(folder / "links")}, **TIDY}
    nightly = links | {"sources": {"input": [str(folder / "links"), str(folder / "more")]}}
    pairs = {"from": "input", "source": {"type": "A", "key": "a"}, "target": {"type": "B", "key": "b"}, "weight": "n"}
    labelled = {"vertices": {"A": {"from": "input", "key": "a", "properties": ["group"]}}, "edges": {"E": pairs}}
    hub = pq.read_table(folder / "links/part-0000.parquet")["src"].value_counts()
    start = hub.field("values")[int(hub.field("counts").to_numpy().argmax())].as_py()
    return [
        Feature("build, `grid`", "build", "grid", links | {"partition": {"method": "grid"}}, "DuckDB"),
        Feature("build", "build", "links", links, "DuckDB, which only hashes"),
        Feature("build, 1% new", "build", "links", nightly, "DuckDB, from nothing"),
        Feature(
            "build `wiki-links`",
            "build",
            "wiki",
            {"as": "wiki-links", "sources": {"input": str(folder / "wiki.xml")}},
            "wikitextparser",
        ),
        Feature("", "build", "ratings", labelled | {"sources": {"input": str(folder / "ratings.parquet")}}),
        Feature("", "build", "texts", labelled | {"sources": {"input": str(folder / "texts.parquet")}}),
        Feature("diff", "diff", "links", {}, "DuckDB"),
        Feature("export to `neo4j`", "export", "links", {"to": "neo4j"}, "DuckDB"),
        Feature("load into Ladybug", "load", "links", {}),
        Feature("svd, rank 20", "svd", "links", {"rank": 20}, "SciPy"),
        Feature("rank", "rank", "links", {}, "SciPy"),
        Feature("components", "components", "links", {}, "SciPy"),
        Feature("paths", "paths", "links", {"sources": start}, "SciPy"),
        Feature("embed, 32", "embed", "ratings", {"dim": 32}, "DeepWalk"),
        Feature("train", "train", "ratings", {"label": "group"}, "scikit-learn"),
        Feature("recommend", "recommend", "ratings", {"implicit": False}, "Spark ML"),
        Feature("topics, 20", "topics", "texts", {"topics": 20}, "tomotopy"),
        Feature("report", "report", "ratings", {}),
        Feature("partition, 32", "partition", "links", {"parts": 32}, "NE"),
    ]


def write_inputs(folder: Path, edges: int, wiki: Path) -> None:
    """Shapes that no other benchmark has: R-MAT links, and pairs with planted groups."""
    make_edges.write(folder / "links", make_edges.r_mat, edges * 101 // 100, edges // 8, edges // 2, seed=7)
    (folder / "more").mkdir()
    (folder / "links/part-0002.parquet").rename(folder / "more/part-0002.parquet")
    rng = np.random.default_rng(7)
    for name, rows in (("ratings", edges // 5), ("texts", edges // 20)):
        a, size = rng.integers(rows // 50, size=rows), max(10, rows // 2000)
        group = np.where(rng.random(rows) < 0.7, a % 20, rng.integers(20, size=rows))
        columns = {
            "a": a,
            "b": group * size + (size * rng.random(rows) ** 2).astype(int),
            "group": pa.array(a % 20).cast("str"),
        }
        numbers = (
            1 + (group == a % 20) * 2 + rng.integers(3, size=rows) if name == "ratings" else rng.geometric(0.7, rows)
        )
        pq.write_table(pa.table(columns | {"n": numbers}), folder / f"{name}.parquet")
    write(folder, {"wiki.xml": "".join([*pages(wiki, edges // 50_000), "</mediawiki>\n"])})


def spec_file(feature: Feature, home: Path) -> Path:
    spec = (
        feature.settings
        if feature.job == "build"
        else {"as": "edges", "sources": {"input": "none.csv"}, "refresh": {feature.job: feature.settings}}
    )
    file = home / f"{len(list(home.glob('*.yaml')))}.yaml"
    write(home, {file.name: yaml.safe_dump(spec | {"out": str(home / feature.graph)})})
    return file


def command(feature: Feature, home: Path) -> list:
    graph, flags = home / feature.graph, {"sources": "source"}
    options = [part for name, value in feature.settings.items() for part in (f"--{flags.get(name, name)}", value)]
    options = ["--explicit"] if options == ["--implicit", False] else options
    arguments = {
        "diff": [f"{graph}@1", graph, "--out", home / "diff"],
        "export": [graph, *options, "--out", home / "export"],
        "load": [graph, "--into", home / "db.lbug"],
    }
    own = [spec_file(feature, home)] if feature.job == "build" else arguments.get(feature.job, [graph, *options])
    return [*GRAPHBUILDER, feature.job, *own]


def call(feature: Feature, home: Path) -> float:
    graph, function = home / feature.graph, getattr(graphbuilder_ops, feature.job)
    arguments = {
        "diff": (f"{graph}@1", graph, home / "diff"),
        "export": (graph, "neo4j", home / "export"),
        "load": (graph, home / "db.lbug"),
    } | ({"build": (spec_file(feature, home),)} if feature.job == "build" else {})
    started = time.perf_counter()
    function(*arguments[feature.job]) if feature.job in arguments else function(graph, **feature.settings)
    return time.perf_counter() - started


def operator(feature: Feature, home: Path) -> tuple[str, dict] | None:
    graph = str(home / feature.graph)
    if feature.job in ("diff", "partition"):  # no operator runs them
        return None
    if feature.job == "export":
        return "ExportOperator", {"graph": graph, "to": "neo4j", "out": str(home / "export")}
    if feature.job == "load":
        return "LoadOperator", {"graph": graph, "settings": {"into": str(home / "db.lbug")}}
    spec = {"spec": str(spec_file(feature, home))}
    return ("BuildOperator", spec) if feature.job == "build" else ("RefreshOperator", spec | {"job": feature.job})


def in_airflow(listed: list[Feature], home: Path) -> Iterator[tuple[Feature, float]]:
    tasks = {f"t{index}": made for index, it in enumerate(listed) if (made := operator(it, home))}
    dag = f"""
from airflow.sdk import DAG, chain
from graphbuilder_airflow import operators
with DAG("breadth"):
    chain(*(getattr(operators, name)(task_id=id, **settings) for id, (name, settings) in {tasks!r}.items()))
"""
    write(home, {"dags/breadth.py": dag})
    port, own = free_port(), home / "airflow"
    server = [sys.executable, ROOT / "docker/local_airflow.py", "--home", own, "--dags", home / "dags", "--port", port]
    with running(server, port):
        seconds = task_seconds(Airflow(port, own), "breadth")
    return ((listed[int(name[1:])], taken) for name, taken in seconds.items())


def peer(feature: Feature, folder: Path) -> list:
    """It reads the input, or the snapshot that the command made, and writes what it finds."""
    out, graph = folder / "peer" / feature.job, folder / "cli" / feature.graph
    if feature.graph == "wiki":
        return [sys.executable, HERE / "peers/links_wikitextparser.py", folder / "wiki.xml", f"{out}.tsv"]
    if feature.job == "build":
        return [sys.executable, HERE / "peers/build_duckdb.py", folder / "links", out]
    snapshots = [graphbuilder_ops.open_graph(f"{graph}@{id}") for id in ((1, 2) if feature.graph == "links" else (1,))]
    if feature.job == "diff":
        return [sys.executable, HERE / "peers/diff_duckdb.py", *(it.folder for it in snapshots), out]
    vectors = [snapshots[0].require_result("embed").folder] if feature.job == "train" else []
    return [*PLAIN, feature.job, snapshots[-1].folder, f"{out}.parquet", *vectors]


def timed(way: str, folder: Path) -> Iterator[tuple[Feature, float]]:
    home, listed = folder / way, features(folder)
    shutil.rmtree(home, ignore_errors=True)
    home.mkdir()
    if way == "airflow":
        return in_airflow(listed, home)
    if way == "python":
        return ((it, call(it, home)) for it in listed)
    if way == "cli":
        return ((it, measure(command(it, home), settle=0).seconds) for it in listed)
    measure(peer(listed[-1], folder), settle=0)  # NE, too, compiles at first
    return ((it, measure(peer(it, folder), settle=0).seconds) for it in listed if it.peer)


def table(times: dict, listed: list[Feature], sizes: list[int]) -> str:
    def row(feature: Feature) -> list[str]:
        cells = [feature.name, feature.peer]
        for size in sizes:
            own = {way: times.get(f"{feature.name}/{size}/{way}") for way in WAYS}
            cells.append(" / ".join(f"{own[way]:.1f}" if own[way] else "-" for way in WAYS[:3]))
            cells.append(f"{own['peer']:.1f} ({own['peer'] / own['cli']:.1f}x)" if own["peer"] and own["cli"] else "")
        return cells

    head = ["Feature", "Peer", *(it for size in sizes for it in (f"{size:,} edges", "Peer"))]
    return "\n".join(
        f"| {' | '.join(it)} |" for it in [head, ["---"] * len(head), *(row(it) for it in listed if it.name)]
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--wiki", type=Path, required=True)
    parser.add_argument("--sizes", type=int, nargs="+", default=[50_000, 5_000_000])
    parser.add_argument("--only", choices=WAYS, nargs="+", default=WAYS)
    options = parser.parse_args()
    root, record = options.folder.resolve(), options.folder / "times.json"
    times = json.loads(record.read_text()) if record.exists() else {}
    for size in [20_000, *options.sizes]:
        if not (folder := root / str(size)).exists():
            write_inputs(folder, size, options.wiki)
    list(timed("python", root / "20000"))  # compiles the kernels, and loads them into this process
    for size in options.sizes:
        for way in options.only:
            for feature, seconds in timed(way, root / str(size)):
                times[f"{feature.name}/{size}/{way}"] = seconds
                record.write_text(json.dumps(times, indent=1))
    print("Seconds by command / from Python / as a task; and the peer's, over the command's.\n")
    print(table(times, features(folder), options.sizes))


if __name__ == "__main__":
    main()
