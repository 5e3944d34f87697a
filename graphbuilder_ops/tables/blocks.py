"""A block: rows of one type in a few files, which one task can hold."""

from collections.abc import Iterable

import pyarrow as pa

from graphbuilder_engine.scratch import Scratch
from graphbuilder_engine.storage import Location
from graphbuilder_ops.store.manifest import Record
from graphbuilder_ops.store.tables import read_parquet
from graphbuilder_ops.tables.repeats import packed, unpacked

# Columns that exist only between stages.
FINGERPRINT = "_fp"  # of a vertex's type and key; until `compress`, edges hold these in src and dst
ROW = "_row"  # the input's number and the place in it: for messages, and an order that no task count changes
ORDER = "_order"  # the value of a merge's `latest` column
FLAGS = "_flags"
INPUT = "_input"  # the input's number, in what is kept for the next extraction
PLACE_BITS = 40


class Block(Record):
    """Rows of one vertex or edge type, in scratch files or a snapshot's. A step writes only the columns it changes."""

    columns: dict[str, str]
    """The URI of the file that holds each."""
    type: str
    rows: int
    bytes: int
    shard: int = 0
    key_bytes: int = 0

    @classmethod
    def store(cls, scratch: Scratch, table: pa.Table, type: str, shard: int = 0) -> "Block":
        key_bytes = table["key"].nbytes if "key" in table.column_names else 0
        columns = dict.fromkeys(table.column_names, scratch.put_table(packed(table)).uri)
        return cls(columns=columns, type=type, rows=len(table), bytes=table.nbytes, shard=shard, key_bytes=key_bytes)

    def amended(self, scratch: Scratch, changed: pa.Table, size: int) -> "Block":
        """The block with some columns replaced or added, and now of `size` bytes."""
        new = Block.store(scratch, changed, self.type).columns if changed.num_columns else {}
        return self.model_copy(update={"columns": self.columns | new, "bytes": size})

    def read(self, columns: list[str] | None = None, unpack: bool = True) -> pa.Table:
        names = columns or list(self.columns)
        uris = {self.columns[name] for name in names}
        files = {uri: _read(Location(uri), [name for name in names if self.columns[name] == uri]) for uri in uris}
        files = {uri: unpacked(table) if unpack else table for uri, table in files.items()}
        return pa.table({name: files[self.columns[name]][name] for name in names})

    def only(self, columns: Iterable[str]) -> "Block":
        return self.model_copy(update={"columns": {name: self.columns[name] for name in columns}})


def _read(file: Location, columns: list[str]) -> pa.Table:
    return read_parquet(file, columns) if file.name.endswith(".parquet") else file.read_table(columns)


def total_rows(blocks: Iterable[Block]) -> int:
    return sum(block.rows for block in blocks)


def describe_row(inputs: list[str], row: int) -> str:
    return f"{inputs[row >> PLACE_BITS]}:{row & ((1 << PLACE_BITS) - 1)}"
