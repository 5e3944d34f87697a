"""What the page asks for, as plain data. Each view takes a snapshot and the address's parameters.

Values that are only shown go as text, since JavaScript would round a long integer.
"""

import json
from typing import Annotated, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field

from graphbuilder_engine.errors import GraphBuilderError
from graphbuilder_ops.explore import finding
from graphbuilder_ops.explore.incidence import Incidence
from graphbuilder_ops.explore.neighbours import edge_pages
from graphbuilder_ops.explore.portrait import captioned, described, plain_rows, portrait
from graphbuilder_ops.explore.vertices import names, result_rows
from graphbuilder_ops.reports.drawing import colour
from graphbuilder_ops.store.graph import Graph, open_graph
from graphbuilder_ops.store.history import history as snapshots
from graphbuilder_ops.store.history import predecessor
from graphbuilder_ops.store.lookup import graph_title
from graphbuilder_ops.store.results import Result
from graphbuilder_ops.store.tables import type_name

PAGE = 20
_LONGEST = 5_000  # characters of a value
_MATCHES, _MOST_IDS, _GROUP_COLOURS = 30, 500, 60
_QUICK_SEARCH, _QUICK_COMPARISON = 1_000_000, 200_000  # vertices, up to which the page does these unasked


def overview(graph: Graph) -> dict[str, Any]:
    manifest, results = graph.manifest, graph.results()
    hubs = manifest.statistics.hubs
    named = captioned(names(graph, np.array([hub.id for hub in hubs], np.int64)))
    return {
        "name": graph_title(graph),
        "snapshot": graph.id,
        "as_of": f"{manifest.as_of:%Y-%m-%d %H:%M}",
        "vertices": manifest.statistics.vertices,
        "edges": manifest.statistics.edges,
        "page": PAGE,
        "matches": _MATCHES,
        "palette": list(map(colour, range(_GROUP_COLOURS))),
        "is_quick_to_search": manifest.statistics.vertices <= _QUICK_SEARCH,
        "is_quick_to_compare": manifest.statistics.vertices <= _QUICK_COMPARISON,
        "vertex_types": [
            {"name": name, "count": kind.count, "properties": _columns(kind.properties)} | {"colour": colour(at)}
            for at, (name, kind) in enumerate(manifest.vertex_types.items())
        ],
        "edge_types": [
            {"name": name, "properties": _columns(kind.properties)}
            | kind.model_dump(include={"count", "directed", "weighted", "endpoints"})
            for name, kind in manifest.edge_types.items()
        ],
        "hubs": [row | {"degree": hub.in_degree + hub.out_degree} for row, hub in zip(named, hubs, strict=True)],
        "results": {name: result.snapshot for name, result in results.items()},
        "colourings": [
            {"result": name, "column": field.name, "is_scale": _is_scale(result, field)}
            for name, result in results.items()
            for field in result.manifest.columns
            if not pa.types.is_nested(field.type)
        ],
        "vectors": [
            {"result": name, "column": field.name}
            for name, result in sorted(results.items(), key=lambda item: item[1].manifest.job != "embed")
            for field in result.manifest.columns
            if pa.types.is_fixed_size_list(field.type)
        ],
    }


def search(graph: Graph, q: str = "", type: str | None = None) -> list[dict[str, Any]]:
    return captioned(finding.search(graph, q, type, _MATCHES))


def vertex(graph: Graph, key: str, type: str | None = None) -> dict[str, Any]:
    found = portrait(graph, finding.find(graph, key, type), PAGE)
    return found | {
        "properties": _shown(found["properties"]),
        "results": {name: _shown(values, is_rounded=True) for name, values in found["results"].items()},
        "edges": _with_shown_edges(found["edges"]),
    }


def edges(
    graph: Graph, key: str, type: str, edge: str, direction: str, page: Annotated[int, Field(ge=0, le=10**6)]
) -> dict[str, Any]:
    """A later page of a vertex's edges of one type and direction."""
    id = finding.find(graph, key, type)["id"][0].as_py()
    for found in edge_pages(graph, id, (page + 1) * PAGE):
        if (found.type, found.direction) == (edge, direction):
            found.edges = found.edges.slice(page * PAGE)
            return _with_shown_edges(described(graph, [found]))[0]
    raise GraphBuilderError(f"{key!r} has no such {edge} edges.")


