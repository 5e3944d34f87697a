"""The pages in a stretch of a dump's XML. It checks that tags nest, and knows no entity but XML's own five."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from graphbuilder_engine.jit.kernel import U8, MutI32, MutI64, MutU8, routine
from graphbuilder_ops.sources.documents.scanning import (
    AMPERSAND,
    APOSTROPHE,
    BANG,
    GREATER,
    LESS,
    NEWLINE,
    NUL,
    QUOTE,
    RETURN,
    SLACK,
    SLASH,
    SPACE,
    copy,
    copy_to,
    find,
    has,
    hash_of,
    literal,
    look_up,
    name_table,
    read_name,
    read_reference,
    scanner,
    skip_to,
    write_code,
)
from graphbuilder_ops.sources.tables.text import strings

FIELDS = ("title", "ns", "id", "redirect", "text")
_WIDTH, _REDIRECT, _TEXT = len(FIELDS), FIELDS.index("redirect"), FIELDS.index("text")
_IN_PAGE = name_table({name: index + 1 for index, name in enumerate(FIELDS[:_TEXT])})
_ROOT, _PAGE, _REVISION, _TEXT_TAG = map(hash_of, ("mediawiki", "page", "revision", "text"))
_ENTITIES = name_table({"lt": LESS, "gt": GREATER, "amp": AMPERSAND, "quot": QUOTE, "apos": APOSTROPHE})
_COMMENT, _COMMENT_END, _CDATA, _CDATA_END, _NOTE, _NOTE_END = map(
    literal, ("<!--", "-->", "<![CDATA[", "]]>", "<?", "?>")
)
_DEEPEST, _LEAST_TAG_BYTES = 32, 5
_BAD_TEXT, _BAD_NESTING, _CUT_SHORT = 1, 2, 3
_FAULTS = {
    _BAD_TEXT: "the XML has a stray character or an unknown entity",
    _BAD_NESTING: "a tag of the XML is out of place",
    _CUT_SHORT: "the XML breaks off",
}


class Scanned(NamedTuple):
    pages: pa.Table
    """FIELDS as text; of a page with several revisions, the last. After a fault, the pages up to it."""
    fault: str | None
    at: int


def scan(data: np.ndarray, first: bool, last: bool) -> Scanned:
    """`data` starts at a page or else is the `first` of its file, and ends before a page or else is the `last`."""
    most = len(data) // _LEAST_TAG_BYTES + 2
    out, offsets = np.empty(len(data) + SLACK, np.uint8), np.empty(most, np.int32)
    picks = np.empty(most * _WIDTH, np.int32)
    fault, at, count, pieces = _scan(data, first, last, np.empty(_DEEPEST + 1, np.int64), out, offsets, picks)
    texts = strings(offsets[: pieces + 1], out)
    try:
        texts.validate(full=True)
    except pa.ArrowInvalid:
        try:
            data.tobytes().decode()
        except UnicodeDecodeError as error:
            return scan(data[: error.start], first, True)._replace(fault="the text is not UTF-8", at=error.start)
    columns = picks[: count * _WIDTH].reshape(count, _WIDTH).T
    pages = {name: texts.take(pa.array(rows, mask=rows < 0)) for name, rows in zip(FIELDS, columns, strict=True)}
    return Scanned(pa.table(pages), _FAULTS.get(fault), at)


@routine
def _unescape(data: U8, at: int, stop: int, out: MutU8, to: int) -> tuple[int, int]:
    """Copy text up to `stop`, a `<` or a fault."""
    end = len(data)
    while True:
        at, to = copy_to(data, at, end, out, to, (LESS, AMPERSAND, RETURN, NUL, stop))
        if at < end and data[at] == AMPERSAND:
            code, after = read_reference(data, at, end, _ENTITIES)
            if not code:
                return at, to
            at, to = after, write_code(out, to, code)
        elif at < end and data[at] == RETURN:
            out[to] = NEWLINE
            at, to = at + 1, to + (at + 1 == end or data[at + 1] != NEWLINE)
        else:
            return at, to


@routine
def _pass_attributes(data: U8, at: int, out: MutU8, start: int) -> tuple[int, int]:
    """Go to the tag's `>` or to a fault, and leave the last attribute's value in `out`."""
    end, to = len(data), start
    at = skip_to(data, at, end, (GREATER, LESS, QUOTE, APOSTROPHE))
    while at < end and (data[at] == QUOTE or data[at] == APOSTROPHE):
        quote = np.int64(data[at])
        at, to = _unescape(data, at + 1, quote, out, start)
        if at < end and data[at] == quote:
            at = skip_to(data, at + 1, end, (GREATER, LESS, QUOTE, APOSTROPHE))
    return at, to


@routine
def _field(path: MutI64, depth: int) -> int:
    """Which of FIELDS the innermost open element is, or -1."""
    if depth == 3 and path[1] == _PAGE:
        return look_up(_IN_PAGE, path[2]) - 1
    return _TEXT if depth == 4 and path[1] == _PAGE and path[2] == _REVISION and path[3] == _TEXT_TAG else -1


@scanner
def _scan(
    data: U8, first: bool, last: bool, path: MutI64, out: MutU8, offsets: MutI32, picks: MutI32
) -> tuple[int, int, int, int]:
    """Each field's text becomes a piece of `out`; `picks` has each page's pieces. Returns a fault and the counts."""
    end, depth, path[0] = len(data), 0 if first else 1, _ROOT
    at = to = pages = pieces = offsets[0] = 0
    while True:
        while depth < 2 and at < end and NUL < data[at] <= SPACE:
            at += 1
        if depth >= 2:
            at, to = _unescape(data, at, LESS, out, to)
        if at >= end:
            return 0 if depth == (0 if last else 1) and at == end else _CUT_SHORT, end, pages, pieces
        if data[at] != LESS:
            return _BAD_TEXT, at, pages, pieces
        if at + 1 < end and data[at + 1] == BANG and has(data, at, end, _CDATA):
            stop = find(data, at, end, _CDATA_END)
            at, to = stop + len(_CDATA_END), copy(data, at + len(_CDATA), stop, out, to)
            continue
        if has(data, at, end, _COMMENT) or has(data, at, end, _NOTE):
            closer = _COMMENT_END if data[at + 1] == BANG else _NOTE_END
            at = find(data, at + 2, end, closer) + len(closer)
            continue
        tag, closes = at, at + 1 < end and data[at + 1] == SLASH
        name, at = read_name(data, at + 1 + closes, end, False)
        at, value_end = _pass_attributes(data, at, out, to)
        if at == end or data[at] != GREATER or not name:
            return _CUT_SHORT if at == end else _BAD_TEXT, at, pages, pieces
        if not closes:
            misplaced = (name == _ROOT) != (depth == 0) or (name == _PAGE and depth != 1) or _field(path, depth) >= 0
            if misplaced or depth == _DEEPEST:
                return _BAD_NESTING, tag, pages, pieces
            path[depth], depth = name, depth + 1
            if name == _PAGE:
                for field in range(_WIDTH):
                    picks[pages * _WIDTH + field] = -1
                pages += 1
            start = offsets[pieces]
            if _field(path, depth) == _REDIRECT:
                for index in range(value_end - to):
                    out[start + index] = out[to + index]
                start += value_end - to
            to = start
        if closes or data[at - 1] == SLASH:
            if not depth or path[depth - 1] != name:
                return _BAD_NESTING, tag, pages, pieces
            field = _field(path, depth)
            if field >= 0:
                picks[(pages - 1) * _WIDTH + field], offsets[pieces + 1] = pieces, to
                pieces += 1
            to, depth = offsets[pieces], depth - 1
        at += 1
