"""64-bit digests of values, for telling quickly whether two rows differ. They are never stored."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphbuilder_ops.exports.values import Column, as_text
from graphbuilder_ops.sources.values import is_list
from graphbuilder_ops.tables.arrays import values, whole
from graphbuilder_ops.tables.hashing import hash_keys, hash_pairs, secret


def digests(column: Column) -> np.ndarray:
    """0 for a null. Equal values of different types differ, and a NaN equals itself."""
    column = whole(column)
    if not column.null_count:
        return _of_values(column)
    found = np.zeros(len(column), np.uint64)
    found[values(column.is_valid())] = _of_values(column.drop_null())
    return found


def row_digests(rows: pa.Table, start: np.ndarray) -> np.ndarray:
    """`start`, with each column's name, type and values mixed in."""
    for column in rows.schema:
        start = hash_pairs(start, digests(rows[column.name]), (column.name, str(column.type)))
    return start


def _of_values(column: pa.Array) -> np.ndarray:
    type = column.type
    if not len(column):
        return np.empty(0, np.uint64)
    if is_list(type):
        lengths = values(pc.list_value_length(column)).astype(np.int64)
        ends = np.cumsum(lengths)
        places = np.arange(ends[-1]) - (ends - lengths).repeat(lengths)
        sums = np.zeros(ends[-1] + 1, np.uint64)
        np.cumsum(hash_pairs(digests(column.flatten()), places), out=sums[1:])
        words = sums[ends] - sums[ends - lengths]
    elif pa.types.is_primitive(type) and type != pa.bool_():
        words = np.frombuffer(column.buffers()[1], f"u{type.byte_width}", len(column), column.offset * type.byte_width)
    else:
        words = hash_keys(as_text(column), 0)[0]
    return hash_pairs(words, np.full(len(words), secret(str(type))[0]))
