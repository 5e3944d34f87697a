"""Recall@10 of `recommend` on MovieLens, beside popularity and the `implicit` library, with a random fifth held out.

usage: lists.py split RATINGS.csv FOLDER    then either of
       lists.py ours FOLDER
       lists.py peer FOLDER                 needs only `implicit`
"""

import shutil
import sys
from pathlib import Path

import numpy as np

TOP = 10
PEER_SETTINGS = [{}, {"factors": 32, "regularization": 10}, {"factors": 64, "regularization": 30}]


def split(ratings: str, folder: str) -> None:
    rows = np.loadtxt(ratings, delimiter=",", skiprows=1, usecols=(0, 1, 2))
    hidden = np.random.default_rng(0).random(len(rows)) < 0.2
    Path(folder).mkdir(parents=True, exist_ok=True)
    np.savez(Path(folder, "split.npz"), shown=rows[~hidden], hidden=rows[hidden])


def recall(folder: str, lists: dict[int, list[int]]) -> float:
    users, items = np.load(Path(folder, "split.npz"))["hidden"][:, :2].astype(int).T
    return float(np.mean([np.isin(items[users == user], lists[user]).mean() for user in np.unique(users)]))


def ours(folder: str) -> None:
    import pyarrow as pa

    import graphbuilder_ops

    users, items, stars = np.load(Path(folder, "split.npz"))["shown"].T
    table = pa.table({"user": users.astype(int), "item": items.astype(int), "stars": stars})
    ends = {"source": {"type": "User", "key": "user"}, "target": {"type": "Item", "key": "item"}}
    spec = {"sources": {"ratings": table}, "edges": {"RATED": {"from": "ratings", "weight": "stars", **ends}}}
    shutil.rmtree(Path(folder, "graph"), ignore_errors=True)
    graphbuilder_ops.recommend(graph := graphbuilder_ops.build(spec, out=Path(folder, "graph")))
    rows = graph.result("recommend").select(["key", "items"]).drop_null().to_pylist()
    print(f"recommend   {recall(folder, {int(row['key']): list(map(int, row['items'])) for row in rows}):.3f}")
    popular = np.argsort(-np.bincount(items.astype(int)), kind="stable")[:5000]
    lists = {user: popular[~np.isin(popular, items[users == user])][:TOP] for user in np.unique(users)}
    print(f"popularity  {recall(folder, lists):.3f}")


def peer(folder: str) -> None:
    import scipy.sparse
    from implicit.als import AlternatingLeastSquares

    users, items, stars = np.load(Path(folder, "split.npz"))["shown"].T
    keys, columns = np.unique(items, return_inverse=True)
    matrix = scipy.sparse.csr_matrix((stars, (users.astype(int), columns)))
    for settings in PEER_SETTINGS:
        model = AlternatingLeastSquares(**settings, random_state=0)
        model.fit(matrix, show_progress=False)
        best = model.recommend(np.arange(matrix.shape[0]), matrix, TOP)[0]
        print(f"implicit {settings}  {recall(folder, dict(enumerate(keys[best]))):.3f}")


if __name__ == "__main__":
    {command.__name__: command for command in (split, ours, peer)}[sys.argv[1]](*sys.argv[2:])
