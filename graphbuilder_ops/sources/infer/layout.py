"""Guessing a delimited file's layout from its top, for what the source's settings leave open.

Where the top allows two readings, this stops and names the setting. It never guesses a row away.
"""

import re
from collections import Counter
from dataclasses import dataclass, replace

from graphbuilder_engine.errors import GraphBuilderError
from graphbuilder_ops.sources.infer.columns import endpoint_pairs, is_like_name, is_weight
from graphbuilder_ops.sources.tables.csv import CsvInput
from graphbuilder_ops.sources.tables.csv_layout import (
    COMMENT_REMEDY,
    CsvLayout,
    HeaderInDoubt,
    Row,
    column_names,
    dialect_of,
    first_rows,
)
from graphbuilder_ops.sources.tables.formats import extension_of
from graphbuilder_ops.sources.tables.text import Span
from graphbuilder_ops.spec.sources import Source

NUMBER = re.compile(r"[+-]?(\d+([.,]\d*)?|\.\d+)([eE][+-]?\d+)?")
_SAMPLE_ROWS, LONG_SAMPLE_ROWS = 30, 1000
_LEAST_ALIKE = 5
_PLAIN_COMMENT = re.compile(rb"([#%])(\1|\s|$)")
_MARKS = (b"#", b"%")


