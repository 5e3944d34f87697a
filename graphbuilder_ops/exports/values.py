"""Values as text, and which kinds of value a format can carry."""

from collections.abc import Collection, Iterable
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphbuilder_engine.storage import Location
from graphbuilder_ops.sources.values import is_list
from graphbuilder_ops.store.tables import type_name
from graphbuilder_ops.tables.arrays import holds, whole
from graphbuilder_ops.tables.sql import query, quoted

Column: TypeAlias = pa.Array | pa.ChunkedArray
PLAIN_KINDS = ("string", "boolean", "long", "float", "double")
TIME_KINDS = ("date", "timestamp")
JAVA_INFINITY = "Infinity"


def kind_of(type: pa.DataType) -> str:
    """One of PLAIN_KINDS or TIME_KINDS, `decimal` or `other`; for a list, its items' kind and `[]`."""
    if is_list(type):
        return f"{kind_of(type.value_type)}[]"
    if pa.types.is_integer(type) and type != pa.uint64():
        return "long"
    if pa.types.is_timestamp(type) or pa.types.is_decimal(type):
        return "timestamp" if pa.types.is_timestamp(type) else "decimal"
    kinds = {
        pa.string(): "string",
        pa.bool_(): "boolean",
        pa.float32(): "float",
        pa.float64(): "double",
        pa.date32(): "date",
    }
    return kinds.get(type, "other")


def carried_kinds(notes: list[str], owner: str, schema: pa.Schema, carried: Collection[str]) -> dict[str, str]:
    """Each column's kind. One that the format lacks travels as a string, which loses nothing, and is noted."""
    kinds = {}
    for column in schema:
        kinds[column.name] = kind if (kind := kind_of(column.type)) in carried else "string"
        if kind not in carried:
            form = "JSON text" if pa.types.is_nested(column.type) else "base64" if _is_bytes(column.type) else "text"
            notes.append(f"{owner}.{column.name} is written as {form}, as the format has no {type_name(column.type)}.")
    return kinds


def as_text(column: Column, infinity: str = JAVA_INFINITY) -> pa.Array:
    """Times are ISO 8601 in UTC, bytes are base64, and lists and structs are JSON. Null stays null."""
    column, type = whole(column), column.type
    if pa.types.is_floating(type):
        text = column.cast(pa.string())
        if pc.all(pc.is_finite(column)).as_py() is not False:
            return text
        return pc.replace_substring(pc.replace_substring(text, "nan", "NaN"), "inf", infinity)
    if pa.types.is_timestamp(type):
        return concatenated(pc.replace_substring(column.cast(_zoneless(type)).cast(pa.string()), " ", "T"), "Z")
    if pa.types.is_nested(type) or _is_bytes(type) or pa.types.is_duration(type):
        value = _as_json("value", type)
        sql = f"SELECT {f'to_json({value})' if pa.types.is_nested(type) else value}::VARCHAR FROM rows"
        return whole(query(sql, pa.table({"value": column.cast(_zoneless(type))}))[0])
    return column.cast(pa.string())


def concatenated(*parts: Column | str) -> pa.Array:
    """Row by row; null where any part is."""
    return whole(pc.binary_join_element_wise(*parts, ""))


def count(condition: Column) -> int:
    return int(np.count_nonzero(holds(condition)))


def json_rows(table: pa.Table, nested: dict[str, pa.Table] | None = None) -> pa.Array:
    """Each row as a JSON object, with a member for each of the `nested` tables too."""
    columns: list[Column] = [pa.nulls(len(table), pa.bool_())]

    def members(part: pa.Table) -> list[str]:
        first = len(columns)
        columns.extend(column.cast(_zoneless(column.type)) for column in part.columns)
        return [
            f"{quoted(field.name)} := {_as_json(f'c{index}', field.type)}"
            for index, field in enumerate(part.schema, first)
        ]

    def packed(pairs: list[str]) -> str:
        return f"struct_pack({', '.join(pairs)})" if pairs else "'{}'::JSON"

    pairs = members(table) + [f"{quoted(name)} := {packed(members(part))}" for name, part in (nested or {}).items()]
    rows = pa.table({f"c{index}": column for index, column in enumerate(columns)})
    return whole(query(f"SELECT to_json({packed(pairs)})::VARCHAR FROM rows", rows)[0])


def joined_bytes(texts: pa.Array) -> Any:
    """The strings that are not null, end to end."""
    texts = texts.drop_null()
    offsets = np.frombuffer(texts.buffers()[1], np.int32)[texts.offset :]
    return texts.buffers()[2][offsets[0] : offsets[len(texts)]] if len(texts) else b""


def has_any(texts: Column, characters: bytes) -> bool:
    """Whether one of these ASCII characters is in any of the strings. It is much quicker than a test of each."""
    data = bytes(joined_bytes(whole(texts)))
    return any(character in data for character in characters)


def write_texts(file: Location, texts: Iterable[pa.Array | str]) -> None:
    with file.create() as sink:
        for text in texts:
            sink.write(text.encode() if isinstance(text, str) else joined_bytes(text))


def _is_bytes(type: pa.DataType) -> bool:
    return pa.types.is_binary(type) or pa.types.is_fixed_size_binary(type)


def _zoneless(type: pa.DataType) -> pa.DataType:
    if pa.types.is_list(type):
        return pa.list_(_zoneless(type.value_type))
    return pa.timestamp(type.unit) if pa.types.is_timestamp(type) else type


def _as_json(value: str, type: pa.DataType) -> str:
    """SQL for a value in a form that JSON carries exactly."""
    if is_list(type):
        return f"list_transform({value}, lambda item: {_as_json('item', type.value_type)})"
    if pa.types.is_struct(type):
        fields = ", ".join(
            f"{quoted(field.name)} := {_as_json(f'({value}).{quoted(field.name)}', field.type)}" for field in type
        )
        return f"CASE WHEN {value} IS NOT NULL THEN struct_pack({fields}) END"
    if pa.types.is_floating(type):
        return f"CASE WHEN isfinite({value}) THEN to_json({value}) ELSE to_json({value}::VARCHAR) END"
    if pa.types.is_timestamp(type):
        return f"replace({value}::{'TIMESTAMP_NS' if type.unit == 'ns' else 'TIMESTAMP'}::VARCHAR, ' ', 'T') || 'Z'"
    if _is_bytes(type):
        return f"to_base64({value})"
    return f"{value}::VARCHAR" if pa.types.is_decimal(type) else value
