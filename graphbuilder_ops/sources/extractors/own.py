"""Users' extractors: from a record, or from a table of them, to rows of vertices and edges."""

import json
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from graphbuilder_engine.base import stop_if_cancelled
from graphbuilder_engine.errors import GraphBuilderError
from graphbuilder_ops.extractors import Edge, Vertex
from graphbuilder_ops.sources.extractors.base import EDGES, VERTICES, Extractor, Records, Yielded
from graphbuilder_ops.sources.tables.jsonl import WHOLE_LINE
from graphbuilder_ops.sources.values import plain
from graphbuilder_ops.spec.user_code import UserFunction, summary
from graphbuilder_ops.tables.arrays import whole

_TEXT = pa.string()
_SCHEMAS = {
    VERTICES: pa.schema({"type": _TEXT, "key": _TEXT}),
    EDGES: pa.schema(
        dict.fromkeys(("type", "source_type", "target_type", "source_key", "target_key"), _TEXT)
        | {"weight": pa.float64()}
    ),
}
_KEYS = ("key", "source_key", "target_key")
_MOST_ROWS = 1 << 16
# What the rows of one table share: their role, their types, and the names of their properties.
Shape = tuple[str, tuple[str, ...], tuple[str, ...]]
Rows = dict[Shape, list[tuple[Any, ...]]]


class Own(Extractor):
    holds_gil, least_task_bytes, schemas = True, 512 << 10, _SCHEMAS

    def __init__(self, function: UserFunction, columns: list[str]) -> None:
        self._function, self.reads = function, dict.fromkeys(columns)
        self._vectorized = getattr(function.function, "vectorized", False)
        if self._vectorized:
            self.least_task_bytes, self.batch_bytes = 8 << 20, 8 << 20

    def __call__(self, records: Records) -> Iterator[Yielded]:
        return self._by_table(records) if self._vectorized else self._by_record(records)

    def _failure(self, records: Records, row: int, error: Exception) -> GraphBuilderError:
        reason = str(error) if isinstance(error, _Misshapen) else summary(error, outside=__file__)
        return GraphBuilderError(f"{self._function.name} failed on the record at {records.describe(row)}: {reason}")

    def _by_record(self, records: Records) -> Iterator[Yielded]:
        function, count = self._function.function, 0
        rows: Rows = defaultdict(list)
        for row, record in enumerate(records.table.to_pylist()):
            stop_if_cancelled()
            if WHOLE_LINE in record:
                record = json.loads(record.pop(WHOLE_LINE)) | record
            try:
                count += _gather(function(record), row, rows)
            except Exception as error:
                raise self._failure(records, row, error) from error
            if count >= _MOST_ROWS or row == len(records.places) - 1:
                yield from (self._stacked(shape, own, records) for shape, own in rows.items())
                rows, count = defaultdict(list), 0

    def _stacked(self, shape: Shape, rows: list[tuple[Any, ...]], records: Records) -> Yielded:
        def stacked(count: int) -> Yielded:
            owners, *columns = zip(*rows[:count], strict=True)
            return Yielded(shape[0], _table(shape, columns), np.array(owners))

        try:
            return stacked(len(rows))
        except _Misshapen as error:
            raise self._failure(records, rows[_first_failing(stacked, len(rows))][0], error) from None

    def _by_table(self, records: Records) -> Iterator[Yielded]:
        def apply(table: pa.Table, count: int) -> list[Yielded]:
            rows: Rows = defaultdict(list)
            _gather(self._function.function(table.slice(0, count)), 0, rows)
            tables = [(shape[0], _table(shape, columns)) for shape, own in rows.items() for _, *columns in own]
            # Rows are known to belong to records only if there is one for each.
            return [
                Yielded(role, table, np.arange(count) if len(table) == count else np.zeros(len(table), int))
                for role, table in tables
            ]

        try:
            yield from apply(records.table, len(records.table))
        except Exception as error:
            row = _first_failing(partial(apply, records.table), len(records.table))
            raise self._failure(records, row, error) from error


class _Misshapen(Exception):
    """What a function gave cannot become rows."""


def _first_failing(attempt: Any, count: int) -> int:
    """The row whose coming makes `attempt(rows so far)` fail, given that it fails for all `count`."""
    passes = 0
    while count - passes > 1:
        middle = (passes + count) // 2
        try:
            attempt(middle)
            passes = middle
        except Exception:
            count = middle
    return passes


def _gather(elements: Any, record: int, rows: Rows) -> int:
    count = 0
    for element in [elements] if isinstance(elements, Vertex | Edge) else elements if elements is not None else ():
        if isinstance(element, Edge):
            source, target = element.source, element.target
            shape = EDGES, (element.type, source.type, target.type), tuple(element.properties)
            rows[shape].append((record, source.key, target.key, element.weight, *element.properties.values()))
            if source.properties or target.properties:
                count += _gather([end for end in (source, target) if end.properties], record, rows)
        elif isinstance(element, Vertex):
            rows[VERTICES, (element.type,), tuple(element.properties)].append(
                (record, element.key, *element.properties.values())
            )
        else:
            raise _Misshapen(
                f"it gave {repr(element)[:60]}. Yield a Vertex or an Edge from graphbuilder_ops.extractors."
            )
        count += 1
    return count


def _table(shape: Shape, columns: list[Any]) -> pa.Table:
    role, types, properties = shape
    ours = _SCHEMAS[role].names
    if taken := set(properties) & set(ours):
        raise _Misshapen(f"a property cannot be called {min(taken)!r}. Give it another name.")
    if not all(isinstance(type, str) for type in types):
        raise _Misshapen(f"a type is text, but it gave {types!r}.")
    named = zip([*ours, *properties], [*types, *columns], strict=True)
    arrays = {name: _array(name, column) for name, column in named}
    sizes = {len(array) for array in arrays.values() if isinstance(array, pa.Array)}
    if len(sizes) > 1:
        raise _Misshapen(f"the arrays of one {types[0]} differ in length: {sorted(sizes)}.")
    size = max(sizes, default=1)
    return pa.table(
        {name: array if isinstance(array, pa.Array) else pa.repeat(array, size) for name, array in arrays.items()}
    )


def _array(name: str, column: Any) -> pa.Array | pa.Scalar:
    try:
        if isinstance(column, pa.Array | pa.ChunkedArray):
            return plain(whole(column))
        if isinstance(column, str | bytes) or not hasattr(column, "__len__"):
            return column if isinstance(column, pa.Scalar) else pa.scalar(column)
        if name in _KEYS and isinstance(column, tuple | list):
            return pa.array([str(value) if isinstance(value, int | np.integer) else value for value in column], _TEXT)
        return plain(whole(pa.array(column)))
    except (pa.ArrowException, OverflowError, UnicodeError, TypeError) as error:
        rule = "A key is text or a whole number." if name in _KEYS else "Its values need one type."
        raise _Misshapen(f"{name!r} cannot be stored: {error}. {rule}") from None
