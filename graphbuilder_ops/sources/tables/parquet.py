"""Parquet, read by row groups."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from graphbuilder_engine.errors import GraphBuilderError
from graphbuilder_engine.storage import Location
from graphbuilder_ops.sources.tables.base import BATCH_ROWS, Batch, Input, InputPart, numbered
from graphbuilder_ops.store.manifest import InputFile

_LEAST_ROW_BYTES = 24  # encoded values can be far smaller than they are in memory
_BATCH_BYTES = 32 << 20
_PROBED_ROWS = 16


class ParquetInput(Input):
    def __init__(self, file: InputFile, name: str | None = None) -> None:
        self.file, self.name, self._location = file, name or file.uri, Location(file.uri)
        with self._open() as parquet:
            self.schema = parquet.schema_arrow.remove_metadata()
            groups = map(parquet.metadata.row_group, range(parquet.num_row_groups))
            self._groups = [
                (group.num_rows, max(group.total_byte_size, group.num_rows * _LEAST_ROW_BYTES)) for group in groups
            ]
        self.bytes = sum(size for _, size in self._groups)
        if repeated := [name for name, count in Counter(self.schema.names).items() if count > 1]:
            raise GraphBuilderError(f"{self.name}: the column name {repeated[0]!r} is repeated. Rename one.")

    @contextmanager
    def _open(self) -> Iterator[pq.ParquetFile]:
        try:
            with self._location.open() as file:
                yield pq.ParquetFile(file, page_checksum_verification=True, pre_buffer=not self._location.is_local)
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
        count, row_bytes = self._groups[group][0], part.bytes / max(self._groups[group][0], 1)
        with self._open() as parquet:
            if count > _PROBED_ROWS and row_bytes <= _LEAST_ROW_BYTES:  # a long value may be stored once for many rows
                first = next(parquet.iter_batches(_PROBED_ROWS, [group], columns, use_threads=False))
                row_bytes = max(row_bytes, first.nbytes / len(first))
            rows = max(1, min(BATCH_ROWS, int(_BATCH_BYTES / max(row_bytes, 1))))
            for batch in numbered(parquet.iter_batches(rows, [group], columns, use_threads=False), first_row):
                for text in (chunk for column in batch.table.columns for chunk in column.chunks if _needs_check(chunk)):
                    text.validate(full=True)
                yield batch


def _needs_check(column: pa.Array) -> bool:
    """Parquet's reader lets invalid UTF-8 through. Plain ASCII is much quicker to recognise than to validate."""
    if column.type != pa.string():
        return pa.types.is_nested(column.type) or column.type == pa.large_string()
    return np.frombuffer(column.buffers()[2] or b"", np.uint8).max(initial=0) > 127
