"""Graphs from documents, side by side with their peers. Needs `uv sync --group document-peers`.

python benchmarks/documents.py wiki-links|wiki-words DUMP [--runs N]     DUMP is from make_dump.py
python benchmarks/documents.py web-links FOLDER [--runs N]
"""

import argparse
import os
import sys
import tempfile
from pathlib import Path

from measure import GRAPHBUILDER, HERE, measure, side_by_side

import graphbuilder_ops


def peers(kind: str, path: Path, out: Path) -> dict[str, list]:
    cores = len(os.sched_getaffinity(0))
    if kind == "wiki-links":
        return {"wikitextparser": [sys.executable, HERE / "peers/links_wikitextparser.py", path, f"{out}.tsv"]}
    if kind == "wiki-words":
        options = ["--no-templates", "--quiet", "--bytes", "100M", "--processes", cores, "--output", out]
        return {"wikiextractor": [sys.executable, "-m", "wikiextractor.WikiExtractor", path, *options]}
    script = [sys.executable, HERE / "peers/links_lxml.py", path, f"{out}.tsv"]
    return {"lxml": [*script, 1], f"lxml, {cores} processes": [*script, cores]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kind", choices=["wiki-links", "wiki-words", "web-links"])
    parser.add_argument("path", type=Path)
    parser.add_argument("--runs", type=int, default=3)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        graph, theirs = Path(folder) / "graph", Path(folder) / "peer"
        ours = [*GRAPHBUILDER, "build", arguments.path, "--as", arguments.kind, "--out", graph]
        measure(ours, graph)  # compiles the kernels, and warms the file cache for all
        commands = {name: (command, theirs) for name, command in peers(arguments.kind, arguments.path, theirs).items()}
        times = side_by_side({"GraphBuilder": (ours, graph), **commands}, arguments.runs)
        manifest = graphbuilder_ops.open_graph(graph).manifest
    own, extract = times.pop("GraphBuilder"), manifest.stages["extract"].seconds
    print(f"{manifest.statistics.vertices:,} vertices, {manifest.statistics.edges:,} edges")
    print(", ".join(f"{name} {stage.seconds:.2f} s" for name, stage in manifest.stages.items()))
    for name, peer in times.items():
        print(
            f"{name} takes {peer.seconds / own.seconds:.1f} times as long as the whole build "
            f"({peer.cpu_seconds / own.cpu_seconds:.1f} times the CPU), "
            f"{peer.seconds / extract:.1f} times its extract stage"
        )


if __name__ == "__main__":
    main()
