"""Single row groups of a snapshot's or a result's Parquet files."""

import functools
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from graphbuilder_engine.base import in_threads
from graphbuilder_engine.errors import GraphBuilderError
from graphbuilder_engine.storage import Location
from graphbuilder_ops.store.manifest import DataFile


class RowGroup(NamedTuple):
    file: Location
    footer: pq.FileMetaData
    number: int
    start: int
    """The rows before it in its file."""
    rows: int
    least: int
    greatest: int
    """Of the first column, by which the file is sorted."""

    def read(self, columns: list[str]) -> pa.Table:
        """Those of the columns that the file has."""
        with _opened(self.file) as source:
            return pq.ParquetFile(source, metadata=self.footer).read_row_group(self.number, columns, use_threads=False)


def row_groups(folder: Location, files: Iterable[DataFile]) -> list[tuple[RowGroup, ...]]:
    """File by file."""
    return in_threads(files, lambda file: _row_groups(folder / file.path, file.sha256))


def all_row_groups(folder: Location, files: Iterable[DataFile]) -> list[RowGroup]:
    return [group for own in row_groups(folder, files) for group in own if group.rows]


def rows_at(folder: Location, files: list[DataFile], places: np.ndarray, columns: list[str]) -> pa.Table:
    """The rows at some places, which are counted through all the files and are in order."""
    starts = np.cumsum([0, *(file.rows for file in files)])
    holders = np.flatnonzero(np.diff(np.searchsorted(places, starts)))
    parts = []
    for holder, groups in zip(holders, row_groups(folder, [files[at] for at in holders]), strict=True):
        for group in groups:
            first = starts[holder] + group.start
            if len(own := places[slice(*np.searchsorted(places, [first, first + group.rows]))]):
                parts.append((group, own - first))
    found = in_threads(parts, lambda part: part[0].read(columns).take(part[1]), threads=8)
    return pa.concat_tables(found, promote_options="default")


@functools.lru_cache(maxsize=2048)
def _row_groups(file: Location, _checksum: str) -> tuple[RowGroup, ...]:
    with _opened(file) as source:
        footer = pq.read_metadata(source)
    groups, start = [], 0
    for number in range(footer.num_row_groups):
        group = footer.row_group(number)
        known = (statistics := group.column(0).statistics) and statistics.has_min_max
        bounds = (statistics.min, statistics.max) if known else (0, 2**62)
        groups.append(RowGroup(file, footer, number, start, group.num_rows, *bounds))
        start += group.num_rows
    return tuple(groups)


@contextmanager
def _opened(file: Location) -> Iterator[pa.NativeFile]:
    try:
        with file.open() as source:
            yield source
    except (OSError, pa.ArrowInvalid) as error:
        raise GraphBuilderError(f"{file} cannot be read: {error}. `graphbuilder verify` lists damaged files.") from None
