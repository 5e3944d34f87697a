"""A snapshot's vertex files, and a few vertices from just the files that hold them."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphbuilder_engine.base import in_threads
from graphbuilder_engine.storage import Location
from graphbuilder_ops.spec.presets import KINDS
from graphbuilder_ops.store import tables
from graphbuilder_ops.store.graph import Graph, Types
from graphbuilder_ops.store.manifest import Manifest
from graphbuilder_ops.store.members import has_key, members_column, under_member_keys

NAMED = pa.schema({"id": pa.int64(), "uid": pa.int64(), "type": pa.string(), "key": pa.string(), "label": pa.string()})
_LABELS = ("name", "title", "label")


Each = Callable[..., Iterable[pa.Table]]
"""each(files, function) runs a function on each file, as a workspace's `map` does."""


class VertexFile(NamedTuple):
    location: Location
    type: str
    start: int
    stop: int
    properties: pa.Schema
    bytes: int
    label: str
    """The column of its type's caption."""

    @property
    def rows(self) -> int:
        return self.stop - self.start

    def named(self, wanted: np.ndarray | list[str], column: str = "id") -> pa.Table:
        """Rows of NAMED for the vertices whose `column`, which is id, uid or key, is among `wanted`."""
        members = members_column(self.properties) if column == "key" else None
        table = tables.read_parquet(self.location, list({"id", "uid", "key", self.label, members or "key"}))
        if members:  # any member's key finds a resolved vertex, which is given under that key
            table = under_member_keys(table.filter(has_key(table, members, list(wanted))), members)
        table = table.filter(pc.is_in(table[column], pa.array(wanted, table[column].type)))
        return with_label(table, self.type, self.label)

    def among(self, ids: np.ndarray) -> np.ndarray:
        """Its own of these ids, which are in order."""
        return ids[slice(*np.searchsorted(ids, [self.start, self.stop]))]


def graph_title(graph: Graph) -> str:
    """Its name. `--as` names all graphs of a kind alike, so those go by their folder or else by their input."""
    manifest, folder = graph.manifest, graph.root.name
    own = str(manifest.spec.get("sources", {}).get("input", {}).get("extract", ""))
    if list(manifest.inputs) != ["input"] or manifest.name not in (*KINDS, own.rpartition(":")[2]):
        return manifest.name
    files = [Location(file.uri) for files in manifest.inputs.values() for file in files]
    if folder not in (manifest.name, "graph", "out") or not files:
        return folder
    return (files[0].name if len(files) == 1 else files[0].parent.name).partition(".")[0] or folder


def caption_column(manifest: Manifest, type: str) -> str:
    """The column that says most to a reader: the spec's `caption`, else a name or a title, else the key."""
    properties = manifest.vertex_types[type].properties
    for entry, mappings in manifest.spec.get("vertices", {}).items():
        for mapping in mappings if isinstance(mappings, list) else [mappings]:
            if (caption := mapping.get("caption")) and (entry == type or "type" in mapping):
                if caption in properties.names:
                    return caption
                if entry == type:
                    return "key"
    texts = {field.name.casefold(): field.name for field in properties if field.type == pa.string()}
    return next((texts[name] for name in _LABELS if name in texts), "key")


def caption_texts(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """A column as captions: lists are joined, and what has no text is null."""
    try:
        if pa.types.is_list(column.type):
            return pc.binary_join(column.cast(pa.list_(pa.string())), ", ")
        return column.cast(pa.string())
    except (pa.ArrowNotImplementedError, pa.ArrowInvalid):
        return pa.chunked_array([pa.nulls(len(column), pa.string())])


def with_label(rows: pa.Table, type: str, caption: str) -> pa.Table:
    """Rows of a vertex file as NAMED. A vertex without a caption is labelled with its key."""
    texts = caption_texts(rows[caption])
    label = pc.if_else(pc.not_equal(texts, "").fill_null(False), texts, rows["key"])
    return pa.table([rows["id"], rows["uid"], pa.repeat(type, len(rows)), rows["key"], label], schema=NAMED)


def vertex_files(graph: Graph, types: Types = None) -> list[VertexFile]:
    """In the order of `id`."""
    files = []
    for type, kind in graph.vertex_types(types).items():
        label, start = caption_column(graph.manifest, type), kind.first_id
        for file in kind.files:
            files.append(
                VertexFile(graph.folder / file.path, type, start, start + file.rows, kind.properties, file.bytes, label)
            )
            start += file.rows
    return files


def named(files: list[VertexFile], ids: np.ndarray, each: Each = in_threads) -> pa.Table:
    """A row of NAMED for each id."""
    distinct, places = np.unique(ids, return_inverse=True)
    found = each([file for file in files if len(file.among(distinct))], lambda file: file.named(file.among(distinct)))
    return pa.concat_tables([NAMED.empty_table(), *found]).take(places)


def find_keys(files: list[VertexFile], keys: list[str], each: Each = in_threads) -> pa.Table:
    """A row of NAMED for each vertex that has one of the keys."""
    return pa.concat_tables([NAMED.empty_table(), *each(files, lambda file: file.named(keys, "key"))])


def labels(graph: Graph, vertices: Iterable[tuple[str, str]], each: Each = in_threads) -> dict[tuple[str, str], str]:
    """For a few (type, key) pairs: the captions of those that have one. Types without captions are not read."""
    wanted = list(vertices)
    types = {type for type, _ in wanted}
    files = [file for file in vertex_files(graph) if file.type in types and file.label != "key"]
    rows = find_keys(files, [key for _, key in wanted], each).to_pylist()
    return {(row["type"], row["key"]): row["label"] for row in rows if row["label"] != row["key"]}
