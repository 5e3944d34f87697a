"""The quality, speed and stability of `embed`. GRAPHBUILDER_DATA names the folder that holds `labeled`.

usage: embed.py quality FOLDER [KEY=VALUE]...    Micro-F1 on the five labelled graphs
       embed.py peer_quality FOLDER PEER         the same for netmf or deepwalk: the better of raw and unit vectors
       embed.py refresh FOLDER [KEY=VALUE]...    the same graphs after 1% of their edges have moved
       embed.py steady FOLDER                    dblp, through ten refreshes that each add one isolated edge
       embed.py peers FOLDER [PEER]...           blogcatalog, beside netmf and deepwalk
       embed.py make FOLDER VERTICES EDGES       a graph with 100 planted groups
       embed.py large FOLDER [OPTION]...         its time, memory and accuracy; `moved` first moves 1% of its edges
"""

import os
import shutil
import subprocess
import sys
import warnings
from collections import defaultdict
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from measure import GRAPHBUILDER, HERE, side_by_side
from score_embedding import micro_f1
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score
from sklearn.multiclass import OneVsRestClassifier
from sklearn.preprocessing import MultiLabelBinarizer, normalize

import graphbuilder_ops
from graphbuilder_ops.spec.load import parsed_overrides

GRAPHS = ("blogcatalog", "ppi", "wikipedia-pos", "cora", "dblp")
GROUPS = 100


def public(name: str, table: str) -> Path:
    return Path(os.environ["GRAPHBUILDER_DATA"]) / "labeled" / name / f"{table}.tsv.gz"


def build(folder: Path, ends: np.ndarray, fresh: bool = True) -> graphbuilder_ops.Graph:
    if fresh:
        shutil.rmtree(folder / "graph", ignore_errors=True)
    folder.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table({"src": ends[:, 0], "dst": ends[:, 1]}), folder / "edges.parquet")
    (folder / "spec.yaml").write_text("as: edges\nsources: {input: edges.parquet}\nout: graph\n")
    return graphbuilder_ops.build(folder / "spec.yaml")


def build_public(folder: Path, name: str) -> tuple[graphbuilder_ops.Graph, np.ndarray]:
    ends = np.loadtxt(public(name, "edges"), np.int64)
    return build(folder / name, ends), ends


def vectors_of(graph: graphbuilder_ops.Graph) -> tuple[np.ndarray, np.ndarray]:
    """The keys as numbers, and their vectors."""
    table = graph.result("embed")
    numbers = table["vector"].combine_chunks().flatten().to_numpy()
    return table["key"].cast(pa.int64()).to_numpy(), numbers.reshape(len(table), -1)


def score(name: str, keys: np.ndarray, vectors: np.ndarray) -> float:
    return micro_f1(keys.astype(str).tolist(), vectors, public(name, "labels"))


def quality(folder: Path, *settings: str) -> None:
    scores = []
    for name in GRAPHS:
        graph, _ = build_public(folder, name)
        graphbuilder_ops.embed(graph, **dict(parsed_overrides(list(settings))))
        scores.append(score(name, *vectors_of(graph)))
        print(f"{name:<15} {scores[-1]:.2f}", flush=True)
    print(f"{'mean':<15} {np.mean(scores):.2f}")


def peer_command(folder: Path, peer: str, name: str) -> list:
    return [sys.executable, HERE / "peers/embed_peers.py", peer, public(name, "edges"), folder / f"{peer}.npz"]


def peer_quality(folder: Path, peer: str) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name in GRAPHS:
        subprocess.run(peer_command(folder, peer, name), check=True)
        keys, vectors = np.load(folder / f"{peer}.npz").values()
        print(f"{name:<15} {max(score(name, keys, it) for it in (vectors, normalize(vectors))):.2f}", flush=True)


