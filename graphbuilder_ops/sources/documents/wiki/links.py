"""The articles that each page links to."""

import numpy as np
import pyarrow as pa

from graphbuilder_engine.jit.kernel import I32, I64, U8, MutI32, MutU8, routine
from graphbuilder_ops.sources.documents.scanning import (
    BAR,
    CLOSE,
    EQUALS,
    FILE,
    NEWLINE,
    NUL,
    OPEN,
    SLACK,
    SPACE,
    copy,
    find,
    literal,
    look_up,
    lower_case,
    mix,
    read_code,
    read_prefix,
    scanner,
    skip_to,
)
from graphbuilder_ops.sources.documents.wiki.preprocess import Texts
from graphbuilder_ops.sources.documents.wiki.site import Site
from graphbuilder_ops.sources.documents.wiki.titles import article_titles
from graphbuilder_ops.sources.tables.text import strings
from graphbuilder_ops.tables.arrays import values

_OPENER = literal("[[")
_LEAST_LINK_BYTES = len("[[A]]")
_MOST_IMAGE_BYTES = 1 << 13  # so that images that never close cost little


def written_targets(body: Texts, asides: Texts, site: Site) -> pa.ListArray:
    size = int(body.offsets[-1]) + int(asides.offsets[-1])
    out, offsets = np.empty(size + SLACK, np.uint8), np.empty(size // _LEAST_LINK_BYTES + 2, np.int32)
    ends = np.zeros(len(body.offsets), np.int32)
    _find_targets(*body, *asides, site.prefixes, site.link_options, lower_case(), out, offsets, ends)
    return pa.ListArray.from_arrays(ends, strings(offsets[: ends[-1] + 1], out))


def linked_articles(targets: pa.ListArray, site: Site) -> pa.ListArray:
    """Once for each link, so a title may repeat."""
    titles = article_titles(targets.values, site)
    before = np.concatenate([[0], np.cumsum(values(titles.is_valid()))]).astype(np.int32)
    return pa.ListArray.from_arrays(before[values(targets.offsets)], titles.drop_null())


@routine
def _is_double(data: U8, at: int, end: int) -> bool:
    return at + 1 < end and data[at + 1] == data[at]


@routine
def _label_closes(data: U8, start: int, end: int) -> bool:
    """Whether `]]` comes after some label, and before another link opens."""
    at = skip_to(data, start, end, (OPEN, CLOSE, NUL))
    while at < end and data[at] != NUL:
        if _is_double(data, at, end) and (data[at] == OPEN or at > start):
            return data[at] == CLOSE
        at = skip_to(data, at + 1, end, (OPEN, CLOSE, NUL))
    return False


@routine
def _link_option(data: U8, at: int, end: int, options: I64, lower: I32) -> tuple[int, int]:
    """The span of the value of an image's `link=`; empty if it has none. `at` is the image's first bar."""
    depth, start, stop = 0, 0, 0
    while at < end and data[at] != NUL:
        if data[at] == BAR and not depth:
            option_end = skip_to(data, at + 1, end, (BAR, OPEN, CLOSE, NUL))
            equals, name, at = skip_to(data, at, option_end, (EQUALS,)), 0, at + 1
            while at < equals < option_end:
                code, at = read_code(data, at)
                name = name if code <= SPACE and not name else mix(name, lower[code] if code < len(lower) else code)
            if name and look_up(options, name):
                start, stop = equals + 1, option_end
            at = option_end - 1
        elif data[at] != BAR and _is_double(data, at, end):
            if data[at] == CLOSE and not depth:
                while stop > start and data[stop - 1] <= SPACE:
                    stop -= 1
                return start, stop
            depth, at = depth + (1 if data[at] == OPEN else -1), at + 1
        at = skip_to(data, at + 1, end, (BAR, OPEN, CLOSE, NUL))
    return 0, 0


@routine
def _add_targets(
    data: U8, at: int, end: int, prefixes: I64, options: I64, lower: I32, out: MutU8, offsets: MutI32, count: int
) -> int:
    at = find(data, at, end, _OPENER)
    while at < end:
        start = at + 2
        stop = after = skip_to(data, start, end, (OPEN, CLOSE, BAR, NEWLINE, NUL))
        if stop < end and data[stop] == BAR:
            if read_prefix(data, start, stop, prefixes, lower)[0] == FILE:
                start, stop = _link_option(data, stop, min(end, stop + _MOST_IMAGE_BYTES), options, lower)
            elif not _label_closes(data, stop + 1, end):
                stop = start
        elif not (_is_double(data, stop, end) and data[stop] == CLOSE):
            stop = start
        if start < stop:
            offsets[count + 1], count = copy(data, start, stop, out, np.int64(offsets[count])), count + 1
        at = find(data, after, end, _OPENER)
    return count


@scanner
def _find_targets(
    body_ends: I32,
    body: U8,
    aside_ends: I32,
    asides: U8,
    prefixes: I64,
    options: I64,
    lower: I32,
    out: MutU8,
    offsets: MutI32,
    ends: MutI32,
) -> None:
    count = offsets[0] = 0
    for page in range(len(ends) - 1):
        for data, bounds in ((body, body_ends), (asides, aside_ends)):
            at, end = np.int64(bounds[page]), np.int64(bounds[page + 1])
            count = _add_targets(data, at, end, prefixes, options, lower, out, offsets, count)
        ends[page + 1] = count
