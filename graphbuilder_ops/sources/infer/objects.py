"""The objects of JSON and Parquet, as columns such as user.id, and their lists of objects, as tables of their own."""

import json
from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from graphbuilder_ops.sources.infer.columns import endpoint_pairs
from graphbuilder_ops.sources.infer.naming import noun
from graphbuilder_ops.sources.infer.profile import SampledColumn, SampledTable, profile_column
from graphbuilder_ops.sources.tables.base import Input
from graphbuilder_ops.sources.tables.jsonl import JsonLinesInput
from graphbuilder_ops.sources.values import is_list
from graphbuilder_ops.tables.sql import quoted

OBJECT_ROWS = 20_000  # objects are taken apart in Python, so fewer are sampled
_DEEPEST, _MOST_FIELDS = 3, 100


def object_columns(input: Input) -> list[str]:
    if isinstance(input, JsonLinesInput):
        return [name for name, kinds in input.kinds.items() if kinds & {"dict", "[dict"}]
    types = {field.name: field.type.value_type if is_list(field.type) else field.type for field in input.schema}
    return [name for name, type in types.items() if pa.types.is_struct(type)]


def unnest(table: SampledTable, stored: dict[str, pa.ChunkedArray]) -> list[SampledTable]:
    """Replace the columns that are given by their fields. Gives the tables that lie in this one."""
    inner, lists = list[SampledTable](), dict[str, list[Any]]()
    names = list(stored)
    ends = {names[index] for pair in endpoint_pairs(names) for index in pair[:2]}  # which are of one type
    for name, column in stored.items():
        values = [_parsed(value) for value in column.to_pylist()]
        at = table.columns.index(table.column(name))
        if any(isinstance(value, list) for value in values):
            lists[name] = values
            table.columns[at] = SampledColumn(name, pa.nulls(len(values), pa.string()), "other")
            continue
        fields = _fields(name, values)
        if len(fields) > _MOST_FIELDS:  # a map, whose names are data
            table.columns[at].kind = "other"
            continue
        if column.type != pa.string():  # only JSON can be reached into by a dotted name
            paths = {field.name: ".".join(map(quoted, field.name.split("."))) for field in fields}
            table.settings.setdefault("select", {}).update(paths)
        own = None if name in ends else _entity(table, name, fields)
        table.columns[at : at + 1] = fields if own is None else [f for f in fields if f.name == own.columns[0].name]
        inner += filter(None, [own])
    named = [column for column in table.columns if column.kind != "other" and not column.holds_several]
    owners = [column for column in named if column.is_id] + [column for column in named[:1] if column.is_unique]
    for name, values in lists.items() if owners else ():
        items = [item for value in values if isinstance(value, list) for item in value]
        owner = next((column for column in owners if column.is_unique and not column.words.stem), owners[0])
        columns, settings = [owner, *_fields(name, items)[:_MOST_FIELDS]], table.settings | {"explode": name}
        inner.append(SampledTable(f"{table.name}_{name}", settings, columns, len(items), False, noun(name)))
        inner[-1].parent = table
    return inner


def _parsed(value: Any) -> Any:
    text = value if isinstance(value, str) else json.dumps(value, default=str)
    return json.loads(text, parse_float=_Number, parse_int=_Number) if text.startswith(("{", "[")) else None


class _Number(str):
    """As it is written."""

    __slots__ = ()


def _leaves(name: str, value: Any, depth: int = 0) -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict) and depth < _DEEPEST:
        for field, inner in value.items():
            yield from _leaves(f"{name}.{field}", inner, depth + 1)
    elif depth and value is not None:
        yield name, value


def _fields(name: str, objects: list[Any]) -> list[SampledColumn]:
    rows, columns = [dict(_leaves(name, value)) for value in objects], []
    for field in list(dict.fromkeys(field for row in rows for field in row))[: _MOST_FIELDS + 1]:
        values = [row.get(field) for row in rows]
        kinds = {type(value) for value in values} - {type(None)}
        if kinds & {list, dict}:
            columns.append(SampledColumn(field, pa.nulls(len(rows), pa.string()), "other"))
            continue
        texts = pa.array([json.dumps(value) if isinstance(value, bool) else value for value in values], pa.string())
        columns.append(profile_column(pa.field(field, pa.string()), texts, str not in kinds, {}, len(rows)))
    return columns


def _entity(table: SampledTable, name: str, fields: list[SampledColumn]) -> SampledTable | None:
    """An object with an id is a vertex, if each id always comes with the same fields."""
    key = next((field for field in fields if field.name.lower() in (f"{name}.id".lower(), f"{name}._id".lower())), None)
    return table.entity(key, fields, noun(name)) if key and all(map(key.determines, fields)) else None
