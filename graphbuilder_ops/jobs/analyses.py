"""The analyses as Python calls. Each commits its result, and takes the `settings` of its `refresh` job."""

import os
from typing import Any

from graphbuilder_ops.jobs.results import checked_settings, run_job
from graphbuilder_ops.store.graph import Graph, open_graph
from graphbuilder_ops.store.results import Result

AnyGraph = str | os.PathLike[str] | Graph


def svd(graph: AnyGraph, rank: int, engine: Any = "embedded", **settings: Any) -> Result:
    """The `rank` largest singular triplets. Read them with `graph.singular_values()` and `graph.result("svd")`."""
    return _run("svd", graph, engine, rank=rank, **settings)


def embed(graph: AnyGraph, dim: int = 128, engine: Any = "embedded", **settings: Any) -> Result:
    """A vector of `dim` numbers for each vertex."""
    return _run("embed", graph, engine, dim=dim, **settings)


def train(graph: AnyGraph, label: str, engine: Any = "embedded", **settings: Any) -> Result:
    """A neural net's prediction of the property `label`, for each vertex."""
    return _run("train", graph, engine, label=label, **settings)


def rank(graph: AnyGraph, engine: Any = "embedded", **settings: Any) -> Result:
    """PageRank."""
    return _run("rank", graph, engine, **settings)


def components(graph: AnyGraph, engine: Any = "embedded", **settings: Any) -> Result:
    """Connected components."""
    return _run("components", graph, engine, **settings)


def paths(graph: AnyGraph, engine: Any = "embedded", **settings: Any) -> Result:
    """The lengths of shortest paths."""
    return _run("paths", graph, engine, **settings)


def propagate(graph: AnyGraph, engine: Any = "embedded", **settings: Any) -> Result:
    """The type of each phrase of a noun-context graph, spread from its seeds."""
    return _run("propagate", graph, engine, **settings)


def topics(graph: AnyGraph, topics: int, engine: Any = "embedded", **settings: Any) -> Result:
    """The topics of a document-word graph, by LDA."""
    return _run("topics", graph, engine, topics=topics, **settings)


def recommend(graph: AnyGraph, engine: Any = "embedded", **settings: Any) -> Result:
    """The top items for each user of a user-item graph, by ALS."""
    return _run("recommend", graph, engine, **settings)


def _run(job: str, graph: AnyGraph, engine: Any, /, **settings: Any) -> Result:
    return run_job(open_graph(graph), job, checked_settings(job, settings), engine).result
