"""What a sample says about each table and its columns."""

import re
from collections import defaultdict
from dataclasses import dataclass, field
from os.path import commonpath
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from graphbuilder_engine.storage import Location
from graphbuilder_ops.sources.tables.base import Input
from graphbuilder_ops.sources.tables.csv import CsvInput
from graphbuilder_ops.sources.tables.csv_layout import HeaderInDoubt
from graphbuilder_ops.sources.tables.delta import VERSION_PREFIX
from graphbuilder_ops.sources.tables.formats import format_of, open_file
from graphbuilder_ops.sources.tables.sample import Head
from graphbuilder_ops.sources.values import ValueType, arrow_type, as_text, convert, is_list, plain, plain_type
from graphbuilder_ops.spec.sources import Source
from graphbuilder_ops.store.manifest import InputFile
from graphbuilder_ops.store.tables import free_name
from graphbuilder_ops.tables.arrays import whole

SAMPLE_ROWS = 200_000
_TRIAL_VALUES = 200  # a type must fit these before it is tried on the whole sample
_ID_NAME = re.compile(r"(?i:(^|[^a-z])(id|key|code|uuid|sku))$|[a-z](Id|ID|Key|Code)$")
_TIME_NAME = re.compile(r"(?i)time|date|(^|_)(ts|at)$|created|updated")
_EPOCHS = {"epoch_seconds": (1e8, 5e9), "epoch_millis": (1e11, 5e12)}


@dataclass(eq=False)
class SampledColumn:
    name: str
    distinct: pa.Array
    """Its values as text; of a list, its items."""
    is_full: bool
    is_unique: bool
    is_number: bool
    reading: dict[str, Any]
    """How a property would state its type. Empty where the file's own type will do."""
    holds_several: bool = False

    @property
    def is_id(self) -> bool:
        return bool(_ID_NAME.search(self.name))


@dataclass
class SampledTable:
    name: str
    paths: list[str]
    rows: int
    columns: list[SampledColumn]
    settings: dict[str, Any] = field(default_factory=dict)


def profile(files: list[InputFile]) -> tuple[list[SampledTable], list[str]]:
    """The tables, each of all the files that are shards of one; and the files that are no table."""
    groups, skipped = defaultdict(list), []
    for file in files:
        is_table = format_of(file.uri)[0] or file.version.startswith(VERSION_PREFIX)
        if not is_table or not file.bytes or re.match(r"(?i)readme|licen[cs]e|notice", Location(file.uri).name):
            skipped.append(file.uri)
            continue
        input, settings = _opened(file)
        folder = re.sub(r"/[^/]+=[^/]*", "", Location(file.uri).parent.uri)
        family = re.sub(r"[0-9a-f-]{16,}|\d+", "", Location(file.uri).name)
        groups[folder, family, frozenset(input.schema.names)].append((input, settings))
    tables: list[SampledTable] = []
    for (folder, family, _), members in groups.items():
        paths = _paths(
            [input.name for input, _ in members], folder, len(files) == len(members) or _alone(folder, groups)
        )
        stem = re.sub(r"\W+", "_", family.partition(".")[0]).strip("_")
        stem = re.sub(r"\W+", "_", Location(folder).name) if stem in ("", "part", "data", "part_c") else stem
        table = _sampled(free_name(stem or "rows", [table.name for table in tables]), paths, *members[0])
        if table.rows:
            tables.append(table)
        else:
            skipped += paths
    return tables, skipped


def _alone(folder: str, groups: dict) -> bool:
    return sum(other == folder or other.startswith(f"{folder}/") for other, *_ in groups) == 1


def _paths(uris: list[str], folder: str, alone: bool) -> list[str]:
    """Shards are given as a glob or a folder, so that new ones are read too."""
    if len(uris) == 1 and Location(uris[0]).parent.uri == folder:
        return uris
    if alone and commonpath(uris) != uris[0] and Location(uris[0]).parent.uri != folder:
        return [folder]
    patterns = {re.sub(r"[0-9a-f-]{16,}|\d+", "*", uri.removeprefix(folder)) for uri in uris}
    return [folder + re.sub(r"=[^/]*/", "=*/", pattern) for pattern in sorted(patterns)]


