"""JSON Lines. Values are read as text, so that a number used as a key keeps every digit. `a.b` reaches into objects."""

import json
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphbuilder_engine.errors import GraphBuilderError
from graphbuilder_ops.spec.sources import Source
from graphbuilder_ops.stages.arrays import holds, whole
from graphbuilder_ops.stages.extract.readers.base import Batch, Malformed, Part
from graphbuilder_ops.stages.extract.readers.text import NEWLINE, TextInput, strings
from graphbuilder_ops.stages.sql import query
from graphbuilder_ops.store.manifest import InputFile

_SAMPLE_BYTES = 1 << 18
_SCALARS = {bool: pa.bool_(), int: pa.int64(), float: pa.float64()}


class JsonLinesInput(TextInput):
    sparse = True

    def __init__(self, file: InputFile, compression: str | None, source: Source) -> None:
        super().__init__(file, compression, source.encoding)
        head, complete = self.head(_SAMPLE_BYTES)
        if head.lstrip().startswith(b"[") or head.split(b"\n")[0].strip() == b"{":
            raise GraphBuilderError(
                f"{self.name} is one JSON document, not JSON Lines. Write one object on each line, as `jq -c '.[]'` does."
            )
        samples: dict[str, list[Any]] = {}
        for line in head.split(b"\n")[: None if complete else -1]:
            try:
                record = json.loads(line)
            except (ValueError, RecursionError):  # it is reported, with its place, when it is read
                continue
            for name, value in record.items() if isinstance(record, dict) else ():
                samples.setdefault(name, []).append(value)
        self._natural = pa.schema({name: _type_of(found) for name, found in samples.items()})
        self.schema = pa.schema(dict.fromkeys(samples, pa.string()))
        self.nulls = source.nulls

    @property
    def natural_schema(self) -> pa.Schema:
        return self._natural

    def read(self, part: Part, columns: list[str]) -> Iterator[Batch]:
        for window in self.blocks(part.where):
            ends = np.flatnonzero(window.data == NEWLINE) + 1
            if window.final and len(window.data) > ends.max(initial=0):
                ends = np.append(ends, len(window.data))
            if len(ends):
                data, places = window.data[: ends[-1]], window.line + np.arange(len(ends))
                self.require_utf8(data, window.line)
                window.slide(ends[-1], window.line + len(ends))
                yield self._batch(strings(np.append(0, ends).astype(np.int32), data), places, columns)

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
        if self.nulls:
            found = {name: pc.if_else(pc.is_in(it, pa.array(self.nulls)), None, it) for name, it in found.items()}
        batch = Batch(pa.table(found), places[good])
        if (bad := ~good & holds(pc.not_equal(lines, ""))).any():
            details = pc.utf8_slice_codeunits(lines.filter(bad), 0, 100)
            batch.malformed.append(
                Malformed("invalid JSON", places[bad], details, "Each line must hold one JSON object.")
            )
        return batch


def _pointer(names: list[str]) -> str:
    return "".join("/" + name.replace("~", "~0").replace("/", "~1") for name in names)


def _type_of(found: list[Any], nested: bool = False) -> pa.DataType:
    kinds = {type(value) for value in found if value is not None}
    if kinds == {list} and not nested:
        return pa.list_(_type_of([item for items in found for item in items or []], nested=True))
    if any(isinstance(value, int) and abs(value) >= (2**53 if float in kinds else 2**63) for value in found):
        return pa.string()
    if kinds == {int, float}:
        return pa.float64()
    return _SCALARS.get(kinds.pop(), pa.string()) if len(kinds) == 1 else pa.string() if kinds else pa.null()
