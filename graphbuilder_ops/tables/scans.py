"""A snapshot's files, or a result's, as blocks."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from graphbuilder_engine.storage import Location
from graphbuilder_ops.store import tables
from graphbuilder_ops.store.graph import Graph
from graphbuilder_ops.store.lookup import vertex_files
from graphbuilder_ops.store.manifest import DataFile, VertexType
from graphbuilder_ops.tables.blocks import Block


def stored_block(folder: Location, file: DataFile, schema: pa.Schema, type: str = "") -> Block:
    """An edge block's `shard` is its partition."""
    return _block(folder / file.path, file.rows, file.bytes, schema.names, type, file.partition or 0)


def stored_vertices(graph: Graph) -> list[Block]:
    return [
        _block(file.location, file.rows, file.bytes, tables.VERTEX.names + file.properties.names, file.type)
        for file in vertex_files(graph)
    ]


def stored_edges(graph: Graph) -> list[Block]:
    kinds = graph.manifest.edge_types.items()
    return [
        stored_block(graph.folder, file, tables.edge_schema(kind), type) for type, kind in kinds for file in kind.files
    ]


def _block(file: Location, rows: int, size: int, names: list[str], type: str, shard: int = 0) -> Block:
    columns = dict.fromkeys(names, file.uri)
    return Block(columns=columns, type=type, rows=rows, bytes=max(size, rows * 8 * len(names)), shard=shard)


def type_numbers(kinds: Mapping[str, VertexType], ids: np.ndarray) -> np.ndarray:
    """For each id, the place of its type among `kinds`."""
    return np.searchsorted(np.cumsum([kind.count for kind in kinds.values()]), ids, "right")
