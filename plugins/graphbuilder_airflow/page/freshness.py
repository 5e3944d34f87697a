"""Whether each result, export and load is of the latest snapshot."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from airflow.sdk.exceptions import AirflowException

from graphbuilder_airflow.connections import connection_address
from graphbuilder_airflow.page.catalog import Known, LastRun, Runs
from graphbuilder_engine.errors import GraphBuilderError
from graphbuilder_ops.jobs.handoff.export import exports_folder, last_export
from graphbuilder_ops.jobs.handoff.load import target_of
from graphbuilder_ops.jobs.handoff.records import numbered_folders
from graphbuilder_ops.spec.loading import Load
from graphbuilder_ops.store.graph import Graph
from graphbuilder_ops.store.holdings import LoadRecord, load_records
from graphbuilder_ops.store.results import Result


@dataclass
class Output:
    kind: str
    name: str
    place: str = ""
    snapshot: int | None = None
    """None if it has not been made."""
    results: Mapping[str, int] = field(default_factory=dict)
    """The ids of those that it was made from."""
    method: str = ""
    state: str = "missing"
    why: str = "not made yet"
    last_run: LastRun | None = None


def outputs_of(known: Known, latest: Graph, results: Mapping[str, Result], runs: Runs) -> list[Output]:
    """Those that the spec asks for, and any others that the store knows of."""
    stored, outputs = _Stored(latest, results), dict[tuple[str, str, str], Output]()
    for step in (step for step in known.extra.get("steps", []) if step["job"] != "retain"):
        last = runs.last(dag_id := f"{known.name}_{step['name']}")
        output = stored.of_step(step, last)
        output.last_run = last if last and runs.may_see(dag_id) else None
        outputs[output.kind, output.name, output.place] = output
    for output in stored.all():
        outputs.setdefault((output.kind, output.name, output.place), output)
    for output in (output for output in outputs.values() if output.snapshot):
        renewed = [name for name, id in output.results.items() if name in results and results[name].id != id]
        if output.snapshot != latest.id:
            output.state, output.why = "stale", f"of snapshot {output.snapshot}"
        elif renewed:
            output.state, output.why = "stale", f"has an older {' and '.join(renewed)}"
        else:
            output.state, output.why = "fresh", f"of snapshot {latest.id}"
    return list(outputs.values())


class _Stored:
    def __init__(self, latest: Graph, results: Mapping[str, Result]) -> None:
        self.latest, self.results = latest, results
        # A series of exports keeps such records too.
        self.loads = [record for record in load_records(latest.root).values() if "/SNAPSHOT/" not in record.target]

    def of_step(self, step: dict[str, Any], last: LastRun | None) -> Output:
        if step["job"] == "refresh":
            return self._result(step["makes"])
        if step["job"] == "export":
            return self._export(step["kind"], step["settings"].get("out"))
        try:
            into = step["settings"].get("into") or connection_address(step["settings"]["connection"])
            target = target_of(Load.model_construct(into=into))
        except (AirflowException, GraphBuilderError):
            return Output("load", step["settings"].get("connection", ""), why="its address is not known")
        records = self.loads
        if last and last.has_failed:  # a load's record is there before it has ended
            records = [record for record in records if last.last_success and record.loaded_at <= last.last_success]
        return _load(target, records)

    def all(self) -> Iterator[Output]:
        yield from map(self._result, self.results)
        for newest in list(numbered_folders(exports_folder(self.latest, None)).values())[-1:]:
            exports = (self._export(folder.name, None) for folder, info in newest.children() if not info.is_file)
            yield from (export for export in exports if export.snapshot)
        yield from (_load(record.target, self.loads) for record in self.loads)

    def _result(self, name: str) -> Output:
        if not (result := self.results.get(name)):
            return Output("result", name)
        method = result.summary.get("method") or result.manifest.settings.get("method")
        how = f"{result.manifest.job}, by {method}" if method else result.manifest.job
        return Output("result", name, result.uri, result.snapshot, result.manifest.settings.get("inputs", {}), how)

    def _export(self, to: str, out: str | None) -> Output:
        place, root = exports_folder(self.latest, out), self.latest.root
        record = last_export(place, to)
        if not (record and record.is_from(root)):
            return Output("export", to, place.uri)
        how = f"changes since {record.since}" if record.since else "whole"
        return Output("export", to, (place / str(record.snapshot) / to).uri, record.snapshot, record.results, how)


def _load(target: str, records: list[LoadRecord]) -> Output:
    """While a load is under way, the database may still hold the earlier snapshot."""
    name = target.rpartition("/")[2] if "://" not in target else target.partition("://")[2]
    if not (own := [record for record in records if record.target == target]):
        return Output("load", name, target)
    holding = min(own, key=lambda record: record.loaded_at).holding
    return Output("load", name, target, holding.snapshot, holding.results)
