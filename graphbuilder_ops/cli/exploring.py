"""The commands that look inside a graph."""

import contextlib
import json
import os
import sys
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from graphbuilder_ops.cli import text
from graphbuilder_ops.cli.arguments import AsJson, GraphArgument

if TYPE_CHECKING:
    import pyarrow as pa

_NEIGHBOURS, _ROWS, _WIDEST = 20, 100, 80
_ARROWS = {"out": "->", "in": "<-", "both": "--"}


def vertex(
    graph: GraphArgument,
    key: Annotated[str, typer.Argument(help="The vertex's key, or its name.")],
    type: Annotated[str | None, typer.Option(help="The vertex's type, if several have its key.")] = None,
    hops: Annotated[int, typer.Option(metavar="N", min=1, help="Also list what is up to N edges away.")] = 1,
    limit: Annotated[
        int | None,
        typer.Option(metavar="N", min=0, help=f"The length of each list; 0 for all. {_NEIGHBOURS}, or all in JSON."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Show one vertex with its properties, results and neighbours."""
    import pyarrow.compute as pc

    from graphbuilder_ops.explore.finding import find
    from graphbuilder_ops.explore.neighbours import within
    from graphbuilder_ops.explore.portrait import portrait
    from graphbuilder_ops.store.graph import open_graph

    snapshot, most = open_graph(graph), (_NEIGHBOURS if limit is None and not as_json else limit) or None
    found = portrait(snapshot, find(snapshot, key, type), most)
    found["farther"] = []
    if hops > 1:
        reached = within(snapshot, found["id"], hops)
        for distance in reached["hops"].unique().to_pylist()[1:]:
            own = reached.filter(pc.field("hops") == distance).drop_columns("hops")
            found["farther"].append({"hops": distance, "count": len(own), "vertices": own[:most].to_pylist()})
    text.say(json.dumps(found, indent=1) if as_json else _vertex_report(found))


def sql(
    graph: GraphArgument,
    query: Annotated[str, typer.Argument(help="A SELECT in DuckDB's SQL. Each type is a view.")],
    out: Annotated[
        str | None, typer.Option(metavar="FILE", help="Write all rows to a .parquet, .csv or .xlsx file.")
    ] = None,
) -> None:
    """Ask a snapshot anything in SQL, where it is. It cannot change the graph."""
    import pyarrow as pa

    from graphbuilder_ops.explore.sql import answer
    from graphbuilder_ops.store.graph import open_graph

    if out is not None:
        from graphbuilder_ops.explore.saving import save

        file, count = save(open_graph(graph), query, out)
        return text.say(f"Wrote {_counted(count, 'row')} to {file}")
    with answer(open_graph(graph), query) as batches:
        first, count = [], 0
        for batch in batches:
            first += [batch[: _ROWS - count]] if count < _ROWS else []
            count += len(batch)
        shown = _rows_table(pa.Table.from_batches(first, batches.schema))
    rest = f"The first {_ROWS} of {count:,} rows. --out FILE writes them all." if count > _ROWS else ""
    return text.say("\n".join(filter(None, [shown, rest])))


def explore(
    graph: GraphArgument,
    port: Annotated[int, typer.Option(metavar="N", min=0, max=65535, help="A free one by default.")] = 0,
    browser: Annotated[bool, typer.Option(help="Open the page, if this is a terminal on a desktop.")] = True,
) -> None:
    """Open a local page to search the graph and walk through it."""
    from graphbuilder_ops.explore.finding import load_hashing
    from graphbuilder_ops.jobs.exploring.server import PageServer
    from graphbuilder_ops.store.graph import is_pinned, open_graph

    snapshot = open_graph(graph)
    load_hashing(snapshot)
    with PageServer(snapshot.uri if is_pinned(graph) else snapshot.root.uri, port) as server:
        text.say(f"Exploring {snapshot.uri} at\n  {server.url}\nOnly this machine can reach it. Ctrl-C stops it.")
        opens = browser and sys.stdout.isatty() and _has_desktop()
        with _in_browser(server.url) if opens else contextlib.nullcontext(), contextlib.suppress(KeyboardInterrupt):
            server.serve_forever()


def _has_desktop() -> bool:
    """Without one, a text browser would take the terminal, and could not run the page."""
    return sys.platform != "linux" or bool(os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY"))


@contextlib.contextmanager
def _in_browser(url: str) -> Iterator[None]:
    """Through a private file, since other users can read a command's arguments."""
    import tempfile
    import webbrowser

    with tempfile.NamedTemporaryFile("w", prefix="graphbuilder-", suffix=".html") as file:
        print(f'<meta http-equiv="refresh" content="0; url={url}">', file=file, flush=True)
        threading.Thread(target=webbrowser.open, args=(Path(file.name).as_uri(),), daemon=True).start()
        yield


def _vertex_report(found: dict[str, Any]) -> str:
    degrees = f"{_counted(found['in_degree'] + found['out_degree'], 'edge')} in snapshot {found['snapshot']}"
    values = list(found["properties"].items())
    results = [
        (name if len(columns) == 1 and name == column else f"{name}: {column}", value)
        for name, columns in found["results"].items()
        for column, value in columns.items()
    ]
    parts = [
        f"{_cell(found['type'])} {_cell(found['key'], None)}"
        + f": {_cell(found['caption'], None)}" * (found["caption"] != found["key"])
        + f"\nuid {found['uid']}, {degrees}",
        text.table(("Property", "value"), [(_cell(name), _cell(value, 400)) for name, value in values]),
        text.table(("Result", "value"), [(_cell(name), _cell(value, 400)) for name, value in results]),
    ]
    for group in found["edges"]:
        title = f"{_ARROWS[group['direction']]} {_cell(group['edge'])}: {_counted(group['count'], 'edge')}"
        parts.append(
            _listing(title, group["neighbours"], group["count"], "heaviest" if group["by_weight"] else "first")
        )
    for group in found["farther"]:
        title = f"{group['hops']} hops away: {group['count']:,} {'vertex' if group['count'] == 1 else 'vertices'}"
        parts.append(_listing(title, group["vertices"], group["count"], "first"))
    return "\n\n".join(filter(None, parts))


def _listing(title: str, rows: list[dict[str, Any]], count: int, which: str) -> str:
    columns = {"type": [row["type"] for row in rows], "key": [row["key"] for row in rows]}
    if any(row["caption"] != row["key"] for row in rows):
        columns["caption"] = [row["caption"] for row in rows]
    if any(row.get("weight", 1) != 1 for row in rows):
        columns["weight"] = [row["weight"] for row in rows]
    own = [row.get("properties", {}) for row in rows]
    names = list(dict.fromkeys(name for values in own for name in values))
    cells = zip(*columns.values(), *([values.get(name) for values in own] for name in names), strict=True)
    lines = text.table(
        [*columns, *("edge key" if name == "key" else _cell(name) for name in names)],
        [list(map(_cell, row)) for row in cells],
    ).split("\n")
    more = f"; these are the {which} {len(rows):,}, and --limit 0 lists all" * (len(rows) < count)
    return "\n  ".join([title + more, *lines])


def _rows_table(rows: "pa.Table") -> str:
    from graphbuilder_ops.explore.portrait import plain_rows

    numbered = plain_rows(rows.rename_columns(list(map(str, range(rows.num_columns)))))
    cells = [[_cell(row.get(str(at), "NULL"), None) for at in range(rows.num_columns)] for row in numbered]
    header = list(map(_cell, rows.column_names))
    return text.table(header, cells) or f"{'  '.join(header)}\nNo rows."


def _cell(value: Any, widest: int | None = _WIDEST) -> str:
    """On one line, with control characters spelt out."""
    shown = "" if value is None else value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    shown = text.printable(shown).replace("\n", "\\n")
    return shown if widest is None or len(shown) <= widest else f"{shown[: widest - 3]}..."


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
