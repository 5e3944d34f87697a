"""Which panels a report has, and the page that holds them."""

from collections.abc import Callable, Iterator
from importlib.metadata import EntryPoint, entry_points
from typing import NamedTuple

from graphbuilder_engine.errors import GraphBuilderError, suggest
from graphbuilder_engine.version import RELEASE
from graphbuilder_ops.reports import embeddings, neighbourhood, results, snapshot
from graphbuilder_ops.reports.drawing import table, templates
from graphbuilder_ops.reports.subject import Panel, Subject
from graphbuilder_ops.store.results import Result

ENTRY_POINTS = "graphbuilder.panels"


class _OfResult(NamedTuple):
    """A panel for each result of the job that it is named after."""

    draw: Callable[[Subject, Result], Panel]
    shows: str
    options: str = ""
    """What the job's command needs."""


_PANELS: dict[str, Callable[[Subject], Panel | None] | _OfResult] = {
    "hubs": neighbourhood.hubs,
    "embed": _OfResult(embeddings.vector_map, "Map of the embeddings"),
    "degrees": snapshot.degrees,
    "cut": snapshot.cut,
    "topics": _OfResult(results.topics, "Word clouds (documents, words)", " --topics 20"),
    "svd": _OfResult(results.singular_values, "Singular values", " --rank 20"),
    "stages": snapshot.stages,
    "reasons": snapshot.reasons,
    "types": snapshot.types,
    "rank": _OfResult(results.rank, "Top-ranked vertices"),
    "components": _OfResult(results.components, "Components"),
    "recommend": _OfResult(results.recommendations, "Recommendations (users, items)"),
}


def render(subject: Subject) -> str:
    graph = subject.graph
    values = {"manifest": graph.manifest, "snapshot": graph.id, "panels": list(_panels(subject)), "release": RELEASE}
    return templates.get_template("page.html").render(values)


def _panels(subject: Subject) -> Iterator[Panel]:
    added, without = sorted(entry_points(group=ENTRY_POINTS), key=lambda it: it.name), subject.settings.without or []
    known = [*_PANELS, *(entry.name for entry in added)]
    for name in without:
        if name not in known:
            raise GraphBuilderError(f"There is no panel {name!r} to leave out. {suggest(name, known)}")
    missing = []
    for name in (name for name in _PANELS if name not in without):
        if isinstance(own := _PANELS[name], _OfResult):
            found = [result for result in subject.results.values() if result.manifest.job == name]
            yield from (_credited(own.draw(subject, result), subject, result) for result in found)
            missing += [] if found else [(own.shows, f"graphbuilder {name} GRAPH{own.options}")]
        elif panel := own(subject):
            yield panel
    yield from filter(None, (_added(entry, subject) for entry in added if entry.name not in without))
    if missing and subject.graph.manifest.statistics.edges:
        note = "Run a command, and then graphbuilder report GRAPH again."
        yield Panel("Not computed yet", table(("Panel", "Command"), missing), note)


def _credited(panel: Panel, subject: Subject, result: Result) -> Panel:
    name = f" ({result.manifest.name})" * (result.manifest.name != result.manifest.job)
    origin = f" Computed on snapshot {result.snapshot}." * (result.snapshot != subject.graph.id)
    return panel._replace(title=panel.title + name, note=panel.note + origin)


def _added(entry: EntryPoint, subject: Subject) -> Panel | None:
    try:
        if not isinstance(panel := entry.load()(subject), Panel | None):
            raise TypeError(f"it returned a {type(panel).__name__}, not a Panel or None")
    except Exception as error:
        raise GraphBuilderError(
            f"The panel {entry.name!r} ({entry.value}) failed: {type(error).__name__}: {error}. "
            f"Mend it, or leave it out with --without {entry.name}."
        ) from error
    return panel
