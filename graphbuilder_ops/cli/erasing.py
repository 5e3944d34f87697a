"""The command that erases vertices."""

from typing import Annotated

import typer

from graphbuilder_ops.cli import text
from graphbuilder_ops.cli.arguments import EngineOption


def erase(
    graph: Annotated[str, typer.Argument(help="A graph's folder or s3:// URI.")],
    keys: Annotated[list[str], typer.Argument(metavar="KEY...", help="The keys of the vertices.")],
    type: Annotated[str | None, typer.Option(metavar="T", help="Their type, where several have such a key.")] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what would go.")] = False,
    missing_ok: Annotated[bool, typer.Option("--missing-ok", help="Accept keys that the graph never had.")] = False,
    engine: EngineOption = "embedded",
) -> None:
    """Erase vertices for good. They leave every snapshot, result, cache and export, with their edges, and stay out."""
    from graphbuilder_ops.jobs.erasing.erase import erase

    erased = erase(graph, keys, type, engine, dry_run=dry_run, missing_ok=missing_ok)
    rows = [
        *((f"snapshot {id}", f"written again; vertices erased: {count:,}") for id, count in erased.vertices.items()),
        *((f"result {name}", "written again") for name in erased.results),
        *((f"export {uri}", fate) for uri, fate in erased.exports.items()),
        ("caches", "removed"),
    ]
    left = [*erased.out_of_reach, "Any backup, and any report or query result that was saved elsewhere"]
    ending = "Nothing was changed." if dry_run else "Erased. Later builds keep these keys out."
    parts = [
        text.table(("What", "would be" if dry_run else "was"), rows),
        "\n  ".join(["These may still hold a copy, and are out of reach:", *left]),
        ending,
    ]
    text.say("\n\n".join(parts))