@dataclass
class Top:
    input: CsvInput
    source: Source
    lines: list[bytes]
    complete: bool
    is_edge_list: bool
    wanted: set[str]
    """The names that the spec reads; none if it reads by position."""

    def laid_out(self) -> CsvInput:
        if layout := self._by_names() or self._by_shape():
            self.input.use(layout)
        return self.input

    def _rows(self, delimiter: str, top: int, most: int = _SAMPLE_ROWS) -> list[Row]:
        text, dialect = b"".join(self.lines[top:]), dialect_of(self.source, delimiter)
        return first_rows(self.input.name, text, dialect, top + 1, self.complete, most)

    def _delimiters(self) -> list[str]:
        if self.source.delimiter:
            return [self.source.delimiter]
        filled = [line for line in self.lines[: 2 * _SAMPLE_ROWS] if line.strip() and not line.startswith(_MARKS)]
        long = [
            mark
            for mark in ("::", "|||", "||", "<SEP>")
            if filled and all(re.match(rb"[^,;\t |]+" + re.escape(mark.encode()), line) for line in filled)
            if len({line.count(mark.encode()) for line in filled}) == 1
            if mark != "::" or not all(re.search(rb"::[^ ]*[,;\t|]|^[^ ]+ [^ ]+$", line) for line in filled)
            if mark[0] != "|" or all(b"|" not in line.replace(mark.encode(), b"") for line in filled)
        ]
        blank = " " * all(re.fullmatch(rb"[\d.eE+\s-]+", line) for line in filled)  # a name could hold a space
        return long[:1] or list("\t,;| " if self.is_edge_list else f",;\t|{blank}")

    def _by_names(self) -> CsvLayout | None:
        """The header is the first line with the wanted names, if the lines above it cannot be rows."""
        source, skipped = self.source, self.source.skip or 0
        if not self.wanted or source.header is False or source.columns:
            return None
        wanted = {name.casefold().rstrip("_") for name in self.wanted}
        for delimiter in self._delimiters():
            rows = self._rows(delimiter, skipped)
            for index, row in enumerate(rows[:1] if source.skip is not None else rows):
                is_title = all(
                    _filled(above) < _filled(row)
                    or (self._has_comments and self.lines[above.line - 1].startswith(_MARKS))
                    for above in rows[:index]
                )
                commented = self._has_comments and _PLAIN_COMMENT.match(self.lines[row.line - 1]) and self.is_edge_list
                if (
                    wanted <= {name.strip().casefold().rstrip("_") for name in row.fields}
                    and is_title
                    and not commented
                ):
                    return self._layout(delimiter, rows[index:], True)
        return None

    @property
    def _has_comments(self) -> bool:
        return self.source.comment is None

    def _by_shape(self) -> CsvLayout | None:
        source, name, delimiters = self.source, self.input.name, self._delimiters()
        top = skipped = source.skip or 0
        while source.skip is None and top < len(self.lines) and self._may_be_comment(self.lines[top]):
            top += 1
        if top < len(self.lines) and (announced := re.fullmatch(rb"sep=(.)\s*", self.lines[top])):  # as Excel writes
            delimiters, top = [source.delimiter or announced[1].decode("latin-1")], top + 1
        samples = {delimiter: self._rows(delimiter, top) for delimiter in delimiters}
        comments = [Row(at, [line.decode(errors="replace").strip()], False) for at, line in self._filled(skipped, top)]
        if not any(samples.values()):
            if not self.complete:
                raise GraphBuilderError(f"{name}: no record ends near its top. Is it CSV?")
            self._refuse_rows_among(comments, None, 0)
            return None
        delimiter = _delimiter(name, samples)
        rows = samples[delimiter]
        if not rows[0].fields:
            escaped = b'\\"' in self.lines[rows[0].line - 1]
            raise GraphBuilderError(
                f"{name}:{rows[0].line}: a quote is not closed, or text follows it. "
                f"If quotes are {'escaped' if escaped else 'plain text'} here, set the source's "
                f"`{'escape: backslash' if escaped else 'quote: none'}`."
            )
        width = len(rows[0].fields)
        if comments and not self.is_edge_list and len(_split(comments[-1].fields[0], delimiter)) == width > 1:
            rows = self._rows(delimiter, comments.pop().line - 1)  # a CSV's header may start with #
        named = self._commented_header(comments, rows, delimiter)
        if source.skip is None:
            self._refuse_rows_among(comments[: -1 if named else None], delimiter, width)
            self._refuse_title(rows)
            self._refuse_preamble(rows)
            self._refuse_counts(rows, delimiter)
        if named:
            return self._layout(delimiter, rows, False, named)
        header = source.header if source.header is not None else self._has_header(rows, delimiter)
        return self._layout(delimiter, rows, header)

    def _filled(self, start: int, end: int) -> list[tuple[int, bytes]]:
        return [(at, line) for at, line in enumerate(self.lines[start:end], start + 1) if not line.isspace()]

    def _may_be_comment(self, line: bytes) -> bool:
        if not self._has_comments:
            return line.isspace() or bool(self.source.comment and line.startswith(self.source.comment.encode()))
        is_encoded = re.match(rb"%[0-9A-F]{2}", line)  # as the first letter of a URL's path may be
        return line.isspace() or (line.startswith(_MARKS) and not is_encoded)

    def _commented_header(self, comments: list[Row], rows: list[Row], delimiter: str) -> Row | None:
        """The last comment line, if it names the columns."""
        if not comments or self.source.header is False or self.source.columns or _names_columns(rows[0].fields):
            return None
        text = re.sub(r"^[#%]+\s*", "", comments[-1].fields[0])
        for fields in (_split(text, delimiter), text.split(), text.split(",")):
            fields = [field.strip() for field in fields]
            is_wanted = self.wanted and {*map(str.casefold, self.wanted)} <= {*map(str.casefold, fields)}
            is_named = _names_columns(fields) or all(map(is_like_name, fields[:2])) or any(map(is_weight, fields[2:]))
            if len(fields) == len(rows[0].fields) > 1 and (is_named or is_wanted):
                return Row(comments[-1].line, fields, False)
        return None

    def _refuse_rows_among(self, comments: list[Row], delimiter: str | None, width: int) -> None:
        for line, (text,), _ in comments if self._has_comments else ():
            fields = _split(text, delimiter) if delimiter else re.split(r"[\s,;|]+", text)
            if not _PLAIN_COMMENT.match(text.encode()) and len(fields) == (width or len(fields)) > 1:
                raise GraphBuilderError(
                    f"{self.input.name}:{line}: {fields[0]!r} could start a comment or a row. "
                    f"{COMMENT_REMEDY.format(text[0])} If only the first are comments, set `skip` to their number."
                )

    def _refuse_title(self, rows: list[Row]) -> None:
        header = next((row for row in rows[1:] if _names_columns(row.fields)), None)
        text = rows[0].fields[0].strip()
        is_alone = _filled(rows[0]) == 1 and " " in text and not self.wanted and self.source.header is None
        header = header or next((row for row in rows[1:] if is_alone and _filled(row) > 1), None)
        if header and _filled(rows[0]) < min(_filled(header), max(2, len(header.fields) - 1)):
            raise GraphBuilderError(
                f"{self.input.name}:{rows[0].line}: this looks like a title. "
                f"Set the source's `skip: {header.line - 1}`."
            )

    def _refuse_preamble(self, rows: list[Row]) -> None:
        """Lines of other lengths that end in a count, as `p edge 11 20` does, above rows that are all alike."""
        size = next(at for at, row in enumerate(rows) if len(row.fields) == len(rows[-1].fields))
        if self.source.header or self.source.ragged or not size or len(rows) - size < _LEAST_ALIKE:
            return
        last, widths = rows[size - 1], {len(row.fields) for row in rows[size:]}
        if (
            len(widths) == 1
            and min(widths) > 1
            and any(map(str.isdecimal, last.fields))
            and not _names_columns(last.fields)
        ):
            raise GraphBuilderError(
                f"{self.input.name}:{last.line}: {' '.join(last.fields)[:80]!r} is shorter or longer than the rows "
                f"below it, like a line of counts. Set the source's `skip: {last.line}` if the rows start after it, or "
                "`ragged: true` if it is one of them."
            )

    def _refuse_counts(self, rows: list[Row], delimiter: str) -> None:
        """Many edge lists start with their numbers of vertices and edges."""
        first, *rest = rows
        if self.source.header or not rest or len(first.fields) > 3:
            return
        if not all(field.strip().isdecimal() and len(field) < 19 for field in first.fields):
            return
        counts, widths = [int(field) for field in first.fields], {len(row.fields) for row in rest}
        vertices, edges = (counts[0], counts[-1]) if len(counts) > 1 else (0, 0)
        keys = {key.strip() for row in rest for key in row.fields[:2]}
        within = len(keys) <= max(counts[:2]) and all(
            int(key[:19]) <= max(counts[:2]) for key in keys if key.isdecimal()
        )
        if len(counts) not in widths and min(widths) > 1 and (within or len(counts) == 1):
            reason = "is shorter or longer than the rows below it, like a line of counts"
        elif (
            len(rest) > 1 and within and 2 * edges >= len(rest) and self._counts_fit(vertices, edges, first, delimiter)
        ):
            reason = "could be an edge, or the numbers of vertices and edges"
        else:
            return
        raise GraphBuilderError(
            f"{self.input.name}:{first.line}: {' '.join(first.fields)!r} {reason}. Set the source's "
            f"`skip: {first.line}` if it holds counts, or `skip: {first.line - 1}` if it is a row."
        )

    def _counts_fit(self, vertices: int, edges: int, first: Row, delimiter: str) -> bool:
        rows = self._rows(delimiter, first.line, LONG_SAMPLE_ROWS)
        keys = {key.strip() for row in rows for key in row.fields[:2]}
        most = max([len(keys) - 1, *(int(key[:19]) for key in keys if key.isdecimal())])
        orders = [(n, m) for n, m in ((vertices, edges), (edges, vertices)) if most <= n and 2 * m >= len(rows)]
        count = len(rows)
        if orders and (count == LONG_SAMPLE_ROWS or not self.complete):
            orders = [(n, m) for n, m in orders if self.input.bytes / 200 < m < self.input.bytes]
            lines = (lines for lines, _ in self.input.lines(Span())) if orders else ()
            count = sum(len(own) for own in lines) - first.line
            return any(0 <= count - times * m <= 3 for _, m in orders for times in (1, 2))
        return any(m == count and (len(keys) <= n) for n, m in orders) or (most <= vertices and 2 * edges == count > 8)

    def _has_header(self, rows: list[Row], delimiter: str) -> bool:
        source, first = self.source, [field.strip() for field in rows[0].fields]
        alike = sum(a.casefold() == b.casefold() for a, b in zip(first, source.columns or [], strict=False))
        if (source.columns and 2 * alike >= len(first)) or (self.wanted and not source.columns):
            return True
        numeric = [bool(NUMBER.fullmatch(field)) for field in first]
        rest = rows[1:] if all(numeric[:2]) else self._rows(delimiter, rows[0].line - 1, LONG_SAMPLE_ROWS)[1:]
        below = [[row.fields[at].strip() for row in rest if at < len(row.fields)] for at in range(min(len(first), 20))]
        over_numbers = [
            bool(field and not is_number and any(column)) and all(map(NUMBER.fullmatch, filter(None, column)))
            for field, is_number, column in zip(first, numeric, below, strict=False)
        ]
        keys = Counter(key for column in below[:2] for key in column)
        keys -= Counter(key for row in rest if row.fields == rows[0].fields for key in first[:2])  # files joined
        recurs = any(keys[field] for field in first[:2] if field)
        twins = all(map(is_like_name, first[:2])) and endpoint_pairs(first[:2]) != []
        is_named = (_names_columns(first) or twins) and not _is_of_a_series(first[:2], keys)
        is_sure = not recurs and (is_named or (all(over_numbers[:2]) and len(rest) > 1))
        like_names = (
            is_sure
            or (any(over_numbers) and not all(numeric[:2]))
            or (not recurs and _stands_out(first[:2], below[:2], keys))
        )
        shown = f"{self.input.name}:{rows[0].line}: the first line, {[field[:40] for field in first[:4]]},"
        if self.is_edge_list:
            if like_names and not is_sure:
                raise HeaderInDoubt(
                    f"{shown} looks like a header, which this kind of file does not have by default. Set the source's "
                    "`header` to true or false."
                )
            return is_sure
        if all(numeric[:2]) and not like_names and extension_of(self.input.name)[0] == "dat":
            return False
        shaped = all(map(_has_the_shape_of, first[:2], below[:2]))
        if not like_names and (any(numeric) or recurs or shaped or source.columns):
            raise HeaderInDoubt(
                f"{shown} looks like data, but a CSV file has a header by default. Set the source's `header` to false "
                "or true."
            )
        return True

    def _layout(self, delimiter: str, rows: list[Row], header: bool, named: Row | None = None) -> CsvLayout:
        first, data = rows[0], [row for row in rows[header:] if row.fields]
        spelt = (named or first).fields if header or named else [""] * len(first.fields)
        wider = [row for row in data if len(row.fields) == len(spelt) + 1]
        trailing = bool(wider) and not any(row.fields[-1] for row in wider) and (wider == data or delimiter == "\t")
        if header and wider == data != [] and all(row.fields[0] == str(at) for at, row in enumerate(data, 1)):
            spelt, trailing = ["", *spelt], False  # R leaves its row numbers out of the header
        elif self.source.ragged and not header and not named:
            spelt = [""] * max(len(row.fields) for row in self._rows(delimiter, first.line - 1, LONG_SAMPLE_ROWS))
        above = [line for _, line in self._filled(0, first.line - 1)]
        comments = sum(line.startswith(_MARKS) for line in above)
        padded = (header and first.padded) or (len(data) > 1 - (not header) and all(row.padded for row in data))
        layout = CsvLayout(
            dialect_of(self.source, delimiter)._replace(padded=padded),
            column_names(self.input.name, (named or first).line, self.source, spelt, self.wanted),
            spelt if header else None,
            first.line,
            title_lines=len(above) - comments,
            comment_lines=comments,
            header_line=named.line if named else first.line * header,
            trailing=trailing,
            may_have_comments=self._has_comments and (self.is_edge_list or not header or comments > 0),
        )
        starts = [row.fields[0].strip() for row in data if not row.fields[0].startswith(("#", "%"))]
        return replace(layout, numbered=bool(starts) and all(map(str.isdecimal, starts)))


