"""The first pass over wikitext, as MediaWiki makes it: comments, template calls and extension tags."""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from graphbuilder_engine.jit.kernel import I32, U8, MutI32, MutI64, MutU8, routine
from graphbuilder_ops.sources.documents.scanning import (
    BAR,
    CLOSE,
    CLOSE_BRACE,
    GAP,
    GREATER,
    LESS,
    NEWLINE,
    NUL,
    OPEN,
    OPEN_BRACE,
    SLACK,
    SLASH,
    SPACE,
    copy,
    copy_to,
    find,
    has,
    literal,
    look_up,
    name_table,
    parts_of,
    read_name,
    scanner,
    skip_to,
)

# Tags are numbered by what their body is: not wikitext, shown as it is, wikitext of its own, or lines of images.
_OPAQUE = (
    "includeonly, categorytree, ce, charinsert, chem, graph, hiero, imagemap, inputbox, mapframe, maplink, math, "
    "score, source, syntaxhighlight, templatedata, templatestyles, timeline"
)
_NAMES = [*_OPAQUE.split(", "), "nowiki", "pre", "ref", "indicator", "gallery"]
_TAGS = name_table({name: number for number, name in enumerate(_NAMES, 1)})
_INCLUDE_ONLY, _NOWIKI, _REF, _GALLERY = (_NAMES.index(tag) + 1 for tag in ("includeonly", "nowiki", "ref", "gallery"))
_COMMENT, _COMMENT_END, _CLOSER, _BAR_CALL, _EQUALS_CALL = map(literal, ("<!--", "-->", "</", "{{!}}", "{{=}}"))
_IMAGE, _IMAGE_END = literal("[[File:-"), literal("]]\0")
_MOST_GROWTH = len(_IMAGE) + len(_IMAGE_END)
# An open call or tag is a frame of so many numbers on the stack.
_START, _BRACES, _TAG, _RESUME, _LIMIT, _FLOOR, _FRAME = range(7)


class Texts(NamedTuple):
    offsets: np.ndarray
    data: np.ndarray


