"""Generated graphs of the size of Wikipedia's, with default settings. Whole processes are timed.

usage: python benchmarks/scale.py FOLDER links|words [STEP...]

links: 9.7 million vertices and 107 million edges; it is built, ranked, embedded and exported. It needs 20 GB of disk.
words: 4.9 million vertices and 478 million edges with counts; it is built. It needs 50 GB.
"""

import shutil
import sys
from pathlib import Path

import make_edges
import yaml
from measure import GRAPHBUILDER, measure

import graphbuilder_ops

CONTAINS = {"source": {"type": "Page", "key": "document"}, "target": {"type": "Word", "key": "word"}, "weight": "count"}
SPECS = {"links": {"as": "edges"}, "words": {"edges": {"CONTAINS": {"from": "input", **CONTAINS}}}}


def main(folder: Path, name: str, chosen: list[str]) -> None:
    source, graph, spec, exported = (folder / f"{name}{ending}" for ending in ("", "-graph", ".yaml", "-export"))
    if not source.exists() and name == "links":
        make_edges.write(source, make_edges.communities, 107_000_000, 9_700_000)
    if not source.exists():
        make_edges.write_words(source, 478_000_000, 3_900_000, 1_000_000)
    spec.write_text(yaml.safe_dump(SPECS[name] | {"sources": {"input": name}, "out": graph.name}))
    steps = {
        "build": ([spec], graph),
        "rank": ([graph], None),
        "embed": ([graph, "--dim", 32], None),
        "export": ([graph, "--to", "neo4j", "--results", "rank", "--results", "embed", "--out", exported], exported),
    }
    for step in chosen or (steps if name == "links" else ["build"]):
        arguments, out = steps[step]
        taken = measure([*GRAPHBUILDER, step, *arguments], out)
        print(
            f"{step}: {taken.seconds:.0f} s, {taken.cpu_seconds:.0f} CPU s, {taken.peak_mb / 1024:.1f} GB", flush=True
        )
        if step == "build":
            manifest = graphbuilder_ops.open_graph(graph).manifest
            print(f"  {manifest.statistics.vertices:,} vertices, {manifest.statistics.edges:,} edges")
            print("  " + ", ".join(f"{stage} {it.seconds:.1f} s" for stage, it in manifest.stages.items()))
            size = sum(file.bytes for file in manifest.files()) / 1e9
            print(f"  replication factor {manifest.partition.replication_factor:.2f}, {size:.2f} GB stored", flush=True)
    shutil.rmtree(exported, ignore_errors=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2], sys.argv[3:])
