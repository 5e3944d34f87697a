"""GraphBuilder's Python interface. Each name loads on first use, so that importing this package costs nothing."""

import pkgutil
from typing import Any

from graphbuilder_engine.errors import GraphBuilderError as GraphBuilderError
from graphbuilder_ops.registry import ANALYSES

_HOMES = {
    "Graph": "store.graph",
    "Program": "analytics.programs.program",
    "applied": "jobs.handoff.applied",
    "build": "jobs.building.build",
    "diff": "jobs.handoff.diff",
    "erase": "jobs.erasing.erase",
    "export": "jobs.handoff.export",
    "gc": "jobs.maintenance.gc",
    "history": "store.history",
    "load": "jobs.handoff.load",
    "load_spec": "spec.load",
    "open_graph": "store.graph",
    "partition": "jobs.maintenance.repartition",
    "recommend_for": "jobs.results.recommend_for",
    "repair": "jobs.maintenance.repair",
    "report": "jobs.results.report",
    "rollback": "jobs.maintenance.rollback",
    "run": "jobs.running.night",
    "run_program": "jobs.results.program",
    "similar": "jobs.results.similar",
    "tune": "jobs.tuning.tune",
    "why": "jobs.building.why",
}
__all__ = sorted({"GraphBuilderError", *_HOMES, *ANALYSES.own})


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return pkgutil.resolve_name(f"{__name__}.{_HOMES[name]}:{name}")
    if not name.startswith("_") and name in ANALYSES:
        return pkgutil.resolve_name(f"{__name__}.jobs.results.analyse:python_call")(name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*__all__, *ANALYSES.names()})