def similar(graph: Graph, key: str, type: str, result: str, column: str) -> list[dict[str, Any]]:
    """Of its own type, as a film is best compared with films."""
    from graphbuilder_ops.jobs.results.similar import similar

    rows = similar(graph, key, type=type, among=type, result=result, column=column).to_pylist()
    return [captioned(finding.find(graph, row["key"], type))[0] | {"cosine": row["cosine"]} for row in rows]


def between(graph: Graph, ids: str) -> list[dict[str, Any]]:
    """The edges among some vertices, once for each pair and type."""
    wanted, kinds = np.unique(_ids(graph, ids)), graph.manifest.edge_types
    return [
        {"from": pair["src"], "to": pair["dst"], "edge": type, "direction": "out" if kinds[type].directed else "both"}
        for type, rows in Incidence(graph, wanted, "src").edges()
        for pair in rows.filter(pc.field("dst").isin(wanted)).group_by(["src", "dst"]).aggregate([]).to_pylist()
    ]


def colours(graph: Graph, result: str, column: str, ids: str) -> dict[int, Any]:
    """A result's value for each of some vertices."""
    found, vertices = graph.require_result(result), names(graph, _ids(graph, ids))
    if column not in [field.name for field in found.manifest.columns if not pa.types.is_nested(field.type)]:
        raise GraphBuilderError(f"The result {result!r} has no column {column!r} of single values.")
    values = result_rows(graph, found, vertices, [column])
    if not _is_scale(found, values.field(0)):
        values = pa.table({column: pc.cast(values[0], pa.string())})
    return {id: row.get(column) for id, row in zip(vertices["id"].to_pylist(), plain_rows(values), strict=True)}


def history(graph: Graph) -> list[dict[str, Any]]:
    """The newest first. Where a snapshot is loaded stays out, as a database's address is not the graph's data."""
    return [
        {name: value for name, value in snapshot._asdict().items() if name not in ("loaded_into", "committed_at")}
        | {"as_of": f"{snapshot.as_of:%Y-%m-%d %H:%M}"}
        for snapshot in reversed(snapshots(graph))
    ]


def changes(graph: Graph) -> dict[str, Any]:
    """From the snapshot that was the latest before this one."""
    if (before := predecessor(graph)) is None:
        return {"since": None}
    from graphbuilder_ops.jobs.exploring.changes import changes_between

    old = open_graph(f"{graph.root}@{before}")
    return {"since": before} | changes_between(old, graph)


VIEWS = {view.__name__: view for view in (overview, search, vertex, edges, similar, between, colours, history, changes)}


def _ids(graph: Graph, listed: str) -> np.ndarray:
    ids, count = listed.split(","), graph.manifest.statistics.vertices
    if len(ids) > _MOST_IDS or not all(id.isdecimal() and len(id) < 11 and int(id) < count for id in ids):
        raise GraphBuilderError(f"Give up to {_MOST_IDS} ids of this snapshot's vertices, with commas between them.")
    return np.array(list(map(int, ids)))


def _is_scale(result: Result, field: pa.Field) -> bool:
    """Whether its values are amounts, and not the names of groups."""
    return bool(pa.types.is_floating(field.type)) or result.manifest.job in ("cores", "triangles")


def _columns(schema: pa.Schema) -> list[tuple[str, str]]:
    return [(field.name, type_name(field.type)) for field in schema]


def _with_shown_edges(groups: list[dict[str, Any]]) -> list[dict[str, Any]]:
    for row in (row for group in groups for row in group["neighbours"]):
        row["properties"] = _shown(row["properties"])
    return groups


def _shown(values: dict[str, Any], is_rounded: bool = False) -> list[tuple[str, str]]:
    texts = {name: _text(value, is_rounded) for name, value in values.items()}
    return [(name, text if len(text) <= _LONGEST else f"{text[:_LONGEST]}…") for name, text in texts.items()]


def _text(value: Any, is_rounded: bool) -> str:
    if is_rounded and isinstance(value, float):
        return f"{value:.6g}"
    if isinstance(value, list) and not any(isinstance(item, list | dict) for item in value):
        return ", ".join(_text(item, is_rounded) for item in value)
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
