"""A source's `explode`: a row for each item of a list, with the fields of objects as columns."""

import json
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphbuilder_ops.sources.accounts import EMPTY_LIST
from graphbuilder_ops.sources.rows import Rows
from graphbuilder_ops.sources.steps import Step
from graphbuilder_ops.sources.tables.json_values import pick_dotted
from graphbuilder_ops.sources.values import ValueType, is_list, plain, plain_type
from graphbuilder_ops.tables.arrays import values
from graphbuilder_ops.tables.sql import query

ItemFields = dict[str, set[str]]
"""For each dotted column, the JSON types that it was seen with. Those of a list's items start with a bracket."""
_OBJECT = "OBJECT"
_INTEGERS = {"BIGINT", "UBIGINT"}


@dataclass(frozen=True)
class Explode(Step):
    column: str
    split: str | None
    others: tuple[str, ...]
    """Columns that are named like its fields, but were there before."""
    nulls: tuple[str, ...]

    @property
    def reads(self) -> Collection[str]:
        return [self.column]

    def gives(self, column: str) -> bool:
        return column == self.column or (column.startswith(f"{self.column}.") and column not in self.others)

    def apply(self, rows: Rows, wanted: Collection[str]) -> Rows:
        names = [name for name in wanted if self.gives(name)]
        counts, found = self._items(
            rows, [None if name == self.column else name[len(self.column) + 1 :] for name in names]
        )
        parents, fields = np.arange(len(rows)).repeat(counts), dict(zip(names, found, strict=True))
        places = rows.places[parents]
        for account, own in rows.tally.splits(places):
            account.filled.add(f"{self.column}.")
            account.filled.update(name for name, field in fields.items() if field[own].null_count < len(field[own]))
        columns = {name: rows.table[name].take(parents) for name in wanted if name not in fields} | fields
        return Rows(pa.table(columns or {"": pa.nulls(len(places))}), places, rows.file, rows.tally)

    def _items(self, rows: Rows, paths: list[str | None]) -> tuple[np.ndarray, list[pa.Array]]:
        """How many items each row has, and their fields. None stands for the item itself."""
        alive, lists = np.ones(len(rows), bool), rows.column(self.column)
        target = ValueType(pa.list_(pa.string()), split=self.split)
        if lists.type == pa.string() and not self.split:
            counts, found = pick_dotted(lists, paths, items=True)
            if (counts < 0).sum() > lists.null_count:
                rows.checked(self.column, target, alive)
            counts, found = np.maximum(counts, 0), list(map(self._nulled, found))
        else:
            lists = lists if is_list(lists.type) else rows.checked(self.column, target, alive)
            counts, items = values(pc.list_value_length(lists).fill_null(0)), plain(lists.flatten())
            found = [items if path is None else self._field(items, path) for path in paths]
        rows.tally.drop(EMPTY_LIST, rows.places[alive & (counts == 0)])
        return counts, found

    def _field(self, items: pa.Array, path: str) -> pa.Array:
        if items.type != pa.string():
            return _struct_field(items, path)
        counts, (found,) = pick_dotted(items, [path])
        return self._nulled(found).take(pa.array(np.cumsum(counts > 0) - 1, mask=counts < 0))

    def _nulled(self, texts: pa.Array) -> pa.Array:
        return pc.if_else(pc.is_in(texts, pa.array(self.nulls)), None, texts) if self.nulls else texts


def _struct_field(items: pa.Array, path: str) -> pa.Array:
    """Null where a file's objects lack it."""
    for field in items.type if pa.types.is_struct(items.type) else ():
        if path == field.name or path.startswith(f"{field.name}."):
            inner = plain(pc.struct_field(items, [field.name]))
            return inner if path == field.name else _struct_field(inner, path[len(field.name) + 1 :])
    return pa.nulls(len(items), pa.string())


def struct_columns(name: str, type: pa.DataType) -> dict[str, pa.DataType]:
    """A column and, if it holds objects, their fields at any depth."""
    columns = {name: plain_type(type)}
    for field in type if pa.types.is_struct(type) else ():
        columns |= struct_columns(f"{name}.{field.name}", field.type)
    return columns


def survey_items(name: str, items: pa.Array) -> ItemFields:
    """What the JSON objects among the items hold."""
    sql = "SELECT DISTINCT TRY(json_structure(item))::VARCHAR AS shape FROM rows WHERE item ^@ '{' ORDER BY shape"
    fields = ItemFields()

    def note(column: str, shape: Any) -> None:
        kinds = fields.setdefault(column, set())
        if isinstance(shape, dict):
            kinds.add(_OBJECT)
            for field, inner in shape.items():
                note(f"{column}.{field}", inner)
        elif isinstance(shape, list):
            kinds.add(f"[{shape[0] if isinstance(shape[0], str) else 'VARCHAR'}")
        else:
            kinds.add(shape)

    for shape in query(sql, pa.table({"item": items}))[0].drop_null().to_pylist():
        note(name, json.loads(shape))
    return fields


def surveyed_columns(fields: ItemFields) -> tuple[dict[str, pa.DataType], set[str]]:
    """The types of the fields, and those among them that hold only objects."""
    objects = {name for name, kinds in fields.items() if kinds - {"NULL"} == {_OBJECT}}
    return {name: _type_of(fields[name]) for name in sorted(fields)}, objects


def _type_of(kinds: set[str]) -> pa.DataType:
    if not (kinds := kinds - {"NULL"}):
        return pa.null()
    if all(kind.startswith("[") for kind in kinds):
        return pa.list_(_type_of({kind[1:] for kind in kinds}))
    if kinds <= {*_INTEGERS, "DOUBLE"}:
        return pa.float64() if "DOUBLE" in kinds else pa.int64()
    return pa.bool_() if kinds == {"BOOLEAN"} else pa.string()
