"""Generated graphs of the size of Wikipedia's and Twitter's, with default settings. Whole processes are timed.

usage: python benchmarks/scale.py FOLDER links|words|followers [STEP...] [--edges N]

links: 9.7 million vertices and 107 million edges; it is built, ranked, embedded and exported.
words: 4.9 million vertices and 478 million edges with counts; it is built.
followers: 41 million vertices and 1.4 billion edges; it is built and ranked.
With --edges, the vertices shrink or grow in proportion.
"""

import argparse
import shutil
from pathlib import Path

import make_edges
import yaml
from measure import GRAPHBUILDER, bytes_in, describe_disk, measure, measure_disk

import graphbuilder_ops

CONTAINS = {"source": {"type": "Page", "key": "document"}, "target": {"type": "Word", "key": "word"}, "weight": "count"}
SPECS = {"words": {"edges": {"CONTAINS": {"from": "input", **CONTAINS}}}}
EDGES = {"links": 107_000_000, "words": 478_000_000, "followers": 1_400_000_000}
STEPS = {"links": ["build", "rank", "embed", "export"], "words": ["build"], "followers": ["build", "rank"]}


def write_input(folder: Path, name: str, edges: int) -> None:
    def scaled(vertices: int) -> int:
        return vertices * edges // EDGES[name]

    if name == "links":
        make_edges.write(folder, make_edges.communities, edges, scaled(9_700_000))
    elif name == "words":
        make_edges.write_words(folder, edges, scaled(3_900_000), scaled(1_000_000))
    else:
        make_edges.write_followers(folder, edges, scaled(41_000_000))


def main(folder: Path, name: str, chosen: list[str], edges: int) -> None:
    source, graph, spec, exported = (folder / f"{name}{end}" for end in (f"-{edges}", "-graph", ".yaml", "-export"))
    if not source.exists():
        write_input(source, name, edges)
    print(f"input: {bytes_in(source) / 1e9:.2f} GB", flush=True)
    spec.write_text(
        yaml.safe_dump(SPECS.get(name, {"as": "edges"}) | {"sources": {"input": source.name}, "out": graph.name})
    )
    steps = {
        "build": ([spec], graph),
        "rank": ([graph], None),
        "embed": ([graph, "--dim", 32], None),
        "export": ([graph, "--to", "neo4j", "--results", "rank", "--results", "embed", "--out", exported], exported),
    }
    for step in chosen or STEPS[name]:
        arguments, out = steps[step]
        command = [*GRAPHBUILDER, step, *arguments]
        taken, disk = measure_disk(command, graph) if step == "build" else (measure(command, out), 0)
        print(
            f"{step}: {taken.seconds:.0f} s, {taken.cpu_seconds:.0f} CPU s, {taken.peak_mb / 1024:.1f} GB", flush=True
        )
        if step == "build":
            manifest = graphbuilder_ops.open_graph(graph).manifest
            print(f"  {manifest.statistics.vertices:,} vertices, {manifest.statistics.edges:,} edges")
            print("  " + ", ".join(f"{stage} {it.seconds:.1f} s" for stage, it in manifest.stages.items()))
            print(f"  replication factor {manifest.partition.replication_factor:.2f}")
            print(f"  {describe_disk(disk, graph, edges)}", flush=True)
    shutil.rmtree(exported, ignore_errors=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("graph", choices=EDGES)
    parser.add_argument("steps", nargs="*")
    parser.add_argument("--edges", type=int)
    options = parser.parse_args()
    main(options.folder, options.graph, options.steps, options.edges or EDGES[options.graph])
