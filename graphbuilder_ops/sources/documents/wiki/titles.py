"""From a link's target as it is written to the title of the article that it names."""

import html
import re
import unicodedata
from html.entities import html5
from urllib.parse import unquote

import numpy as np
import pyarrow as pa

from graphbuilder_engine.jit.kernel import I32, I64, U8, MutI32, MutU8, routine
from graphbuilder_ops.sources.documents.scanning import (
    AMPERSAND,
    COLON,
    DOT,
    HASH,
    OWN,
    PERCENT,
    SCHEME,
    SLACK,
    SLASH,
    SPACE,
    has,
    is_direction_mark,
    is_space,
    literal,
    lower_case,
    parts_of,
    read_code,
    read_prefix,
    scanner,
    skip_to,
    write_code,
)
from graphbuilder_ops.sources.documents.wiki.site import Site
from graphbuilder_ops.sources.tables.text import strings

_MOST_BYTES = 255
_NO_ARTICLE, _ARTICLE, _ESCAPED = 0, 1, 2
_ILLEGAL = np.array([code < SPACE or chr(code) in "<>[]{}|\x7f" for code in range(128)])
_SLASHES, _TILDES = literal("//"), literal("~~~")
_TILDE = ord("~")
_REFERENCE = re.compile(r"&(#\d+|#[xX][0-9a-fA-F]+|\w+);")
_STILL_ESCAPED = re.compile(r"[^#]*?(%[0-9a-fA-F]{2}|&\w+;)")


def article_titles(targets: pa.Array, site: Site) -> pa.Array:
    """Null for a target that is void, or that lies in another namespace or wiki."""
    titles, verdicts = _normalized(targets, site, decoded=False)
    if len(escaped := np.flatnonzero(verdicts == _ESCAPED)):
        decoded = pa.array(map(_decoded, targets.take(escaped).to_pylist()), pa.string())
        rows = np.arange(len(titles))
        rows[escaped] = len(titles) + np.arange(len(escaped))
        titles = pa.concat_arrays([titles, _normalized(decoded, site, decoded=True)[0]]).take(rows)
    return titles


def _normalized(targets: pa.Array, site: Site, decoded: bool) -> tuple[pa.Array, np.ndarray]:
    starts, data = parts_of(targets)
    out = np.empty(len(data) + 2 * len(targets) + SLACK, np.uint8)  # a capital may be longer than its small letter
    offsets, verdicts = np.zeros(len(targets) + 1, np.int32), np.empty(len(targets), np.uint8)
    _normalize(starts, data, decoded, site.prefixes, lower_case(), site.first_letters, out, offsets, verdicts)
    return strings(offsets, out, verdicts == _ARTICLE), verdicts


def _decoded(target: str) -> str:
    def character(found: re.Match[str]) -> str:
        return html.unescape(found[0]) if found[1][0] == "#" else html5.get(f"{found[1]};", found[0])

    text = unicodedata.normalize("NFC", _REFERENCE.sub(character, unquote(target)))
    return "" if _STILL_ESCAPED.match(text) else text


@routine
def _past_spaces(data: U8, at: int, end: int) -> int:
    while at < end:
        code, after = read_code(data, at)
        if not (is_space(code) or is_direction_mark(code)):
            break
        at = after
    return at


@routine
def _is_relative(title: MutU8, start: int, end: int) -> bool:
    """Whether a part between slashes is . or .."""
    while start < end:
        stop = skip_to(title, start, end, (SLASH,))
        if 0 < stop - start <= 2 and title[start] == DOT and title[stop - 1] == DOT:
            return True
        start = stop + 1
    return False


@routine
def _write_title(data: U8, at: int, end: int, prefixes: I64, lower: I32, capitals: I32, out: MutU8, start: int) -> int:
    """Returns the title's end in `out`, which is `start` if the target names no article."""
    at = _past_spaces(data, at, end)
    if has(data, at, end, _SLASHES):
        return start
    if at < end and data[at] == COLON:
        at += 1
    kind, rest = read_prefix(data, at, end, prefixes, lower)
    while kind == OWN:
        at = rest
        kind, rest = read_prefix(data, at, end, prefixes, lower)
    if kind and (kind != SCHEME or has(data, rest, end, _SLASHES)):
        return start
    to, gap, dotted = start, False, False
    while at < end:
        code, after = read_code(data, at)
        if code == HASH:
            break
        if is_space(code):
            gap = to > start
        elif (code < 128 and _ILLEGAL[code]) or code == 0xFFFD or (code == _TILDE and has(data, at, end, _TILDES)):
            return start
        elif not is_direction_mark(code):
            out[to] = SPACE
            to = write_code(out, to + gap, capitals[code] if to == start and code < len(capitals) else code)
            gap, dotted = False, dotted or code == DOT
        at = after
    for index in range(at, end):
        if data[index] < 128 and _ILLEGAL[data[index]]:
            return start
    void = to - start > _MOST_BYTES or out[start] == COLON or (dotted and _is_relative(out, start, to))
    return start if void else to


@scanner
def _normalize(
    starts: I32,
    data: U8,
    decoded: bool,
    prefixes: I64,
    lower: I32,
    capitals: I32,
    out: MutU8,
    offsets: MutI32,
    verdicts: MutU8,
) -> None:
    for row in range(len(verdicts)):
        at, end, to = np.int64(starts[row]), np.int64(starts[row + 1]), np.int64(offsets[row])
        if not decoded and skip_to(data, at, end, (PERCENT, AMPERSAND)) < end:
            offsets[row + 1], verdicts[row] = to, _ESCAPED
        else:
            offsets[row + 1] = _write_title(data, at, end, prefixes, lower, capitals, out, to)
            verdicts[row] = _ARTICLE if offsets[row + 1] > to else _NO_ARTICLE
