"""JSON Lines and JSON arrays. Values are read as text, so that numbers keep every digit. `a.b` reaches into objects."""

import json
from collections.abc import Callable, Iterable, Iterator
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphbuilder_engine.base import stop_if_cancelled
from graphbuilder_engine.errors import GraphBuilderError
from graphbuilder_ops.sources.tables.base import Batch, InputPart, Malformed
from graphbuilder_ops.sources.tables.json_tokens import cut_records, first_too_deep
from graphbuilder_ops.sources.tables.json_values import MAX_NESTING, pick_dotted
from graphbuilder_ops.sources.tables.text import NEWLINE, Span, TextInput, strings
from graphbuilder_ops.spec.sources import Source
from graphbuilder_ops.store.manifest import InputFile
from graphbuilder_ops.tables.arrays import holds
from graphbuilder_ops.tables.sql import query

WHOLE_LINE = "$line"  # a column with each object's JSON
_SAMPLE_BYTES = 1 << 18
_TYPES = {
    frozenset(): pa.null(),
    frozenset({"bool"}): pa.bool_(),
    frozenset({"int"}): pa.int64(),
    frozenset({"float"}): pa.float64(),
    frozenset({"int", "float"}): pa.float64(),
}
Kinds = dict[str, set[str]]
"""For each field, its kinds of value. Those of a list's items start with a bracket."""


class JsonLinesInput(TextInput):
    sparse = True

    @classmethod
    def open(cls, file: InputFile, compression: str | None, source: Source, wanted: set[str]) -> "JsonLinesInput":
        return cls(file, compression, source)

    def __init__(self, file: InputFile, compression: str | None, source: Source) -> None:
        super().__init__(file, compression, source.encoding)
        head, complete = self.head(_SAMPLE_BYTES)
        self.nulls, self.is_known, self.kinds = source.nulls, complete, Kinds()
        self.in_array = head.lstrip().startswith(b"[")
        self.spans_lines = self.in_array or _starts_long_object(head)
        records = head.split(b"\n")[: None if complete else -1]
        if self.spans_lines:
            data = np.frombuffer(head.lstrip()[self.in_array :], np.uint8).copy()
            ends, _ = cut_records(data, self.in_array)
            records = [data[start:end].tobytes() for start, end in pairwise([0, *ends])]
        self.learn(_kinds(records))

    def probes(self, part_bytes: int) -> list[Callable[[], Any]]:
        return [] if self.spans_lines else super().probes(part_bytes)

    @property
    def object_lists(self) -> list[str]:
        """The fields that hold lists of objects."""
        return [name for name, kinds in self.kinds.items() if "[dict" in kinds]

    def learn(self, fields: Kinds) -> None:
        for name, kinds in fields.items():
            self.kinds[name] = self.kinds.get(name, set()) | kinds
        self.schema = pa.schema(dict.fromkeys(self.kinds, pa.string()))

    @property
    def natural_schema(self) -> pa.Schema:
        return pa.schema({name: _type_of(kinds) for name, kinds in self.kinds.items()})

    def survey(self, part: InputPart) -> Kinds:
        """From one line of each shape."""
        sql = "SELECT any_value(line) FROM rows GROUP BY TRY(json_structure(line)) ORDER BY min(place)"
        shapes = (query(sql, pa.table({"line": lines, "place": places}))[0] for lines, places in self.lines(part.where))
        return _kinds(line for lines in shapes for line in lines.to_pylist())

    def read(self, part: InputPart, columns: list[str]) -> Iterator[Batch]:
        return (self._batch(lines, places, columns) for lines, places in self.lines(part.where))

    def lines(self, span: Span) -> Iterator[tuple[pa.Array, np.ndarray]]:
        for lines, places in self._records() if self.spans_lines else super().lines(span):
            if (row := first_too_deep(lines)) >= 0:
                raise GraphBuilderError(
                    f"{self.name}:{places[row]}: this line is nested over the limit of {MAX_NESTING} deep. Remove it."
                )
            yield lines, places

    def _records(self) -> Iterator[tuple[pa.Array, np.ndarray]]:
        """The items of an array, or objects that span lines. A record's place is its number."""
        number, opened, closed = 1, not self.in_array, False
        for window in self.blocks(Span()):
            stop_if_cancelled()
            if not opened and (opened := b"[" in (text := window.data.tobytes())):
                window.slide(text.index(b"[") + 1, 1)
            if not closed:
                ends, closed = cut_records(window.data, self.in_array)
                if len(ends):
                    data = window.data[: ends[-1]]
                    self.require_utf8(data, window.line)
                    window.slide(ends[-1], window.line + int(np.count_nonzero(data == NEWLINE)))
                    yield strings(np.append(0, ends).astype(np.int32), data), number + np.arange(len(ends))
                    number += len(ends)
            left = (closed or window.final) and window.data.tobytes().strip()
            if closed and left:
                raise GraphBuilderError(
                    f"{self.name}:{window.line}: more follows the JSON array. Write one array of objects, or one "
                    "object on each line."
                )
            if window.final and not closed and (left or self.in_array):
                raise GraphBuilderError(
                    f"{self.name}:{window.line}: record {number:,} never ends. If the file is cut short, fetch it "
                    "again. Otherwise, look for a quote or a bracket that is not closed."
                )

    def _batch(self, lines: pa.Array, places: np.ndarray, columns: list[str]) -> Batch:
        lines = pc.ascii_trim_whitespace(lines)
        counts, fields = pick_dotted(lines, columns)
        good = (counts > 0) & holds(pc.starts_with(lines, "{"))
        objects = good[counts > 0]
        found = {name: own if objects.all() else own.filter(objects) for name, own in zip(columns, fields, strict=True)}
        if WHOLE_LINE in found:
            found[WHOLE_LINE] = lines.filter(good)
        if self.nulls:
            found = {
                name: pc.if_else(pc.is_in(kinds, pa.array(self.nulls)), None, kinds) for name, kinds in found.items()
            }
        batch = Batch(pa.table(found), places[good])
        if (bad := ~good & holds(pc.not_equal(lines, ""))).any():
            details = pc.utf8_slice_codeunits(lines.filter(bad), 0, 100)
            batch.malformed.append(
                Malformed("invalid JSON", places[bad], details, "Each record must be one JSON object.")
            )
        return batch


def _starts_long_object(head: bytes) -> bool:
    first, _, rest = head.strip().partition(b"\n")
    is_open = first.startswith(b"{") and first.rstrip().endswith((b"{", b"[", b","))
    return is_open and (first.strip() == b"{" or not rest.startswith(b"{"))


def _kinds(lines: Iterable[str | bytes]) -> Kinds:
    fields = Kinds()
    for line in lines:
        try:
            record = json.loads(line)
            "".join(record if isinstance(record, dict) else ()).encode()  # half a surrogate pair cannot name a column
        except (ValueError, RecursionError):  # it is reported, with its place, when it is read
            continue
        for name, value in record.items() if isinstance(record, dict) else ():
            kinds = fields.setdefault(name, set())
            kinds.add(_kind(value))
            if isinstance(value, list):
                kinds.update(f"[{_kind(item)}" for item in value)
    return fields


def _kind(value: Any) -> str:
    return "str" if isinstance(value, int) and abs(value) >= 2**63 else type(value).__name__


def _type_of(kinds: set[str]) -> pa.DataType:
    own = frozenset(kind for kind in kinds if kind[0] != "[" and kind != "NoneType")
    if own == {"list"}:
        return pa.list_(_type_of({kind[1:].replace("list", "str") for kind in kinds if kind[0] == "["}))
    return _TYPES.get(own, pa.string())
