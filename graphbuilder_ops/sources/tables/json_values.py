"""Picking values out of JSON texts, as text.

One scan checks a text and notes where the wanted values are. Unlike a parser that builds a tree, it never turns a
number into a double, so every digit is kept; and it is about three times as fast.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphbuilder_engine.jit.kernel import I32, U8, MutI32, MutU8, kernel, routine
from graphbuilder_ops.sources.numerals import as_integers, string_buffers

MAX_NESTING = 500
Path = tuple[str, ...]
"""The names of fields within fields; a number also counts into an array. () is the record itself."""

_QUOTE, _ESCAPE, _OPENS, _COMMA, _COLON, _SPACE, _DOT, _MINUS, _PLUS, _ZERO, _NINE = b'"\\{,: .-+09'
_A, _E, _F, _N, _U, _ARRAY = b"aefnu["
_FOLD = 0x20  # a square bracket is a brace, and E is e, but for this bit
_ESCAPED = np.frombuffer(
    bytes(dict(zip(b'"\\/bfnrt', b'"\\/\b\f\n\r\t', strict=True)).get(at, 0) for at in range(256)), np.uint8
)
_WORDS = np.frombuffer(b"true false null NaN nan Infinity infinity Inf inf -Infinity -infinity -Inf -inf ", np.uint8)
_NULL, _TEXT, _EXPONENT = range(3)  # what a value turned out to be
# The wanted paths are a tree. Each node has its first child, the next of its parent's children (in a ring), where its
# name starts and ends, and the index that the name spells.
_CHILD, _SIBLING, _NAME, _NAME_END, _INDEX, _NODE = range(6)
# Each open object or array has its node, its closing byte, and its next index or the child to try first.
_OWNER, _CLOSER, _CURSOR, _LEVEL = range(4)


class Picked(NamedTuple):
    counts: np.ndarray
    """How many records each text has; -1 if it is null or not valid."""
    values: list[pa.Array]
    """For each path, a text for each record. A string loses its quotes, and a whole number is spelt as an integer."""


def pick(texts: pa.Array, paths: Sequence[Path], items: bool = False) -> Picked:
    """Each text is a record. With `items`, it must be an array, and each of its items is one."""
    numbers, tree, names = _tree(paths)
    offsets, data = string_buffers(texts.fill_null("") if texts.null_count else texts)
    most = len(texts) + (int(np.count_nonzero(data[offsets[0] : offsets[-1]] == _COMMA)) if items else 0)
    counts, spans = np.empty(len(texts), np.int32), np.empty(most * 2 * len(numbers), np.int32)
    stack, spare = np.empty(MAX_NESTING * _LEVEL, np.int32), np.empty(6 * len(names) + 8, np.uint8)
    records = _scan(offsets, data, tree, names, items, stack, spare, counts, spans)
    spans = spans[: records * 2 * len(numbers)]
    return Picked(counts, [_texts(data, spans, 2 * numbers[path], 2 * len(numbers)) for path in paths])


def pick_dotted(texts: pa.Array, names: Sequence[str | None], items: bool = False) -> Picked:
    """`a.b` is a field of that name, or else the field b of the object a. None is the record itself."""
    ways = [[()] if name is None else list(dict.fromkeys([(name,), tuple(name.split("."))])) for name in names]
    counts, values = pick(texts, [path for own in ways for path in own], items)
    found = iter(values)
    return Picked(counts, [pc.coalesce(next(found), next(found)) if own[1:] else next(found) for own in ways])


def json_lists(texts: pa.Array) -> pa.Array:
    """The items of JSON arrays. Anything else is null."""
    counts, (items,) = pick(texts, [()], items=True)
    ends = np.append(0, np.cumsum(np.maximum(counts, 0))).astype(np.int32)
    return pa.ListArray.from_arrays(ends, items, mask=pa.array(counts < 0))


def _tree(paths: Sequence[Path]) -> tuple[dict[Path, int], np.ndarray, np.ndarray]:
    nodes = list(dict.fromkeys([(), *(path[:size] for path in paths for size in range(len(path) + 1))]))
    numbers, tree = {path: number for number, path in enumerate(nodes)}, np.full((len(nodes), _NODE), -1, np.int32)
    names, last = bytearray(), dict[int, int]()
    for number, (*parents, name) in enumerate(nodes[1:], 1):
        parent, start = numbers[tuple(parents)], len(names)
        names += name.encode()
        if parent in last:
            tree[last[parent], _SIBLING] = number
        else:
            tree[parent, _CHILD] = number
        index = int(name) if name.isascii() and name.isdigit() and len(name) < 10 else -1
        tree[number, _SIBLING:], last[parent] = (tree[parent, _CHILD], start, len(names), index), number
    return numbers, tree.ravel(), np.frombuffer(bytes(names), np.uint8)


def _texts(data: np.ndarray, spans: np.ndarray, first: int, step: int) -> pa.Array:
    count, size = len(spans) // step, int((spans[first + 1 :: step] - spans[first::step]).sum())
    ends, kinds, written = np.zeros(count + 1, np.int32), np.empty(count, np.uint8), np.empty(size, np.uint8)
    _write_values(data, spans, first, step, ends, kinds, written)
    valid = None if kinds.all() else pa.py_buffer(np.packbits(kinds, bitorder="little"))
    texts = pa.StringArray.from_buffers(count, pa.py_buffer(ends), pa.py_buffer(written), valid)
    return pc.if_else(marked, as_integers(texts), texts) if (marked := kinds == _EXPONENT).any() else texts


@routine
def _after_space(data: U8, at: int, end: int) -> int:
    while at < end and data[at] <= _SPACE and data[at] in (_SPACE, 9, 10, 13):
        at += 1
    return at


@routine
def _code_unit(data: U8, at: int, end: int) -> int:
    """That of a backslash, a u and four hex digits; or -1."""
    if at + 6 > end or data[at] != _ESCAPE or data[at + 1] != _U:
        return -1
    unit = 0
    for byte in data[at + 2 : at + 6]:
        if not (_ZERO <= byte <= _NINE or _A <= byte | _FOLD <= _F):
            return -1
        unit = unit * 16 + (byte - _ZERO if byte <= _NINE else (byte | _FOLD) - _A + 10)
    return unit


@routine
def _after_escape(data: U8, at: int, end: int) -> int:
    """Like all that follow, -1 if the text is not valid here."""
    if at + 1 < end and _ESCAPED[data[at + 1]]:
        return at + 2
    unit = _code_unit(data, at, end)
    if unit >> 10 == 0x36:  # the first half of a surrogate pair
        return at + 12 if _code_unit(data, at + 6, end) >> 10 == 0x37 else -1
    return -1 if unit < 0 or unit >> 10 == 0x37 else at + 6


@routine
def _after_string(data: U8, at: int, end: int) -> int:
    at += 1
    while 0 <= at < end:
        byte = data[np.uint64(at)]
        if byte == _QUOTE:
            return at + 1
        if byte < _SPACE:
            break
        at = _after_escape(data, at, end) if byte == _ESCAPE else at + 1
    return -1


@routine
def _after_digits(data: U8, start: int, end: int) -> int:
    at = start
    while at < end and _ZERO <= data[np.uint64(at)] <= _NINE:
        at += 1
    return at if at > start else -1


@routine
def _after_scalar(data: U8, start: int, end: int) -> int:
    first = start + (data[start] == _MINUS)
    at = _after_digits(data, first, end)
    if at < 0:
        return _after_word(data, start, end)
    if data[first] == _ZERO and at > first + 1:
        return -1
    if at < end and data[at] == _DOT:
        at = _after_digits(data, at + 1, end)
    if 0 <= at < end and data[at] | _FOLD == _E:
        at = _after_digits(data, at + 1 + (at + 1 < end and data[at + 1] in (_PLUS, _MINUS)), end)
    return at


@routine
def _after_word(data: U8, start: int, end: int) -> int:
    at, fits = start, True
    for byte in _WORDS:
        if byte != _SPACE:
            fits = fits and at < end and data[at] == byte
            at += 1
        elif fits:
            return at
        else:
            at, fits = start, True
    return -1


@routine
def _write_string(data: U8, at: int, end: int, written: MutU8, to: int) -> int:
    """What stands between a valid string's quotes, without its escapes. Gives the end of what it wrote."""
    while at < end:
        byte = data[np.uint64(at)]
        if byte != _ESCAPE or data[at + 1] != _U:
            written[np.uint64(to)] = _ESCAPED[data[at + 1]] if byte == _ESCAPE else byte
            at, to = at + 1 + (byte == _ESCAPE), to + 1
            continue
        point, at = _code_unit(data, at, end), at + 6
        if point >> 10 == 0x36:
            point, at = 0x10000 + ((point & 0x3FF) << 10 | _code_unit(data, at, end) & 0x3FF), at + 6
        more = int(point >= 0x80) + int(point >= 0x800) + int(point >= 0x10000)
        written[to] = (0xFF80 >> more & 0xFF if more else 0) | point >> 6 * more
        for index in range(1, more + 1):
            written[to + index] = 0x80 | point >> 6 * (more - index) & 0x3F
        to += more + 1
    return to


