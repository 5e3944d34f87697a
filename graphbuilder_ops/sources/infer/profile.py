"""What a sample says about a table and its columns."""

import re
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from graphbuilder_ops.sources.infer.columns import words
from graphbuilder_ops.sources.infer.naming import Name, noun
from graphbuilder_ops.sources.values import ValueType, arrow_type, as_text, convert, is_list, plain, plain_type
from graphbuilder_ops.tables.arrays import whole

SAMPLE_ROWS = 200_000
_TRIAL_VALUES = 200  # a type must fit these before it is tried on the whole sample
_TIME_NAME = re.compile(r"(?i)time|date|(^|_)(ts|at)$|created|updated|birthday")
_EPOCHS = {"epoch_seconds": (1e8, 5e9), "epoch_millis": (1e11, 5e12)}
_NULL_WORDS = ("NULL", "null", "NA", "N/A", "None")
_WHOLE_FLOAT = r"^(-?\d+)\.0+$"


@dataclass(eq=False)
class SampledColumn:
    name: str
    values: pa.Array
    """As text; of a list, its items."""
    kind: str
    """text, integer, or other for what is never a key, such as a date or a fraction."""
    reading: dict[str, Any] = field(default_factory=dict)
    """How a property would state its type. Empty where the file's own type will do."""
    spelling: dict[str, Any] = field(default_factory=dict)
    """What a key that reads it must state."""
    is_number: bool = False
    is_unique: bool = False
    holds_several: bool = False

    def __post_init__(self) -> None:
        self.distinct, self.is_full = self.values.drop_null().unique(), not self.values.null_count
        self.words = Name.of(self.name)

    @property
    def is_id(self) -> bool:
        return bool(self.words.ending)

    def share_in(self, keys: pa.Array) -> float:
        """Of its distinct values."""
        return pc.mean(pc.is_in(self.distinct, keys)).as_py() or 0.0

    def determines(self, other: "SampledColumn") -> bool:
        """Whether each of its values always comes with the same value of the other."""
        if other.holds_several or len(other.values) != len(self.values):
            return False
        pairs = pa.table({"own": self.values, "other": other.values}).filter(self.values.is_valid())
        return len(pairs.group_by(pairs.column_names).aggregate([])) == len(self.distinct)


class ForeignKey(NamedTuple):
    columns: list[str]
    table: "SampledTable"
    target: list[str]


@dataclass(eq=False)
class SampledTable:
    name: str
    """That of its source."""
    settings: dict[str, Any]
    columns: list[SampledColumn]
    rows: int
    is_whole: bool
    """Whether the sample is all of it."""
    phrase: tuple[str, ...] = ()
    """What its name says that a row is."""
    remarks: list[str] = field(default_factory=list)
    primary_key: list[str] | None = None
    foreign_keys: list[ForeignKey] | None = None
    """None unless its database declares any."""
    parent: "SampledTable | None" = None
    """The table in whose rows its own lie, as objects, as the items of a list, or repeated."""

    def __post_init__(self) -> None:
        self.phrase = self.phrase or noun(self.name)
        prefixes = {(*words(column.name), "")[0] for column in self.columns}
        if len(self.columns) > 2 and len(prefixes) == 1 and len(prefix := prefixes.pop()) <= 2:  # as in o_custkey
            for column in self.columns:
                column.words = Name.of(column.name[len(prefix) :])

    def column(self, name: str) -> SampledColumn:
        return next(column for column in self.columns if column.name.casefold() == name.casefold())

    def entity(self, key: SampledColumn, columns: list[SampledColumn], phrase: tuple[str, ...]) -> "SampledTable":
        """The table that these columns would be, with a row for each key."""
        unique = SampledColumn(key.name, key.distinct, key.kind, key.reading, key.spelling, is_unique=True)
        own = [unique, *(column for column in columns if column is not key)]
        return SampledTable(self.name, self.settings, own, len(key.distinct), self.is_whole, phrase, parent=self)


def spellings(sample: pa.Table, has_semicolons: bool) -> dict[str, Any]:
    """The `decimal` and `nulls` of a text file. A word means null only if it stands among numbers."""
    columns = [column.drop_null().unique() for column in sample.columns if column.type == pa.string()]
    settings: dict[str, Any] = {}
    if has_semicolons and any(_any(column, r"^-?[\d.]+,\d+$") for column in columns):
        settings["decimal"] = ","
    for word in _NULL_WORDS:
        rests = [column.filter(pc.not_equal(column, word)) for column in columns if column.index(word).as_py() >= 0]
        is_code = any(_all(rest, f"^[A-Z]{{{len(word)}}}$") for rest in rests)  # NA is Namibia too
        if any(_all(rest, r"^-?\d[\d.,:TZ -]*$") for rest in rests) and not is_code:
            settings.setdefault("nulls", []).append(word)
    return settings


