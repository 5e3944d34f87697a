"""When a step with its own `schedule` is next due. Times are those that nights are as of, so `--date` sets them."""

import contextlib
from datetime import UTC, datetime

from graphbuilder_engine.storage import DamagedFileError, Location
from graphbuilder_engine.version import digest
from graphbuilder_ops.jobs.handoff.export import exports_folder, last_export
from graphbuilder_ops.jobs.handoff.load import target_of
from graphbuilder_ops.jobs.nightly.plan import Step
from graphbuilder_ops.spec.loading import Load
from graphbuilder_ops.store.entries import is_ahead
from graphbuilder_ops.store.graph import Graph
from graphbuilder_ops.store.holdings import Holding, load_records
from graphbuilder_ops.store.log import Log
from graphbuilder_ops.store.results import Result
from graphbuilder_ops.store.tables import are_whole

SCHEDULED = "scheduled"


def last_done(step: Step, graph: Graph) -> datetime | None:
    """The later of its last night and the time of its last snapshot. None if its output is missing."""
    stamped = []
    with contextlib.suppress(FileNotFoundError, ValueError):
        stamped.append(datetime.fromisoformat(_stamp(step, graph).read().decode()).astimezone(UTC))
    if step.job == "retain" or (step.job == "load" and not stamped):  # a load's record is there before it has ended
        return max(stamped, default=None)
    log, snapshot = Log(graph.root), _snapshot_served(step, graph)
    if snapshot not in log.numbers():
        return None
    times = [log.entry(snapshot).newest.as_of, *stamped]
    return max((time for time in times if not is_ahead(time)), default=None)  # a mistyped date must not hold it up


def record_done(step: Step, graph: Graph, night: datetime) -> None:
    _stamp(step, graph).write(night.isoformat().encode())


def _stamp(step: Step, graph: Graph) -> Location:
    target = step.settings.get("out") or step.settings.get("into") or step.settings.get("connection")
    return graph.root / SCHEDULED / f"{step.job}-{digest([step.kind, step.makes, target])}"


def _snapshot_served(step: Step, graph: Graph) -> int:
    """That of the step's last output, or 0."""
    if step.job == "refresh":
        result = result_of(step, graph)
        return result.snapshot if result else 0
    if step.job == "load":
        return min((holding.snapshot for holding in holdings_of(step, graph)), default=0)
    place = exports_folder(graph, step.settings["out"])
    record = last_export(place, step.kind)
    is_there = record and (record.applied or record.is_whole(place / str(record.snapshot) / step.kind))
    return record.snapshot if record and is_there and record.is_from(graph.root) else 0


def result_of(step: Step, graph: Graph) -> Result | None:
    """A refresh's last result. One that has lost a file counts as missing."""
    with contextlib.suppress(DamagedFileError):
        if (result := graph.find_result(step.makes or "")) and are_whole(result.folder, result.manifest.all_files()):
            return result
    return None


def holdings_of(step: Step, graph: Graph) -> list[Holding]:
    """What the database of a load may hold."""
    target = target_of(Load(**step.settings))
    if "://" not in target and not Location(target).exists():
        return []
    return [record.holding for record in load_records(graph.root).values() if record.target == target]