@routine
def _is_named(text: U8, start: int, end: int, tree: I32, names: U8, node: int) -> bool:
    name = tree[node * _NODE + _NAME]
    if tree[node * _NODE + _NAME_END] - name != end - start:
        return False
    at = start
    while at < end and text[np.uint64(at)] == names[np.uint64(name + at - start)]:
        at += 1
    return at == end


@routine
def _child_named(data: U8, start: int, end: int, tree: I32, names: U8, first: int, spare: MutU8) -> int:
    """The ring of children is searched from `first`, as fields mostly come in one order."""
    is_escaped = False
    for at in range(start, end):
        is_escaped |= data[np.uint64(at)] == _ESCAPE
    if is_escaped and end - start > len(spare):  # no name is that long
        return -1
    size = _write_string(data, start, end, spare, 0) if is_escaped else 0
    node = first
    while not (
        _is_named(spare, 0, size, tree, names, node) if is_escaped else _is_named(data, start, end, tree, names, node)
    ):
        node = tree[node * _NODE + _SIBLING]
        if node == first:
            return -1
    return node


@routine
def _child_at(tree: I32, parent: int, index: int) -> int:
    node = first = tree[parent * _NODE + _CHILD] if parent >= 0 else -1
    while node >= 0 and tree[node * _NODE + _INDEX] != index:
        node = -1 if tree[node * _NODE + _SIBLING] == first else tree[node * _NODE + _SIBLING]
    return node


