"""A block: rows of one type in a few files, which one task can hold."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
from pydantic import Field

from graphbuilder_engine.base import Piece
from graphbuilder_engine.cache import WORKER_CACHE_BYTES, BoundedCache
from graphbuilder_engine.scratch import Scratch
from graphbuilder_engine.storage import Location
from graphbuilder_ops.store.manifest import Record
from graphbuilder_ops.store.tables import read_parquet
from graphbuilder_ops.tables.arrays import values
from graphbuilder_ops.tables.packing import pack, unpack
from graphbuilder_ops.tables.repeats import with_repeats_once, with_repeats_restored

# Columns that exist only between stages.
FINGERPRINT = "_fp"  # of a vertex's type and key; until `compress`, edges hold these in src and dst
ROW = "_row"  # the input's number and the place in it: for messages, and an order that no task count changes
ORDER = "_order"  # the value of a merge's `latest` column
FLAGS = "_flags"
INPUT = "_input"  # the input's number, in what is kept for the next extraction
PLACE_BITS = 40
ENDS = ("src", "dst")

_DECODED_ROWS = 1 << 16
_MAPPED_BYTES = 16 << 20  # past this, random reads are much quicker in a copy, which gets huge pages
MOST_CODES_BYTES = WORKER_CACHE_BYTES * 3 // 4
_kept_codes = BoundedCache(MOST_CODES_BYTES)


class Codes(Record):
    """What the small numbers in a column stand for. Many blocks share one, so changing it changes them all."""

    uri: str
    bytes: int

    @classmethod
    def store(cls, scratch: Scratch, meanings: np.ndarray) -> "Codes":
        return cls(uri=scratch.put_table(pa.table({"meaning": meanings})).uri, bytes=meanings.nbytes)

    def read(self) -> np.ndarray:
        return values(Location(self.uri).read_table().column(0))

    def decode(self, codes: np.ndarray) -> np.ndarray:
        is_mapped = Location(self.uri).is_local and self.bytes <= _MAPPED_BYTES
        meanings = self.read() if is_mapped else _kept_codes.get(self.uri, self.bytes, lambda: self.read().copy())
        decoded = np.empty(len(codes), meanings.dtype)
        for start in range(0, len(codes), _DECODED_ROWS):  # NumPy widens the codes, which so stay in the cache
            rows = slice(start, start + _DECODED_ROWS)
            meanings.take(codes[rows], out=decoded[rows], mode="clip")
        return decoded


class Block(Record):
    """Rows of one vertex or edge type, in scratch files or a snapshot's. A step writes only the columns it changes."""

    columns: dict[str, str]
    """The URI of the file that holds each."""
    type: str
    rows: int
    bytes: int
    """In memory, once read."""
    shard: int = 0
    key_bytes: int = 0
    codes: dict[str, Codes] = Field(default_factory=dict)
    """For the columns that are stored as codes."""
    lower_first: bool = False
    """Whether the lower of an edge's two ends is read as its `src`."""

    @classmethod
    def store(cls, scratch: Scratch, table: pa.Table, type: str, shard: int = 0) -> "Block":
        key_bytes = table["key"].nbytes if "key" in table.column_names else 0
        columns = dict.fromkeys(table.column_names, scratch.put_table(compact(with_repeats_once(table))).uri)
        return cls(columns=columns, type=type, rows=len(table), bytes=table.nbytes, shard=shard, key_bytes=key_bytes)

    def amended(self, scratch: Scratch, changed: pa.Table, size: int) -> "Block":
        """The block with some columns replaced or added, and now of `size` bytes."""
        new = Block.store(scratch, changed, self.type).columns if changed.num_columns else {}
        codes = {name: own for name, own in self.codes.items() if name not in new}
        return self.model_copy(update={"columns": self.columns | new, "bytes": size, "codes": codes})

    def read(
        self, columns: list[str] | None = None, restore_repeats: bool = True, rows: np.ndarray | None = None
    ) -> pa.Table:
        names = columns or list(self.columns)
        is_turned = self.lower_first and not set(names).isdisjoint(ENDS)
        needed, found = dict.fromkeys([*names, *ENDS * is_turned]), dict[str, Any]()
        for uri in {self.columns[name] for name in needed}:
            table = unpack(_read(Location(uri), [name for name in needed if self.columns[name] == uri]))
            table = table if rows is None else table.take(rows)
            table = with_repeats_restored(table) if restore_repeats else table
            found |= dict(zip(table.column_names, table.columns, strict=True))
        found |= {name: codes.decode(values(found[name])) for name, codes in self.codes.items() if name in needed}
        if is_turned:
            src, dst = (np.asarray(found[name]) for name in ENDS)
            found |= {"src": np.minimum(src, dst), "dst": np.maximum(src, dst)}
        return pa.table({name: found[name] for name in names})

    def only(self, columns: Iterable[str]) -> "Block":
        kept = {name: self.columns[name] for name in columns}
        codes = {name: own for name, own in self.codes.items() if name in kept}
        return self.model_copy(update={"columns": kept, "codes": codes})

    def files(self) -> set[Location]:
        return {*map(Location, self.columns.values()), *(Location(codes.uri) for codes in self.codes.values())}


def compact(table: pa.Table) -> pa.Table:
    """With the columns packed that are known to shrink. Fingerprints do only where they are sorted, beside keys."""
    types = dict(zip(table.column_names, table.schema.types, strict=True))
    if FINGERPRINT in types and "key" in types:
        return pack(table, [FINGERPRINT, "key"])
    return pack(table, [ROW, "weight", "count", "partition", *(end for end in ENDS if types.get(end) != pa.uint64())])


def compacted(pieces: Iterable[Piece]) -> Iterator[Piece]:
    return (piece._replace(table=compact(piece.table)) for piece in pieces)


def unpacked(pieces: Iterable[Piece]) -> Iterator[Piece]:
    return (piece._replace(table=unpack(piece.table)) for piece in pieces)


def _read(file: Location, columns: list[str]) -> pa.Table:
    return read_parquet(file, columns) if file.name.endswith(".parquet") else file.read_table(columns)


def total_rows(blocks: Iterable[Block]) -> int:
    return sum(block.rows for block in blocks)


def describe_row(inputs: list[str], row: int) -> str:
    return f"{inputs[row >> PLACE_BITS]}:{row & ((1 << PLACE_BITS) - 1)}"
