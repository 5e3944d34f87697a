"""A page's running text without its markup: no images, categories, addresses, tags or table attributes."""

from html.entities import html5
from typing import Any

import numpy as np
import pyarrow as pa

from graphbuilder_engine.jit.kernel import I32, I64, U8, MutI32, MutU8, routine
from graphbuilder_ops.sources.documents.scanning import (
    AMPERSAND,
    APOSTROPHE,
    BANG,
    BAR,
    CATEGORY,
    CLOSE,
    CLOSE_BRACE,
    COLON,
    DASH,
    EQUALS,
    FILE,
    GAP,
    GREATER,
    HASH,
    LANGUAGE,
    LESS,
    NEWLINE,
    OPEN,
    OPEN_BRACE,
    SEMICOLON,
    SLACK,
    SLASH,
    SPACE,
    UNDERSCORE,
    copy_to,
    has,
    literal,
    look_up,
    lower_case,
    name_table,
    read_name,
    read_prefix,
    read_reference,
    scanner,
    skip_to,
    write_code,
)
from graphbuilder_ops.sources.documents.wiki.preprocess import Texts
from graphbuilder_ops.sources.documents.wiki.site import Site
from graphbuilder_ops.sources.tables.text import strings

_JOINS, _PARTS = 1, 2
_INLINE = (
    "abbr b bdi bdo big cite code data del dfn em font i ins kbd mark noinclude onlyinclude q s samp section small "
    "span strike strong time tt u var wbr"
)
_BLOCKS = (
    "blockquote br caption center dd div dl dt gallery h1 h2 h3 h4 h5 h6 hr li math nowiki ol p poem pre rb ref "
    "references rp rt ruby sub sup table tbody td th thead tr ul"
)
_TAGS = name_table(dict.fromkeys(_INLINE.split(), _JOINS) | dict.fromkeys(_BLOCKS.split(), _PARTS))
_ENTITIES = name_table({name[:-1]: ord(text) for name, text in html5.items() if name[-1] == ";" and len(text) == 1})
_SLASHES, _ADDRESS, _SWITCH = literal("//"), literal("://"), literal("__")
_STAR, _PLUS = b"*+"
_MOST_IMAGE_BYTES, _MOST_SWITCH_BYTES = 1 << 13, 64
_STOPS = (NEWLINE, OPEN, CLOSE, LESS, AMPERSAND, APOSTROPHE, BAR, BANG, COLON, EQUALS, UNDERSCORE, GAP)


def plain_text(body: Texts, site: Site) -> pa.Array:
    out, offsets = np.empty(int(body.offsets[-1]) + SLACK, np.uint8), np.zeros(len(body.offsets), np.int32)
    _strip(*body, site.prefixes, lower_case(), out, offsets)
    return strings(offsets, out)


@routine
def _past_run(data: U8, at: int, end: int) -> int:
    stop = at + 1
    while stop < end and data[stop] == data[at]:
        stop += 1
    return stop


@routine
def _link_text(data: U8, start: int, end: int, prefixes: I64, lower: I32) -> int:
    """Where the text goes on after a `[[`: at the label, at the target, or past a link that shows no text."""
    stop = skip_to(data, start, end, (OPEN, CLOSE, BAR, NEWLINE))
    if read_prefix(data, start, stop, prefixes, lower)[0] in (FILE, CATEGORY, LANGUAGE):
        at, depth, limit = stop, 2, min(end, stop + _MOST_IMAGE_BYTES)
        while at < limit:
            depth += 1 if data[at] == OPEN else -1 if data[at] == CLOSE else 0
            if not depth:
                return at + 1
            at = skip_to(data, at + 1, limit, (OPEN, CLOSE))
        return skip_to(data, stop, end, (NEWLINE,))
    return stop + 1 if stop < end and data[stop] == BAR else start + (start < end and data[start] == COLON)


@routine
def _past_address(data: U8, at: int, end: int) -> int:
    return skip_to(data, at, end, (SPACE, NEWLINE, OPEN, CLOSE, LESS, BAR, GAP))