def _any(texts: pa.Array, pattern: str) -> bool:
    return bool(pc.any(pc.match_substring_regex(texts, pattern)).as_py())


def _all(texts: pa.Array, pattern: str) -> bool:
    return bool(pc.all(pc.match_substring_regex(texts, pattern)).as_py())


def profile_column(
    field: pa.Field, stored: pa.ChunkedArray | pa.Array, is_text: bool, settings: dict[str, Any], first_rows: int
) -> SampledColumn:
    """`is_text` says that numbers come as text. The `first_rows` are one file's, since others may be its copies."""
    natural, values = plain_type(field.type), plain(whole(stored))
    if is_list(natural) and natural.value_type in (pa.string(), pa.int64()):
        items = convert(values, ValueType(pa.list_(pa.string())))[0].flatten()
        kind = "text" if natural.value_type == pa.string() else "integer"
        return SampledColumn(field.name, items, kind, holds_several=True)
    if pa.types.is_nested(natural) or natural == pa.binary():
        return SampledColumn(field.name, pa.nulls(len(values), pa.string()), "other")
    texts, decimal = as_text(values), settings.get("decimal", ".")
    texts = pc.if_else(pc.is_in(texts, pa.array(["", *settings.get("nulls", [])])), None, texts)
    distinct, spelling = texts.drop_null().unique(), dict[str, Any]()
    reading = _guess_type(distinct, decimal, is_text) if natural == pa.string() and len(distinct) else {}
    is_number = (
        reading.get("type") in ("long", "double") or pa.types.is_integer(natural) or pa.types.is_floating(natural)
    )
    is_whole = _all(distinct, r"^-?\d{1,18}(\.0+)?$")
    if is_whole and _any(distinct, _WHOLE_FLOAT):  # as pandas writes ids that have gaps
        texts, spelling = pc.replace_substring_regex(texts, _WHOLE_FLOAT, r"\1"), {"numeric": True}
    is_words = natural == pa.string() and reading.get("type", "string") == "string"
    kind = "integer" if is_whole else "text" if is_words and not _any(distinct, r'^(\{\s*"|\[\s*[{\["])') else "other"
    column = SampledColumn(field.name, texts, kind, reading, spelling, is_number)
    column.is_unique = column.is_full and len(texts[:first_rows].unique()) == len(texts[:first_rows])
    if is_number and _TIME_NAME.search(field.name) and not column.is_id:
        bounds = pc.min_max(convert(distinct, ValueType(pa.float64(), decimal=decimal))[0]).as_py()
        for format, (low, high) in _EPOCHS.items():
            if bounds["min"] is not None and low <= bounds["min"] <= bounds["max"] <= high:
                column.reading, column.is_number, column.kind = {"type": "timestamp", "format": format}, False, "other"
    if column.is_id and reading.get("type") in ("long", "double"):
        column.reading = {"type": "string"}
    for separator in "|;" if kind == "text" else "":
        items = pc.split_pattern(texts, separator).flatten()
        if len(items) > 1.2 * len(texts) and (3 * len(items.unique()) < len(items) or column.words.ending == "ids"):
            split = {"split": separator}
            return SampledColumn(field.name, items, "text", split, split, holds_several=True)
    return column


def _guess_type(distinct: pa.Array, decimal: str, is_text: bool) -> dict[str, Any]:
    # A leading zero or sign belongs to a code, such as a postcode, and a number would lose it.
    numbers = ["long", "double"] if is_text and not _any(distinct, r"^(0[\dxX]|\+|\d{19,}$)") else []
    truths = ["boolean"] if is_text and pc.min(pc.binary_length(distinct)).as_py() > 1 else []
    for type in [*numbers, *truths, "timestamp" if _any(distinct, ":") else "date"]:
        if type == "long" and _any(distinct, re.escape(decimal)):
            continue
        target = ValueType(arrow_type(type), decimal=decimal)
        if all(convert(values, target)[1] is None for values in (distinct[:_TRIAL_VALUES], distinct)):
            return {"type": type}
    return {"type": "string"}
