"""A task's account of its work, for OpenLineage and for Airflow's metrics."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from graphbuilder_ops.spec.model import Spec


class Place(NamedTuple):
    uri: str
    snapshot: int | None = None
    rows: int | None = None
    bytes: int | None = None


@dataclass
class Account:
    sources_of: Spec | None = None
    """The spec whose sources it read, with the run's date filled in."""
    inputs: list[Place] = field(default_factory=list)
    outputs: list[Place] = field(default_factory=list)
    counts: dict[str, float] = field(default_factory=dict)


def send_counts(counts: Mapping[str, float], dag_id: str, task_id: str) -> None:
    """Plain StatsD has no tags. So each count also goes under a name with the task in it, as Airflow's own do."""
    from airflow.sdk.observability.stats import Stats, normalize_name_for_stats

    task = normalize_name_for_stats(f"{dag_id}.{task_id}", log_warning=False)
    for name, value in counts.items():
        Stats.gauge(f"graphbuilder.{name}", value, tags={"dag_id": dag_id, "task_id": task_id})
        Stats.gauge(f"graphbuilder.{task}.{name}", value)
