"""Which panels a report has, and the page that holds them."""

from collections.abc import Callable, Iterator
from importlib.metadata import EntryPoint, entry_points

from graphbuilder_engine.errors import GraphBuilderError, suggest
from graphbuilder_engine.version import RELEASE
from graphbuilder_ops.reports import embeddings, neighbourhood, results, snapshot
from graphbuilder_ops.reports.drawing import table, templates
from graphbuilder_ops.reports.subject import Panel, Subject
from graphbuilder_ops.store.results import Result

ENTRY_POINTS = "graphbuilder.panels"
_OF_SNAPSHOT: dict[str, Callable[[Subject], Panel]] = {
    "stages": snapshot.stages,
    "types": snapshot.types,
    "degrees": snapshot.degrees,
    "cut": snapshot.cut,
    "hubs": neighbourhood.hubs,
}
# For each job: its panel, what that shows, and the options that its command needs.
_OF_RESULT: dict[str, tuple[Callable[[Subject, Result], Panel], str, str]] = {
    "embed": (embeddings.vector_map, "A map of the embeddings", ""),
    "rank": (results.rank, "Top-ranked vertices", ""),
    "svd": (results.singular_values, "Singular values", " --rank 20"),
    "components": (results.components, "Connected components", ""),
    "recommend": (results.recommendations, "Recommendations, for a user-item graph", ""),
    "topics": (results.topics, "Word clouds, for a document-word graph", " --topics 20"),
}


def render(subject: Subject) -> str:
    graph = subject.graph
    values = {"manifest": graph.manifest, "snapshot": graph.id, "panels": list(_panels(subject)), "release": RELEASE}
    return templates.get_template("page.html").render(values)


def _panels(subject: Subject) -> Iterator[Panel]:
    added, without = sorted(entry_points(group=ENTRY_POINTS), key=lambda it: it.name), subject.settings.without or []
    known = [*_OF_SNAPSHOT, *_OF_RESULT, *(entry.name for entry in added)]
    for name in without:
        if name not in known:
            raise GraphBuilderError(f"There is no panel {name!r} to leave out. {suggest(name, known)}")
    yield from (make(subject) for name, make in _OF_SNAPSHOT.items() if name not in without)
    missing = []
    for job, (draw, what, options) in _OF_RESULT.items():
        if job not in without:
            found = [result for result in subject.results.values() if result.manifest.job == job]
            yield from (_credited(draw(subject, result), subject, result) for result in found)
            missing += [] if found else [(what, f"graphbuilder {job} GRAPH{options}")]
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
