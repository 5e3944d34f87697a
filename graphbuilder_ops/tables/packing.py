"""Columns in fewer bytes, for scratch files and shuffles: whole numbers are bit-packed, and keys compressed.

A packed column keeps its length. It is run-end encoded, and each run's value is the bytes of that run's rows.
"""

from collections.abc import Callable, Iterable

import numpy as np
import pyarrow as pa

from graphbuilder_engine.jit.kernel import I64, U8, MutI64, MutU64, kernel
from graphbuilder_engine.jit.words import load_word
from graphbuilder_ops.tables.arrays import values

_LEAST_ROWS = 2048  # fewer would save less than they cost
_RUN_ROWS = 1 << 16
_FRAME = 512  # numbers that share a width, and two words that say how to read them
_TYPE = b"packed from"
_NUMBERS = ("int16", "int32", "int64", "uint64", "double")


def pack(table: pa.Table, names: Iterable[str]) -> pa.Table:
    """Those of the named columns that hold text or whole numbers, and no null, are packed. Do not slice the result."""
    if len(table) < _LEAST_ROWS or not (chosen := set(names).intersection(table.column_names)):
        return table
    # A writer slices all columns where any has a new chunk, so each batch is packed by itself.
    if len(table) < _LEAST_ROWS * len(table.to_batches()):
        table = table.combine_chunks()
    table = pa.Table.from_batches(filter(len, table.to_batches()), table.schema)
    for name in chosen:
        column = table[name]
        encode = {"string": _encode_texts, **dict.fromkeys(_NUMBERS, _encode_numbers)}.get(str(column.type))
        if encode and not column.null_count and (runs := _runs(column, encode)) is not None:
            field = pa.field(name, runs.type, metadata={_TYPE: str(column.type)})
            table = table.set_column(table.schema.get_field_index(name), field, runs)
    return table


def unpack(table: pa.Table) -> pa.Table:
    for index, field in enumerate(table.schema):
        if type := (field.metadata or {}).get(_TYPE):
            runs = [
                (end - start, data.as_buffer())
                for chunk in table[index].chunks
                for ends in [chunk.run_ends.to_pylist()]
                for start, end, data in zip([0, *ends], ends, chunk.values, strict=False)
            ]
            column = _decode_numbers(runs, type.decode()) if type != b"string" else _decode_texts(runs)
            table = table.set_column(index, field.name, column)
    return table