@routine
def _past_switch(data: U8, at: int, end: int) -> int:
    """The end of a word like __NOTOC__, or `at`."""
    if has(data, at, end, _SWITCH):
        for stop in range(at + 3, min(end, at + _MOST_SWITCH_BYTES)):
            if has(data, stop, end, _SWITCH):
                return stop + 2
            if data[stop] < 128 and not (ord("A") <= data[stop] <= ord("Z") or data[stop] == UNDERSCORE):
                break
    return at


@routine
def _line_text(data: U8, at: int, end: int) -> tuple[int, bool]:
    """Where a line's text starts, past the marks of lists, headings and tables; and whether it is a row of cells."""
    while at < end and np.int64(data[at]) in (SPACE, _STAR, HASH, COLON, SEMICOLON, EQUALS, GAP):
        at += 1
    if at + 1 >= end:
        return at, False
    first, second = data[at], data[at + 1]
    if (first == OPEN_BRACE and second == BAR) or (first == BAR and second == DASH):
        return skip_to(data, at, end, (NEWLINE,)), False
    if first == BAR or first == BANG:  # noqa: SIM109 - a byte is no member of a tuple of integers in Numba
        return at + 1 + (first == BAR and np.int64(second) in (_PLUS, CLOSE_BRACE)), True
    return _past_run(data, at, end) if first == DASH and second == DASH else at, False


@routine
def _strip_page(data: U8, at: int, end: int, prefixes: I64, lower: I32, out: MutU8, to: int) -> int:
    """`cell` is where the open cell's text starts in `out`, while a single bar would show it to be attributes."""
    at, in_row = _line_text(data, at, end)
    floor, cell, external = to, to if in_row else -1, False
    while True:
        at, to = copy_to(data, at, end, out, to, _STOPS)
        if at == end:
            return to
        byte: Any = np.int64(data[at])
        after, shown = at + 1, byte
        double = after < end and data[after] == byte
        if byte == NEWLINE:
            after, in_row = _line_text(data, after, end)
            cell, external = to + 1 if in_row else -1, False
        elif byte == GAP:
            shown = SPACE
        elif byte == OPEN and double:
            after, shown, cell = _link_text(data, at + 2, end, prefixes, lower), 0, -1
        elif byte == OPEN:
            scheme_end = read_name(data, after, end, False)[1]
            if has(data, scheme_end, end, _ADDRESS) or has(data, after, end, _SLASHES):
                after, shown, external = _past_address(data, after, end), 0, True
        elif byte == CLOSE and (double or external):
            after, shown, external = after + (not external), 0, False
        elif byte in (APOSTROPHE, EQUALS) and double:
            after, shown = _past_run(data, at, end), 0
        elif byte in (BAR, BANG) and double and in_row:
            after, shown, cell = at + 2, SPACE, to + 1
        elif byte == BAR:
            to, shown, cell = cell if cell >= 0 else to, SPACE, -1
        elif byte == COLON and has(data, at, end, _ADDRESS):
            while to > max(floor, cell) and ord("a") <= out[to - 1] | 32 <= ord("z"):
                to -= 1
            after, shown = _past_address(data, at, end), 0
        elif byte == UNDERSCORE and _past_switch(data, at, end) > at:
            after, shown = _past_switch(data, at, end), 0
        elif byte == AMPERSAND:
            code, stop = read_reference(data, at, end, _ENTITIES)
            after, shown = (stop, code) if code else (after, shown)
        elif byte == LESS:
            name, stop = read_name(data, after + (after < end and data[after] == SLASH), end, True)
            kind = look_up(_TAGS, name)
            stop = skip_to(data, stop, end, (LESS, GREATER)) if kind else end
            if stop < end and data[stop] == GREATER:
                after, shown = stop + 1, SPACE if kind == _PARTS else 0
        at, to = after, write_code(out, to, shown) if shown else to


@scanner
def _strip(ends: I32, data: U8, prefixes: I64, lower: I32, out: MutU8, offsets: MutI32) -> None:
    for page in range(len(ends) - 1):
        at, end = np.int64(ends[page]), np.int64(ends[page + 1])
        offsets[page + 1] = _strip_page(data, at, end, prefixes, lower, out, np.int64(offsets[page]))
