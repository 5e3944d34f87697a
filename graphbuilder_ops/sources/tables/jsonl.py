"""JSON Lines. Values are read as text, so that a number used as a key keeps every digit. `a.b` reaches into objects."""

import json
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphbuilder_engine.errors import GraphBuilderError
from graphbuilder_engine.jit.kernel import I32, U8, kernel
from graphbuilder_ops.sources.tables.base import Batch, InputPart, Malformed
from graphbuilder_ops.sources.tables.text import Span, TextInput
from graphbuilder_ops.spec.sources import Source
from graphbuilder_ops.store.manifest import InputFile
from graphbuilder_ops.tables.arrays import holds, whole
from graphbuilder_ops.tables.sql import query

WHOLE_LINE = "$line"  # a column with each object's JSON
MAX_NESTING = 500
_SAMPLE_BYTES = 1 << 18
_TYPES = {
    frozenset(): pa.null(),
    frozenset({"bool"}): pa.bool_(),
    frozenset({"int"}): pa.int64(),
    frozenset({"float"}): pa.float64(),
    frozenset({"int", "float"}): pa.float64(),
}
Kinds = dict[str, set[str]]
"""For each field, the kinds of value that it was seen with. Those of a list's items start with a bracket."""


class JsonLinesInput(TextInput):
    sparse = True

    @classmethod
    def open(cls, file: InputFile, compression: str | None, source: Source, wanted: set[str]) -> "JsonLinesInput":
        return cls(file, compression, source)

    def __init__(self, file: InputFile, compression: str | None, source: Source) -> None:
        super().__init__(file, compression, source.encoding)
        head, complete = self.head(_SAMPLE_BYTES)
        if head.lstrip().startswith(b"[") or head.split(b"\n")[0].strip() == b"{":
            raise GraphBuilderError(
                f"{self.name} is one JSON document, not JSON Lines. "
                "Write one object on each line, as `jq -c '.[]'` does."
            )
        self.nulls, self.is_known, self.kinds = source.nulls, complete, Kinds()
        self.learn(_kinds(head.split(b"\n")[: None if complete else -1]))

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
        for lines, places in super().lines(span):
            _, offsets, data = lines.buffers()
            if (row := _first_too_deep(np.frombuffer(offsets, np.int32), np.frombuffer(data, np.uint8))) >= 0:
                raise GraphBuilderError(
                    f"{self.name}:{places[row]}: this line is nested over the limit of {MAX_NESTING} deep. Remove it."
                )
            yield lines, places

    def _batch(self, lines: pa.Array, places: np.ndarray, columns: list[str]) -> Batch:
        lines = pc.ascii_trim_whitespace(lines)
        nested = [name for name in columns if "." in name and name not in self.schema.names]
        paths = [_pointer([name]) for name in columns] + [_pointer(name.split(".")) for name in nested]
        listed = ", ".join("'" + path.replace("'", "''") + "'" for path in paths)
        sql = f"SELECT TRY(json_extract_string(line, [{listed}])) FROM rows"
        fields = whole(query(sql, pa.table({"line": lines}))[0])
        good = holds(pc.and_(fields.is_valid(), pc.starts_with(lines, "{")))
        flat, firsts = fields.filter(good).flatten(), np.arange(np.count_nonzero(good)) * len(paths)
        found = {name: flat.take(firsts + index) for index, name in enumerate(columns)}
        for index, name in enumerate(nested, len(columns)):
            found[name] = pc.coalesce(found[name], flat.take(firsts + index))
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
                Malformed("invalid JSON", places[bad], details, "Each line must hold one JSON object.")
            )
        return batch


def _pointer(names: list[str]) -> str:
    return "".join("/" + name.replace("~", "~0").replace("/", "~1") for name in names)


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


@kernel
def _first_too_deep(offsets: I32, data: U8) -> int:
    quote, escape, opens, closes = 0x22, 0x5C, 0x7B, 0x7D  # a square bracket is a brace but for its bit 0x20
    for row in range(len(offsets) - 1):
        at, depth, in_string = offsets[row], 0, False
        while offsets[row + 1] - at + depth > MAX_NESTING:  # which a short line cannot reach
            byte = data[at]
            in_string ^= byte == quote
            depth += 0 if in_string else int(byte | 0x20 == opens) - int(byte | 0x20 == closes)
            at += 1 + (byte == escape)
            if depth > MAX_NESTING:
                return row
    return -1