@routine
def _scan_text(
    data: U8,
    at: int,
    end: int,
    tree: I32,
    names: U8,
    items: bool,
    stack: MutI32,
    spare: MutU8,
    spans: MutI32,
    done: int,
) -> int:
    """Note the spans of its records after the `done` earlier ones, and give their number. -1 if it is not valid."""
    width, records, depth, base = 2 * (len(tree) // _NODE), 0, 0, 0
    at = _after_space(data, at, end)
    if at == end or (items and data[at] != _ARRAY):
        return -1
    node = -1
    while True:  # a value starts here, and `node` is its own, if it is wanted
        if depth == items:
            node, base, records = 0, (done + records) * width, records + 1
            for index in range(base, base + width):
                spans[np.uint64(index)] = -1
        if node >= 0 and spans[base + 2 * node] >= 0:  # of two fields with one name, the first counts
            node = -1
        if node >= 0:
            spans[base + 2 * node] = at
        byte = data[at]
        expects_value = byte | _FOLD == _OPENS
        if expects_value:
            if depth == MAX_NESTING:
                return -1
            top, at, depth = depth * _LEVEL, at + 1, depth + 1
            stack[top + _OWNER], stack[top + _CLOSER] = node, byte + 2
            stack[top + _CURSOR] = 0 if byte == _ARRAY else tree[node * _NODE + _CHILD] if node >= 0 else -1
        else:
            at = _after_string(data, at, end) if byte == _QUOTE else _after_scalar(data, at, end)
            if at < 0:
                return -1
            if node >= 0:
                spans[base + 2 * node + 1] = at
        while True:  # on to the next value
            at = _after_space(data, at, end)
            top = (depth - 1) * _LEVEL
            if at == end or not depth:
                return records if at == end and not depth else -1
            if data[at] == stack[top + _CLOSER]:
                at, depth, expects_value = at + 1, depth - 1, False
                if stack[top + _OWNER] >= 0:
                    spans[base + 2 * stack[top + _OWNER] + 1] = at
            elif expects_value:
                break
            elif data[at] == _COMMA:
                at, expects_value = at + 1, True
            else:
                return -1
        if stack[top + _CLOSER] == _ARRAY + 2:
            if data[at] == _COMMA:  # before a record is begun, as there is room for only one after each comma
                return -1
            node = _child_at(tree, stack[top + _OWNER], stack[top + _CURSOR])
            stack[top + _CURSOR] += 1
            continue
        name = at + 1
        at = _after_string(data, at, end) if data[at] == _QUOTE else -1
        if at < 0:
            return -1
        node = stack[top + _CURSOR]
        node = _child_named(data, name, at - 1, tree, names, node, spare) if node >= 0 else -1
        if node >= 0:
            stack[top + _CURSOR] = tree[node * _NODE + _SIBLING]
        at = _after_space(data, at, end)
        if at == end or data[at] != _COLON:
            return -1
        at = _after_space(data, at + 1, end)
        if at == end:
            return -1


@kernel
def _scan(
    offsets: I32,
    data: U8,
    tree: I32,
    names: U8,
    items: bool,
    stack: MutI32,
    spare: MutU8,
    counts: MutI32,
    spans: MutI32,
) -> int:
    done = 0
    for row in range(len(counts)):
        start, end = np.int64(offsets[row]), np.int64(offsets[row + 1])
        counts[row] = _scan_text(data, start, end, tree, names, items, stack, spare, spans, done)
        done += max(counts[row], 0)
    return done


@kernel
def _write_values(data: U8, spans: I32, first: int, step: int, ends: MutI32, kinds: MutU8, written: MutU8) -> None:
    to = 0
    for row in range(len(kinds)):
        start, end = np.int64(spans[row * step + first]), np.int64(spans[row * step + first + 1])
        kinds[row] = _NULL if start < 0 or (data[start] == _N and data[start + 1] == _U) else _TEXT
        if kinds[row] == _NULL:
            pass
        elif data[start] == _QUOTE:
            to = _write_string(data, start + 1, end - 1, written, to)
        elif data[start] | _FOLD == _OPENS:  # without the white space between its tokens
            in_string, is_escaped = False, False
            for at in range(start, end):
                written[np.uint64(to)] = byte = data[np.uint64(at)]
                in_string ^= (byte == _QUOTE) & (not is_escaped)
                is_escaped = (byte == _ESCAPE) & (not is_escaped)
                to += in_string | (byte > _SPACE)
        else:
            has_point = False
            for at in range(start, end):
                written[np.uint64(to)], to = data[np.uint64(at)], to + 1
                has_point |= data[np.uint64(at)] == _DOT
                if data[np.uint64(at)] | _FOLD == _E and data[start] <= _NINE:
                    kinds[row] = _EXPONENT
            while has_point and kinds[row] == _TEXT and written[to - 1] in (_ZERO, _DOT):
                to -= 1
                has_point = written[to] != _DOT
        ends[row + 1] = to