def _opened(file: InputFile) -> tuple[Input, dict[str, Any]]:
    """Where the reader asks whether there is a header, the answer is the opposite of the format's default."""
    try:
        return open_file(file, Source(), set()), {}
    except HeaderInDoubt:
        header = format_of(file.uri)[0] == "tsv"
    return open_file(file, Source(header=header), set()), {"header": header}


def _sampled(name: str, paths: list[str], input: Input, settings: dict[str, Any]) -> SampledTable:
    head, names = Head(input, SAMPLE_ROWS), input.schema.names
    batches = [batch.table for batch in head.read(head.parts(0, [])[0], names)] if names else []
    if not batches:
        return SampledTable(name, paths, 0, [])
    sample = pa.concat_tables(batches)
    if isinstance(input, CsvInput) and not input.layout.header:
        settings = {"header": False, "columns": names}
    semicolons = isinstance(input, CsvInput) and input.layout.dialect.delimiter == ord(";")
    if semicolons and any(
        pc.any(pc.match_substring_regex(column, r"^-?[\d.]+,\d+$")).as_py() for column in sample.columns
    ):
        settings["decimal"] = ","
    columns = [
        _column(field, plain(whole(sample[field.name])), isinstance(input, CsvInput), settings.get("decimal", "."))
        for field in input.natural_schema
    ]
    return SampledTable(name, paths, len(sample), columns, settings)


def _column(field: pa.Field, values: pa.Array, is_text: bool, decimal: str) -> SampledColumn:
    natural, reading = plain_type(field.type), dict[str, Any]()
    if is_list(natural):
        items = convert(values, ValueType(pa.list_(pa.string())))[0].flatten()
        return SampledColumn(
            field.name, items.drop_null().unique(), False, False, False, {}, natural.value_type == pa.string()
        )
    distinct = as_text(values).drop_null().unique()
    is_full, is_unique = not values.null_count, len(distinct) == len(values)
    if natural == pa.string() and len(distinct):
        reading = _guess_type(field.name, distinct, decimal, is_text)
    is_number = (
        reading.get("type") in ("long", "double") or pa.types.is_integer(natural) or pa.types.is_floating(natural)
    )
    column = SampledColumn(field.name, distinct, is_full, is_unique, is_number, reading)
    if is_number and _TIME_NAME.search(field.name):
        bounds = pc.min_max(convert(distinct, ValueType(pa.float64(), decimal=decimal))[0]).as_py()
        for format, (low, high) in _EPOCHS.items():
            if bounds["min"] is not None and low <= bounds["min"] <= bounds["max"] <= high:
                column.reading, column.is_number = {"type": "timestamp", "format": format}, False
    if column.is_id and reading.get("type") in ("long", "double"):
        column.reading = {"type": "string"}
    for separator in "|;" if reading.get("type") == "string" else "":
        items = pc.split_pattern(values, separator).flatten()
        if len(items) > 1.2 * len(values) and 3 * len(items.unique()) < len(items):
            column.reading, column.distinct, column.holds_several = {"split": separator}, items.unique(), True
            column.is_unique = False
            break
    return column


def _guess_type(name: str, distinct: pa.Array, decimal: str, is_text: bool) -> dict[str, Any]:
    # A leading zero or sign belongs to a code, such as a postcode, and a number would lose it.
    is_code = pc.any(pc.match_substring_regex(distinct, r"^(0[\dxX]|\+|\d{19,}$)")).as_py()
    numbers = ["long", "double"] if is_text and not is_code else []
    words = ["boolean"] if is_text and pc.min(pc.binary_length(distinct)).as_py() > 1 else []
    has_times = pc.any(pc.match_substring(distinct, ":")).as_py()
    for type in [*numbers, *words, "timestamp" if has_times else "date"]:
        if type == "long" and pc.any(pc.match_substring(distinct, decimal)).as_py():
            continue
        target = ValueType(arrow_type(type), decimal=decimal)
        if all(convert(values, target)[1] is None for values in (distinct[:_TRIAL_VALUES], distinct)):
            return {"type": type}
    return {"type": "string"}
