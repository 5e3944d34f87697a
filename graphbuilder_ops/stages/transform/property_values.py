"""The values that rows have in some properties, as hashes that can meet in a shuffle."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphbuilder_ops.tables.arrays import conform, counting_up, holds, values, whole
from graphbuilder_ops.tables.blocks import Block
from graphbuilder_ops.tables.hashing import group_pairs, hash_keys, hash_pairs


def item_type(type: pa.DataType) -> pa.DataType:
    return type.value_type if pa.types.is_list(type) else type


def read_properties(block: Block, fields: list[pa.Field]) -> pa.Table:
    """A block in which only edges name vertices has no properties, and one of bare edges has no weights."""
    present = [field.name for field in fields if field.name in block.columns]
    return conform(block.read(present or [next(iter(block.columns))]), pa.schema(fields))


def items_of(column: pa.ChunkedArray) -> tuple[pa.Array, np.ndarray]:
    """The values, or the items of the lists, and the row of each."""
    array = whole(column)
    if not pa.types.is_list(array.type):
        return array, np.arange(len(array))
    return array.flatten(), np.arange(len(array)).repeat(values(pc.list_value_length(array).fill_null(0)))


class Combinations(NamedTuple):
    """Each row's distinct combinations of one value from every column. Nulls, NaNs and blanks are no values."""

    rows: np.ndarray
    hashes: np.ndarray
    checks: np.ndarray
    texts: list[pa.Array]
    picks: list[np.ndarray]
    """For each column, every combination's place in `texts`."""

    @classmethod
    def of(cls, table: pa.Table) -> "Combinations":
        rows, texts, picks = np.arange(len(table)), [], list[np.ndarray]()
        for column in table.columns:
            items, parents = items_of(column)
            texts.append(text := _as_text(items))
            filled = np.flatnonzero(_is_value(items))
            counts = np.bincount(parents[filled], minlength=len(table))
            sizes = counts[rows]
            own = filled[(np.cumsum(counts) - counts)[rows].repeat(sizes) + counting_up(sizes)]
            rows, picks = rows.repeat(sizes), [*(pick.repeat(sizes) for pick in picks), own]
            first, second = (words[own] for words in hash_keys(text, 0))
            if len(texts) == 1:
                hashes, checks = first, second
            else:
                hashes, checks = hash_pairs(hashes.repeat(sizes), first), hash_pairs(checks.repeat(sizes), second)
        if any(pa.types.is_list(type) for type in table.schema.types):
            once = group_pairs(hashes, checks + rows.view(np.uint64))[1]
            rows, hashes, checks, picks = rows[once], hashes[once], checks[once], [pick[once] for pick in picks]
        return cls(rows, hashes, checks, texts, picks)

    def text(self, index: int) -> str:
        return ", ".join(str(text[pick[index]].as_py()) for text, pick in zip(self.texts, self.picks, strict=True))


def _as_text(items: pa.Array) -> pa.Array:
    if pa.types.is_floating(items.type):
        items = pc.add(items, pa.scalar(0, items.type))  # -0 equals 0
    is_bytes = pa.types.is_binary(items.type) or pa.types.is_fixed_size_binary(items.type)
    return items.cast(pa.binary() if is_bytes else pa.string())


def _is_value(items: pa.Array) -> np.ndarray:
    if items.type == pa.string():
        return holds(pc.and_not(pc.greater(pc.binary_length(items), 0), pc.utf8_is_space(items)))
    return ~values(items.is_null(nan_is_null=True))
