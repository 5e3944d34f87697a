"""Parquet, read by row groups."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from graphbuilder_engine.errors import GraphBuilderError
from graphbuilder_engine.storage import Location
from graphbuilder_ops.sources.tables.base import BATCH_ROWS, Batch, Input, InputPart, numbered
from graphbuilder_ops.store.manifest import InputFile
from graphbuilder_ops.store.parquet import ParquetFile

_LEAST_ROW_BYTES = 24  # encoded values can be far smaller than they are in memory
_BATCH_BYTES = 32 << 20
_PROBED_ROWS = 1024
_FEW_BYTES = 64  # for each row, in a column that may store a long value once for many rows


class ParquetInput(Input):
    def __init__(self, file: InputFile, name: str | None = None) -> None:
        self.file, self.name, self._location = file, name or file.uri, Location(file.uri)
        self._version = file.version
        with self._open() as (source, parquet):
            self.schema, metadata = parquet.schema_arrow.remove_metadata(), parquet.metadata
            groups = [metadata.row_group(index) for index in range(metadata.num_row_groups)]
            fullest = max(range(len(groups)), key=lambda index: groups[index].total_byte_size, default=None)
            shared, _ = (0, 0) if fullest is None else _shared_bytes(source, metadata, fullest, self.schema.names)
        self._groups = [
            (group.num_rows, max(group.total_byte_size, int(group.num_rows * max(_LEAST_ROW_BYTES, shared))))
            for group in groups
        ]
        self.bytes = sum(size for _, size in self._groups)
        if repeated := [name for name, count in Counter(self.schema.names).items() if count > 1]:
            raise GraphBuilderError(f"{self.name}: the column name {repeated[0]!r} is repeated. Rename one.")

    @contextmanager
    def _open(self) -> Iterator[tuple[pa.NativeFile, ParquetFile]]:
        try:
            with self._location.open(self._version) as file:
                yield file, ParquetFile(file, page_checksum_verification=True, pre_buffer=not self._location.is_local)
        except (OSError, pa.ArrowException) as error:
            raise GraphBuilderError(
                f"{self.name} cannot be read as Parquet: {error} Fetch or write it again."
            ) from None

    def parts(self, part_bytes: int, probed: list[Any]) -> list[InputPart]:
        parts, first_row = [], 1
        for index, (rows, size) in enumerate(self._groups):
            parts.append(InputPart(size, (index, first_row)))
            first_row += rows
        return parts

    def read(self, part: InputPart, columns: list[str]) -> Iterator[Batch]:
        group, first_row = part.where
        row_bytes = part.bytes / max(self._groups[group][0], 1)
        with self._open() as (source, parquet):
            _, shared = _shared_bytes(source, parquet.metadata, group, columns, whole=not self._location.is_local)
            row_bytes = max(row_bytes, shared)
            rows = max(1, min(BATCH_ROWS, int(_BATCH_BYTES / max(row_bytes, 1))))
            for batch in numbered(parquet.iter_batches(rows, [group], columns, use_threads=False), first_row):
                for text in (chunk for column in batch.table.columns for chunk in column.chunks if _needs_check(chunk)):
                    text.validate(full=True)
                yield batch


def _shared_bytes(
    source: pa.NativeFile, metadata: pq.FileMetaData, index: int, columns: list[str], whole: bool = False
) -> tuple[float, float]:
    """What the values that a group's dictionaries store once add to each row: as a rule, and at most.

    `whole` fetches those columns whole, which on S3 then serves the group's reader too.
    """
    group = metadata.row_group(index)
    paths = [
        chunk.path_in_schema
        for chunk in map(group.column, range(group.num_columns))
        if chunk.physical_type == "BYTE_ARRAY"
        and any("DICTIONARY" in encoding for encoding in chunk.encodings)
        and (chunk.path_in_schema in columns or chunk.path_in_schema.partition(".")[0] in columns)
        and _BATCH_BYTES / max(chunk.num_values, 1) < chunk.total_uncompressed_size < _FEW_BYTES * chunk.num_values
    ]
    if not paths:
        return 0, 0
    options = {"pre_buffer": whole, "buffer_size": 0 if whole else 1 << 20, "page_checksum_verification": True}
    parquet = pq.ParquetFile(source, metadata=metadata, read_dictionary=paths, **options)
    first = next(parquet.iter_batches(_PROBED_ROWS, [index], paths, use_threads=False))
    usual = most = 0.0
    for leaf in (leaf for column in first.columns for leaf in _dictionaries(column) if len(leaf.dictionary)):
        lengths, each = pc.binary_length(leaf.dictionary), len(leaf) / len(first)
        usual += each * max(pc.mean(lengths).as_py(), pc.mean(lengths.take(leaf.indices)).as_py() or 0)
        most += each * pc.max(lengths).as_py()
    return usual, most


def _dictionaries(column: pa.Array) -> Iterator[pa.DictionaryArray]:
    if pa.types.is_dictionary(column.type):
        yield column
    elif pa.types.is_map(column.type):
        yield from _dictionaries(column.values)
    elif pa.types.is_nested(column.type):
        for inner in column.flatten() if pa.types.is_struct(column.type) else [column.flatten()]:
            yield from _dictionaries(inner)


def _needs_check(column: pa.Array) -> bool:
    """Parquet's reader lets invalid UTF-8 through. Plain ASCII is much quicker to recognise than to validate."""
    if column.type != pa.string():
        return pa.types.is_nested(column.type) or column.type == pa.large_string()
    return np.frombuffer(column.buffers()[2] or b"", np.uint8).max(initial=0) > 127
