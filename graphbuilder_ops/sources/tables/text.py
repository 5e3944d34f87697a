"""What CSV and JSON Lines share: decompressing, decoding, and cutting a big file at the ends of records."""

import codecs
import lzma
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from graphbuilder_engine.base import stop_if_cancelled
from graphbuilder_engine.errors import GraphBuilderError
from graphbuilder_engine.storage import Location
from graphbuilder_ops.sources.tables.base import Batch, Input, InputPart
from graphbuilder_ops.sources.tables.record_ends import FIELD_START, NEWLINE, NO_QUOTE, Stretch, transitions
from graphbuilder_ops.store.manifest import InputFile

COMPRESSIONS = {"gz": "gzip", "bz2": "bz2", "zst": "zstd", "lz4": "lz4", "xz": "xz", "zip": "zip"}
MAX_RECORD_BYTES = 64 << 20
_MOST_EXPANSION, _FREELY_UNPACKED = 500, 128 << 20
_BLOCK_BYTES = 4 << 20
_LIKELY_RATIO = 5


class Span(NamedTuple):
    start: int = 0
    end: int | None = None
    line: int = 1


class TextInput(Input):
    quote, separator, padded = NO_QUOTE, b"", False

    def __init__(self, file: InputFile, compression: str | None, encoding: str) -> None:
        self.file, self.name, self.compression, self.encoding = file, file.uri, compression, encoding
        self.stored_bytes, self._version = file.bytes, file.version
        self.bytes = file.bytes * (_LIKELY_RATIO if compression else 1)

    def probes(self, part_bytes: int) -> list[Callable[[], Any]]:
        if self.compression or self.encoding != "utf-8" or self.bytes <= part_bytes * 5 // 4:
            return []
        count = -(-self.bytes // part_bytes)
        cuts = [self.bytes * index // count for index in range(count + 1)]
        return [partial(self._probe, Span(start, end)) for start, end in pairwise(cuts)]

    def parts(self, part_bytes: int, probed: list[Any]) -> list[InputPart]:
        starts, state, lines = [(0, 1)], FIELD_START, 1
        for index, stretch in enumerate(probed):
            offset, line = stretch.ends[state].tolist()
            if index and offset >= 0 and lines + line > self.top_lines:
                starts.append((offset, lines + line))
            state, lines = stretch.states[state], lines + stretch.lines
        ends = [*(offset for offset, _ in starts[1:]), None]
        return [
            InputPart((end or self.bytes) - start, Span(start, end, line))
            for (start, line), end in zip(starts, ends, strict=True)
        ]

    @property
    def top_lines(self) -> int:
        """Lines above the first record."""
        return 0

    def _probe(self, span: Span) -> Stretch:
        stretch, steps = Stretch(span.start), transitions(self.quote, self.separator, self.padded)
        with self.opened(span) as read:
            while len(data := np.frombuffer(read(_BLOCK_BYTES), np.uint8)):
                stretch.follow(data, self.quote, steps)
        return stretch

    @contextmanager
    def opened(self, span: Span) -> Iterator[Callable[[int], Any]]:
        """A function that reads the span's next bytes, as UTF-8."""
        try:
            with ExitStack() as stack:
                stream = stored = stack.enter_context(Location(self.name).open(self._version))
                stream.seek(span.start)
                if span.end is not None:
                    stream = stream.get_stream(span.start, span.end - span.start)
                stream, unpacked = self._decompressed(stream, stack), 0
                if self.encoding != "utf-8":
                    stream = pa.transcoding_input_stream(stream, self.encoding, "utf-8")

                def read(size: int) -> pa.Buffer:
                    nonlocal unpacked
                    unpacked += len(data := stream.read_buffer(size))
                    if self.compression:
                        self.require_modest(unpacked, stored.tell())
                    return data

                yield read
        except UnicodeError as error:
            raise GraphBuilderError(
                f"{self.name} is not {self.encoding} text: {error}. {self.encoding_advice('cp1252')}"
            ) from None
        except (OSError, EOFError, lzma.LZMAError, zipfile.BadZipFile, zlib.error, pa.ArrowException) as error:
            remedy = f" If it is cut short or is not {self.compression}, fetch it again." if self.compression else ""
            raise GraphBuilderError(f"{self.name} cannot be read: {error}.{remedy}") from None

    def require_modest(self, unpacked: int, stored: int) -> None:
        if unpacked > max(_FREELY_UNPACKED, _MOST_EXPANSION * stored):
            raise GraphBuilderError(
                f"{self.name} unpacks to over {_MOST_EXPANSION} times its size, which is the limit. If it is meant to, "
                "unpack it first."
            )

    def _decompressed(self, stream: pa.NativeFile, stack: ExitStack) -> pa.NativeFile:
        if self.compression == "xz":
            return pa.input_stream(stack.enter_context(lzma.open(stream)))
        if self.compression == "zip":
            archive = stack.enter_context(zipfile.ZipFile(stream))
            names = [name for name in archive.namelist() if not name.endswith("/") and not name.startswith("__MACOSX")]
            if len(names) != 1:
                raise GraphBuilderError(f"{self.name} holds {len(names)} files, not one. Unpack it first.")
            return pa.input_stream(stack.enter_context(archive.open(names[0])))
        return pa.CompressedInputStream(stream, self.compression) if self.compression else stream

    def head(self, size: int) -> tuple[bytes, bool]:
        """The first bytes, and whether they are all."""
        with self.opened(Span()) as read:
            data = read(size).to_pybytes()
            complete = not len(read(1))
        self.require_text(data)
        return data.removeprefix(codecs.BOM_UTF8), complete

    def encoding_advice(self, likely: str) -> str:
        """`encoding` would garble the source's other files."""
        return (
            f"Give this file its own, as in the source's `encodings: {{{self.name!r}: {likely}}}`. "
            f"Only if all its files are alike, set `encoding: {likely}`."
        )

    def whole_bytes(self) -> bytes:
        """All of it, for a library that reads a file whole."""
        with self.opened(Span()) as read:
            return b"".join(iter(lambda: read(_BLOCK_BYTES).to_pybytes(), b"")).removeprefix(codecs.BOM_UTF8)

    def text(self) -> str:
        data = self.whole_bytes()
        self.require_text(data)
        self.require_utf8(np.frombuffer(data, np.uint8), 1)
        return data.decode()

    def require_text(self, data: bytes) -> None:
        if data.startswith((b"\xff\xfe", b"\xfe\xff")) or 4 * data[:256].count(0) > len(data[:256]):
            raise GraphBuilderError(
                f"{self.name} is not UTF-8 text. If it is compressed or binary, give it the right extension. "
                f"A spreadsheet's Unicode text is utf-16. {self.encoding_advice('utf-16')}"
            )

    def blocks(self, span: Span) -> Iterator["TextWindow"]:
        """The span, as a window that slides on by as much as its reader has used."""
        with self.opened(span) as read:
            window = TextWindow(np.empty(0, np.uint8), span.line)
            at_start = span.start == 0
            while not window.final:
                if len(window.data) > MAX_RECORD_BYTES:
                    raise GraphBuilderError(
                        f"{self.name}:{window.line}: this record is over the limit of {MAX_RECORD_BYTES >> 20} MB. "
                        "Look for a quote that is never closed."
                    )
                more = np.frombuffer(read(max(_BLOCK_BYTES, len(window.data))), np.uint8)
                # Looking past a short read makes a small file one batch, and not two.
                rest = np.frombuffer(read(1 << 12), np.uint8) if 0 < len(more) < _BLOCK_BYTES else more[:0]
                window.final = len(more) < _BLOCK_BYTES and not len(rest)
                if at_start and more[:3].tobytes() == codecs.BOM_UTF8:
                    more = more[3:]
                window.data, at_start = np.concatenate([window.data, more, rest]), False
                yield window

    def lines(self, span: Span) -> Iterator[tuple[pa.Array, np.ndarray]]:
        for window in self.blocks(span):
            stop_if_cancelled()
            ends = np.flatnonzero(window.data == NEWLINE) + 1
            if window.final and len(window.data) > ends.max(initial=0):
                ends = np.append(ends, len(window.data))
            if len(ends):
                data, places = window.data[: ends[-1]], window.line + np.arange(len(ends))
                self.require_utf8(data, window.line)
                window.slide(ends[-1], window.line + len(ends))
                yield strings(np.append(0, ends).astype(np.int32), data), places

    def require_utf8(self, data: np.ndarray, line: int) -> None:
        try:
            strings(np.array([0, len(data)], np.int32), data).validate(full=True)
        except pa.ArrowInvalid:
            try:
                data.tobytes().decode()
            except UnicodeDecodeError as error:
                line += int(np.count_nonzero(data[: error.start] == NEWLINE))
                raise GraphBuilderError(
                    f"{self.name}:{line}: the byte 0x{data[error.start]:02x} is not UTF-8. "
                    f"A file from Windows is usually cp1252. {self.encoding_advice('cp1252')}"
                ) from None


class WholeText(TextInput):
    """A file that is only looked at, or that a library parses."""

    def read(self, part: InputPart, columns: list[str]) -> Iterator[Batch]:
        raise NotImplementedError


class TextWindow:
    def __init__(self, data: np.ndarray, line: int) -> None:
        self.data, self.line, self.final = data, line, False

    def slide(self, used: int, line: int) -> None:
        self.data, self.line = self.data[used:], line


def strings(offsets: np.ndarray, data: np.ndarray, valid: np.ndarray | None = None) -> pa.Array:
    validity = None if valid is None or valid.all() else pa.py_buffer(np.packbits(valid, bitorder="little"))
    return pa.Array.from_buffers(pa.string(), len(offsets) - 1, [validity, pa.py_buffer(offsets), pa.py_buffer(data)])
