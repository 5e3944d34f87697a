"""Reading the top of a CSV or TSV file: its delimiter, its header, and what stands above that.

Where the top leaves doubt, this stops and names the setting. It never guesses a row away.
"""

import re
from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from graphbuilder_engine.errors import GraphBuilderError
from graphbuilder_ops.sources.tables.csv_tokens import Dialect, tokenize
from graphbuilder_ops.sources.tables.text import NO_QUOTE
from graphbuilder_ops.spec.sources import Source

MAX_COLUMNS = 10_000
_SAMPLE_ROWS = 30
_NUMBER = re.compile(r"[+-]?\d+([.,]\d+)?([eE][+-]?\d+)?")
_ENDPOINT_NAME = re.compile(
    r"[#~:]? ?(src|source|from|start|origin|head|subject|dst|dest|destination|target|to|end|tail|object|node|vertex|id)"
    r"[ _]?(node|vertex)?[ _]?(id|key)?[ _]?[12ab]?",
    re.IGNORECASE,
)


class Row(NamedTuple):
    line: int
    fields: list[str]
    padded: bool


class HeaderInDoubt(GraphBuilderError):
    """The first line looks other than the format's default says."""


@dataclass(frozen=True)
class CsvLayout:
    dialect: Dialect
    names: list[str]
    header: list[str] | None
    """As the file spells it."""
    first_line: int
    """Of the data, or of the header if there is one."""
    title_lines: int


def find_layout(
    file: str, head: bytes, complete: bool, source: Source, snap: bool, wanted: set[str]
) -> CsvLayout | None:
    """`wanted` are the names that the spec reads; none if it reads by position. `snap` is for .tsv, .txt and .edges."""
    lines = head.splitlines(keepends=True)
    skipped = source.skip or 0
    if skipped > len(lines) and not complete:
        raise GraphBuilderError(f"{file}: `skip` must end within the first {len(head):,} bytes.")
    quote = ord(source.quote) if source.quote else NO_QUOTE

    def sample(delimiter: str, top: int) -> list[Row]:
        return _rows(file, b"".join(lines[top:]), Dialect(ord(delimiter), quote), top + 1, complete)

    delimiters = source.delimiter or ("\t,;| " if snap else ",;\t|")
    if wanted and source.header is not False and not source.columns:
        for delimiter in delimiters:
            rows = sample(delimiter, skipped)
            for index, row in enumerate(rows[:1] if source.skip is not None else rows):
                names = {name.strip().casefold() for name in row.fields}
                if set(map(str.casefold, wanted)) <= names and _could_be_title(rows[:index], row, snap):
                    return _layout(file, source, Dialect(ord(delimiter), quote), row, True, skipped + index)
    top = skipped
    while snap and source.skip is None and top < len(lines) and (lines[top].startswith(b"#") or lines[top].isspace()):
        top += 1
    if top < len(lines) and (announced := re.fullmatch(rb"sep=(.)\s*", lines[top])):  # as Excel writes and reads
        delimiters, top = source.delimiter or announced[1].decode("latin-1"), top + 1
    samples = {delimiter: sample(delimiter, top) for delimiter in delimiters}
    if not any(samples.values()):
        if not complete:
            raise GraphBuilderError(f"{file}: no record ends within its first {len(head):,} bytes. Is it CSV?")
        return None
    delimiter = _delimiter(file, samples)
    rows = samples[delimiter]
    if source.skip is None:
        _refuse_doubtful_top(file, lines[skipped:top], rows, delimiter)
    header = source.header if source.header is not None else _has_header(file, rows, source, snap, bool(wanted))
    titles = sum(not line.isspace() for line in lines[:top])
    return _layout(file, source, Dialect(ord(delimiter), quote), rows[0], header, titles)


def _rows(file: str, text: bytes, dialect: Dialect, line: int, complete: bool) -> list[Row]:
    data = np.frombuffer(text, np.uint8)
    width = int(tokenize(data, dialect, 1, line, complete, _SAMPLE_ROWS).widths.max(initial=1))
    if width > MAX_COLUMNS:
        raise GraphBuilderError(f"{file} has {width:,} columns, and the limit is {MAX_COLUMNS:,}.")
    records, rows = tokenize(data, dialect, width, line, complete, _SAMPLE_ROWS), []
    for index, size in enumerate(records.widths.tolist()):
        starts = records.starts[1 : max(size, 0), index]
        padded = len(starts) > 0 and all(text[start : start + 1] == b" " for start in starts)
        rows.append(Row(int(records.lines[index]), records.fields(index), padded))
    return rows


def _filled(row: Row) -> int:
    return sum(bool(field.strip()) for field in row.fields)


