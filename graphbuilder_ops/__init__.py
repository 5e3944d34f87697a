"""GraphBuilder's Python interface. Each name loads on first use, so that importing this package costs nothing."""

import importlib
from typing import TYPE_CHECKING, Any

from graphbuilder_engine.errors import GraphBuilderError

if TYPE_CHECKING:
    from graphbuilder_ops.analytics.programs.program import Program
    from graphbuilder_ops.jobs.analyses import components, embed, paths, propagate, rank, recommend, svd, topics, train
    from graphbuilder_ops.jobs.build import build
    from graphbuilder_ops.jobs.diff import diff
    from graphbuilder_ops.jobs.export import export
    from graphbuilder_ops.jobs.gc import gc
    from graphbuilder_ops.jobs.history import history
    from graphbuilder_ops.jobs.load import load
    from graphbuilder_ops.jobs.program import run_program
    from graphbuilder_ops.jobs.repartition import partition
    from graphbuilder_ops.jobs.report import report
    from graphbuilder_ops.jobs.rollback import rollback
    from graphbuilder_ops.jobs.similar import similar
    from graphbuilder_ops.jobs.tune import tune
    from graphbuilder_ops.spec.load import load_spec
    from graphbuilder_ops.store.graph import Graph, open_graph

__all__ = [
    "Graph",
    "GraphBuilderError",
    "Program",
    "build",
    "components",
    "diff",
    "embed",
    "export",
    "gc",
    "history",
    "load",
    "load_spec",
    "open_graph",
    "partition",
    "paths",
    "propagate",
    "rank",
    "recommend",
    "report",
    "rollback",
    "run_program",
    "similar",
    "svd",
    "topics",
    "train",
    "tune",
]

_HOMES = {
    "Graph": "store.graph",
    "Program": "analytics.programs.program",
    "build": "jobs.build",
    "components": "jobs.analyses",
    "diff": "jobs.diff",
    "embed": "jobs.analyses",
    "export": "jobs.export",
    "gc": "jobs.gc",
    "history": "jobs.history",
    "load": "jobs.load",
    "load_spec": "spec.load",
    "open_graph": "store.graph",
    "partition": "jobs.repartition",
    "paths": "jobs.analyses",
    "propagate": "jobs.analyses",
    "rank": "jobs.analyses",
    "recommend": "jobs.analyses",
    "report": "jobs.report",
    "rollback": "jobs.rollback",
    "run_program": "jobs.program",
    "similar": "jobs.similar",
    "svd": "jobs.analyses",
    "topics": "jobs.analyses",
    "train": "jobs.analyses",
    "tune": "jobs.tune",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
