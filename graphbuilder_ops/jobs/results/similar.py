"""The vertices whose vectors are nearest to one vertex's. It streams the result's files, and starts no engine."""

from collections.abc import Iterable
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphbuilder_engine.base import in_threads, usable_cores
from graphbuilder_engine.errors import GraphBuilderError
from graphbuilder_engine.storage import Location
from graphbuilder_ops.store import tables
from graphbuilder_ops.store.graph import Graph, GraphLike, open_graph
from graphbuilder_ops.store.lookup import find_keys, vertex_files

_each = partial(in_threads, threads=min(usable_cores(), 8))  # each thread holds a file
_SCHEMA = pa.schema({"type": pa.string(), "key": pa.string(), "cosine": pa.float64()})


def similar(
    graph: GraphLike,
    key: str | int,
    top: int = 10,
    *,
    type: str | None = None,
    among: str | Iterable[str] | None = None,
    result: str = "embed",
    column: str | None = None,
) -> pa.Table:
    """type, key and cosine of the `top` nearest other vertices, the nearest first. The search is exact.

    `type` is the vertex's, if several types have its key. `among` names the types to search; all by default.
    """
    snapshot = open_graph(graph)
    found, searched = snapshot.require_result(result), vertex_files(snapshot, among or None)
    column = found.vector_column(column)
    if not isinstance(top, int) or top < 1:
        raise GraphBuilderError(f"top is {top!r}. Give a whole number from 1 up.")
    files, uid = [found.folder / file.path for file in found.manifest.files], _uid(snapshot, str(key), type)
    own = _vector(files, column, uid)
    if own is None:
        raise GraphBuilderError(f"{key!r} is newer than the result {result!r}. Run {found.manifest.job} again.")
    if not own.any():
        raise GraphBuilderError(f"{key!r} has no vector in {result!r} but zeros, as none of its edges was used.")
    # Vertices that have left the graph, or are of other types, must not take a place.
    wanted = np.sort(np.concatenate([np.array([uid]), *(_uids(file.location) for file in searched)]))

    def nearest(file: Location) -> pa.Table:
        table = tables.read_parquet(file, ["uid", column])
        table = table.filter(table[column].is_valid()) if table[column].null_count else table
        uids, rows = table["uid"].to_numpy(), _rows(table[column])
        lengths = np.sqrt(np.einsum("ij,ij->i", rows, rows, dtype=np.float64)) * np.linalg.norm(own)
        keep = (wanted.take(np.searchsorted(wanted, uids), mode="clip") == uids) & (uids != uid) & (lengths > 0)
        cosines = np.einsum("ij,j->i", rows, own, dtype=np.float64)[keep] / lengths[keep]
        return _best(pa.table({"uid": uids[keep], "cosine": cosines.clip(-1, 1)}), top)

    best = _best(pa.concat_tables(_each(files, nearest)), top)

    if not len(best):
        return _SCHEMA.empty_table()
    names = pa.concat_tables(_each(searched, lambda file: file.named(best["uid"].to_numpy(), "uid")))
    names = names.take(pc.index_in(best["uid"], names["uid"]))
    return pa.table([names["type"], names["key"], best["cosine"]], schema=_SCHEMA)


def _uid(graph: Graph, key: str, type: str | None) -> int:
    found = find_keys(vertex_files(graph, type), [key.encode(errors="replace").decode()], _each)
    if not len(found):
        raise GraphBuilderError(
            f"{graph.uri} has no {f'{type} ' if type else ''}vertex {key!r}. Keys must match exactly."
        )
    if len(found) > 1:
        raise GraphBuilderError(
            f"The key {key!r} is in the types {', '.join(found['type'].to_pylist())}. Choose one with --type."
        )
    return found["uid"][0].as_py()


def _vector(files: list[Location], column: str, uid: int) -> np.ndarray | None:
    for file in files:
        if (places := np.flatnonzero(_uids(file) == uid)).size:
            return _rows(tables.read_parquet(file, [column])[0].take(places)).astype(np.float64).ravel()
    return None


def _uids(file: Location) -> np.ndarray:
    return tables.read_parquet(file, ["uid"])[0].to_numpy()


def _rows(vectors: pa.ChunkedArray) -> np.ndarray:
    return pc.list_flatten(vectors).to_numpy().reshape(-1, vectors.type.list_size)


def _best(table: pa.Table, top: int) -> pa.Table:
    order = [("cosine", "descending"), ("uid", "ascending")]
    return table.take(pc.select_k_unstable(table, min(top, len(table)), order)) if len(table) else table
