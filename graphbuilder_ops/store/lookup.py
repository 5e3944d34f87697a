"""A snapshot's vertex files, and a few vertices from just the files that hold them."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphbuilder_engine.base import in_threads
from graphbuilder_engine.storage import Location
from graphbuilder_ops.store import tables
from graphbuilder_ops.store.graph import Graph, Types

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
    """The column that says most to a reader: a name or a title, else the key."""

    @property
    def rows(self) -> int:
        return self.stop - self.start

    def named(self, wanted: np.ndarray | list[str], column: str = "id") -> pa.Table:
        """Rows of NAMED for the vertices whose `column`, which is id, uid or key, is among `wanted`."""
        table = tables.read_parquet(self.location, list({"id", "uid", "key", self.label}))
        table = table.filter(pc.is_in(table[column], pa.array(wanted, table[column].type)))
        label = pc.coalesce(table[self.label], table["key"])
        return pa.table(
            [table["id"], table["uid"], pa.repeat(self.type, len(table)), table["key"], label], schema=NAMED
        )

    def among(self, ids: np.ndarray) -> np.ndarray:
        """Its own of these ids, which are in order."""
        return ids[slice(*np.searchsorted(ids, [self.start, self.stop]))]


def vertex_files(graph: Graph, types: Types = None) -> list[VertexFile]:
    """In the order of `id`."""
    files = []
    for type, kind in graph.vertex_types(types).items():
        texts = {field.name.casefold(): field.name for field in kind.properties if field.type == pa.string()}
        label, start = next((texts[name] for name in _LABELS if name in texts), "key"), kind.first_id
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