def _could_be_title(above: list[Row], header: Row, snap: bool) -> bool:
    """Lines above a header are a title only if none is as full as a row of data."""
    return all(_filled(row) < _filled(header) or (snap and row.fields[0].startswith("#")) for row in above)


def _delimiter(file: str, samples: dict[str, list[Row]]) -> str:
    """The first delimiter that splits the first row, or else the one that splits most rows alike."""

    def fit(delimiter: str) -> int:
        widths = Counter(len(row.fields) for row in samples[delimiter] if len(row.fields) > 1)
        return max(widths.values(), default=0)

    usable = [delimiter for delimiter, rows in samples.items() if rows]
    splitting = [delimiter for delimiter in usable if len(samples[delimiter][0].fields) > 1]
    if not splitting or 2 * fit(splitting[0]) < max(map(fit, usable)) or splitting[0] == " ":
        return max(usable, key=fit)
    best, *others = splitting
    for rival in others if best != "\t" else []:  # decimal commas, and spaces in names, split every row too
        if rival in "; \t" and fit(rival) >= fit(best) and not (rival == " " and samples[best][0].padded):
            raise GraphBuilderError(
                f"{file}: both {best!r} and {rival!r} could separate the columns. Set the source's `delimiter`."
            )
    return best


def _refuse_doubtful_top(file: str, comments: list[bytes], rows: list[Row], delimiter: str) -> None:
    first = rows[0]
    if not first.fields:
        raise GraphBuilderError(
            f"{file}:{first.line}: a quote is not closed, or text follows it. If quotes are plain text here, set the "
            "source's `quote: none`."
        )
    if comments and re.match(rb"#[^\s#]", comments[-1]):
        fields = comments[-1].decode(errors="replace").strip().split(delimiter)
        if len(fields) == len(first.fields) and not names_endpoints(fields):
            raise GraphBuilderError(
                f"{file}:{len(comments)}: {fields[0]!r} could start a comment or a row. Set the source's `skip` to the "
                "number of comment lines, which may be 0."
            )
    if _filled(first) < 2 and len(rows) > 2 and any(names_endpoints(row.fields) for row in rows[1:]):
        header = next(row for row in rows[1:] if names_endpoints(row.fields))
        raise GraphBuilderError(
            f"{file}:{first.line}: this looks like a title. Set the source's `skip: {header.line - 1}`."
        )


def names_endpoints(fields: list[str]) -> bool:
    return len(fields) > 1 and all(_ENDPOINT_NAME.fullmatch(field.strip()) for field in fields[:2])


def _has_header(file: str, rows: list[Row], source: Source, snap: bool, by_name: bool) -> bool:
    first, rest = [field.strip() for field in rows[0].fields], rows[1:]
    if source.columns and 2 * sum(
        a.casefold() == b.casefold() for a, b in zip(first, source.columns, strict=False)
    ) >= len(first):
        return True
    if by_name and not source.columns:
        return True
    below = [[row.fields[index].strip() for row in rest if index < len(row.fields)] for index in range(len(first))]
    numeric = [bool(_NUMBER.fullmatch(field)) for field in first]
    over_numbers = any(
        field and not is_number and column and all(map(_NUMBER.fullmatch, column))
        for field, is_number, column in zip(first, numeric, below, strict=True)
    )
    like_names = names_endpoints(first) or over_numbers
    like_data = not like_names and (any(numeric) or bool(set(first[:2]) & {key for keys in below[:2] for key in keys}))
    shown = f"{file}:{rows[0].line}: the first line, {first[:4]},"
    if snap and like_names:
        raise HeaderInDoubt(
            f"{shown} looks like a header, which this kind of file does not have by default. Set the source's `header` "
            "to true or false (with --as: --set sources.input.header=true)."
        )
    if not snap and (like_data or (source.columns and not like_names)):
        raise HeaderInDoubt(
            f"{shown} looks like data, but a CSV file has a header by default. Set the source's `header` to false or "
            "true (with --as: --set sources.input.header=false)."
        )
    return not snap


def _layout(file: str, source: Source, dialect: Dialect, first: Row, header: bool, titles: int) -> CsvLayout:
    width = len(first.fields)
    if source.columns and len(source.columns) != width:
        raise GraphBuilderError(
            f"{file}:{first.line}: there are {width} columns, but `columns` names {len(source.columns)}. Name them all."
        )
    spelt = [name.strip() for name in first.fields] if header else [""] * width
    names = source.columns or [name or f"column{index}" for index, name in enumerate(spelt, 1)]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise GraphBuilderError(
            f"{file}:{first.line}: the column name {repeated[0]!r} is repeated. "
            "List new names for all in the source's `columns`."
        )
    dialect = dialect._replace(padded=header and first.padded)
    return CsvLayout(dialect, names, first.fields if header else None, first.line, titles)
