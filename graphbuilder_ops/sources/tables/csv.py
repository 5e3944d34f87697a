"""CSV and TSV. Every column is text."""

from collections import Counter
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphbuilder_engine.errors import GraphBuilderError
from graphbuilder_ops.sources.tables.base import Batch, InputPart, Malformed
from graphbuilder_ops.sources.tables.csv_layout import COMMENT_REMEDY, CsvLayout, column_names, dialect_of, first_rows
from graphbuilder_ops.sources.tables.csv_tokens import BAD_QUOTE, COMMENT, NO_BYTE, CsvRecords, Dialect, tokenize
from graphbuilder_ops.sources.tables.text import NO_QUOTE, TextInput
from graphbuilder_ops.spec.sources import Source
from graphbuilder_ops.store.manifest import InputFile
from graphbuilder_ops.tables.arrays import holds

_HEAD_BYTES = (1 << 16, 1 << 22)


@lru_cache(maxsize=64)
def _text_schema(names: tuple[str, ...]) -> pa.Schema:
    return pa.schema(dict.fromkeys(names, pa.string()))


class CsvInput(TextInput):
    """It reads by the layout that it is given."""

    layout: CsvLayout

    @classmethod
    def open(cls, file: InputFile, compression: str | None, source: Source, wanted: set[str]) -> "CsvInput":
        """By the source's settings alone: commas and a header, unless they say otherwise."""
        input = cls(file, compression, source)
        (lines, complete), skip = input.top(source), source.skip or 0
        dialect = dialect_of(source, source.delimiter or ",")
        for line, fields, _ in first_rows(file.uri, b"".join(lines[skip:]), dialect, skip + 1, complete, 100)[:1]:
            header = None if source.header is False else fields
            names = column_names(file.uri, line, source, header or [""] * len(fields), wanted)
            input.use(CsvLayout(dialect, names, header, line, skip, header_line=line if header else 0))
        return input

    def __init__(self, file: InputFile, compression: str | None, source: Source) -> None:
        super().__init__(file, compression, source.encoding)
        self.nulls, self.multiline, self.ragged = source.nulls, source.multiline, source.ragged
        self.use(CsvLayout(Dialect(ord(","), NO_QUOTE), [], None, 1))

    def top(self, source: Source) -> tuple[list[bytes], bool]:
        """The first lines, and whether they are all."""
        for size in _HEAD_BYTES:
            head, complete = self.head(size)
            if complete or head.count(b"\n") - head.count(b"\n#") - head.count(b"\n%") > 40 + (source.skip or 0):
                break
        lines = head.splitlines(keepends=True)
        if (source.skip or 0) > len(lines) and not complete:
            raise GraphBuilderError(f"{self.name}: `skip` must end within the first {len(head):,} bytes.")
        return lines, complete

    def use(self, layout: CsvLayout) -> None:
        self.layout, self.quote, self.header_line = layout, layout.dialect.quote, layout.header_line
        self.separator, self.padded = layout.dialect.separator, layout.dialect.padded
        self.schema = _text_schema(tuple(layout.names))

    def probes(self, part_bytes: int) -> list[Callable[[], Any]]:
        """Where quotes may be escaped, counting them does not tell where a record ends."""
        return super().probes(part_bytes) if self.layout.dialect.escape == NO_BYTE else []

    @property
    def top_lines(self) -> int:
        return self.layout.first_line

    def surroundings(self) -> str:
        return repr(self.layout)

    def read(self, part: InputPart, columns: list[str]) -> Iterator[Batch]:
        layout, width = self.layout, len(self.layout.names)
        for window in self.blocks(part.where):
            if window.line < layout.first_line:  # a title is not CSV, so its quotes mean nothing
                lines = window.data.tobytes().splitlines(keepends=True)[: layout.first_line - 1]
                window.slide(sum(map(len, lines)), layout.first_line)
            while (
                records := tokenize(window.data, layout.dialect, width + layout.trailing, window.line, window.final)
            ).used:
                self.require_utf8(window.data[: records.used], window.line)
                window.slide(records.used, records.next_line)
                yield self._batch(records, columns)

    def _batch(self, records: CsvRecords, columns: list[str]) -> Batch:
        layout, width, count = self.layout, len(self.layout.names), len(records.lines)
        if layout.trailing:
            records.widths[(records.widths == width + 1) & (records.starts[width] == records.ends[width])[:count]] = (
                width
            )
        if not self.multiline and (row := records.first_of_several_rows(width)) >= 0:
            raise GraphBuilderError(
                f"{self.name}:{records.lines[row]}: a quote opens here and closes on a later line, but each of those "
                f"lines looks like a whole row: {records.excerpt(row)!r}. Set the source's `quote: none` if they are "
                "rows, or `multiline: true` if they are one value."
            )
        is_data = records.lines != layout.first_line if layout.header else np.ones(count, bool)
        if layout.may_have_comments:
            self._mark_comments(records, is_data)
        if self.ragged:
            records.pad(width)
        fits = records.widths == width
        rows = np.flatnonzero(is_data & fits)
        table = pa.table({name: self._nulled(records.column(layout.names.index(name), rows)) for name in columns})
        batch, comments = Batch(table, records.lines[rows]), 0
        if (others := is_data & ~fits).any():
            comments = int(np.count_nonzero(records.widths == COMMENT))
            batch.malformed = self._malformed(records, others & (records.widths != COMMENT))
        if count and records.lines[0] == layout.first_line:
            comments += layout.comment_lines
            batch.skipped += Counter({"line above the header": layout.title_lines})
        batch.skipped += Counter({"comment line": comments})
        if repeats := self._repeated_headers(records, rows):
            kept = ~np.isin(rows, repeats)
            batch.table, batch.places = table.filter(kept), batch.places[kept]
            batch.skipped["repeated header"] = len(repeats)
        return batch

    def _mark_comments(self, records: CsvRecords, is_data: np.ndarray) -> None:
        """Below the top, a line that looks like a comment is one only if it cannot be a row."""
        starts = records.starts[0, : len(records.lines)]
        firsts = records.data.take(starts, mode="clip")
        rows = np.flatnonzero(((firsts == ord("#")) | (firsts == ord("%"))) & is_data)
        if len(rows) and not self.layout.numbered:
            seconds = records.data.take(starts[rows] + 1, mode="clip")
            rows = rows[(seconds <= ord(" ")) | (seconds == firsts[rows])]
        for row in rows[records.widths[rows] == len(self.layout.names)][:1]:
            raise GraphBuilderError(
                f"{self.name}:{records.lines[row]}: {records.excerpt(row)!r} could be a comment or a row. "
                + COMMENT_REMEDY.format(chr(firsts[row]))
            )
        records.widths[rows] = COMMENT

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
                starts, spelt = records.starts[0, rows], text.encode()
                spare = records.ends[0, rows] - starts - len(spelt)
                fits = (spare == 0) | (spare == 2)
                if spelt[:1].isalnum():
                    fits &= records.data.take(starts + spare // 2, mode="clip") == spelt[0]
                if not len(rows := rows[fits]):
                    break
            rows = rows[holds(pc.equal(records.column(index, rows).fill_null(""), text))]
            if not len(rows):
                break
        return rows.tolist()

    def _malformed(self, records: CsvRecords, bad: np.ndarray) -> list[Malformed]:
        found, is_bad_quote = [], records.widths == BAD_QUOTE
        for reason, mask in (("bad quoting", is_bad_quote), ("wrong field count", ~is_bad_quote)):
            if len(rows := np.flatnonzero(bad & mask)):
                expected = len(self.layout.names)
                counts = [
                    "" if size == BAD_QUOTE else f"{size} fields, not {expected}: " for size in records.widths[rows]
                ]
                details = [f"{count}{records.excerpt(row)!r}" for count, row in zip(counts, rows.tolist(), strict=True)]
                found.append(Malformed(reason, records.lines[rows], pa.array(details), self._remedy(records, rows[0])))
        return found

    def _remedy(self, records: CsvRecords, row: int) -> str:
        line, dialect, width = records.excerpt(row, 1 << 16), self.layout.dialect, records.widths[row]
        if dialect.escape == NO_BYTE and dialect.quote != NO_QUOTE and f"\\{chr(dialect.quote)}" in line:
            return "If quotes are escaped as Spark writes them, set the source's `escape: backslash`."
        if line.startswith(("#", "%")) and dialect.comment == NO_BYTE:
            return f'If such lines are comments, set the source\'s `comment: "{line[0]}"`.'
        if width == BAD_QUOTE:
            return 'Close the quote and write a quote in a value as "", or set the source\'s `quote: none`.'
        if width < len(self.layout.names) and not self.ragged:
            return "If rows may lack their last fields, set the source's `ragged: true`."
        if not self.layout.header and not self.ragged:
            return "If rows differ in length, set the source's `ragged: true`."
        if not self.layout.header:
            names = ", ".join(f"column{number + 1}" for number in range(width))
            return f"Name all the columns: set the source's `columns: [{names}]`."
        return "Put values that hold the delimiter in quotes, and check the source's `delimiter` and `skip`."
