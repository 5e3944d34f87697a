"""Giving a column its type. A value that does not fit is marked, never altered."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphbuilder_ops.sources.numerals import string_buffers
from graphbuilder_ops.sources.tables.json_values import json_lists
from graphbuilder_ops.spec.base import TYPE_PATTERN
from graphbuilder_ops.spec.sources import Reading
from graphbuilder_ops.store.tables import type_name
from graphbuilder_ops.tables.arrays import holds, values, whole
from graphbuilder_ops.tables.sql import query

TIMESTAMP = pa.timestamp("us", "UTC")
_SCALARS = {
    "string": pa.string(),
    **dict.fromkeys(("int", "integer", "long"), pa.int64()),
    **dict.fromkeys(("float", "double"), pa.float64()),
    **dict.fromkeys(("bool", "boolean"), pa.bool_()),
    "date": pa.date32(),
    "timestamp": TIMESTAMP,
}
_TRUTHS = {
    **dict.fromkeys(("true", "t", "yes", "y", "1"), True),
    **dict.fromkeys(("false", "f", "no", "n", "0"), False),
}
_MICROS = {"epoch_seconds": 10**6, "epoch_millis": 10**3}
_YEARS_1_TO_9999 = (-62135596800 * 10**6, 253402300800 * 10**6)
_INTEGER = r"^(-?0*\d{1,19}|0[xX][0-9a-fA-F]+)$"
_REAL = r"(?i)^[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf|infinity|nan)$"
_ISO_TIME = r"^\d{4}-\d\d-\d\d([T ]\d\d(:\d\d(:\d\d(\.\d{1,6})?)?)?(Z|[+-]\d\d(:?\d\d)?)?)?$"
_ISO_ZONE = r"[T ][\d:.]+(Z|[+-][\d:]+)$"


def arrow_type(name: str) -> pa.DataType:
    if not (parts := TYPE_PATTERN.fullmatch(name)):
        return _SCALARS[name]
    if parts["item"]:
        return pa.list_(arrow_type(parts["item"]))
    return pa.list_(pa.float32(), int(parts["size"])) if parts["size"] else pa.decimal128(*map(int, parts.group(2, 3)))


def is_list(type: pa.DataType) -> bool:
    return isinstance(type, pa.ListType | pa.LargeListType | pa.FixedSizeListType | pa.ListViewType)


def plain_type(type: pa.DataType) -> pa.DataType:
    """The type without the ways that Arrow has of storing it."""
    if pa.types.is_dictionary(type):
        return plain_type(type.value_type)
    if isinstance(type, pa.BaseExtensionType):
        return pa.string() if isinstance(type, pa.UuidType) else plain_type(type.storage_type)
    if is_list(type):
        return pa.list_(plain_type(type.value_type), getattr(type, "list_size", -1))
    if pa.types.is_timestamp(type):
        return pa.timestamp("ms" if type.unit == "s" else type.unit, type.tz and "UTC")
    same = {
        pa.large_string(): pa.string(),
        pa.string_view(): pa.string(),
        pa.large_binary(): pa.binary(),
        pa.binary_view(): pa.binary(),
        pa.float16(): pa.float32(),
        pa.date64(): pa.date32(),
        pa.time32("s"): pa.time32("ms"),
    }
    return same.get(type, type)


def stored_type(type: pa.DataType) -> pa.DataType:
    """What a column of this type becomes where the spec states none."""
    if is_list(type := plain_type(type)):
        return pa.list_(stored_type(type.value_type), getattr(type, "list_size", -1))
    if pa.types.is_timestamp(type):
        return pa.timestamp(type.unit, "UTC")
    return pa.string() if pa.types.is_null(type) else type


def plain(column: pa.Array) -> pa.Array:
    if isinstance(column.type, pa.UuidType):
        return whole(query("SELECT id::VARCHAR FROM rows", pa.table({"id": column}))[0])
    return column if (type := plain_type(column.type)) == column.type else column.cast(type)


@dataclass(frozen=True)
class ValueType:
    type: pa.DataType
    format: str | None = None
    zone: str | None = None
    split: str | None = None
    decimal: str = "."
    exact: bool = False
    """Whether a double must be small enough to tell every integer from the next."""
    inferred: bool = False
    """Whether the type comes from the data, as in JSON, and not from the spec."""

    @classmethod
    def of(cls, reading: Reading, natural: pa.DataType, decimal: str) -> "ValueType":
        if reading.type is None and reading.zone and not pa.types.is_timestamp(natural):
            natural = TIMESTAMP
        type = arrow_type(reading.type) if reading.type else stored_type(natural)
        return cls(type, reading.format, reading.zone, reading.split, decimal, inferred=reading.type is None)

    @property
    def name(self) -> str:
        return "number below 2^53" if self.exact else type_name(self.type)

    @property
    def remedy(self) -> str:
        if is_list(self.type) and not self.split:
            return 'A list is a JSON array such as ["a", "b"], unless `split` names its separator.'
        if pa.types.is_temporal(self.type) and self.format:
            return f"Its format is {self.format}. Mend the value, or list it in the source's `nulls`."
        if pa.types.is_temporal(self.type):
            return (
                'For any spelling but ISO 8601, state a `format` such as "%d/%m/%Y" or epoch_seconds. '
                "A local time that a clock change repeats or skips needs its offset."
            )
        marks = ' For decimal commas, set the source\'s `decimal: ","`.' if self.decimal == "." else ""
        numeric = pa.types.is_floating(self.type) or pa.types.is_decimal(self.type)
        return f"Mend the value, list it in the source's `nulls`, or state another type.{marks * numeric}"


def convert(column: pa.Array, target: ValueType) -> tuple[pa.Array, np.ndarray | None]:
    """The typed values, and which rows did not fit, if any. Those are null, and so is blank text unless a string."""
    if column.type == target.type:
        return column, None
    result = _convert(column, target)
    if target.exact:
        result = pc.if_else(pc.less(pc.abs(result), 2.0**53), result, None)
    if result.null_count == column.null_count:
        return result, None
    if column.type == pa.string():
        given = pc.not_equal(pc.utf8_trim_whitespace(column), "")
    else:
        given = pc.invert(column.is_null(nan_is_null=True))  # a frame's way to say that a key or an integer is missing
    bad = holds(pc.and_(given, result.is_null()))
    return result, bad if bad.any() else None


def as_text(column: pa.Array) -> pa.Array:
    """Whole numbers that a frame holds as floats read as they do in an integer column."""
    if pa.types.is_floating(column.type):
        column = pc.if_else(pc.is_nan(column), None, column)
        whole_number = pc.and_(pc.equal(column, pc.floor(column)), pc.less_equal(pc.abs(column), 2.0**53))
        integers = pc.if_else(whole_number, column, None).cast(pa.int64()).cast(pa.string())
        return pc.coalesce(integers, column.cast(pa.string()))
    if pa.types.is_nested(column.type):
        return whole(query("SELECT to_json(value)::VARCHAR FROM rows", pa.table({"value": column}))[0])
    return _each(column, pa.string())


def _convert(column: pa.Array, target: ValueType) -> pa.Array:
    type = target.type
    if column.null_count == len(column):
        return pa.nulls(len(column), type)
    if type == pa.string():
        return as_text(column)
    if is_list(type):
        return _to_list(column, target)
    if pa.types.is_timestamp(type) or type == pa.date32():
        return _to_time(column, target)
    if column.type != pa.string():
        if type == pa.bool_() or pa.types.is_temporal(column.type) or pa.types.is_decimal(type):
            return _convert(as_text(column), replace(target, decimal="."))  # a cast would round, or call 7 true
        return _each(column, type)
    if type == pa.bool_():
        words = pc.index_in(pc.ascii_lower(pc.utf8_trim_whitespace(column)), pa.array(list(_TRUTHS)))
        return pa.array(list(_TRUTHS.values())).take(words)
    return _to_number(_without_codes(column) if target.inferred else column, target)


def _without_codes(text: pa.Array) -> pa.Array:
    """Text such as 00501 or +4712 would lose something as a number, which only a stated type may ask for."""
    offsets, data = string_buffers(text)
    rows = np.flatnonzero(np.diff(offsets) > 1)
    first, second = data[offsets[rows]], data[offsets[rows] + 1]
    codes = rows[(first == ord("+")) | ((first == ord("0")) & (second >= ord("0")) & (second | 32 != ord("e")))]
    return pc.if_else(np.isin(np.arange(len(text)), codes), None, text) if len(codes) else text


def _each(column: pa.Array, type: pa.DataType, function: Callable[[pa.Array], pa.Array] | None = None) -> pa.Array:
    """Cast, or apply a function that raises on a bad value, and give null for just those values."""
    try:
        return function(column) if function else column.cast(type)
    except (pa.ArrowNotImplementedError, pa.ArrowTypeError):
        return pa.nulls(len(column), type)
    except pa.ArrowInvalid:
        if len(column) == 1:
            return pa.nulls(1, type)
        if not pa.types.is_nested(column.type) and len(distinct := column.unique()) < len(column):
            return _each(distinct, type, function).take(pc.index_in(column, distinct))
        half = len(column) // 2
        return pa.concat_arrays([_each(column[:half], type, function), _each(column[half:], type, function)])


def _matching(text: pa.Array, pattern: str) -> pa.Array:
    return pc.if_else(pc.match_substring_regex(text, pattern), text, None)


def _to_number(text: pa.Array, target: ValueType) -> pa.Array:
    if target.decimal == ".":
        try:
            return text.cast(target.type)
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
            pass
    text = pc.utf8_trim_whitespace(text)
    # Thousands separators go where they cannot be a decimal mark: 1,234 alone could be either.
    if target.decimal == ",":
        grouped = pc.match_substring_regex(text, r"^[+-]?[1-9]\d{0,2}([. \x{a0}\x{202f}]\d{3})+(,\d+)?$")
        text = pc.if_else(
            grouped, pc.replace_substring_regex(text, r"[. \x{a0}\x{202f}]", ""), _matching(text, r"^[^.]*$")
        )
        text = pc.replace_substring(text, ",", ".")
    elif pc.any(pc.match_substring(text, ",")).as_py():
        grouped = pc.match_substring_regex(text, r"^[+-]?[1-9]\d{0,2}((,\d{3})+\.\d+|(,\d{3}){2,})$")
        text = pc.if_else(grouped, pc.replace_substring(text, ",", ""), text)
    if pa.types.is_integer(target.type):
        return _each(_matching(pc.replace_substring_regex(text, r"^\+?(-?\d+)(\.0*)?$", r"\1"), _INTEGER), target.type)
    return _each(_matching(text, _REAL), target.type)


def _to_list(column: pa.Array, target: ValueType) -> pa.Array:
    item = replace(target, type=target.type.value_type, split=None)
    if column.type == pa.string() and target.split:
        lists = pc.split_pattern(column, target.split)
        lists = pc.if_else(pc.equal(column, ""), pa.scalar([], lists.type), lists) if _any_empty(column) else lists
    elif column.type == pa.string():
        lists, item = json_lists(column), replace(item, decimal=".")
    elif is_list(column.type):
        lists = column
    else:
        return _to_list(as_text(column), target)
    lengths = values(pc.list_value_length(lists).fill_null(0))
    items, bad_items = convert(lists.flatten(), item)
    bad = values(lists.is_null()).copy() if lists.null_count else np.zeros(len(lists), bool)
    if is_vector := pa.types.is_fixed_size_list(target.type):
        finite = pc.is_finite(items) if pa.types.is_floating(items.type) else items.is_valid()
        bad, bad_items = bad | (lengths != target.type.list_size), ~holds(finite)
    if bad_items is not None:
        bad[np.arange(len(lists)).repeat(lengths)[bad_items]] = True
    result = pa.ListArray.from_arrays(np.append(0, np.cumsum(lengths)).astype(np.int32), items)
    if bad.any():
        result = result.filter(~bad).cast(target.type) if is_vector else result.filter(~bad)
        return result.take(pa.array(np.cumsum(~bad) - 1, mask=bad))
    return result.cast(target.type)


def _any_empty(text: pa.Array) -> bool:
    return pc.min(pc.binary_length(text)).as_py() == 0


def _to_time(column: pa.Array, target: ValueType) -> pa.Array:
    if pa.types.is_temporal(column.type):
        moments = column if pa.types.is_timestamp(column.type) else _each(column, pa.timestamp("us"))
    elif target.format in _MICROS:
        moments = _from_epoch(column, target)
    elif target.format:
        sql = "SELECT try_strptime(trim(text), ?::VARCHAR) FROM rows"
        moments = whole(query(sql, pa.table({"text": as_text(column)}), [target.format])[0])
    else:
        moments = _from_iso(as_text(column), target)
    if target.type == pa.date32():
        if moments.type.tz:
            moments = moments.cast(pa.timestamp(moments.type.unit, target.zone or "UTC"))
        return moments.cast(pa.date32())
    return _zoned(moments, target.zone).cast(target.type, safe=False)


def _zoned(moments: pa.Array, zone: str | None) -> pa.Array:
    type = pa.timestamp(moments.type.unit, "UTC")
    if moments.type.tz or not zone:
        return moments.cast(type)
    return _each(moments, type, lambda local: pc.assume_timezone(local, zone).cast(type))


def _from_epoch(column: pa.Array, target: ValueType) -> pa.Array:
    unit = _MICROS[target.format or ""]
    low, high = (bound // unit for bound in _YEARS_1_TO_9999)
    numbers, _ = convert(column, ValueType(pa.float64(), decimal=target.decimal))
    numbers = pc.if_else(pc.and_(pc.greater_equal(numbers, low), pc.less(numbers, high)), numbers, None)
    units = pc.floor(numbers)
    fraction = pc.round(pc.multiply(pc.subtract(numbers, units), unit)).cast(pa.int64())
    return pc.add(pc.multiply(units.cast(pa.int64()), unit), fraction).cast(TIMESTAMP)


def _from_iso(text: pa.Array, target: ValueType) -> pa.Array:
    for type in (pa.timestamp("us"), TIMESTAMP):
        try:
            return text.cast(type)
        except pa.ArrowInvalid:
            continue
    text = pc.utf8_trim_whitespace(text)
    for pattern, tidy in (
        (r"^(\d{4})[-/.](\d\d?)[-/.](\d\d?)", r"\1-\2-\3"),
        (r"^(\d{4})-(\d)-", r"\1-0\2-"),
        (r"^(\d{4}-\d\d)-(\d)($|[T ])", r"\1-0\2\3"),
        (r" (\d):", r" 0\1:"),
        (r"(\.\d{6})\d+", r"\1"),
        (r" ?(UTC|GMT)$", "Z"),
        (r"(:\d\d(?:\.\d+)?) ([+-])", r"\1\2"),
    ):
        text = pc.replace_substring_regex(text, pattern, tidy)
    text = _matching(text, _ISO_TIME)
    has_zone = pc.match_substring_regex(text, _ISO_ZONE)
    local = _each(pc.if_else(has_zone, None, text), pa.timestamp("us"))
    return pc.coalesce(_each(pc.if_else(has_zone, text, None), TIMESTAMP), _zoned(local, target.zone))
