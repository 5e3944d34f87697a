"""Matrix Market files. SciPy parses them, a range of lines in each task."""

import io
import os
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.csv
import scipy

from graphbuilder_engine.cuts import spans
from graphbuilder_engine.errors import GraphBuilderError
from graphbuilder_engine.storage import Location, resolve, unique_name
from graphbuilder_engine.workspace import Workspace
from linalg_ops.matrices.coordinates import CoordinateMatrix, EntryBlock
from linalg_ops.matrices.matrix import Matrix
from linalg_ops.matrices.tiles import Entries

_COMPRESSIONS = {"gz": "gzip", "bz2": "bz2", "zst": "zstd"}
_BLANK_LINE = re.compile(rb"^[ \t\r]*\n", re.MULTILINE)
_IN_NUMBERS = b"0123456789+-.eE \t\r\ninfaINFA"


class _Header(NamedTuple):
    banner: bytes
    sizes: list[int]
    bytes: int


def read_matrix_market(space: Workspace, path: str | os.PathLike[str]) -> CoordinateMatrix:
    """A real, integer or pattern file of any symmetry. Compressed, or in the array format, it is read by one task."""
    file, scratch = Location(resolve(path)), space.new_scratch()
    header = _header(file)
    listed, length = len(header.sizes) == 3, file.info().size - header.bytes
    splittable = listed and not _compression(file)
    ranges = spans(space.cuts(length, 2)) if splittable else [(0, 1 << 62)]

    def read(span: tuple[int, int]) -> list[tuple[EntryBlock, int]]:
        parts = []
        for text in _lines(file, header.bytes, span, space.block_bytes // 2 if listed else -1):
            _require_numbers(file, text)
            count = text.count(b"\n") - len(_BLANK_LINE.findall(text))
            sizes = " ".join(map(str, [*header.sizes[:2], *[count] * listed])).encode()
            try:
                found = scipy.io.mmread(io.BytesIO(header.banner + sizes + b"\n" + text))
                parts.append((EntryBlock.store(scratch, Entries.of(found.astype(np.float64))), count))
            except (ValueError, OverflowError, GraphBuilderError) as error:
                raise GraphBuilderError(f"{file}: {_located(str(error), text)}") from None
        return parts

    found = [part for parts in space.map(ranges, read) for part in parts]
    if listed and (count := sum(count for _, count in found)) != header.sizes[2]:
        raise GraphBuilderError(f"{file} declares {header.sizes[2]:,} entries but has {count:,}. Is it cut short?")
    return CoordinateMatrix(space, (header.sizes[0], header.sizes[1]), [part for part, _ in found])


@Matrix.write_matrix_market.register
def write_matrix_market(matrix: Matrix, path: str | os.PathLike[str]) -> None:
    """One file, so the entries stream through the driver. Parquet is written in parallel."""
    file, entries = Location(resolve(path)), matrix.to_coordinates().summed()
    draft = file.parent / f".{unique_name()}"
    sizes = f"{matrix.shape[0]} {matrix.shape[1]} {entries.entries}"
    options = pyarrow.csv.WriteOptions(include_header=False, delimiter=" ")
    try:
        with draft.create(_compression(file)) as sink:
            sink.write(f"%%MatrixMarket matrix coordinate real general\n{sizes}\n".encode())
            for rows, cols, values in (part.read() for part in entries.parts):
                pyarrow.csv.write_csv(pa.table([rows + 1, cols + 1, values], Entries._fields), sink, options)
        draft.move_to(file)
    finally:
        draft.delete()


def _compression(file: Location) -> str | None:
    return _COMPRESSIONS.get(file.name.rpartition(".")[2])


def _open(file: Location) -> Any:
    compression = _compression(file)
    return io.BufferedReader(pa.CompressedInputStream(file.open(), compression) if compression else file.open())


def _header(file: Location) -> _Header:
    if not file.info().is_file:
        raise GraphBuilderError(f"{file} is not a file. Check the path.")
    with _open(file) as stream:
        lines = [stream.readline(1024)]
        words = lines[0].lower().split()
        if words[:2] != [b"%%matrixmarket", b"matrix"] or len(words) != 5:
            raise GraphBuilderError(f"{file} does not start with '%%MatrixMarket matrix' and three more words.")
        while lines[-1] and (lines[-1].lstrip().startswith(b"%") or not lines[-1].strip()):
            lines.append(stream.readline())
    if words[3] == b"complex":
        raise GraphBuilderError(f"{file} holds complex numbers. Give a real, integer or pattern matrix.")
    sizes = lines[-1].split()
    if len(sizes) != (3 if words[2] == b"coordinate" else 2) or not all(map(bytes.isdigit, sizes)):
        raise GraphBuilderError(f"{file}, line {len(lines)}: {lines[-1].decode('latin-1')[:80]!r} is not the size.")
    return _Header(lines[0], list(map(int, sizes)), sum(map(len, lines)))


def _lines(file: Location, body: int, span: tuple[int, int], step: int) -> Iterator[bytes]:
    """The whole lines that start in this span of the body, about `step` bytes at a time."""
    with _open(file) as stream:
        if span[0]:
            stream.seek(body + span[0] - 1)
        else:
            stream.read(body)
        at = span[0] - 1 + len(stream.readline()) if span[0] else 0
        while at < span[1] and (text := stream.read(min(step, span[1] - at))):
            text += b"" if text.endswith(b"\n") else stream.readline()
            at += len(text)
            yield text if text.endswith(b"\n") else text + b"\n"


def _require_numbers(file: Location, text: bytes) -> None:
    """SciPy reads 1,5 as 1, and a NUL crashes it."""
    if strays := text.translate(None, _IN_NUMBERS):
        at = text.index(strays[:1])
        line = text[text.rfind(b"\n", 0, at) + 1 : text.index(b"\n", at)].decode("latin-1").strip()
        raise GraphBuilderError(
            f"{file}: {chr(strays[0])!r} is no part of a number, in the line {line[:80]!r}. Mend it."
        )


def _located(message: str, text: bytes) -> str:
    """SciPy counts lines within a piece, so quote the line instead."""
    if not (found := re.match(r"Line (\d+): (.*)", message)):
        return message
    line = b"".join(text.split(b"\n")[int(found[1]) - 3 :][:1]).decode("latin-1").strip()
    return f"{found[2].rstrip('.')}, in the line {line[:80]!r}. Mend it."
