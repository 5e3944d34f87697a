"""The columns of a snapshot's tables, and their Parquet files."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable
from urllib.parse import quote

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from graphbuilder_engine.storage import Location, unique_name
from graphbuilder_ops.store.integrity import footer_checksum, read_checked
from graphbuilder_ops.store.manifest import DataFile, EdgeType, VertexType
from graphbuilder_ops.store.parquet import ParquetFile, storable

VERTEX = pa.schema({"id": pa.int64(), "uid": pa.int64(), "key": pa.string()})
EDGE = pa.schema({"src": pa.int64(), "dst": pa.int64(), "weight": pa.float64()})
PLACEMENT = pa.schema(
    {
        "id": pa.int64(),
        "owner": pa.int32(),
        "mirrors": pa.list_(pa.int32()),
        "in_degree": pa.int64(),
        "out_degree": pa.int64(),
    }
)
REJECTED = pa.schema({"file": pa.string(), "place": pa.int64(), "reason": pa.string(), "detail": pa.string()})

IN_GROUPS = "in_groups"
"""A column beside PLACEMENT, which older snapshots lack: the `group_bits` of the row groups with edges to a vertex."""
EDGE_GROUP_ROWS, VERTEX_GROUP_ROWS = 1 << 16, 1 << 14  # a row group is the least that can be read for one vertex

_SAMPLE_ROWS = 4096
_DISTINCT_SHARE = 0.97  # of the sample; past it a column has over 60,000 values, and a dictionary only costs time


def vertex_schema(kind: VertexType) -> pa.Schema:
    return pa.schema([*VERTEX, *kind.properties])


def edge_schema(kind: EdgeType) -> pa.Schema:
    return pa.schema([*EDGE, *([pa.field("key", pa.string())] if kind.keyed else []), *kind.properties])


def free_name(name: str, taken: Iterable[str]) -> str:
    """`name`, with underscores added until it differs from each taken name, whatever the case."""
    folded = {other.casefold() for other in taken}
    while name.casefold() in folded:
        name += "_"
    return name


def type_name(type: pa.DataType) -> str:
    """As a spec would write it."""
    if pa.types.is_fixed_size_list(type):
        return f"vector({type.list_size})"
    if pa.types.is_list(type):
        return f"list<{type_name(type.value_type)}>"
    if pa.types.is_decimal(type):
        return f"decimal({type.precision},{type.scale})"
    names = {pa.int64(): "long", pa.bool_(): "boolean", pa.date32(): "date", pa.float32(): "float32"}
    return "timestamp" if pa.types.is_timestamp(type) else names.get(type, str(type))


def type_folder(name: str) -> str:
    return f"type={quote(name, safe='')}"


def group_bits(first_sources: np.ndarray) -> np.ndarray:
    """Which of 64 bits stands for each row group of edges. It follows from the group's first `src`."""
    return ((first_sources.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)) >> np.uint64(58)).astype(np.uint8)


def encode_parquet(table: pa.Table, packed: Iterable[str] = (), group_rows: int | None = None) -> pa.Buffer:
    """The `packed` columns are stored as differences, which suits sorted ids."""
    packed = [name for name in packed if name in table.column_names and table[name].type == pa.int64()]
    sink = pa.BufferOutputStream()
    pq.write_table(
        storable(table),
        sink,
        compression="zstd",
        row_group_size=group_rows,
        use_dictionary=[
            name for name in table.column_names if name not in (*packed, IN_GROUPS) and _repeats(table[name])
        ],
        column_encoding=dict.fromkeys(packed, "DELTA_BINARY_PACKED"),
        write_statistics=packed[:1],
        write_batch_size=1 << 14,
        write_page_checksum=True,  # for readers that take only a part of the file
        data_page_version="1.0",  # Spark 3.5 ignores the checksums of version 2 pages
    )
    return sink.getvalue()


def _repeats(column: pa.ChunkedArray) -> bool:
    sample = column.slice(0, _SAMPLE_ROWS)
    return not pa.types.is_nested(column.type) and len(sample.unique()) <= _DISTINCT_SHARE * len(sample)


def write_data_file(snapshot: Location, folder: str, table: pa.Table, partition: int | None = None) -> DataFile:
    packed = ("src", "dst") if folder.startswith("edges/") else ("id", "uid")
    group_rows = EDGE_GROUP_ROWS if folder.startswith("edges/") else VERTEX_GROUP_ROWS
    data, path = encode_parquet(table, packed, group_rows), f"{folder}/{unique_name()}.parquet"
    (snapshot / path).write(data, durable=True)
    checksums = {"sha256": hashlib.sha256(data).hexdigest(), "footer": footer_checksum(data)}
    return DataFile(path=path, rows=len(table), bytes=data.size, partition=partition, **checksums)


def are_whole(folder: Location, files: list[DataFile]) -> bool:
    """As far as one listing tells."""
    sizes = {file: info.size for file, info in folder.children(recursive=True)}
    return all(sizes.get(folder / file.path) == file.bytes for file in files)


def read_parquet(file: Location, columns: list[str] | None = None) -> pa.Table:
    """A file of a snapshot or a result is checked against its manifest."""
    return ParquetFile(read_checked(file)).read(columns, use_threads=False)


def shared_names(schemas: dict[str, pa.Schema]) -> dict[str, list[str]]:
    """Column names for one table of several types. A property whose type differs among them becomes Type.name."""
    types = defaultdict(set)
    for schema in schemas.values():
        for column in schema:
            types[column.name].add(column.type)
    return {
        kind: [name if len(types[name]) == 1 else f"{kind}.{name}" for name in schema.names]
        for kind, schema in schemas.items()
    }


def copy_file(source: Location, target: Location, file: DataFile) -> None:
    (target / file.path).write(read_checked(source / file.path), durable=True)
