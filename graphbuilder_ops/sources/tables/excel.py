"""A sheet of an Excel or OpenDocument workbook. Calamine reads the cells, and from there it is read as CSV is."""

import csv
import functools
import io
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from graphbuilder_engine.errors import GraphBuilderError, suggest
from graphbuilder_ops.sources.tables.base import Batch, InputPart
from graphbuilder_ops.sources.tables.csv import CsvInput
from graphbuilder_ops.sources.tables.csv_layout import CsvLayout
from graphbuilder_ops.sources.tables.text import Span, TextInput, WholeText
from graphbuilder_ops.spec.sources import Source
from graphbuilder_ops.store.manifest import InputFile

_TYPES = {
    frozenset({"whole"}): pa.int64(),
    frozenset({"float"}): pa.float64(),
    frozenset({"whole", "float"}): pa.float64(),
    frozenset({"bool"}): pa.bool_(),
    frozenset({"date"}): pa.date32(),
    frozenset({"datetime"}): pa.timestamp("us"),
    frozenset({"date", "datetime"}): pa.timestamp("us"),
}


class _Sheet(NamedTuple):
    text: bytes
    lines: np.ndarray
    """The line of `text` on which each row starts."""
    kinds: list[dict[str, int]]
    """For each column, the last line that has each kind of cell."""


class SheetInput(CsvInput):
    holds_gil = True

    def __init__(self, file: InputFile, compression: str | None, source: Source) -> None:
        self._key = (file.model_dump_json(), compression, source.sheet, source.decimal)
        super().__init__(file, None, source.model_copy(update={"encoding": "utf-8", "multiline": True}))
        self.bytes = len(_sheet(*self._key).text)

    def use(self, layout: CsvLayout) -> None:
        super().use(layout)
        kinds = [
            frozenset(kind for kind, line in column.items() if line >= layout.first_line + bool(layout.header))
            for column in _sheet(*self._key).kinds
        ]
        self._types = {name: _TYPES.get(own, pa.string()) for name, own in zip(layout.names, kinds, strict=False)}

    @property
    def natural_schema(self) -> pa.Schema:
        return pa.schema(self._types)

    def probes(self, part_bytes: int) -> list[Callable[[], Any]]:
        return []

    @contextmanager
    def opened(self, span: Span) -> Iterator[Callable[[int], Any]]:
        yield pa.BufferReader(_sheet(*self._key).text).read_buffer

    def read(self, part: InputPart, columns: list[str]) -> Iterator[Batch]:
        for batch in super().read(part, columns):
            batch.places = np.searchsorted(_sheet(*self._key).lines, batch.places) + 1
            yield batch


def sheet_names(file: InputFile, compression: str | None = None) -> list[str]:
    """Those that are shown and hold any cell."""
    with _workbook(WholeText(file, compression, "utf-8")) as book:
        return _filled(book)


def _filled(book: CalamineWorkbook) -> list[str]:
    shown = (sheet for sheet in book.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible)
    names = (sheet.name for sheet in shown if sheet.typ == SheetTypeEnum.WorkSheet)
    return [name for name in names if book.get_sheet_by_name(name, load_merged_cells=False).height]


@contextmanager
def _workbook(stored: TextInput) -> Iterator[CalamineWorkbook]:
    data = stored.whole_bytes()
    try:
        if data.startswith(b"PK"):
            stored.require_modest(
                sum(part.file_size for part in zipfile.ZipFile(io.BytesIO(data)).infolist()), len(data)
            )
        yield CalamineWorkbook.from_filelike(io.BytesIO(data))
    except (CalamineError, zipfile.BadZipFile) as error:
        raise GraphBuilderError(
            f"{stored.name} cannot be read as a workbook: {error}. Save it again as .xlsx, without a password. If it "
            "is text, set the source's `format: csv`."
        ) from None


@functools.lru_cache(maxsize=4)
def _sheet(described: str, compression: str | None, name: str | None, decimal: str) -> _Sheet:
    file = InputFile.model_validate_json(described)
    with _workbook(WholeText(file, compression, "utf-8")) as book:
        if name and name not in book.sheet_names:
            raise GraphBuilderError(f"{file.uri} has no sheet {name!r}. {suggest(name, book.sheet_names)}")
        names = [name] if name else _filled(book)
        if len(names) > 1:
            raise GraphBuilderError(
                f"{file.uri} has {len(names)} sheets. Set the source's `sheet` to one of: {', '.join(names)}."
            )
        if not names or not (sheet := book.get_sheet_by_name(names[0], load_merged_cells=False)).height:
            return _Sheet(b"", np.empty(0, np.int64), [])
        above, rows = (sheet.start or (0, 0))[0], sheet.to_python()
    writer = csv.writer(text := io.StringIO("\n" * above), lineterminator="\n")
    text.seek(above)
    lines, kinds = list(range(1, above + 2)), [dict[str, int]() for _ in rows[0]]
    for row in rows:
        cells = [_cell(value, decimal) for value in row]
        for column, (cell, kind) in zip(kinds, cells, strict=True):
            if cell:
                column[kind] = lines[-1]
        writer.writerow([cell for cell, _ in cells] if any(cell for cell, _ in cells) else [])
        lines.append(lines[-1] + 1 + sum(cell.count("\n") for cell, _ in cells))
    return _Sheet(text.getvalue().encode(), np.array(lines), kinds)


def _cell(value: Any, decimal: str) -> tuple[str, str]:
    """Its text and its kind. A workbook has no integers, so a whole number is one."""
    if isinstance(value, bool):
        return str(value).lower(), "bool"
    if isinstance(value, int | float) and value % 1 == 0:
        return str(int(value)), "whole" if abs(value) < 2**63 else "float"
    if isinstance(value, float):
        return repr(value).replace(".", decimal), "float"
    return value.isoformat() if isinstance(value, datetime) else str(value), type(value).__name__
