"""The trigger form. Who may trigger a DAG may not write one, so it sets nothing that names code, SQL or a place."""

import re
from collections.abc import Mapping
from typing import Any, get_args

from airflow.sdk import Param

from graphbuilder_engine.errors import GraphBuilderError
from graphbuilder_ops.spec.model import Spec
from graphbuilder_ops.spec.partition import Partition
from graphbuilder_ops.spec.scheduling import MOST_TRIALS, TuningBudget

_POLICIES = "(self_loops|duplicates|dangling|direction)"
_SETTABLE = (
    r"seed|tasks\.size|partition\.(parts|method|loaders|max_task_edges|max_task_vertices|passes)"
    r"|gates\.max_(rejected|skipped|loss|change|created)|gates\.min_(vertices|edges)(\.[^.=]+)?"
    rf"|(transform|edges\.[^.=]+)\.{_POLICIES}|transform\.subgraph\.(min_degree|max_degree|vertex_types|edge_types)"
)
_CHOICES = (
    "seed, tasks.size, partition.*, gates.*, the degree and type limits of transform.subgraph, "
    "and self_loops, duplicates, dangling or direction under transform or edges.TYPE"
)
_UNSET = "as in the spec"  # the form would show an empty choice as "null"
_KEYS = {
    "parts": "partition.parts",
    "method": "partition.method",
    "max_rejected": "gates.max_rejected",
    "max_loss": "gates.max_loss",
}


def trigger_form(spec: Spec) -> dict[str, Param]:
    """A DAG's `params`, for an operator with `use_form=True`. A field that is left empty keeps the spec's value."""
    methods = get_args(Partition.model_fields["method"].annotation)
    return {
        "parts": _field(
            "Partitions",
            "integer",
            f"How many parts the edges are cut into. The spec says {spec.partition.parts}.",
            minimum=1,
            maximum=4096,
        ),
        "method": Param(
            _UNSET,
            title="Partitioning method",
            type="string",
            description=f"How the edges are cut. The spec says {spec.partition.method}.",
            enum=[_UNSET, *methods],
        ),
        "max_rejected": _field(
            "Most unreadable rows",
            "number",
            f"A count, or a share below 1. The spec says {spec.gates.max_rejected:g}.",
            minimum=0,
        ),
        "max_loss": _field(
            "Most loss",
            "number",
            f"The share of the last snapshot that may vanish, from 0 to 1. The spec says {spec.gates.max_loss:g}.",
            minimum=0,
            maximum=1,
        ),
        "set": _field(
            "Other settings",
            "array",
            f"KEY=VALUE, one a line, as for --set. The keys: {_CHOICES}.",
            items={"type": "string"},
        ),
    }


def form_overrides(params: Mapping[str, Any]) -> list[str]:
    overrides = [f"{key}={params[name]}" for name, key in _KEYS.items() if params.get(name) not in (None, _UNSET)]
    overrides += filter(None, (str(line).strip() for line in params.get("set") or []))
    for override in overrides:
        if not re.fullmatch(_SETTABLE, key := override.partition("=")[0].strip()):
            raise GraphBuilderError(f"{key!r} cannot be set when triggering. Change the spec, or set: {_CHOICES}.")
    return overrides


def tuning_form() -> dict[str, Param]:
    """As `trigger_form`, for a TuneOperator."""
    return {
        "trials": _field("Trials", "integer", "The most trials.", minimum=1, maximum=MOST_TRIALS),
        "minutes": _field("Minutes", "number", "About how long all the runs may take.", exclusiveMinimum=0),
        "sample": _field("Sample", "integer", "Trials read only so many rows of each source.", minimum=1),
    }


def form_budget(params: Mapping[str, Any]) -> dict[str, Any]:
    return {name: params[name] for name in TuningBudget.model_fields if params.get(name) is not None}


def _field(title: str, type: str, description: str, **schema: Any) -> Param:
    return Param(None, title=title, type=["null", type], description=description, **schema)
