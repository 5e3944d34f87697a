"""Rows that the extraction itself has stored, read as an input."""

from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from graphbuilder_ops.sources.tables.base import Batch, Input, InputPart
from graphbuilder_ops.tables.arrays import values
from graphbuilder_ops.tables.blocks import ROW, Block


class StoredInput(Input):
    """Each row has the place of the record that it came from, which has been counted."""

    counted = False

    def __init__(self, name: str, schema: pa.Schema, blocks: list[Block], sizes: list[int]) -> None:
        self.name, self.schema, self._blocks, self._sizes, self.bytes = name, schema, blocks, sizes, sum(sizes)

    def parts(self, part_bytes: int, probed: list[Any]) -> list[InputPart]:
        return [InputPart(size, block) for size, block in zip(self._sizes, self._blocks, strict=True)]

    def read(self, part: InputPart, columns: list[str]) -> Iterator[Batch]:
        table = part.where.read()
        found = {name: table[name] if name in table.column_names else pa.nulls(len(table)) for name in columns}
        yield Batch(pa.table(found), values(table[ROW]))
