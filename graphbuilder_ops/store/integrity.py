"""Checking a snapshot's or a result's files against the checksums in its manifest."""

import contextlib
import functools
import hashlib
import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from graphbuilder_engine.storage import DamagedFileError, Location
from graphbuilder_ops.store.entries import MANIFEST, REPAIR, short_checksum
from graphbuilder_ops.store.manifest import DataFile

_TAIL_BYTES = 1 << 14
_COMMITTED = re.compile(r"(.*/(?:snapshots|results/[^/]+)/[0-9a-f]{16})/(.+)", re.DOTALL)


def read_checked(file: Location) -> pa.Buffer:
    """The bytes of a file. If the manifest of its folder lists it, they are those that were committed."""
    committed = _COMMITTED.fullmatch(file.uri)
    try:
        data = (
            file.read_buffer() if file.is_local or not committed else _read_ahead(Location(committed[1]), committed[2])
        )
    except FileNotFoundError:
        if not committed:
            raise
        raise DamagedFileError(file, f"is missing. {REPAIR}") from None
    if committed and not file.has_checksum(lambda: _matches(Location(committed[1]), committed[2], data)):
        raise DamagedFileError(file, f"was altered: its checksum differs. {REPAIR}")
    return data


class _Listed(NamedTuple):
    sha256: str
    bytes: int
    next: str | None = None
    """The path of the next file of its section and type."""


def _read_ahead(folder: Location, path: str) -> pa.Buffer:
    def following() -> Iterator[tuple[Location, int]]:
        with contextlib.suppress(FileNotFoundError, ValueError, KeyError):  # as in `_matches`
            files, later = _listed(folder), path
            while later := files[later].next or "":
                yield folder / later, files[later].bytes

    return (folder / path).read_before(folder / _series(path), following())


def _series(path: str) -> str:
    return "/".join(path.split("/")[:-1][:2])


def _matches(folder: Location, path: str, data: pa.Buffer) -> bool:
    found = hashlib.sha256(data).hexdigest()
    with contextlib.suppress(FileNotFoundError, ValueError, KeyError):  # not committed yet, or `repair` salvages it
        if _listed(folder)[path].sha256 != found:
            _listed.cache_clear()  # the manifest may have been restored since
            return _listed(folder)[path].sha256 == found
    return True


@functools.lru_cache(maxsize=16)
def _listed(folder: Location) -> dict[str, _Listed]:
    """By path. Each process reads them for itself, so that a task needs only a file's URI."""
    files: dict[str, _Listed] = {}
    last: dict[str, str] = {}

    def note(fields: dict[str, Any]) -> None:
        if all(isinstance(fields.get(name), str) for name in ("path", "sha256")):
            path, size = fields["path"], fields.get("bytes")
            files[path] = _Listed(fields["sha256"], size if isinstance(size, int) else 0)
            if before := last.get(_series(path)):
                files[before] = files[before]._replace(next=path)
            last[_series(path)] = path

    json.loads((folder / MANIFEST).read(), object_hook=note)
    return files


def problem(folder: Location, file: DataFile) -> str | None:
    """What is wrong with the file, if anything."""
    try:
        data = (folder / file.path).read_buffer()
    except FileNotFoundError:
        return "is missing."
    if data.size != file.bytes:
        return f"has {data.size:,} bytes instead of {file.bytes:,}."
    return None if hashlib.sha256(data).hexdigest() == file.sha256 else "was altered: its checksum differs."


def require_whole(folder: Location, file: DataFile) -> None:
    if found := problem(folder, file):
        raise DamagedFileError(folder / file.path, f"{found} {REPAIR}")


def footer_checksum(parquet: pa.Buffer) -> str:
    return short_checksum(_footer(pa.BufferReader(parquet)))


def read_footer(folder: Location, file: DataFile) -> pq.FileMetaData:
    """For reading a part of a file, with `page_checksum_verification`. An older file is checked whole instead."""
    if file.footer is None:
        require_whole(folder, file)
    with blaming_damage(folder, [file]), (folder / file.path).open(tail_bytes=_TAIL_BYTES) as source:
        footer = _footer(source)
        if source.size() != file.bytes or file.footer not in (None, short_checksum(footer)):
            require_whole(folder, file)
        return pq.read_metadata(pa.BufferReader(footer))


@contextlib.contextmanager
def blaming_damage(folder: Location, files: list[DataFile]) -> Iterator[None]:
    """If reading these files fails because one is damaged, the error says so."""
    try:
        yield
    except (OSError, pa.ArrowException):
        for file in files:
            require_whole(folder, file)
        raise


def _footer(source: pa.NativeFile) -> bytes:
    """A Parquet file ends in its footer, the footer's length and four magic bytes."""
    size = source.size()
    end = source.read_at(min(size, _TAIL_BYTES), max(0, size - _TAIL_BYTES))
    length = min(size, int.from_bytes(end[-8:-4], "little") + 8)
    return end[-length:] if length <= len(end) else source.read_at(length, size - length)
