"""The `why` command."""

import json
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer

from graphbuilder_ops.cli import text
from graphbuilder_ops.cli.arguments import AsJson, EngineOption, GraphArgument

if TYPE_CHECKING:
    from graphbuilder_ops.jobs.building.why import Explanation
    from graphbuilder_ops.stages.extract.tracing import TracedRow

_MEMBERS = 20


def why(
    graph: GraphArgument,
    key: Annotated[str, typer.Argument(help="A vertex's key.")],
    target_key: Annotated[str | None, typer.Argument(help="Another's, to ask about the edges between them.")] = None,
    type: Annotated[str | None, typer.Option(help="The type of KEY, if several have it.")] = None,
    limit: Annotated[int, typer.Option(metavar="N", min=1, help="The most rows of each sort to list.")] = 20,
    engine: EngineOption = "embedded",
    as_json: AsJson = False,
) -> None:
    """Name the files and lines behind a vertex or an edge. If they were left out, it says why."""
    from graphbuilder_ops.jobs.building.why import why

    answer = why(graph, key, target_key, type=type, limit=limit, engine=engine)
    keys = [own for own in (key, target_key) if own is not None]
    text.say(json.dumps(asdict(answer), indent=1) if as_json else report(answer, keys))


def report(answer: "Explanation", keys: list[str]) -> str:
    found = []
    for vertex in answer.vertices:
        members = ", ".join(map(repr, vertex.members[:_MEMBERS])) + ", ..." * (len(vertex.members) > _MEMBERS)
        resolved = f" It is resolved from {len(vertex.members):,} members: {members}." * (len(vertex.members) > 1)
        found.append(f"{vertex.type} {vertex.key!r} is in the graph.{resolved}")
    known = {member for vertex in answer.vertices for member in vertex.members}
    found += [f"No vertex has the key {key!r}." for key in keys if key not in known]
    found += [f"The graph has {edge.source_key!r} -[{edge.type}]-> {edge.target_key!r}." for edge in answer.edges]
    found += ["No edge joins them."] * (len(keys) > 1 and not answer.edges)
    parts = ["\n".join(found)]
    for title, is_left_out in (("From", False), ("Left out", True)):
        if rows := [row for row in answer.rows if bool(row.left_out) == is_left_out]:
            parts.append("\n  ".join([title, *map(_line, rows)]))
    if not answer.rows:
        read = "that was read" if answer.notes else "of the input"
        parts.append(f"No row {read} names {'both' if len(keys) > 1 else 'it'}.")
    more = [f"{answer.more:,} more rows are not listed. Raise --limit for them."] * bool(answer.more)
    return "\n\n".join(filter(None, [*parts, "\n".join([*more, *answer.notes])]))


def _line(row: "TracedRow") -> str:
    ends = [f"{type or ''} {key!r}".lstrip() for type, key in row.ends]
    if row.kind == "edge":
        what = f" -[{row.type}]-> ".join(ends) if len(ends) > 1 else f"{row.type} edge of {ends[0]}"
    else:
        what = f"{row.kind} {' and '.join(ends)}" if ends else "unreadable"
    return f"{row.file}:{row.place}  {what}" + (f": {row.left_out}" if row.left_out else "")
