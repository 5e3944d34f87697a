"""The page's answers to requests, for any web server. Whoever calls this has checked the user."""

import importlib.util
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import ValidationError, validate_call

from graphbuilder_engine.errors import GraphBuilderError
from graphbuilder_ops.jobs.exploring.views import VIEWS
from graphbuilder_ops.store.graph import open_graph

# The drawing library writes style sheets. Scripts, and requests of any kind, are only for the page's own server.
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self' 'unsafe-inline'; connect-src 'self'; img-src data:; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'self'"
)
_OWN = Path(__file__).with_name("page")
_KINDS = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".json": "application/json"}


class Reply(NamedTuple):
    status: int
    body: bytes
    ending: str = ".json"

    @property
    def headers(self) -> dict[str, str]:
        return {
            "Content-Type": f"{_KINDS[self.ending]}; charset=utf-8",
            "Content-Security-Policy": _POLICY,
            "Cache-Control": "no-store",
            "Referrer-Policy": "no-referrer",
            "X-Content-Type-Options": "nosniff",
        }


def refusal(status: int, message: str) -> Reply:
    return Reply(status, json.dumps({"error": message}).encode())


def is_data(path: str) -> bool:
    """Every other path is a part of the program, and the same for all graphs."""
    return path.startswith("api/")


def reply(graph: str, path: str, parameters: Mapping[str, str]) -> Reply:
    """`path` starts at the page's own address. The graph is opened anew each time, so that what is gone stays gone."""
    if not is_data(path):
        file = _files().get(path or "index.html")
        return Reply(200, file.read_bytes(), file.suffix) if file else refusal(404, "There is no such page.")
    if not (view := VIEWS.get(path.removeprefix("api/"))):
        return refusal(404, "There is no such view.")
    given: dict[str, Any] = dict(parameters)
    try:
        snapshot = open_graph(graph)
        if (wanted := given.pop("snapshot", None)) and wanted != str(snapshot.id):
            if not (wanted.isascii() and wanted.isdigit() and len(wanted) < 11):
                return refusal(400, f"{wanted!r} is not the number of a snapshot.")
            snapshot = open_graph(f"{snapshot.root}@{wanted}")
        found = validate_call(config={"arbitrary_types_allowed": True})(view)(snapshot, **given)
    except ValidationError as error:
        return refusal(400, "; ".join(f"{problem['loc'][0]}: {problem['msg']}" for problem in error.errors()))
    except (GraphBuilderError, OSError) as error:
        return refusal(400 if isinstance(error, GraphBuilderError) else 502, str(error))
    return Reply(200, json.dumps(found, allow_nan=False).encode())


def _files() -> dict[str, Path]:
    """pyvis ships vis-network. It is not imported, as that would load IPython."""
    package = importlib.util.find_spec("pyvis")
    library = (
        max(Path(package.origin).parent.glob("lib/vis-*/vis-network.min.js")) if package and package.origin else None
    )
    return {file.name: file for file in (*_OWN.iterdir(), library) if file}
