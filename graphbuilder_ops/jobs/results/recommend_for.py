"""One user's list, from the model that `recommend` kept. It streams the files, and starts no engine."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from graphbuilder_engine.errors import GraphBuilderError
from graphbuilder_ops.explore.finding import find
from graphbuilder_ops.jobs.results.vectors import VectorFiles, each_file, require_top
from graphbuilder_ops.spec.refresh import RefreshJob
from graphbuilder_ops.store.graph import Graph, GraphLike, open_graph
from graphbuilder_ops.store.lookup import find_keys, named, vertex_files
from graphbuilder_ops.store.results import Result
from graphbuilder_ops.tables.edges import EdgeFilter, edge_files, read_edges
from linalg_ops.factors.als import Objective
from linalg_ops.matrices.tiles import Entries

History = Iterable[str | int] | Mapping[Any, float]


def recommend_for(
    graph: GraphLike,
    key: str | int | None = None,
    top: int | None = None,
    *,
    history: History | None = None,
    result: str = "recommend",
) -> pa.Table:
    """type, key, score and caption of one user's best unseen items, the best first.

    A user is scored from their edges in this snapshot, so they may be newer than the model. For someone who is not in
    the graph, give their `history` instead: items' keys or names, or a dict from those to weights.
    """
    snapshot = open_graph(graph)
    if (key is None) == (history is None):
        raise GraphBuilderError("Give a user's key, or else a history of items.")
    model = _model(snapshot, result)
    found, top = model.summary, require_top(model.manifest.settings["top"] if top is None else top)
    objective, items = Objective(**found["objective"]), vertex_files(snapshot, found["column_type"])
    factors, user, own = VectorFiles.of_result(model, "item_factors"), None, np.empty(0, np.int64)
    if history is None:
        (vertex,) = find(snapshot, str(key), found["row_type"]).to_pylist()
        ids, weights = _edges_of(snapshot, model, vertex["id"])
        seen, own = named(items, ids)["uid"].to_numpy(), np.array([vertex["uid"]])
        if model.snapshot == snapshot.id:
            user = VectorFiles.of_result(model, "user_factors").rows(own)[0]
    else:
        seen, weights = _given(snapshot, found["column_type"], history, objective)
    rows = factors.rows(seen)
    if not (known := objective.knows(rows)).any():
        whose = "the history" if key is None else f"the history of {key!r}"
        raise GraphBuilderError(f"The model {result!r} knows no item in {whose}. Run recommend again once it has some.")
    if user is None:
        gramian = factors.gramian() if objective.implicit else None
        user = objective.fold_in(seen[known], rows[known], weights[known], gramian)
    return factors.best(
        items, np.r_[seen, own], lambda block: np.where(objective.knows(block), block @ user, np.nan), top, "score"
    )


def _model(graph: Graph, name: str) -> Result:
    if not (model := graph.find_result(name)) or model.manifest.job != "recommend":
        raise GraphBuilderError(
            f"{graph.root} has no model {name!r}. Run `graphbuilder recommend` without --for first."
        )
    if "objective" not in model.summary:
        raise GraphBuilderError(f"The result {name!r} is from a release that kept no model. Run recommend again.")
    return model


def _edges_of(graph: Graph, model: Result, user: int) -> tuple[np.ndarray, np.ndarray]:
    """The ids of the user's items, and the weights."""
    settings = RefreshJob(edges=[model.summary["edges"]], weight=model.summary["weight"])
    only = EdgeFilter([], lambda edges: (edges["src"].to_numpy() == user) | (edges["dst"].to_numpy() == user))
    files = [
        file._replace(only=only) for own in edge_files(graph, settings, lambda kind: not kind.directed) for file in own
    ]
    entries = Entries.concat(each_file(files, lambda file: read_edges(settings.weight, 0, 0, [file])))
    return entries.take(entries.rows == user)[1:]


def _given(graph: Graph, type: str | None, history: History, objective: Objective) -> tuple[np.ndarray, np.ndarray]:
    """The uids of the items, and the weights. An item without one counts as liked."""
    listed = [history] if isinstance(history, str | int) else history
    pairs = listed.items() if isinstance(listed, Mapping) else [(key, objective.liked) for key in listed]
    keys = [str(key) for key, _ in pairs]
    for key, weight in pairs:
        if not isinstance(weight, int | float | np.number) or not np.isfinite(weight):
            raise GraphBuilderError(f"The history gives {key!r} the weight {weight!r}. Give a finite number.")
    found = find_keys(vertex_files(graph, type), keys, each_file)
    by_key = dict(zip(found["key"].to_pylist(), found["uid"].to_pylist(), strict=True))
    uids = [by_key[key] if key in by_key else find(graph, key, type)["uid"][0].as_py() for key in keys]
    return np.array(uids, np.int64), np.array([weight for _, weight in pairs], np.float64)