def preprocess(wikitext: pa.Array) -> tuple[Texts, Texts]:
    """Each page's running text; and its asides (calls, notes and galleries), each of which ends in NUL."""
    starts, data = parts_of(wikitext)
    size, longest = int(starts[-1] - starts[0]), int(np.diff(starts).max(initial=0))
    body, asides = (
        Texts(np.zeros(len(starts), np.int32), np.empty(size * growth + 2 * SLACK, np.uint8))
        for growth in (1, _MOST_GROWTH)
    )
    stack, unclosed = np.empty((longest // 2 + 1) * _FRAME, np.int64), np.empty(len(_NAMES) + 1, np.int64)
    _preprocess(starts, data, stack, unclosed, *body, *asides)
    return body, asides


@routine
def _run(data: U8, at: int, end: int) -> int:
    count = 1
    while at + count < end and data[at + count] == data[at]:
        count += 1
    return count


@routine
def _closing_tag(data: U8, at: int, end: int, tag: int) -> tuple[int, int]:
    """Its start and its end; both `end` if there is none."""
    while at < end:
        start = find(data, at, end, _CLOSER)
        name, at = read_name(data, start + 2, end, True)
        while at < end and data[at] <= SPACE:
            at += 1
        if at < end and data[at] == GREATER and look_up(_TAGS, name) == tag:
            return start, at + 1
    return end, end


@routine
def _set_aside(body: MutU8, start: int, end: int, asides: MutU8, to: int) -> int:
    to = copy(body, start, end, asides, to)
    asides[to] = NUL
    return to + 1


@routine
def _set_gallery_aside(body: MutU8, at: int, end: int, asides: MutU8, to: int) -> int:
    """Each line with options or a caption becomes the image that it stands for."""
    while at < end:
        at = skip_to(body, at, end, (BAR,))
        stop = skip_to(body, at, end, (NEWLINE,))
        if at < stop:
            to = copy(body, at, stop, asides, copy(_IMAGE, 0, len(_IMAGE), asides, to))
            to = copy(_IMAGE_END, 0, len(_IMAGE_END), asides, to)
        at = stop
    return to


@routine
def _copy_defused(data: U8, at: int, end: int, body: MutU8, to: int) -> int:
    for index in range(at, end):
        body[to + index - at] = GAP if np.int64(data[index]) in (OPEN, CLOSE, BAR, LESS) else data[index]
    return to + end - at


@scanner
def _preprocess(
    starts: I32,
    data: U8,
    stack: MutI64,
    unclosed: MutI64,
    body_ends: MutI32,
    body: MutU8,
    aside_ends: MutI32,
    asides: MutU8,
) -> None:
    """`limit` is the end of the innermost tag's body, and calls above `floor` on the stack were opened inside it.

    `unclosed` has, for each tag, a limit up to which it is known not to close; so no text is searched twice.
    """
    to = aside = 0
    for page in range(len(starts) - 1):
        at: Any = np.int64(starts[page])
        limit: Any = np.int64(starts[page + 1])
        top = floor = 0
        unclosed[:] = -1
        while True:
            at, to = copy_to(data, at, limit, body, to, (LESS, OPEN_BRACE, CLOSE_BRACE))
            if at == limit:
                if not floor:
                    break
                top = floor - _FRAME
                start = stack[top + _START]
                if stack[top + _TAG] == _GALLERY:
                    aside = _set_gallery_aside(body, start, to, asides, aside)
                else:
                    aside = _set_aside(body, start, to, asides, aside)
                at, limit, floor, to = stack[top + _RESUME], stack[top + _LIMIT], stack[top + _FLOOR], start
            elif data[at] == OPEN_BRACE:
                if has(data, at, limit, _BAR_CALL) or has(data, at, limit, _EQUALS_CALL):
                    body[to] = BAR if data[at + 2] == _BAR_CALL[2] else data[at + 2]
                    at, to = at + len(_BAR_CALL), to + 1
                    continue
                count = _run(data, at, limit)
                at, to = at + count, copy(data, at, at + count, body, to)
                if count >= 2:
                    stack[top + _START], stack[top + _BRACES], top = to, count, top + _FRAME
            elif data[at] == CLOSE_BRACE:
                count = min(_run(data, at, min(at + 3, limit)), stack[top - _FRAME + _BRACES]) if top > floor else 1
                if count < 2:
                    body[to], at, to = CLOSE_BRACE, at + 1, to + 1
                    continue
                frame = top - _FRAME
                aside = _set_aside(body, stack[frame + _START], to, asides, aside)
                stack[frame + _START] -= count
                stack[frame + _BRACES] -= count
                body[stack[frame + _START]], at, to = GAP, at + count, stack[frame + _START] + 1
                top = frame if stack[frame + _BRACES] < 2 else top
            elif has(data, at, limit, _COMMENT):
                at = min(find(data, at + len(_COMMENT), limit, _COMMENT_END) + len(_COMMENT_END), limit)
            else:
                name, after = read_name(data, at + 1, limit, True)
                ended = after < limit and (data[after] <= SPACE or data[after] == GREATER or data[after] == SLASH)
                tag = look_up(_TAGS, name) if ended and unclosed[0] < limit else 0
                inner = skip_to(data, after, limit, (GREATER,)) + 1 if tag else 0
                if inner > limit:
                    tag, unclosed[0] = 0, limit
                stop = resume = inner
                if tag and data[inner - 2] != SLASH:
                    stop, resume = _closing_tag(data, inner, limit, tag) if unclosed[tag] < limit else (limit, limit)
                    if stop == limit and tag != _INCLUDE_ONLY:
                        unclosed[tag] = max(unclosed[tag], limit)
                        at, to = inner, copy(data, at, inner, body, to)
                        continue
                body[to], to = GAP if tag else LESS, to + (tag != _INCLUDE_ONLY)
                if tag >= _REF:
                    stack[top + _START], stack[top + _TAG], stack[top + _RESUME] = to, tag, resume
                    stack[top + _LIMIT], stack[top + _FLOOR], top = limit, floor, top + _FRAME
                    at, limit, floor = inner, stop, top
                else:
                    to = _copy_defused(data, inner, stop, body, to) if tag >= _NOWIKI else to
                    at = resume if tag else at + 1
        body_ends[page + 1], aside_ends[page + 1] = to, aside
