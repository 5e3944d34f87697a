"""Single row groups of a snapshot's or a result's Parquet files."""

import functools
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from graphbuilder_engine.base import in_threads
from graphbuilder_engine.storage import Location
from graphbuilder_ops.store.integrity import blaming_damage, read_footer
from graphbuilder_ops.store.manifest import DataFile
from graphbuilder_ops.store.parquet import ParquetFile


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
    folder: Location
    listed: DataFile

    def read(self, columns: list[str]) -> pa.Table:
        """Those of the columns that the file has."""
        with blaming_damage(self.folder, [self.listed]), self.file.open(tail_bytes=1) as source:  # we have the footer
            parquet = ParquetFile(source, metadata=self.footer, page_checksum_verification=True)
            return parquet.read_row_group(self.number, columns, use_threads=False)


def row_groups(folder: Location, files: Iterable[DataFile]) -> list[tuple[RowGroup, ...]]:
    """File by file."""
    return in_threads(files, lambda file: _row_groups(folder, file))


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
def _row_groups(folder: Location, file: DataFile) -> tuple[RowGroup, ...]:
    footer = read_footer(folder, file)
    groups, start = [], 0
    for number in range(footer.num_row_groups):
        group = footer.row_group(number)
        known = (statistics := group.column(0).statistics) and statistics.has_min_max
        low, high = (statistics.min, statistics.max) if known else (0, 2**62)
        groups.append(RowGroup(folder / file.path, footer, number, start, group.num_rows, low, high, folder, file))
        start += group.num_rows
    return tuple(groups)
