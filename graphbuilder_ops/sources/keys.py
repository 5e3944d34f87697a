"""From a row's key columns to the text of its key."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphbuilder_ops.sources.accounts import EMPTY_LIST
from graphbuilder_ops.sources.numerals import as_integers
from graphbuilder_ops.sources.rows import Rows
from graphbuilder_ops.sources.values import ValueType, arrow_type, is_list
from graphbuilder_ops.spec.sources import Reading
from graphbuilder_ops.spec.spelling import Spelling
from graphbuilder_ops.tables.arrays import holds, values, whole

SEPARATOR = "|"  # between the parts of a composite key
_TEXT = ValueType(pa.string())


@dataclass(frozen=True)
class KeyPlan:
    columns: list[str]
    split: str | None = None
    trim: bool = False
    case: str | None = None
    is_list: bool = False
    """Whether the column itself holds several keys."""
    numeric: bool = False
    numbers: tuple[str, ...] = ()
    """The columns that hold numbers, even if those are read as text, as JSON's are."""

    @classmethod
    def of(
        cls, columns: list[str], spelling: Spelling, types: Mapping[str, pa.DataType], stated: Mapping[str, Reading]
    ) -> "KeyPlan":
        def type_of(column: str) -> pa.DataType:
            name = stated[column].type if column in stated else None
            return arrow_type(name) if name else types[column]

        numbers = tuple(column for column in columns if spelling.numeric is None and is_number(type_of(column)))
        return cls(columns, None, bool(spelling.trim), spelling.case, False, bool(spelling.numeric), numbers)


class Keys(NamedTuple):
    text: pa.Array
    counts: np.ndarray | None
    """How many of the keys each row has, where it may have several."""
    present: np.ndarray
    """Which rows have any."""
    listless: np.ndarray | None = None
    """Which rows have an empty list, and so no key and no fault."""


def is_number(type: pa.DataType) -> bool:
    """Or a list of numbers."""
    type = type.value_type if is_list(type) else type
    return pa.types.is_integer(type) or pa.types.is_floating(type) or pa.types.is_decimal(type)


def keys_of(plan: KeyPlan, rows: Rows, alive: np.ndarray, reason: str | None) -> Keys:
    """Rows without a key are rejected for `reason`, if there is one."""
    if plan.split or plan.is_list:
        keys = _listed(plan, rows, alive)
    elif len(plan.columns) == 1 and pa.types.is_dictionary((column := whole(rows.table[plan.columns[0]])).type):
        distinct = normalised(column.dictionary, plan, plan.columns[0], column.dictionary.type)
        filled = is_filled(distinct)
        present = np.ones(len(rows), bool) if filled.all() else filled[values(column.indices)]
        keys = Keys(pa.DictionaryArray.from_arrays(column.indices, distinct, safe=False), None, present)
    else:
        parts = [_part(plan, name, rows, alive) for name in plan.columns]
        keys = Keys(_joined(parts), None, np.logical_and.reduce([is_filled(part) for part in parts]))
    if reason:
        refuse_empty(rows, keys.present, alive, reason, plan.columns)
    return keys


def is_filled(text: pa.Array) -> np.ndarray:
    return holds(pc.greater(pc.binary_length(text), 0))


def refuse_empty(rows: Rows, present: np.ndarray, alive: np.ndarray, reason: str, columns: list[str]) -> None:
    if (empty := alive & ~present).any():
        rows.tally.empty(reason, rows.places[empty], f"{' or '.join(columns)} is empty")
        alive &= present


def _part(plan: KeyPlan, name: str, rows: Rows, alive: np.ndarray) -> pa.Array:
    column = rows.column(name)
    _refuse_rounded(column, None, name, rows, alive)
    return normalised(rows.checked(name, _TEXT, alive), plan, name, column.type)


def _listed(plan: KeyPlan, rows: Rows, alive: np.ndarray) -> Keys:
    name = plan.columns[0]
    lists = rows.checked(name, ValueType(pa.list_(pa.string()), split=plan.split), alive)
    counts, item_type = values(pc.list_value_length(lists).fill_null(0)), pa.string()
    if is_list((column := rows.column(name)).type):
        item_type = column.type.value_type
        _refuse_rounded(column.flatten(), column, name, rows, alive)
    text, listless = normalised(lists.flatten(), plan, name, item_type), alive & (counts == 0)
    rows.tally.drop(EMPTY_LIST, rows.places[listless])
    alive &= ~listless
    if not (filled := is_filled(text)).all():
        parents = np.arange(len(rows)).repeat(counts)
        text, counts = text.filter(filled), np.bincount(parents[filled], minlength=len(rows))
        gaps = parents[~filled & (alive & (counts > 0))[parents]]
        rows.tally.drop("empty item in a list of keys", rows.places[gaps])
    return Keys(text, counts, counts > 0, listless)


def _refuse_rounded(numbers: pa.Array, lists: pa.Array | None, name: str, rows: Rows, alive: np.ndarray) -> None:
    """Above 2^53, several ids round to one float. Only one that is exactly what it prints as, like 1e18, is trusted."""
    if not pa.types.is_float64(numbers.type):
        return
    large = numbers.filter(pc.and_(pc.greater(pc.abs(numbers), 2.0**53), pc.is_finite(numbers))).unique()
    if not len(large):
        return
    printed = as_integers(large.cast(pa.string())).to_pylist()
    rounded = [number for number, text in zip(large.to_pylist(), printed, strict=True) if text != f"{number:.0f}"]
    bad = holds(pc.is_in(numbers, pa.array(rounded, pa.float64())))
    if lists is not None:
        lengths = values(pc.list_value_length(lists).fill_null(0))
        bad = np.bincount(np.arange(len(rows)).repeat(lengths)[bad], minlength=len(rows)) > 0
    remedy = (
        "Save the column as integers or text (in pandas, as Int64). "
        f"If the floats are exact, add `select: {{{name}: {name}::HUGEINT::VARCHAR}}` to the source."
    )
    rows.refuse(bad, alive, name, "is a float too large to tell one key from the next", remedy)


def normalised(text: pa.Array, plan: KeyPlan, name: str, stored: pa.DataType) -> pa.Array:
    """`stored` is the type that the text was made from."""
    text = pc.utf8_trim_whitespace(text) if plan.trim else text
    if name in plan.numbers and stored == pa.string() and pc.any(is_nan := pc.equal(text, "NaN")).as_py():
        text = pc.if_else(is_nan, None, text)
    if not pa.types.is_integer(stored) and (plan.numeric or name in plan.numbers or is_number(stored)):
        text = as_integers(text)
    if plan.case == "fold":  # by way of upper case, so that the two small sigmas meet
        return pc.replace_substring(pc.utf8_lower(pc.utf8_upper(text)), "ß", "ss")
    return {"lower": pc.utf8_lower, "upper": pc.utf8_upper}[plan.case](text) if plan.case else text


def _joined(parts: list[pa.Array]) -> pa.Array:
    """A composite key is its parts with | between them, and a backslash before each | or backslash in a part."""
    if len(parts) == 1:
        return parts[0]
    escaped = [pc.replace_substring(pc.replace_substring(part, "\\", "\\\\"), "|", "\\|") for part in parts]
    return pc.binary_join_element_wise(*escaped, SEPARATOR)
