"""Storing a user's own columns as a result, so that exports, loads and `train` can use them."""

import itertools
import time
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphbuilder_engine.cuts import spans
from graphbuilder_engine.errors import GraphBuilderError
from graphbuilder_engine.storage import Location
from graphbuilder_engine.version import RELEASE
from graphbuilder_ops.registry import ANALYSES
from graphbuilder_ops.sources.values import is_list, plain, stored_type
from graphbuilder_ops.spec.load import validated
from graphbuilder_ops.spec.refresh import RefreshJob
from graphbuilder_ops.store import tables
from graphbuilder_ops.store.commit import commit_result
from graphbuilder_ops.store.graph import Graph
from graphbuilder_ops.store.leases import lease
from graphbuilder_ops.store.lookup import VertexFile, vertex_files
from graphbuilder_ops.store.manifest import ResultManifest
from graphbuilder_ops.store.members import member_keys, members_column
from graphbuilder_ops.store.results import KEYS, Result
from graphbuilder_ops.tables.arrays import holds, whole

JOB = "put_result"
_OURS = ("key", "uid", "id", "type")  # the first of the three that a frame has says which vertex a row is for


def put_result(graph: Graph, name: str, frame: Any) -> Result:
    """Commit the frame's columns for the vertices that its `key` (and `type`), `uid` or `id` names."""
    started, table = time.perf_counter(), _as_table(frame)
    validated(RefreshJob, {"name": name}, JOB)
    if name in ANALYSES or ((previous := graph.find_result(name)) and previous.manifest.job != JOB):
        raise GraphBuilderError(f"The name {name!r} is that of an analysis or of its result. Choose another.")
    own = [column for column in table.column_names if column not in _OURS and not column.startswith("__index_level_")]
    by = next((column for column in _OURS[:3] if column in table.column_names), None)
    if not (by and own) or len({column.casefold() for column in table.column_names}) < table.num_columns:
        raise GraphBuilderError(
            f"The frame has the columns {', '.join(table.column_names) or 'none'}. Give it `key`, `uid` or `id`, and "
            "at least one column of your own, each with a name that differs from the others in more than case."
        )
    columns, files = pa.table({column: _storable(column, whole(table[column])) for column in own}), vertex_files(graph)

    def write(folder: Location) -> ResultManifest:
        written, places = [], _places(files, table, by)
        for file, rows in zip(files, places, strict=True):
            keys, values = tables.read_parquet(file.location, KEYS.names), columns.take(rows)
            both = pa.table([*keys.columns, *values.columns], [*KEYS.names, *own])
            written.append(tables.write_data_file(folder, "vertices", both))
        about = {"name": name, "job": JOB, "snapshot": graph.id, "code_version": RELEASE, "settings": {}}
        found = {"columns": columns.schema, "files": written, "summary": {"rows": len(table)}}
        return ResultManifest.model_validate(about | found | {"seconds": time.perf_counter() - started})

    with lease(graph.root, graph.id):
        return commit_result(graph, name, write)


def _as_table(frame: Any) -> pa.Table:
    try:
        return pa.table(frame.toPandas() if hasattr(frame, "mapInArrow") else frame)
    except (TypeError, ValueError, pa.ArrowException) as error:
        raise GraphBuilderError(
            'Give a frame, or a dict of columns that each hold one type, as in {"id": [0, 1], "score": [0.5, 2.0]}: '
            f"{error}"
        ) from None


def _places(files: list[VertexFile], table: pa.Table, by: str) -> list[pa.Array]:
    """For each file, its vertices' rows in the table, or null. Every row must be for exactly one vertex."""
    try:
        given = whole(table[by].cast(pa.string() if by == "key" else pa.int64()))
        types = whole(table["type"].cast(pa.string())) if "type" in table.column_names else None
    except pa.ArrowException as error:
        raise GraphBuilderError(f"The frame's `{by}` does not name vertices: {error}") from None
    everything, uses, places = pa.array(np.arange(len(table))), np.zeros(len(table), np.int64), []
    for type, group in itertools.groupby(files, lambda file: file.type):
        rows = everything if types is None else everything.filter(pc.equal(types, type))
        counts = pc.value_counts(named := given.take(rows))
        for value in counts.field("values").filter(pc.greater(counts.field("counts"), 1)).drop_null()[:1].to_pylist():
            remedy = "Give each vertex one row" + ", and the frame a column `type` if types share keys" * (
                types is None
            )
            raise GraphBuilderError(f"The frame has the {by} {value!r} twice. {remedy}.")
        stored, sizes = zip(*(_names(file, by) for file in group), strict=True)
        found = rows.take(whole(pc.index_in(pa.chunked_array(stored), named)))
        uses[found.drop_null().to_numpy()] += 1
        found = _by_vertex(found, np.concatenate(sizes), given)
        places += [found[start:stop] for start, stop in spans((0, *itertools.accumulate(map(len, sizes))))]
    if (wrong := np.flatnonzero(uses != 1)).size:
        value = given[wrong[0]].as_py()
        if uses[wrong[0]]:
            raise GraphBuilderError(f"Several types have the key {value!r}. Give the frame a column `type`.")
        raise GraphBuilderError(
            f"{np.count_nonzero(uses == 0):,} of the frame's rows are for no vertex, such as that with the {by} "
            f"{value!r}. Leave them out, or check that they are for this snapshot."
            + " If `id` holds your own keys, call it `key`."
            * (by == "id")
        )
    return places


def _names(file: VertexFile, by: str) -> tuple[pa.Array, np.ndarray]:
    """What names the file's vertices, and how many such names each has. Any member's key names a resolved vertex."""
    members = members_column(file.properties) if by == "key" else None
    table = tables.read_parquet(file.location, [members or by])
    return member_keys(table, members) if members else (whole(table[0]), np.ones(len(table), np.int32))


def _by_vertex(found: pa.Array, sizes: np.ndarray, given: pa.Array) -> pa.Array:
    """From the row of each name, that of each vertex."""
    vertices = np.arange(len(sizes)).repeat(sizes)[holds(found.is_valid())]
    rows, places = found.drop_null().to_numpy(), np.full(len(sizes), -1)
    if (twice := np.flatnonzero(np.diff(vertices) == 0)).size:
        one, other = given.take(rows[twice[0] :][:2]).to_pylist()
        raise GraphBuilderError(
            f"The keys {one!r} and {other!r} are resolved into one vertex. Give each vertex one row. "
            "Its property `members` lists its keys."
        )
    places[vertices] = rows
    return pa.array(places, mask=places < 0)


def _storable(name: str, column: pa.Array) -> pa.Array:
    """In the type that a source's column would get. Lists of floats that are all as long are vectors."""
    kind = stored_type(column.type)
    if pa.types.is_nested(item := kind.value_type if is_list(kind) else kind):
        raise GraphBuilderError(f"The column {name!r} holds {kind}. Give numbers, texts, times, or lists of those.")
    column = plain(column).cast(kind)
    if is_list(kind) and pa.types.is_floating(item):
        lengths = pc.list_value_length(column).drop_null().unique().to_pylist()
        return column.cast(pa.list_(pa.float32(), lengths[0])) if len(lengths) == 1 and lengths[0] else column
    return column