def _split(text: str, delimiter: str) -> list[str]:
    return text.split(None if delimiter == " " else delimiter)


def _filled(row: Row) -> int:
    return sum(bool(field.strip()) for field in row.fields)


def _names_columns(fields: list[str]) -> bool:
    lowered = [field.strip().lower() for field in fields]
    return any(pair.is_sure for pair in endpoint_pairs(fields)) or lowered[:3] in (["s", "p", "o"], ["h", "r", "t"])


def _shape(text: str) -> str:
    """TP53 and MDM2 are both A0."""
    return re.sub(r"\d+", "0", re.sub(r"[A-Z]+", "A", re.sub(r"[a-z]+", "a", text)))


def _has_the_shape_of(field: str, column: list[str]) -> bool:
    """Plain words tell nothing, since names and values are both made of them."""
    return bool(re.search(r"[\d@/]", field)) and _shape(field) in map(_shape, column)


def _is_of_a_series(fields: list[str], keys: Counter[str]) -> bool:
    """Above node3 and node4, node1 is a key."""
    stems = {field.rstrip("0123456789") for field in fields} - {""}
    return any(key.rstrip("0123456789") in stems for key in keys)


def _stands_out(fields: list[str], below: list[list[str]], keys: Counter[str]) -> bool:
    """Whether first fields that never recur are more like names than like the keys below them."""
    if len(fields) < 2 or not below[0] or not all(re.fullmatch(r"[^\W\d][\w .-]{0,40}", field) for field in fields):
        return False
    if _is_of_a_series(fields, keys):
        return False
    if all(map(is_like_name, fields)) or (endpoint_pairs(fields) and min(map(len, fields)) > 2):
        return True
    if any(map(is_like_name, fields)) and not any(map(is_like_name, keys)):
        return True
    shapes = {_shape(key) for key in keys}
    if (
        len(below[0]) > 1
        and not shapes & set(map(_shape, fields))
        and not any(re.search(r"\d", field) for field in fields)
    ):
        return True
    lonely = sum(keys[one] == keys[other] == 1 for one, other in zip(*below, strict=False))
    return len(below[0]) >= 10 and not lonely and len(keys) < len(below[0]) < LONG_SAMPLE_ROWS - 1


def _delimiter(file: str, samples: dict[str, list[Row]]) -> str:
    """The first delimiter that splits the first row, or else the one that splits most rows alike."""

    def fit(delimiter: str) -> int:
        widths = Counter(len(row.fields) for row in samples[delimiter] if len(row.fields) > 1)
        return max(widths.values(), default=0)

    usable = [delimiter for delimiter, rows in samples.items() if rows]
    blanks = samples.get(" ", [])
    if blanks and all(re.fullmatch(r"[\d.eE+-]+", field) for row in blanks for field in row.fields):
        tabs = samples.get("\t", [])
        if fit(" ") > fit("\t") or any(" " in field for row in tabs for field in row.fields):
            return " "  # numbers, with spaces and tabs mixed between them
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
