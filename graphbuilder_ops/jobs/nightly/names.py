"""The names under `refresh`, `export` and `load`, checked against a graph's types before any of them runs."""

import contextlib
from collections.abc import Collection
from typing import Any

from graphbuilder_engine.errors import GraphBuilderError, suggest
from graphbuilder_ops.exports.formats import spec_exports
from graphbuilder_ops.jobs.nightly.plan import Step, plan
from graphbuilder_ops.jobs.nightly.schedules import checked_schedule
from graphbuilder_ops.spec.base import KeyPath
from graphbuilder_ops.spec.model import Spec, stated
from graphbuilder_ops.spec.refresh import UNWEIGHTED
from graphbuilder_ops.store.graph import open_graph
from graphbuilder_ops.store.log import Log
from graphbuilder_ops.store.manifest import Manifest
from graphbuilder_ops.tables.arrays import numeric_names


def require_known_names(spec: Spec, manifest: Manifest) -> None:
    """`manifest` may be of a sample, which need not show every edge type that comes from a column."""
    checked_schedule(spec, (), spec.schedule)
    steps, formats = plan(spec), spec_exports(spec)
    results = {step.makes for step in steps if step.makes}
    read = {
        *(name for step in steps for name in step.reads),
        *(n for job in spec.refresh.values() for n in job.reads()),
    }
    if read - results:
        results |= _stored_results(spec)
    properties = {name for kind in manifest.vertex_types.values() for name in kind.properties.names}
    for step in steps:
        for name in step.reads if step.job != "refresh" else []:
            _require(spec, (*step.path, "results"), name, results, "result", " To make one, add it under `refresh`.")
        if step.job == "refresh":
            _check_refresh(spec, step, manifest, properties, results)
        elif step.job == "export":
            options = formats[int(step.path[1])].model_dump()
            for setting in ("label", "features"):
                for name in (name for name in _listed(options.get(setting)) if not _is_from(name, step.reads)):
                    _require(spec, (*step.path, setting), name, properties, "vertex property")


def _check_refresh(spec: Spec, step: Step, manifest: Manifest, properties: set[str], results: set[str]) -> None:
    job, kinds = spec.refresh[step.kind], manifest.edge_types
    from_data = any(stated(mappings, "type") for mappings in spec.edges.values())
    if not (from_data and manifest.stages["extract"].notes.sampled_sources):
        for name in job.edges or []:
            _require(spec, (*step.path, "edges"), name, kinds, "edge type")
    chosen = [kind for name, kind in kinds.items() if name in (job.edges or kinds)]
    if chosen:
        weights = {"weight", UNWEIGHTED, *(name for kind in chosen for name in numeric_names(kind.properties))}
        _require(spec, (*step.path, "weight"), job.weight, weights, "numeric edge property")
    known: dict[str, tuple[Collection[str], str]] = {
        "label": (properties, "vertex property"),
        "restart": (properties, "vertex property"),
        "features": (properties | results, "vertex property or result"),
        "model": (results, "result"),
        "source_type": (manifest.vertex_types, "vertex type"),
    }
    if type(job).__module__.startswith("graphbuilder_ops."):  # another package's settings may mean anything
        for setting, (choices, what) in known.items():
            for name in _listed(getattr(job, setting, None)):
                _require(spec, (*step.path, setting), name, choices, what)


def _stored_results(spec: Spec) -> set[str]:
    with contextlib.suppress(GraphBuilderError):
        graph = open_graph(spec.graph_uri())
        return set(Log(graph.root).results(graph.id))
    return set()


def _is_from(column: str, results: list[str]) -> bool:
    return any(column == result or column.startswith(f"{result}_") for result in results)


def _listed(given: Any) -> list[str]:
    return [given] if isinstance(given, str) else given if isinstance(given, list) else []


def _require(spec: Spec, path: KeyPath, name: str, choices: Collection[str], what: str, more: str = "") -> None:
    if name not in choices:
        raise spec.error(path, f"there is no {what} {name!r}. {suggest(name, sorted(choices))}{more}")
