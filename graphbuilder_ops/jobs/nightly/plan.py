"""The steps that follow a spec's build, and what each waits for. `run` and the Airflow factory both work from it."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from graphbuilder_engine.errors import GraphBuilderError
from graphbuilder_engine.storage import resolve
from graphbuilder_ops.jobs.nightly.schedules import checked_schedule
from graphbuilder_ops.registry import EXPORT_FORMATS
from graphbuilder_ops.spec.base import KeyPath
from graphbuilder_ops.spec.model import Spec


@dataclass(frozen=True)
class Step:
    job: Literal["refresh", "export", "load", "retain"]
    name: str
    """Distinct within a spec. Its DAG is SPEC_NAME."""
    path: KeyPath
    """Its place in the spec."""
    schedule: str | None
    """Without one it follows each new snapshot, and each refresh of what it reads."""
    kind: str = ""
    """The analysis or the format."""
    settings: dict[str, Any] = field(default_factory=dict)
    """As its `Order` takes them, with absolute paths."""
    reads: list[str] = field(default_factory=list)
    """The names of results."""
    makes: str | None = None


def plan(spec: Spec) -> list[Step]:
    """Each step comes after those whose results it reads."""
    return [*_refreshes(spec), *_exports(spec), *_loads(spec), *_retention(spec)]


def _refreshes(spec: Spec) -> Iterator[Step]:
    made: dict[str, str] = {}
    for kind, job in spec.refresh.items():
        if made.setdefault(result := job.name or kind, kind) != kind:
            raise spec.error(("refresh", kind), f"{made[result]} makes the result {result!r} too. Give one a `name`.")
    plain, waiting = [name for name, kind in made.items() if not spec.refresh[kind].reads_all], {}
    for result, kind in made.items():
        job, path = spec.refresh[kind], ("refresh", kind)
        reads = [name for name in plain if name != result and (job.reads_all or name in job.reads())]
        schedule = checked_schedule(spec, path, job.schedule)
        waiting[result] = Step("refresh", f"refresh_{kind}", path, schedule, kind, reads=reads, makes=result)
    while waiting:
        if not (ready := next((name for name, step in waiting.items() if waiting.keys().isdisjoint(step.reads)), None)):
            raise spec.error(("refresh",), f"{' and '.join(waiting)} wait for each other. Let one read no result.")
        yield waiting.pop(ready)


def _exports(spec: Spec) -> Iterator[Step]:
    seen = Counter[str]()
    for index, entry in enumerate(spec.export):
        path, options = ("export", index), entry.model_extra or {}
        try:
            EXPORT_FORMATS.locate(entry.to)
        except GraphBuilderError as error:
            raise spec.error(path, str(error)) from None
        seen[entry.to] += 1
        settings = {"out": entry.out and resolve(entry.out, spec.origin.folder), "options": options}
        name, schedule = _numbered(f"export_{entry.to}", seen[entry.to]), checked_schedule(spec, path, entry.schedule)
        yield Step("export", name, path, schedule, entry.to, settings, result_names(options))


def _loads(spec: Spec) -> Iterator[Step]:
    for index, load in enumerate(spec.load):
        path, settings = ("load", index), load.model_dump(exclude={"schedule"}, exclude_none=True)
        if load.into and "://" not in (place := load.into.removeprefix("ladybug://")):
            settings["into"] = resolve(place, spec.origin.folder)
        schedule = checked_schedule(spec, path, load.schedule)
        yield Step("load", _numbered("load", index + 1), path, schedule, settings=settings, reads=load.results or [])


def _retention(spec: Spec) -> Iterator[Step]:
    if retain := spec.retain:
        schedule = checked_schedule(spec, ("retain",), retain.schedule)
        yield Step("retain", "retain", ("retain",), schedule, settings=retain.model_dump(exclude={"schedule"}))


def _numbered(name: str, number: int) -> str:
    return f"{name}_{number}" if number > 1 else name


def result_names(settings: Mapping[str, Any]) -> list[str]:
    """Those that an export's options or a load's settings name."""
    given = settings.get("results") or []
    return [str(name) for name in given] if isinstance(given, list | tuple) else [str(given)]
