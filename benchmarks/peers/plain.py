"""What one would write with a well-known library: read a snapshot's Parquet, compute, and write the answer.

usage: plain.py JOB SNAPSHOT_FOLDER OUT.parquet [RESULT_FOLDER]
"""

import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

job, snapshot, out, *more = sys.argv[1:]


def edges():
    table = pq.read_table(f"{snapshot}/edges", columns=["src", "dst", "weight"])
    return [column.to_numpy() for column in table.columns]


def matrix():
    import scipy.sparse

    src, dst, weight = edges()
    return scipy.sparse.csr_array((weight, (src, dst)), shape=(max(src.max(), dst.max()) + 1,) * 2)


def export():
    import duckdb

    duckdb.execute(f"CREATE TABLE v AS SELECT id, uid, key FROM '{snapshot}/vertices/*/*.parquet'")
    duckdb.execute(f"COPY (SELECT uid, key FROM v) TO '{out}.vertices.csv'")
    joined = f"'{snapshot}/edges/*/*/*.parquet' JOIN v a ON a.id = src JOIN v b ON b.id = dst"
    duckdb.execute(f"COPY (SELECT a.uid, b.uid, weight FROM {joined}) TO '{out}.edges.csv'")
    return [0]


def svd():
    import scipy.sparse.linalg

    u, _, v = scipy.sparse.linalg.svds(matrix(), 20, tol=1e-8, rng=0)
    return np.append(u, v)


def rank():
    links = matrix()
    count, totals, into = links.shape[0], links.sum(axis=1), links.T.tocsr()
    ranks, change = np.full(count, 1 / count), 1.0
    while change > 1e-8:
        new = 0.85 * (into @ (ranks / np.maximum(totals, 1e-300)))
        new += (1 - new.sum()) / count
        ranks, change = new, np.abs(new - ranks).sum()
    return ranks


def components():
    import scipy.sparse.csgraph

    return scipy.sparse.csgraph.connected_components(matrix())[1]


def paths():
    import scipy.sparse.csgraph

    return scipy.sparse.csgraph.dijkstra(links := matrix(), indices=np.diff(links.indptr).argmax())


def embed():
    import embed_peers

    embed_peers.DIM, links = 32, matrix()
    return embed_peers.deepwalk((links + links.T).sign().tocsr()).ravel()


def train():
    from sklearn.neural_network import MLPClassifier

    labels = pq.read_table(f"{snapshot}/vertices/type=A", columns=["id", "group"])
    stored = pq.read_table(f"{more[0]}/vertices", columns=["id", "vector"]).sort_by("id")
    vectors = stored["vector"].combine_chunks().flatten().to_numpy().reshape(len(stored), -1)
    model = MLPClassifier([128], early_stopping=True, n_iter_no_change=4, learning_rate_init=0.01, random_state=0)
    return model.fit(vectors[labels["id"].to_numpy()], labels["group"].cast("int32").to_numpy()).predict(vectors)


def recommend():
    import os

    from factors import spark
    from pyspark.ml.recommendation import ALS

    ratings, blocks = spark().read.parquet(f"{snapshot}/edges"), os.cpu_count()
    columns = {"userCol": "src", "itemCol": "dst", "ratingCol": "weight"}
    model = ALS(rank=32, numUserBlocks=blocks, numItemBlocks=blocks, **columns).fit(ratings)
    model.recommendForAllUsers(10).write.parquet(f"{out}.lists")
    return [0]


def topics():
    import tomotopy

    counts, model = matrix(), tomotopy.LDAModel(k=20, seed=0)
    for row in np.flatnonzero(np.diff(counts.indptr)):
        own = slice(*counts.indptr[row : row + 2])
        model.add_doc(list(map(str, counts.indices[own].repeat(counts.data[own].astype(int)))))
    model.train(500)
    return np.ravel([document.get_topic_dist() for document in model.docs])


def partition():
    sys.path.append(str(Path(__file__).parents[1]))
    # By the name that cut.py uses, which Numba's cache records.
    from peers.cut_ne import neighbour_expansion

    src, dst, _ = edges()
    return neighbour_expansion(src.astype(np.int32), dst.astype(np.int32), 32)


pq.write_table(pa.table({"answer": globals()[job]()}), out)