def moved(ends: np.ndarray, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """With 1% of the edges replaced by edges between random vertices; and the vertices that this touched."""
    rng, changed = np.random.default_rng(seed), ends.copy()
    chosen = rng.choice(len(ends), len(ends) // 100, replace=False)
    changed[chosen] = rng.choice(np.unique(ends), (len(chosen), 2))
    return changed, np.union1d(ends[chosen], changed[chosen])


def old_classifier(name: str, keys: np.ndarray, old: np.ndarray, new: np.ndarray) -> np.ndarray:
    """The Micro-F1 on the old and on the new vectors of classifiers that were fitted on the old, as `score` fits."""
    labels = defaultdict(list)
    for key, label in np.loadtxt(public(name, "labels"), str):
        labels[key].append(label)
    truth = MultiLabelBinarizer().fit_transform([labels[key] for key in keys.astype(str)])
    scores = []
    for seed in range(5):
        fit, test = np.split(np.random.default_rng(seed).permutation(len(keys)), [len(keys) // 10])
        with warnings.catch_warnings(action="ignore"):
            model = OneVsRestClassifier(LogisticRegression(solver="liblinear")).fit(old[fit], truth[fit])
        for vectors in (old, new):
            ranks = (-model.predict_proba(vectors[test])).argsort(axis=1).argsort(axis=1)
            scores.append(f1_score(truth[test], ranks < truth[test].sum(axis=1, keepdims=True), average="micro"))
    return 100 * np.reshape(scores, (-1, 2)).mean(axis=0)


def refresh(folder: Path, *settings: str) -> None:
    options = dict(parsed_overrides(list(settings)))
    for name in GRAPHS:
        graph, ends = build_public(folder, name)
        cold, (old_keys, old) = graphbuilder_ops.embed(graph, **options), vectors_of(graph)
        changed, touched = moved(ends, 0)
        graph = build(folder / name, changed, fresh=False)
        warm, (new_keys, new) = graphbuilder_ops.embed(graph, **options), vectors_of(graph)
        keys, before, after = np.intersect1d(old_keys, new_keys, return_indices=True)
        cosines = (normalize(old[before]) * normalize(new[after])).sum(axis=1)[~np.isin(keys, touched)]
        scores = old_classifier(name, keys, old[before], new[after])
        print(
            f"{name:<15} passes {cold.summary['passes']} cold, {warm.summary['passes']} warm; "
            f"median cosine {np.median(cosines):.4f}; old classifier {scores[0]:.2f} to {scores[1]:.2f}",
            flush=True,
        )


def steady(folder: Path) -> None:
    graph, ends = build_public(folder, "dblp")
    graphbuilder_ops.embed(graph)
    first_keys, first = vectors_of(graph)
    for _ in range(10):
        ends = np.vstack([ends, ends.max() + np.arange(1, 3)])
        graphbuilder_ops.embed(graph := build(folder / "dblp", ends, fresh=False))
    keys, last = vectors_of(graph)
    _, before, after = np.intersect1d(first_keys, keys, return_indices=True)
    cosines = (normalize(first[before]) * normalize(last[after])).sum(axis=1)
    print(f"least cosine {cosines.min():.4f}; {(cosines < 0.99).sum():,} of {len(cosines):,} are below 0.99")


def peers(folder: Path, *names: str) -> None:
    name, ours = GRAPHS[0], folder / "timed"
    edges, graph = public(name, "edges"), build_public(folder, name)[0]
    # Ours starts from the same file as the peers, so the build is timed too.
    both = (
        "import sys, graphbuilder_ops as ops; "
        "ops.embed(ops.build(sys.argv[1], out=sys.argv[2], overrides={'sources.input.path': sys.argv[3]}))"
    )
    commands = {"build and embed": ([sys.executable, "-c", both, folder / name / "spec.yaml", ours, edges], ours)}
    commands["embed"] = [*GRAPHBUILDER, "embed", graph.uri], None
    for peer in names or ("netmf", "deepwalk"):
        commands[peer] = peer_command(folder, peer, name), None
    side_by_side(commands, 1)


def make(folder: Path, vertices: str, edges: str) -> None:
    """Degrees follow a power law, and 60% of the edges stay in a group: a vertex's number modulo GROUPS."""
    rng, count = np.random.default_rng(0), int(edges)
    groups = rng.integers(GROUPS, size=(count, 2))
    groups[:, 1] = np.where(rng.random(count) < 0.6, groups[:, 0], groups[:, 1])
    members = (int(vertices) // GROUPS * rng.random((count, 2)) ** [2, 3]).astype(np.int64)
    print(build(folder, members * GROUPS + groups).manifest.statistics.vertices, "vertices")


def large(folder: Path, *options: str) -> None:
    if options[:1] == ("moved",):
        ends, options = np.column_stack(pq.read_table(folder / "edges.parquet").columns), options[1:]
        build(folder, moved(ends, graphbuilder_ops.open_graph(folder / "graph").id)[0], fresh=False)
    side_by_side({"embed": ([*GRAPHBUILDER, "embed", folder / "graph", *options], None)}, 1)
    graph = graphbuilder_ops.open_graph(folder / "graph")
    keys, vectors = vectors_of(graph)
    fit, test = np.split(np.random.default_rng(0).permutation(len(keys))[:20_000], 2)
    accuracy = LogisticRegression().fit(vectors[fit], keys[fit] % GROUPS).score(vectors[test], keys[test] % GROUPS)
    print(f"accuracy {accuracy:.3f}", graph.results()["embed"].summary)


if __name__ == "__main__":
    commands = {command.__name__: command for command in (quality, peer_quality, refresh, steady, peers, make, large)}
    commands[sys.argv[1]](Path(sys.argv[2]).resolve(), *sys.argv[3:])
