"""Making one file of the parts that tasks wrote. Each task fills one range of it, and the driver sees only sizes."""

import itertools
import math
import os
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from graphbuilder_engine.storage import Location, unique_name
from graphbuilder_engine.storage.s3_access import account
from graphbuilder_engine.storage.s3_parts import LEAST_PART_BYTES, MOST_PARTS, Multipart
from graphbuilder_ops.exports.values import joined_bytes
from graphbuilder_ops.tables.runner import Runner

_PAGE_BYTES = 1 << 16  # two NFS clients that write to one page lose each other's bytes
_MAGIC = b"PAR1"


class Extent(NamedTuple):
    file: Location
    offset: int
    size: int


_Piece = Extent | bytes


def save_part(folder: Location, chunks: Iterable[pa.Array | pa.Buffer]) -> Extent:
    """An array is one of strings, which are written end to end."""
    file, size = folder / unique_name(), 0
    with file.create() as sink:
        for chunk in chunks:
            sink.write(data := joined_bytes(chunk) if isinstance(chunk, pa.Array) else chunk)
            size += len(data)
    return Extent(file, 0, size)


def join_parts(runner: Runner, target: Location, parts: Iterable[Extent | str | bytes]) -> None:
    """Every attempt at a task writes the same bytes to the same place, so a second one does no harm."""
    pieces = [part.encode() if isinstance(part, str) else part for part in parts]
    total, wanted = sum(map(_size, pieces)), runner.scratch.task_bytes // 4
    if not target.is_local:
        _join_on_s3(runner, target.path, _ranges(pieces, max(wanted, LEAST_PART_BYTES, -(-total // MOST_PARTS))))
        return
    target.write(b"")
    os.truncate(target.path, total)
    step = math.ceil(wanted / _PAGE_BYTES) * _PAGE_BYTES
    runner.map(list(zip(itertools.count(0, step), _ranges(pieces, step))), partial(_fill, target.path))


def _size(piece: _Piece) -> int:
    return piece.size if isinstance(piece, Extent) else len(piece)


def _ranges(pieces: list[_Piece], step: int) -> list[list[_Piece]]:
    """The pieces, cut into runs of `step` bytes."""
    ranges: list[list[_Piece]] = []
    room = 0
    for piece in pieces:
        start = 0
        while start < _size(piece):
            if not room:
                ranges.append([])
                room = step
            size = min(room, _size(piece) - start)
            own = Extent(piece.file, piece.offset + start, size) if isinstance(piece, Extent) else piece[start:][:size]
            ranges[-1].append(own)
            start, room = start + size, room - size
    return ranges


def _read(piece: _Piece) -> Any:
    return piece.file.read_range(piece.offset, piece.size) if isinstance(piece, Extent) else piece


def _fill(path: str, item: tuple[int, list[_Piece]]) -> None:
    with Path(path).open("r+b") as file:
        file.seek(item[0])
        file.writelines(map(_read, item[1]))


def _join_on_s3(runner: Runner, path: str, ranges: list[list[_Piece]]) -> None:
    upload = Multipart.start(path, user := account(), has_copies=True)
    try:
        runner.map(list(enumerate(ranges, 1)), partial(_send_part, upload))
        upload.complete(upload.receipts(user), user)
    except BaseException:
        upload.abort(user)
        raise


def _send_part(upload: Multipart, item: tuple[int, list[_Piece]]) -> None:
    number, pieces = item
    if len(pieces) == 1 and isinstance(only := pieces[0], Extent) and only.offset + only.size > LEAST_PART_BYTES:
        upload.copy(number, only.file.path, only.offset, only.size, account())
    else:
        upload.send(number, b"".join(map(_read, pieces)), account())


def join_parquet(runner: Runner, target: Location, tables: Sequence[Location], schema: pa.Schema) -> None:
    """One Parquet file of these scratch tables. Pages do not know their place in a file, and only the footer does."""
    bodies = runner.map(tables, partial(_save_row_groups, runner.folder))
    starts = itertools.accumulate((body.size for body in bodies), initial=0)
    footer = _encode(schema.empty_table(), pa.MockOutputStream())
    for own in runner.map(list(zip(tables, starts, strict=False)), _footer_at):
        footer.append_row_groups(own)
    footer.write_metadata_file(sink := pa.BufferOutputStream())
    join_parts(runner, target, [_MAGIC, *bodies, sink.getvalue().to_pybytes().removeprefix(_MAGIC)])


def _encode(table: pa.Table, sink: pa.NativeFile, gap: int = 0) -> pq.FileMetaData:
    """With `gap` bytes before the row groups. Gives the footer."""
    footers: list[pq.FileMetaData] = []
    with pq.ParquetWriter(sink, table.schema, metadata_collector=footers) as writer:
        filler = pa.allocate_buffer(min(gap, 1 << 24))
        for start in range(0, gap, 1 << 24):
            sink.write(filler[: gap - start])
        if len(table):
            writer.write_table(table)
    return footers[0]


def _save_row_groups(folder: Location, table: Location) -> Extent:
    _encode(table.read_table(), sink := pa.BufferOutputStream())
    data = sink.getvalue()
    footer_bytes = int.from_bytes(data[-8:-4].to_pybytes(), "little") + 8
    return save_part(folder, [data[len(_MAGIC) : len(data) - footer_bytes]])


def _footer_at(item: tuple[Location, int]) -> pq.FileMetaData:
    """Arrow cannot move a footer's offsets, so the rows are encoded once more, into a stream that only counts."""
    return _encode(item[0].read_table(), pa.MockOutputStream(), gap=item[1])
