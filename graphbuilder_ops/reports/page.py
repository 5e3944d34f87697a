"""Which panels a report has, and the page that holds them."""

import shlex
from collections.abc import Callable, Iterator
from functools import partial
from importlib.metadata import EntryPoint, entry_points

from graphbuilder_engine.errors import GraphBuilderError, suggest
from graphbuilder_engine.version import RELEASE
from graphbuilder_ops.registry import ANALYSES
from graphbuilder_ops.reports import accounts, neighbourhood, schema, snapshot
from graphbuilder_ops.reports.drawing import table, templates
from graphbuilder_ops.reports.subject import Panel, Subject
from graphbuilder_ops.spec.user_code import summary
from graphbuilder_ops.store.lookup import graph_title
from graphbuilder_ops.store.results import Result

ENTRY_POINTS = "graphbuilder.panels"


_BEFORE_RESULTS = {"types": schema.types, "hubs": neighbourhood.hubs}
_AFTER_RESULTS: dict[str, Callable[[Subject], list[Panel]]] = {
    "degrees": lambda subject: [snapshot.degrees(subject)],
    "cut": lambda subject: [snapshot.cut(subject)],
    "stages": lambda subject: [snapshot.stages(subject)],
    "reasons": accounts.reasons,
}


def render(subject: Subject, without: list[str]) -> str:
    graph = subject.graph
    values = {
        "manifest": graph.manifest,
        "title": graph_title(graph),
        "snapshot": graph.id,
        "panels": list(_panels(subject, without)),
        "release": RELEASE,
    }
    return templates().get_template("page.html").render(values)


def _panels(subject: Subject, without: list[str]) -> Iterator[Panel]:
    added = sorted(entry_points(group=ENTRY_POINTS), key=lambda entry: entry.name)
    computed = {result.manifest.job for result in subject.results.values()}
    analyses = {name: ANALYSES.load(name) for name in ANALYSES.names() if name in ANALYSES.own or name in computed}
    known = [*_BEFORE_RESULTS, *analyses, *_AFTER_RESULTS, *(entry.name for entry in added)]
    for name in (name for name in without if name not in known):
        raise GraphBuilderError(f"There is no panel {name!r} to leave out. {suggest(name, known)}")
    missing = []
    yield from (draw(subject) for name, draw in _BEFORE_RESULTS.items() if name not in without)
    for name, analysis in ((name, analysis) for name, analysis in analyses.items() if name not in without):
        for result in (result for result in subject.results.values() if result.manifest.job == name):
            if (
                panel := analysis.panel(subject, result)
                if name in ANALYSES.own
                else _added(name, partial(analysis.panel, subject, result))
            ):
                yield _credited(panel, subject, result)
        if analysis.panel_title and name not in computed and subject.graph.manifest.statistics.edges:
            options = analysis.suggested(subject)
            if options is not None:
                missing.append((analysis.panel_title, shlex.join(["graphbuilder", name, "GRAPH", *options])))
    yield from (panel for name, draw in _AFTER_RESULTS.items() if name not in without for panel in draw(subject))
    yield from filter(
        None, (_added(entry.name, partial(_draw, entry, subject)) for entry in added if entry.name not in without)
    )
    if missing:
        note = "To add a panel, run its command with this graph's folder as GRAPH, and make the report again."
        yield Panel("Not computed yet", table(("Panel", "Command"), missing), note)


def _credited(panel: Panel, subject: Subject, result: Result) -> Panel:
    name = f" ({result.manifest.name})" * (result.manifest.name != result.manifest.job)
    origin = f" Computed on snapshot {result.snapshot}." * (result.snapshot != subject.graph.id)
    return panel._replace(title=panel.title + name, note=panel.note + origin)


def _draw(entry: EntryPoint, subject: Subject) -> object:
    return entry.load()(subject)


def _added(name: str, draw: Callable[[], object]) -> Panel | None:
    """The panel of another package."""
    try:
        if not isinstance(panel := draw(), Panel | None):
            raise TypeError(f"it returned a {type(panel).__name__}, not a Panel or None")
    except Exception as error:
        raise GraphBuilderError(
            f"The panel {name!r} failed: {summary(error, __file__)}. Mend it, or leave it out with --without {name}."
        ) from error
    return panel
