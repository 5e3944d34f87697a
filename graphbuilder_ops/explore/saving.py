"""A query's rows as a Parquet file, a CSV file or a workbook."""

import datetime
import math
import shutil
import tempfile
from collections.abc import Callable
from decimal import Decimal
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

from graphbuilder_engine.errors import GraphBuilderError
from graphbuilder_engine.storage import Location, resolve
from graphbuilder_ops.explore.sql import answer
from graphbuilder_ops.exports.values import as_text, kind_of
from graphbuilder_ops.store.graph import Graph
from graphbuilder_ops.store.parquet import storable

_SHEET_ROWS, _SHEET_COLUMNS, _CELL_CHARACTERS, _CELL_DIGITS = 1_048_575, 16_384, 32_767, 15
_FIRST_DAY = datetime.date(1900, 3, 1)  # from which a spreadsheet's dates are right
_INSTEAD = "Write .parquet or .csv instead."


def save(graph: Graph, query: str, out: str) -> tuple[Location, int]:
    """Give the file and its rows. A query that fails leaves what was there before."""
    file = Location(resolve(out))
    if not (write := _WRITERS.get(Path(file.name).suffix.lower())):
        raise GraphBuilderError(f"{file} has no ending that names a format. Use {', '.join(_WRITERS)}.")
    if _real(file).startswith(f"{_real(graph.root)}/"):
        raise GraphBuilderError(f"{file} is inside the graph, which SQL must not change. Write it elsewhere.")
    with tempfile.TemporaryDirectory(prefix="graphbuilder-sql-") as folder:
        with answer(graph, query) as batches:
            rows = write(batches, draft := Path(folder) / "draft")
        with draft.open("rb") as source, file.create() as sink:
            shutil.copyfileobj(source, sink)
    return file, rows


def _real(place: Location) -> str:
    return str(Path(place.uri).resolve()) if place.is_local else place.uri


def _parquet(batches: pa.RecordBatchReader, path: Path) -> int:
    rows, names = 0, batches.schema.names
    if twice := next((name for name in names if names.count(name) > 1), None):
        raise GraphBuilderError(f"Two columns are called {twice!r}, which Parquet cannot tell apart. Rename one by AS.")
    with pq.ParquetWriter(path, storable(batches.schema.empty_table(), True).schema, compression="zstd") as writer:
        for batch in batches:
            writer.write_table(storable(pa.table(batch), always=True))
            rows += len(batch)
    return rows


def _csv(batches: pa.RecordBatchReader, path: Path) -> int:
    rows = 0
    with pyarrow.csv.CSVWriter(path, _flat(batches.schema.empty_table()).schema) as writer:
        for batch in batches:
            writer.write(_flat(batch))
            rows += len(batch)
    return rows


def _flat(rows: pa.Table | pa.RecordBatch, kept: tuple[str, ...] = ()) -> pa.Table:
    """Lists become JSON, and so on, as in an export."""
    kept = ("string", "boolean", "long", "float", "double", "decimal", "date", *kept)
    columns = [column if kind_of(column.type) in kept else as_text(column) for column in rows.columns]
    return pa.table(columns, names=rows.schema.names)


def _workbook(batches: pa.RecordBatchReader, path: Path) -> int:
    import xlsxwriter

    names, rows = batches.schema.names, 0
    if len(names) > _SHEET_COLUMNS:
        raise GraphBuilderError(f"A sheet holds {_SHEET_COLUMNS:,} columns, and the query gives more. {_INSTEAD}")
    with xlsxwriter.Workbook(path, {"constant_memory": True, "tmpdir": str(path.parent), "use_zip64": True}) as book:
        sheet = _Sheet(book, names)
        held = []
        for batch in batches:  # first, so that too many rows are refused before any is written
            held.append(batch)
            if (rows := rows + len(batch)) > _SHEET_ROWS:
                raise GraphBuilderError(f"A sheet holds {_SHEET_ROWS:,} rows, and the query gives more. {_INSTEAD}")
        for batch in held:
            sheet.extend(_flat(batch, ("timestamp",)))
    return rows


class _Sheet:
    """Each cell is written as its own type, so no text is ever taken for a formula, a link or a number."""

    def __init__(self, book: Any, names: list[str]) -> None:
        self._sheet, self._names, self._row = book.add_worksheet(), names, 0
        self._day, self._time = (book.add_format({"num_format": f"yyyy-mm-dd{rest}"}) for rest in ("", " hh:mm:ss"))
        self._sheet.set_column(0, len(names) - 1, 20)
        self._sheet.set_row(0, None, book.add_format({"bold": True}))
        self._sheet.freeze_panes(1, 0)
        self._append(names)

    def extend(self, rows: pa.Table) -> None:
        try:
            columns = [column.to_pylist() for column in rows.columns]
        except OverflowError:
            raise GraphBuilderError(f"A date is beyond those that a sheet can hold. {_INSTEAD}") from None
        for values in zip(*columns, strict=True):
            self._append(values)

    def _append(self, values: Any) -> None:
        for column, value in enumerate(values):
            if isinstance(value, bool):
                self._sheet.write_boolean(self._row, column, value)
            elif isinstance(value, int | float | Decimal) and _fits_a_cell(value):
                self._sheet.write_number(self._row, column, value)
            elif isinstance(value, datetime.datetime) and value.date() >= _FIRST_DAY:
                self._sheet.write_datetime(self._row, column, value.replace(tzinfo=None), self._time)
            elif type(value) is datetime.date and value >= _FIRST_DAY:
                self._sheet.write_datetime(self._row, column, value, self._day)
            elif value is not None:
                self._text(column, str(value))
        self._row += 1

    def _text(self, column: int, text: str) -> None:
        if len(text) > _CELL_CHARACTERS:
            place = f"Row {self._row:,} has {len(text):,} characters in {self._names[column]!r}"
            raise GraphBuilderError(f"{place}, and a cell holds {_CELL_CHARACTERS:,}. {_INSTEAD}")
        if text.startswith("<r>") and text.endswith("</r>"):  # XlsxWriter would take it for the sheet's own XML
            self._sheet.write_rich_string(self._row, column, text[0], text[1], text[2:])
        else:
            self._sheet.write_string(self._row, column, text)


def _fits_a_cell(number: int | float | Decimal) -> bool:
    if isinstance(number, float):
        return math.isfinite(number)
    return len(Decimal(number).as_tuple().digits) <= _CELL_DIGITS


_WRITERS: dict[str, Callable[[pa.RecordBatchReader, Path], int]] = {
    ".parquet": _parquet,
    ".csv": _csv,
    ".xlsx": _workbook,
}
