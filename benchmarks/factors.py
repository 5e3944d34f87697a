"""`topics` and `recommend` beside tomotopy and Spark ML. docs/topics.md has the figures.

factors.py topics GRAPH CONTENDER...           embedded, spark, tomotopy, ml-online, ml-em
factors.py split RATINGS FOLDER                hold a fifth of a CSV of (user, item, rating) out, and build the rest
factors.py generate COUNT FOLDER               the same for invented ratings
factors.py recommend FOLDER CONTENDER...       embedded, spark, ml

A contender may carry settings, as in ml-em:maxIter=100, and :runs=5 for several seeds. Our time is the whole job, from
the stored graph to the committed result. A peer's is its computation alone, on data that it holds in memory.
Each runs once on a small scale first, which starts and warms its engine.
"""

import argparse
import itertools
import json
import statistics
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import scipy.sparse
from peers import factors as peers

import graphbuilder_ops
from graphbuilder_engine.choose import open_engine
from graphbuilder_engine.storage import unique_name

TOPICS, TOP = 20, 10


def topics(graph: str, *contenders: str) -> None:
    snapshot = graphbuilder_ops.open_graph(graph)
    edges, keys = snapshot.edges(), snapshot.vertices()["key"].to_numpy()
    (_, rows), (words, cols) = (np.unique(edges[end], return_inverse=True) for end in ("src", "dst"))
    counts = scipy.sparse.csr_array((edges["count" if "count" in edges.column_names else "weight"], (rows, cols)))
    place = {key: at for at, key in enumerate(keys[words])}
    print(f"{counts.shape[0]:,} documents, {counts.shape[1]:,} words, {counts.sum():,.0f} tokens")

    def ours(engine, **settings):
        found = graphbuilder_ops.topics(snapshot, TOPICS, engine, name=unique_name(), words=TOP, **settings)
        return lambda: [[place[word] for word in topic["words"]] for topic in found.summary["topics"]]

    def peer(name):
        return (
            peers.tomotopy_lda(counts, TOPICS, TOP)
            if name == "tomotopy"
            else peers.spark_lda(counts, TOPICS, TOP, name[3:])
        )

    _compare(contenders, ours, peer, lambda tops: {"NPMI": npmi(counts, tops)})


def npmi(counts: scipy.sparse.csr_array, tops: list[list[int]]) -> float:
    """The mean over all pairs of each topic's top words, by the documents that hold them. A pair in none gets -1."""
    holds, scores = (counts > 0).astype(float).tocsc(), []
    for words in tops:
        both = (holds[:, words].T @ holds[:, words]).toarray() / holds.shape[0]
        for a, b in itertools.combinations(range(len(words)), 2):
            together = both[a, b]
            scores.append(
                np.log(together / both[a, a] / both[b, b]) / -np.log(together) if 0 < together < 1 else 2 * together - 1
            )
    return statistics.mean(scores)


def split(ratings: str, folder: str) -> None:
    _split(pyarrow.csv.read_csv(ratings).select(range(3)), Path(folder))


def generate(count: str, folder: str) -> None:
    """Stars from 8 hidden factors and noise, with 100 for each user and 500 for each item on average."""
    rng, size = np.random.default_rng(0), int(count)
    pairs = np.unique(
        (size // 100 * rng.random(size) ** 2).astype(int) << 32 | (size // 500 * rng.random(size) ** 2).astype(int)
    )
    users, items = pairs >> 32, pairs & 0xFFFFFFFF
    tastes, traits = (rng.normal(0, 0.5, (8, ids.max() + 1)) for ids in (users, items))
    stars = sum(a[users] * b[items] for a, b in zip(tastes, traits, strict=True)) + rng.normal(3.4, 0.7, len(users))
    _split(pa.table([users, items, np.clip(np.round(stars), 1, 5)], list("abc")), Path(folder))


def _split(table: pa.Table, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    table, held = table.rename_columns(["user", "item", "rating"]), np.random.default_rng(0).random(len(table)) < 0.2
    pq.write_table(table.filter(~held), folder / "train.parquet")
    pq.write_table(table.filter(held), folder / "test.parquet")
    ends = {"source": {"type": "User", "key": "user"}, "target": {"type": "Item", "key": "item"}}
    edges = {"RATED": {"from": "train", "weight": "rating"} | ends}
    spec = {"name": "ratings", "sources": {"train": str(folder / "train.parquet")}, "edges": edges}
    graphbuilder_ops.build(spec, out=folder / "graph")


def recommend(folder: str, *contenders: str) -> None:
    graph = graphbuilder_ops.open_graph(f"{folder}/graph")
    train, test = (pq.read_table(f"{folder}/{name}.parquet").to_pandas() for name in ("train", "test"))

    def ours(engine, **settings):
        graphbuilder_ops.recommend(graph, engine, name=(name := unique_name()), top=TOP, implicit=False, **settings)

        def read():
            table = graph.result(name).to_pandas().astype({"key": int}).set_index("key")
            users, items = (table[table["type"] == type] for type in ("User", "Item"))
            return users["user_factors"], items["item_factors"]

        return read

    def score(found):
        """RMSE on the held-out ratings whose user and item are known. Precision on the first thousand users, by
        their factors, since Spark's own lists do not leave out what a user has seen."""
        users, items = (it.sort_index() for it in found)
        left, right = np.stack(users.to_numpy()), np.stack(items.to_numpy())

        def places(ratings, most):
            rows, cols = users.index.get_indexer(ratings["user"]), items.index.get_indexer(ratings["item"])
            known = (rows >= 0) & (cols >= 0) & (rows < most)
            return (rows[known], cols[known]), ratings["rating"][known]

        (rows, cols), stars = places(test, len(left))
        scores = left[:1000] @ right.T
        held = np.zeros(scores.shape, bool)
        scores[places(train, 1000)[0]], held[places(test, 1000)[0]] = -np.inf, True
        hits = np.take_along_axis(held, np.argpartition(-scores, TOP, axis=1)[:, :TOP], 1)
        errors = np.einsum("ij,ij->i", left[rows], right[cols]) - stars
        return {"RMSE": np.sqrt(np.mean(errors**2)), f"precision@{TOP}": hits.mean()}

    _compare(contenders, ours, lambda _: peers.spark_als(f"{folder}/train.parquet", TOP), score)


@contextmanager
def _warmed(ours, name):
    with open_engine(peers.spark() if name == "spark" else name) as engine:
        ours(engine, iterations=1)
        yield lambda **settings: ours(engine, **settings)


def _compare(contenders, ours, peer, score) -> None:
    """A fit gives a function that reads its outcome, off the clock."""
    for contender in contenders:
        name, *given = contender.split(":")
        settings, seconds, scores = {key: json.loads(value) for key, value in (it.split("=") for it in given)}, [], []
        with _warmed(ours, name) if name in ("embedded", "spark") else peer(name) as fit:
            for seed in range(1, settings.pop("runs", 1) + 1):
                started = time.perf_counter()
                read = fit(seed=seed, **settings)
                seconds.append(time.perf_counter() - started)
                scores.append(score(read()))
        shown = [
            f"{key} {statistics.mean(own := [it[key] for it in scores]):.4f} ({min(own):.3f} to {max(own):.3f})"
            for key in scores[0]
        ]
        print(f"{contender:<40} {statistics.median(seconds):7.2f} s ", *shown, flush=True)


if __name__ == "__main__":
    commands = {command.__name__: command for command in (topics, split, generate, recommend)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("command", choices=commands)
    parser.add_argument("arguments", nargs="+")
    given = parser.parse_args()
    commands[given.command](*given.arguments)
