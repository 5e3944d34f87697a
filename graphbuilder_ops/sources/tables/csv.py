"""CSV and TSV. Every column is text."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphbuilder_ops.sources.tables.base import Batch, InputPart, Malformed
from graphbuilder_ops.sources.tables.csv_layout import CsvLayout, find_layout
from graphbuilder_ops.sources.tables.csv_tokens import BAD_QUOTE, CsvRecords, Dialect, tokenize
from graphbuilder_ops.sources.tables.text import NO_QUOTE, TextInput
from graphbuilder_ops.spec.sources import Source
from graphbuilder_ops.store.manifest import InputFile
from graphbuilder_ops.tables.arrays import holds

_HEAD_BYTES = (1 << 16, 1 << 22)


class CsvInput(TextInput):
    @classmethod
    def open(cls, file: InputFile, compression: str | None, source: Source, wanted: set[str]) -> "CsvInput":
        return cls(file, compression, source, cls is TsvInput, wanted)

    def __init__(self, file: InputFile, compression: str | None, source: Source, snap: bool, wanted: set[str]) -> None:
        super().__init__(file, compression, source.encoding)
        for size in _HEAD_BYTES:
            head, complete = self.head(size)
            if complete or head.count(b"\n") > 40 + (source.skip or 0):
                break
        found = find_layout(self.name, head, complete, source, snap, wanted)
        self.layout = found or CsvLayout(Dialect(ord(","), NO_QUOTE), [], None, 1, 0)
        self.schema = pa.schema(dict.fromkeys(self.layout.names, pa.string()))
        self.quote, self.nulls = self.layout.dialect.quote, source.nulls

    @property
    def top_lines(self) -> int:
        return self.layout.first_line

    def surroundings(self) -> str:
        return repr(self.layout)

    def read(self, part: InputPart, columns: list[str]) -> Iterator[Batch]:
        layout = self.layout
        for window in self.blocks(part.where):
            if window.line < layout.first_line:  # a title is not CSV, so its quotes mean nothing
                lines = window.data.tobytes().splitlines(keepends=True)[: layout.first_line - 1]
                window.slide(sum(map(len, lines)), layout.first_line)
            while (records := tokenize(window.data, layout.dialect, len(layout.names), window.line, window.final)).used:
                self.require_utf8(window.data[: records.used], window.line)
                window.slide(records.used, records.next_line)
                yield self._batch(records, columns)

    def _batch(self, records: CsvRecords, columns: list[str]) -> Batch:
        layout = self.layout
        is_data = records.lines != layout.first_line if layout.header else np.ones(len(records.lines), bool)
        fits = records.widths == len(layout.names)
        rows = np.flatnonzero(is_data & fits)
        table = pa.table({name: self._nulled(records.column(layout.names.index(name), rows)) for name in columns})
        batch = Batch(table, records.lines[rows], self._malformed(records, is_data & ~fits))
        if layout.title_lines and len(records.lines) and records.lines[0] == layout.first_line:
            batch.skipped["line above the header"] = layout.title_lines
        if repeats := self._repeated_headers(records, rows):
            kept = ~np.isin(rows, repeats)
            batch.table, batch.places = table.filter(kept), batch.places[kept]
            batch.skipped["repeated header"] = len(repeats)
        return batch

    def _nulled(self, column: pa.Array) -> pa.Array:
        return pc.if_else(pc.is_in(column, pa.array(self.nulls)), None, column) if self.nulls else column

    def _repeated_headers(self, records: CsvRecords, rows: np.ndarray) -> list[int]:
        """Files that were joined end to end repeat their header."""
        header = self.layout.header or []
        if len(header) < 2:
            return []
        for index, name in enumerate(header):
            text = name.lstrip() if self.layout.dialect.padded else name
            if not index:  # a cheap first sieve
                spare = records.ends[0, rows] - records.starts[0, rows] - len(text.encode())
                rows = rows[(spare == 0) | (spare == 2)]
            rows = rows[holds(pc.equal(records.column(index, rows).fill_null(""), text))]
            if not len(rows):
                break
        return rows.tolist()

    def _malformed(self, records: CsvRecords, bad: np.ndarray) -> list[Malformed]:
        found = []
        for reason, mask, remedy in (
            (
                "bad quoting",
                records.widths == BAD_QUOTE,
                'Close the quote and write a quote in a value as "", or set the source\'s `quote: none`.',
            ),
            (
                "wrong field count",
                records.widths != BAD_QUOTE,
                "Put values that hold the delimiter in quotes, and check the source's `delimiter` and `skip`.",
            ),
        ):
            if len(rows := np.flatnonzero(bad & mask)):
                expected = len(self.layout.names)
                counts = [
                    "" if size == BAD_QUOTE else f"{size} fields, not {expected}: " for size in records.widths[rows]
                ]
                details = [f"{count}{records.excerpt(row)!r}" for count, row in zip(counts, rows.tolist(), strict=True)]
                found.append(Malformed(reason, records.lines[rows], pa.array(details), remedy))
        return found


class TsvInput(CsvInput):
    """By default it has no header, and may start with comments, as SNAP's edge lists do."""
