"""Vectors with nulls in Parquet. pyarrow before 26 can neither write nor read a null in a fixed-size list.

So such a column is written as a plain list, whose field notes the vectors' size.
"""

from collections.abc import Iterator
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

_SIZE = b"graphbuilder.vector_size"
_READS_NULL_VECTORS = int(pa.__version__.partition(".")[0]) >= 26
Rows = TypeVar("Rows", pa.Table, pa.RecordBatch)


def storable(table: pa.Table, always: bool = False) -> pa.Table:
    """`always` is for a file that is written in batches, of which only some may have nulls."""
    for index, field in enumerate(table.schema):
        if pa.types.is_fixed_size_list(field.type) and (always or table[index].null_count):
            kind = pa.list_(field.type.value_field)
            lists = pa.chunked_array([_as_lists(chunk, kind) for chunk in table[index].chunks], kind)
            noted = pa.field(field.name, kind, metadata={_SIZE: str(field.type.list_size)})
            table = table.set_column(index, noted, lists)
    return table


def _as_lists(vectors: pa.FixedSizeListArray, kind: pa.ListType) -> pa.ListArray:
    """A cast would leave values behind each null, which the older writers refuse."""
    ends = np.cumsum(vectors.is_valid().to_numpy(zero_copy_only=False)) * vectors.type.list_size
    return pa.ListArray.from_arrays(
        pa.array(np.r_[0, ends], pa.int32()), vectors.flatten(), kind, mask=vectors.is_null()
    )


def defeats_pyarrow(footer: pq.FileMetaData) -> bool:
    """Whether a newer pyarrow, or another tool, may have put a null into a fixed-size list that this one must read."""
    if _READS_NULL_VECTORS:
        return False
    schema = footer.schema.to_arrow_schema()
    sizes = {field.name: field.type.list_size for field in schema if pa.types.is_fixed_size_list(field.type)}
    for group in map(footer.row_group, range(footer.num_row_groups if sizes else 0)):
        for chunk in map(group.column, range(group.num_columns)):
            size = sizes.get(chunk.path_in_schema.rpartition(".list.")[0])
            if size and (size == 1 or chunk.num_values != size * group.num_rows):  # a null counts as one value
                return True
    return False


class ParquetFile(pq.ParquetFile):
    """Gives vectors as fixed-size lists, however they were stored."""

    def __init__(self, source: Any, **options: Any) -> None:
        super().__init__(source, **options)
        stored = self.reader.schema_arrow
        self._schema = pa.schema(map(_restored, stored), stored.metadata)
        self._needs_cast = self._schema != stored
        if defeats_pyarrow(self.metadata):
            self._needs_cast = True
            super().__init__(source, **options | {"metadata": _without_arrow_schema(self.metadata)})

    @property
    def schema_arrow(self) -> pa.Schema:
        return self._schema

    def read(self, *arguments: Any, **options: Any) -> pa.Table:
        return self._typed(super().read(*arguments, **options))

    def read_row_group(self, *arguments: Any, **options: Any) -> pa.Table:
        return self._typed(super().read_row_group(*arguments, **options))

    def iter_batches(self, *arguments: Any, **options: Any) -> Iterator[pa.RecordBatch]:
        return map(self._typed, super().iter_batches(*arguments, **options))

    def _typed(self, rows: Rows) -> Rows:
        return rows.cast(pa.schema(map(self._schema.field, rows.schema.names))) if self._needs_cast else rows


def _restored(field: pa.Field) -> pa.Field:
    size = (field.metadata or {}).get(_SIZE)
    is_vector = size and pa.types.is_list(field.type)  # another tool may have changed the column and kept the note
    return pa.field(field.name, pa.list_(field.type.value_field, int(size or 0))) if is_vector else field


def _without_arrow_schema(footer: pq.FileMetaData) -> pq.FileMetaData:
    """Only that entry makes a list one of fixed size. Renamed in place, it is passed over."""
    footer.write_metadata_file(sink := pa.BufferOutputStream())
    return pq.read_metadata(pa.BufferReader(sink.getvalue().to_pybytes().replace(b"ARROW:schema", b"ARROW:unused")))
