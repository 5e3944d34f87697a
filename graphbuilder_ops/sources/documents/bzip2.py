"""Reading any stretch of a bzip2 file.

Its blocks are independent, and each starts with a 48-bit mark at any bit offset. A block that is moved to a byte
boundary and given a header and a footer is a whole bzip2 stream.
"""

import io
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from graphbuilder_engine.jit.kernel import U8, MutI64, MutU8, kernel

_BLOCK, _END = 0x314159265359, 0x177245385090
_MARK_BITS, _CHECKSUM_BITS, _MARK_MASK = 48, 32, (1 << 48) - 1
_READ_BYTES = 1 << 20
_MOST_BLOCK_BYTES = 2 << 20
_HEADER = b"BZh9"
# The two bytes before a mark's last are one of a few pairs, which rules out nearly every place at a glance.
_LIKELY = np.zeros(1 << 16, np.uint8)
_LIKELY[[mark << shift >> 8 & 0xFFFF for mark in (_BLOCK, _END) for shift in range(8)]] = 1


class Damaged(Exception):
    """Carries what is wrong, and the byte of the file at which it is."""


class _Stretch(NamedTuple):
    """From one mark to the next, or to the end of the file."""

    bit: int
    bits: int
    data: bytes
    """The bytes that hold it."""
    is_block: bool
    is_last: bool


def blocks(file: pa.NativeFile, start: int) -> Iterator[tuple[int, bytes]]:
    """(the byte at which it starts, its content) for each block from byte `start` on."""
    stretches = _stretches(file, start)
    for stretch in stretches:
        if not stretch.is_block:
            _require_stream_end(stretch)
            continue
        try:
            content = _decoded(stretch)
        except Damaged:
            # Compressed data holds the mark by chance about once in 10^13 bytes.
            if (rest := next(stretches, None)) is None:
                raise
            data = stretch.data[: rest.bit // 8 - stretch.bit // 8] + rest.data
            content = _decoded(stretch._replace(bits=stretch.bits + rest.bits, data=data))
        yield stretch.bit // 8, content


def _stretches(file: pa.NativeFile, start: int) -> Iterator[_Stretch]:
    file.seek(start)
    data, final, expected = b"", False, len(_HEADER) * 8 if start == 0 else None
    while not final:
        more = file.read(_READ_BYTES)
        data, final = data + more, not more
        found = np.empty(len(data) // 5 + 1, np.int64)
        count = _find_marks(np.frombuffer(data, np.uint8), _LIKELY, found)
        marks = [divmod(position, 2) for position in found[:count].tolist()]
        if expected and not (data.startswith(_HEADER[:3]) and marks and marks[0][0] == expected):
            raise Damaged("it does not start as bzip2 does", 0)
        expected = None
        for (bit, is_block), (end, _) in pairwise([*marks, *[(len(data) * 8, 0)] * final]):
            held = data[bit // 8 : (end + 7) // 8]
            yield _Stretch(start * 8 + bit, end - bit, held, bool(is_block), final and end == len(data) * 8)
        used = marks[-1][0] // 8 if marks else 0
        data, start = data[used:], start + used
        if len(data) > _MOST_BLOCK_BYTES + _READ_BYTES:
            raise Damaged("a bzip2 block is corrupt", start)


def _require_stream_end(stretch: _Stretch) -> None:
    rest = stretch.data[(stretch.bit % 8 + _MARK_BITS + _CHECKSUM_BITS + 7) // 8 :]
    if stretch.bits < _MARK_BITS + _CHECKSUM_BITS or (stretch.is_last and rest):
        raise Damaged("the bzip2 data breaks off", stretch.bit // 8)
    if not stretch.is_last and (len(rest) != len(_HEADER) or not rest.startswith(_HEADER[:3])):
        raise Damaged("the start of a bzip2 stream is corrupt", stretch.bit // 8)


def _decoded(block: _Stretch) -> bytes:
    import indexed_bzip2

    if block.is_last:
        raise Damaged("the bzip2 data breaks off", block.bit // 8 + len(block.data))
    body = np.empty(len(block.data), np.uint8)
    _shift(np.frombuffer(block.data + b"\0", np.uint8), block.bit % 8, body)
    whole, spare = divmod(block.bits, 8)
    # The checksum of a stream of one block is the block's, which follows its mark.
    ending = int(body[whole]) >> 8 - spare if spare else 0
    ending = (ending << _MARK_BITS | _END) << _CHECKSUM_BITS | int.from_bytes(body[6:10].tobytes())
    footer = (ending << -spare % 8).to_bytes(10 + bool(spare))
    try:
        with indexed_bzip2.open(io.BytesIO(_HEADER + body[:whole].tobytes() + footer), parallelization=1) as stream:
            return b"".join(iter(lambda: stream.read(_READ_BYTES), b""))
    except (RuntimeError, ValueError, IndexError, OSError):
        raise Damaged("a bzip2 block is corrupt", block.bit // 8) from None


@kernel
def _find_marks(data: U8, likely: U8, marks: MutI64) -> int:
    """Each mark's bit offset, doubled, plus 1 if it starts a block."""
    count = window = 0
    for index in range(len(data)):
        window = window << 8 | int(data[index])
        if likely[window >> 8 & 0xFFFF]:
            for shift in range(7, -1, -1):
                mark, bit = window >> shift & _MARK_MASK, index * 8 + 8 - shift - _MARK_BITS
                if mark in (_BLOCK, _END) and bit >= 0:
                    marks[count] = bit * 2 + (mark == _BLOCK)
                    count += 1
    return count


@kernel
def _shift(data: U8, bits: int, out: MutU8) -> None:
    for index in range(len(out)):
        out[index] = (data[index] << 8 | data[index + 1]) >> 8 - bits
