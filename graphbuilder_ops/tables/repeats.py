"""Long texts that many rows repeat are written to scratch files once."""

import pyarrow as pa

from graphbuilder_ops.tables.arrays import whole

LONG_BYTES = 256
_PACKED = {b"packed": b"1"}
_SAMPLE_ROWS = 256


def with_repeats_once(table: pa.Table) -> pa.Table:
    for index, field in enumerate(table.schema):
        if field.type in (pa.string(), pa.binary()) and table[index].nbytes >= LONG_BYTES * len(table) > 0:
            sample = table[index].slice(0, _SAMPLE_ROWS)
            if 2 * len(sample.unique()) <= len(sample):
                column = whole(table[index].dictionary_encode())
                table = table.set_column(index, pa.field(field.name, column.type, metadata=_PACKED), column)
    return table


def with_repeats_restored(table: pa.Table) -> pa.Table:
    for index, field in enumerate(table.schema):
        if field.metadata == _PACKED:
            table = table.set_column(index, field.name, table[index].cast(field.type.value_type))
    return table
