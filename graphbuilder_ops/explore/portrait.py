"""One vertex as plain data, for `graphbuilder vertex` and for the page."""

import base64
import math
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphbuilder_ops.explore.neighbours import NEIGHBOUR, EdgePage, edge_pages
from graphbuilder_ops.explore.vertices import names, placement, properties, result_rows
from graphbuilder_ops.store.graph import Graph
from graphbuilder_ops.store.results import Result


def portrait(graph: Graph, vertex: pa.Table, most: int | None) -> dict[str, Any]:
    """`vertex` is a row of NAMED. `most` limits the neighbours of each edge type and direction."""
    (about,) = captioned(vertex)
    placed = placement(graph, vertex["id"].to_numpy())
    return about | {
        "snapshot": graph.id,
        "in_degree": placed["in_degree"][0].as_py(),
        "out_degree": placed["out_degree"][0].as_py(),
        "properties": plain_rows(properties(graph, about["id"]), 1)[0],
        "results": {
            name: found for name, result in graph.results().items() if (found := _of_result(graph, result, vertex))
        },
        "edges": described(graph, edge_pages(graph, about["id"], most, placed)),
    }


def described(graph: Graph, pages: list[EdgePage]) -> list[dict[str, Any]]:
    ids = np.concatenate([np.empty(0, np.int64), *(page.edges[NEIGHBOUR].to_numpy() for page in pages)])
    ends = iter(captioned(names(graph, ids)))
    return [
        {
            "edge": page.type,
            "direction": page.direction,
            "count": page.count,
            "by_weight": page.by_weight,
            "neighbours": [
                next(ends) | {"weight": edge.pop("weight"), "properties": edge}
                for edge in plain_rows(page.edges.drop_columns(NEIGHBOUR))
            ],
        }
        for page in pages
    ]


def captioned(vertices: pa.Table) -> list[dict[str, Any]]:
    """Rows of NAMED, whose label is called as in a spec."""
    first = ["type", "key", "label"]
    ordered = vertices.select([*first, *(name for name in vertices.column_names if name not in first)])
    return ordered.rename_columns({"label": "caption"}).to_pylist()


def plain_rows(table: pa.Table, rows: int = 0) -> list[dict[str, Any]]:
    """Rows that JSON can carry, without their nulls. A table of no columns cannot tell its `rows`."""
    if not table.num_columns:
        return [{} for _ in range(rows)]
    columns = [_time_texts(column) if _is_time(column.type) else column for column in table.columns]
    return [
        {name: plain(value) for name, value in row.items() if value is not None}
        for row in pa.table(columns, names=table.column_names).to_pylist()
    ]


def plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: plain(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(plain, value))
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    is_finite = isinstance(value, float) and math.isfinite(value)
    return value if is_finite or isinstance(value, str | int | None) else str(value)


def _is_time(type: pa.DataType) -> bool:
    """Python's own types cannot hold them all."""
    return bool(pa.types.is_timestamp(type) or pa.types.is_date(type))


def _time_texts(times: pa.ChunkedArray) -> pa.ChunkedArray:
    """Whole seconds go without their fraction."""
    return pc.replace_substring_regex(times.cast(pa.string()), r"\.0+($|[Z+-])", r"\1")


def _of_result(graph: Graph, result: Result, vertex: pa.Table) -> dict[str, Any]:
    """Vectors are left out: they say nothing to a reader, and they are most of a result's bytes."""
    columns = [field.name for field in result.manifest.columns if not pa.types.is_fixed_size_list(field.type)]
    return plain_rows(result_rows(graph, result, vertex, columns))[0] if columns else {}
