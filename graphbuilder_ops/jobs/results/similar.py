"""The vertices whose vectors are nearest to a vertex's, or to a given one. It starts no engine."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphbuilder_engine.errors import GraphBuilderError, suggest
from graphbuilder_ops.explore.finding import find
from graphbuilder_ops.jobs.results.vectors import VectorFiles, require_top
from graphbuilder_ops.store import tables
from graphbuilder_ops.store.graph import Graph, GraphLike, open_graph
from graphbuilder_ops.store.lookup import vertex_files


def similar(
    graph: GraphLike,
    key: str | int | None = None,
    top: int = 10,
    *,
    vector: Any = None,
    type: str | None = None,
    among: str | Iterable[str] | None = None,
    result: str | None = None,
    column: str | None = None,
    property: str | None = None,
) -> pa.Table:
    """type, key, cosine and caption of the `top` nearest other vertices, the nearest first. The search is exact.

    Give a vertex's `key` or name, with its `type` if several types have that, or else a `vector`. `among` names the
    types to search. The vectors are a `result`'s or a vertex `property`: by default embed's, or the only such property.
    """
    snapshot, top = open_graph(graph), require_top(top)
    if (key is None) == (vector is None) or (type and key is None):
        raise GraphBuilderError("Give a vertex's key and perhaps its type, or else a vector.")
    if property and (result or column):
        raise GraphBuilderError("The vectors are a property's or a result's. Leave out `result` and `column`.")
    if not (property or result or column or snapshot.find_result("embed")):
        property = names[0] if len(names := _vector_properties(snapshot)) == 1 else None
        if len(names) > 1:
            raise GraphBuilderError(f"The graph has the vectors {', '.join(names)}. Choose one with --property.")
    found = None if property else snapshot.require_result(result or "embed")
    vectors = VectorFiles.of_result(found, column) if found else _of_property(snapshot, property or "")
    uids = np.empty(0, np.int64) if key is None else find(snapshot, key, type)["uid"].to_numpy()
    query = _checked(vector, vectors.width) if key is None else vectors.rows(uids)[0]
    if not query.any():
        if found and not vectors.knows(uids[0]):
            raise GraphBuilderError(
                f"{key!r} is newer than the result {found.manifest.name!r}. Run {found.manifest.job} again."
            )
        where = found.manifest.name if found else property
        cause = ", as none of its edges was used" * bool(found and found.manifest.job == "embed")
        raise GraphBuilderError(f"{key!r} has no vector in {where!r}, or only zeros{cause}.")

    def cosines(rows: np.ndarray) -> np.ndarray:
        lengths = np.sqrt(np.einsum("ij,ij->i", rows, rows, dtype=np.float64)) * np.linalg.norm(query)
        return (np.einsum("ij,j->i", rows, query, dtype=np.float64) / lengths).clip(-1, 1)

    return vectors.best(vertex_files(snapshot, among or None), uids, cosines, top, "cosine")


def _holds_vectors(kind: pa.DataType) -> bool:
    return pa.types.is_fixed_size_list(kind) or (pa.types.is_list(kind) and pa.types.is_floating(kind.value_type))


def _vector_properties(graph: Graph) -> list[str]:
    kinds = graph.manifest.vertex_types.values()
    return sorted({field.name for kind in kinds for field in kind.properties if _holds_vectors(field.type)})


def _of_property(graph: Graph, name: str) -> VectorFiles:
    if name not in (names := _vector_properties(graph)):
        remedy = suggest(name, names) if names else "Give it a type like vector(384) in the spec."
        raise GraphBuilderError(f"No vertex has a vector property {name!r}. {remedy}")
    files = [
        file.location
        for file in vertex_files(graph)
        if name in file.properties.names and _holds_vectors(file.properties.field(name).type)
    ]
    for file in files:
        if width := pc.max(pc.list_value_length(tables.read_parquet(file, [name])[0])).as_py():
            return VectorFiles(files, name, width)
    raise GraphBuilderError(f"The property {name!r} is empty for every vertex. Choose another.")


def _checked(vector: Any, width: int) -> np.ndarray:
    try:
        query = np.asarray(vector, np.float64).ravel()
    except (TypeError, ValueError):
        raise GraphBuilderError(f"The vector holds something other than numbers. Give {width:,} numbers.") from None
    if len(query) != width:
        raise GraphBuilderError(f"The vector has {len(query):,} numbers, and the stored ones have {width:,}.")
    if not (np.isfinite(query).all() and query.any()):
        raise GraphBuilderError("The vector has no direction. Give finite numbers that are not all 0.")
    return query / np.abs(query).max()
