"""GraphBuilder's Python interface. Each name loads on first use, so that importing this package costs nothing."""

import importlib
from typing import TYPE_CHECKING, Any

from graphbuilder_engine.errors import GraphBuilderError

if TYPE_CHECKING:
    from graphbuilder_ops.jobs.build import build
    from graphbuilder_ops.jobs.export import export
    from graphbuilder_ops.jobs.load import load
    from graphbuilder_ops.jobs.results import svd
    from graphbuilder_ops.spec.load import load_spec
    from graphbuilder_ops.store.graph import Graph, open_graph

__all__ = ["Graph", "GraphBuilderError", "build", "export", "load", "load_spec", "open_graph", "svd"]

_HOMES = {
    "Graph": "store.graph",
    "build": "jobs.build",
    "export": "jobs.export",
    "load": "jobs.load",
    "load_spec": "spec.load",
    "open_graph": "store.graph",
    "svd": "jobs.results",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