def pack_numbers(numbers: np.ndarray) -> pa.Buffer:
    words = np.empty(len(numbers) + 2 * (len(numbers) // _FRAME) + 4, np.uint64)
    return pa.py_buffer(words[: _pack(numbers.astype(np.int64, copy=False), words)].copy())


def unpack_numbers(data: pa.Buffer, count: int) -> np.ndarray:
    _unpack(np.frombuffer(data, np.uint8), numbers := np.empty(count, np.int64))
    return numbers


def binary_array(items: list[pa.Buffer]) -> pa.Array:
    offsets = pa.py_buffer(np.cumsum([0, *(item.size for item in items)]))
    return pa.Array.from_buffers(pa.large_binary(), len(items), [None, offsets, pa.py_buffer(b"".join(items))])


def _runs(column: pa.ChunkedArray, encode: Callable[[pa.Array], pa.Buffer | None]) -> pa.ChunkedArray | None:
    chunks = []
    for chunk in column.chunks:
        starts, runs = np.arange(0, len(chunk), _RUN_ROWS), []
        for start in starts.tolist():
            if (data := encode(chunk.slice(start, _RUN_ROWS))) is None:
                return None
            runs.append(data)
        chunks.append(pa.RunEndEncodedArray.from_arrays(np.append(starts[1:], len(chunk)), binary_array(runs)))
    return pa.chunked_array(chunks)


def _encode_numbers(column: pa.Array) -> pa.Buffer | None:
    numbers = values(column)
    if numbers.dtype != np.float64:
        return pack_numbers(numbers)
    with np.errstate(invalid="ignore"):
        integers = numbers.astype(np.int64)
    is_whole = np.array_equal(integers.astype(np.float64).view(np.int64), numbers.view(np.int64))
    return pack_numbers(integers) if is_whole else None


def _decode_numbers(runs: list[tuple[int, pa.Buffer]], type: str) -> pa.Array:
    numbers, start = np.empty(sum(count for count, _ in runs), type), 0
    for count, data in runs:
        numbers[start : start + count] = unpack_numbers(data, count)
        start += count
    return pa.array(numbers)


def _encode_texts(texts: pa.Array) -> pa.Buffer:
    """The size of the packed lengths, those lengths, and then the compressed bytes."""
    _, offsets, data = texts.buffers()
    starts = np.frombuffer(offsets, np.int32, len(texts) + 1, texts.offset * 4)
    lengths, own = pack_numbers(np.diff(starts)), (data or pa.py_buffer(b""))[starts[0] : starts[-1]]
    return pa.py_buffer(b"".join([lengths.size.to_bytes(8, "little"), lengths, pa.Codec("zstd", 1).compress(own)]))


def _decode_texts(runs: list[tuple[int, pa.Buffer]]) -> pa.ChunkedArray:
    chunks = []
    for count, data in runs:
        end, starts = 8 + int.from_bytes(data[:8], "little"), np.zeros(count + 1, np.int32)
        np.cumsum(unpack_numbers(data[8:end], count), out=starts[1:])
        texts = pa.Codec("zstd").decompress(data[end:], int(starts[-1]))
        chunks.append(pa.Array.from_buffers(pa.string(), count, [None, pa.py_buffer(starts), texts]))
    return pa.chunked_array(chunks)


@kernel
def _pack(numbers: I64, words: MutU64) -> int:
    """A frame holds each number's distance from the least, or from the one before if that takes fewer bits."""
    used = 0
    for start in range(0, len(numbers), _FRAME):
        frame = numbers[start : start + _FRAME]
        low, high, steps = frame[0], frame[0], np.uint64(0)
        for at in range(1, len(frame)):
            low, high = min(low, frame[at]), max(high, frame[at])
            steps |= np.uint64(frame[at]) - np.uint64(frame[at - 1])
        span = np.uint64(high) - np.uint64(low)
        stepping, width = steps < span, 0
        while width < 64 and min(steps, span) >> np.uint64(width):
            width += 1
        width = 64 if width > 56 else width  # so that one load always holds a whole number
        base, bits, filled = np.uint64(frame[0] if stepping else low), np.uint64(0), 0
        words[used], words[used + 1] = base, 2 * width + stepping
        used += 2
        for at in range(len(frame) if width else 0):
            distance = np.uint64(frame[at]) - base
            base = np.uint64(frame[at]) if stepping else base
            bits |= distance << np.uint64(filled)
            filled += width
            if filled >= 64:
                words[used] = bits
                used, filled = used + 1, filled - 64
                bits = distance >> np.uint64(1) >> np.uint64(width - filled - 1)
        words[used] = bits
        used += filled > 0
    words[used] = 0  # the last load may reach this far
    return used + 1


@kernel
def _unpack(data: U8, numbers: MutI64) -> None:
    byte = 0
    for start in range(0, len(numbers), _FRAME):
        frame, base, form = numbers[start : start + _FRAME], load_word(data, byte), np.int64(load_word(data, byte + 8))
        width, byte = form >> 1, byte + 16
        mask = ~np.uint64(0) >> np.uint64(64 - width) if width else np.uint64(0)
        for at in range(len(frame)):
            number = base + (load_word(data, byte + (at * width >> 3)) >> np.uint64(at * width & 7) & mask)
            frame[at], base = number, number if form & 1 else base
        byte += (len(frame) * width + 63 >> 6) * 8  # type: ignore[assignment]
