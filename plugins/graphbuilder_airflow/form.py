"""The trigger form. Who may trigger a DAG may not write one, so it sets nothing that names code, SQL or a place.

Every field is text, which the spec's parser reads. Airflow's number box would clamp a value and drop characters.
"""

import re
from collections.abc import Mapping
from itertools import combinations
from typing import Any, NamedTuple, get_args

from airflow.sdk import Context, Param

from graphbuilder_engine.errors import GraphBuilderError, suggest
from graphbuilder_ops.spec.load import load_spec, parsed_overrides, validated
from graphbuilder_ops.spec.model import Spec, limit_text
from graphbuilder_ops.spec.partition import Partition
from graphbuilder_ops.spec.scheduling import MOST_TRIALS, TuningBudget

OTHER_SETTINGS = "Other settings"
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
_FIELDS = {
    "parts": ("Partitions", "partition.parts"),
    "method": ("Partitioning method", "partition.method"),
    "max_rejected": ("Most unreadable rows", "gates.max_rejected"),
    "max_loss": ("Most loss", "gates.max_loss"),
}


class FormError(GraphBuilderError):
    """A mistake in a run's conf. The run keeps that, so clearing a task is no remedy."""


class _Typed(NamedTuple):
    field: str
    key: str
    value: Any


def trigger_form(spec: Spec) -> dict[str, Param]:
    """A DAG's `params`, for an operator with `use_form=True`. A field that is left empty keeps the spec's value."""
    methods, gates = get_args(Partition.model_fields["method"].annotation), spec.gates
    titles = {name: title for name, (title, _) in _FIELDS.items()}
    return {
        "parts": _text(
            titles["parts"], f"How many parts the edges are cut into. The spec says {spec.partition.parts}."
        ),
        "method": Param(
            _UNSET,
            title=titles["method"],
            type="string",
            description=f"How the edges are cut. The spec says {spec.partition.method}.",
            enum=[_UNSET, *methods],
        ),
        "max_rejected": _text(
            titles["max_rejected"], f"A count, or a share such as 0.5%. The spec says {limit_text(gates.max_rejected)}."
        ),
        "max_loss": _text(
            titles["max_loss"],
            f"The share of the last snapshot that may vanish, such as 10%. The spec says {100 * gates.max_loss:g}%.",
        ),
        "set": Param(
            None,
            title=OTHER_SETTINGS,
            type=["null", "array"],
            description=f"KEY=VALUE, one a line. The keys: {_CHOICES}.",
            items={"type": "string"},
        ),
    }


def tuning_form() -> dict[str, Param]:
    """As `trigger_form`, for a TuneOperator."""
    return {
        "trials": _text("Trials", f"The most trials, up to {MOST_TRIALS:,}."),
        "minutes": _text("Minutes", "About how long all the runs may take."),
        "sample": _text("Sample", "Trials read only so many rows of each source."),
    }


def _text(title: str, description: str) -> Param:
    """Without a type, the form shows a text box, and a run's conf may also give a number."""
    return Param("", title=title, description=description)


def require_known_conf(context: Context) -> None:
    known = [*context["dag"].params, *context["task"].params]
    for key, value in (context["dag_run"].conf or {}).items():
        if key not in known:
            remedy = suggest(key, known) if known else "This DAG takes none."
            remedy = f'Write it as {{"set": ["{key}={value}"]}}.' if "set" in known and is_settable(key) else remedy
            raise FormError(f"This run's conf has the unknown key {key!r}. {remedy}")
        if context["params"][key] != value:
            raise FormError(f"Airflow ignores {key!r}, as its `[core] dag_run_conf_overrides_params` is off.")


def is_settable(key: str) -> bool:
    return bool(re.fullmatch(_SETTABLE, key))


def with_form(spec: Spec, params: Mapping[str, Any]) -> Spec:
    typed = [_Typed(title, key, text) for name, (title, key) in _FIELDS.items() if (text := _given(params, name))]
    typed += [_setting(line) for line in map(str.strip, params.get("set") or []) if line]
    for one, other in combinations(sorted(typed, key=lambda setting: setting.key), 2):
        if other.key.startswith(f"{one.key}.") or (one.key == other.key and one.value != other.value):
            raise FormError(
                f'"{one.field}" sets {one.key} to {one.value}, and "{other.field}" sets {other.key} to {other.value}. '
                "Keep one of them."
            )
    try:
        return load_spec(spec, {setting.key: setting.value for setting in typed})
    except GraphBuilderError as error:
        fields = {setting.key: setting.field for setting in typed}
        named = re.sub(r"(?m)^--set(?=: ([^:]+))", lambda at: f'"{fields.get(at[1], OTHER_SETTINGS)}"', str(error))
        raise FormError(named) from None


def form_budget(params: Mapping[str, Any]) -> dict[str, Any]:
    typed = {name: text for name in TuningBudget.model_fields if (text := _given(params, name))}
    try:
        return validated(TuningBudget, typed, "This run's conf").model_dump(exclude_none=True)
    except GraphBuilderError as error:
        raise FormError(str(error)) from None


def _given(params: Mapping[str, Any], name: str) -> str:
    return "" if params.get(name) in (None, _UNSET) else str(params[name]).strip()


def _setting(line: str) -> _Typed:
    key, _, text = map(str.strip, line.partition("="))
    if not (key and text):
        raise FormError(f'"{OTHER_SETTINGS}": write {line!r} as KEY=VALUE, like gates.max_change=100%.')
    if not is_settable(key):
        raise FormError(f"{key!r} cannot be set when triggering. Change the spec, or set: {_CHOICES}.")
    try:
        return _Typed(OTHER_SETTINGS, *parsed_overrides([f"{key}={text}"])[0])
    except GraphBuilderError as error:
        raise FormError(str(error).replace("--set", f'"{OTHER_SETTINGS}":', 1)) from None
