"""What the readers of documents share."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from graphbuilder_engine.errors import GraphBuilderError
from graphbuilder_ops.sources.tables.base import Batch, Input, InputPart, Malformed
from graphbuilder_ops.sources.tables.text import MAX_RECORD_BYTES, Span, TextInput

BATCH_BYTES = 4 << 20
LINKS = pa.list_(pa.string())


class DocumentInput(Input):
    """Reading is in two steps, so that one task can unpack a file that cannot be cut while many parse its records."""

    @abstractmethod
    def unpack(self, part: InputPart) -> Iterator[Batch]:
        """The records as they are stored."""

    def parse(self, stored: pa.Table, columns: list[str]) -> pa.Table:
        return stored.select(columns)

    def parsed(self, stored: Batch, columns: list[str]) -> Batch:
        return replace(stored, table=self.parse(stored.table, columns))

    def read(self, part: InputPart, columns: list[str]) -> Iterator[Batch]:
        return (self.parsed(batch, columns) for batch in self.unpack(part))


class WholeFile(TextInput):
    """One of the files of an input that has many."""

    encoding_is_stated = False

    def read(self, part: InputPart, columns: list[str]) -> Iterator[Batch]:
        raise NotImplementedError

    def content(
        self, remedy: str = "Split it; or if each line is a document, set the source's `format: lines`."
    ) -> bytes:
        with self.opened(Span()) as read:
            data = read(
                (MAX_RECORD_BYTES if self.compression else min(self.stored_bytes * 3, MAX_RECORD_BYTES)) + 1
            ).to_pybytes()
        if len(data) > MAX_RECORD_BYTES:
            raise GraphBuilderError(f"{self.name} is longer than the limit of {MAX_RECORD_BYTES >> 20} MB. {remedy}")
        return data

    def text(self) -> str:
        data = self.content()
        self.require_text(data)
        self.require_utf8(np.frombuffer(data, np.uint8), 1)
        return data.decode("utf-8-sig")


class Unreadable(Exception):
    """A record that cannot be parsed, in a file that can be read on."""

    def __init__(self, reason: str, detail: str, remedy: str, place: int = 1) -> None:
        super().__init__(reason, detail, remedy, place)
        self.rows = Malformed(reason, np.array([place]), pa.array([detail]), remedy)


Found = tuple[int, dict[str, Any] | Malformed | str]


def batched(found: Iterable[Found], schema: pa.Schema) -> Iterator[Batch]:
    """Gather (place, what is there) pairs: a record, a malformed one, or the reason why one is skipped."""
    empty = schema.empty_table(), np.empty(0, np.int64)
    batch, records, places, size = Batch(*empty), list[dict[str, Any]](), list[int](), 0

    def filled() -> Batch:
        return replace(batch, table=pa.Table.from_pylist(records, schema), places=np.array(places, np.int64))

    for place, record in found:
        if isinstance(record, str):
            batch.skipped[record] += 1
        elif isinstance(record, Malformed):
            batch.malformed.append(record._replace(places=record.places + place))
        else:
            records.append(record)
            places.append(place)
            size += sum(len(value) + 16 for value in record.values() if isinstance(value, str | bytes | list))
        if size >= BATCH_BYTES:
            yield filled()
            batch, records, places, size = Batch(*empty), [], [], 0
    yield filled()
