"""Matrices as tables: Parquet files, and Arrow, pandas and Spark DataFrames."""

import json
import os
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from graphbuilder_engine.cuts import runs, spans
from graphbuilder_engine.errors import GraphBuilderError, suggest
from graphbuilder_engine.scratch import Stored
from graphbuilder_engine.storage import Location, resolve, unique_name
from graphbuilder_engine.workspace import Workspace
from linalg_ops.formats.vectors import as_array, as_lists, rows_by_index
from linalg_ops.matrices.coordinates import (
    ENTRY_BYTES,
    CoordinateMatrix,
    EntryBlock,
    as_entries,
    extent,
    require_within,
)
from linalg_ops.matrices.matrix import Matrix
from linalg_ops.matrices.rows import RowMatrix
from linalg_ops.matrices.tiles import NO_ENTRIES, Tile

_SHAPE = b"linalg_ops.shape"
_ENTRY_COLUMNS = ["row", "col", "value"]


class _TableSource(NamedTuple):
    """A table in pieces that tasks can read."""

    name: str
    schema: pa.Schema
    pieces: list[Callable[[list[str]], pa.Table]]
    lengths: list[int]

    def require(self, *columns: str | None) -> None:
        for column in columns:
            if column is not None and column not in self.schema.names:
                raise GraphBuilderError(f"{self.name} has no column {column!r}. {suggest(column, self.schema.names)}")

    def read(self, piece: int, columns: list[str]) -> pa.Table:
        table = self.pieces[piece](columns)
        for column in columns:
            if table[column].null_count:
                raise GraphBuilderError(f"{self.name} has nulls in {column!r}. Drop those rows, or fill them in.")
        return table

    def stored_shape(self) -> tuple[int, int] | None:
        shape = (self.schema.metadata or {}).get(_SHAPE)
        return shape and tuple(json.loads(shape))


def read_entries(
    space: Workspace,
    table: Any,
    row: str = "row",
    col: str = "col",
    value: str | None = "value",
    shape: tuple[int, int] | None = None,
) -> CoordinateMatrix:
    """From a table with a row for each entry: a Parquet file or folder, or an Arrow, pandas or Spark DataFrame.

    With `value=None` each entry is 1. The shape is the one that `write_parquet` stored, or the least that fits.
    """
    columns, scratch, staging = [row, col, *([value] if value else [])], space.new_scratch(), space.new_scratch()
    source = _source(space, table, columns, staging.folder)
    source.require(*columns)
    shape = shape or source.stored_shape()

    def store(piece: int) -> tuple[EntryBlock, tuple[int, int]]:
        found = source.read(piece, list(dict.fromkeys(columns)))
        try:
            entries = as_entries(*(found[column].to_numpy() for column in columns))
            require_within(entries, shape or extent(entries))
            return EntryBlock.store(scratch, entries), extent(entries)
        except GraphBuilderError as error:
            raise GraphBuilderError(f"{source.name}: {error}") from None

    stored = space.map(range(len(source.pieces)), store)
    rows, cols = (max((reach[axis] for _, reach in stored), default=0) for axis in (0, 1))
    return CoordinateMatrix(space, shape or (rows, cols), [part for part, _ in stored])


def read_rows(space: Workspace, table: Any, vector: str = "vector", row: str | None = None) -> RowMatrix:
    """From a table with a list of numbers (or an MLlib vector) for each row; the kinds are as for `read_entries`.

    `row` names the column of row numbers, by default the one called "row". Without one, rows keep the table's order.
    """
    scratch, staging = space.new_scratch(), space.new_scratch()
    source = _source(space, table, [vector, row or "row"], staging.folder)
    source.require(vector, row)
    row = row or ("row" if "row" in source.schema.names else None)
    if not hasattr(kind := source.schema.field(vector).type, "value_type"):
        raise GraphBuilderError(f"{source.name} has {kind} values in {vector!r}. Give a list of numbers for each row.")
    pieces = [piece for piece, length in enumerate(source.lengths) if length]
    starts = np.cumsum([0, *source.lengths])

    def store(piece: int) -> tuple[Tile, Stored | None, int]:
        """The rows; their numbers, unless those count up from the tile's top; and the height that they need."""
        found = source.read(piece, [vector, *([row] if row else [])])
        index = as_entries(found[row], found[row]).rows if row else np.arange(starts[piece], starts[piece + 1])
        rows = as_array(found[vector], width_of(pc.list_value_length(found[vector]).unique().to_pylist()))
        if index[0] >= 0 and (np.diff(index) == 1).all():
            return Tile.store(scratch, rows, int(index[0]), 0), None, int(index[-1]) + 1
        return Tile(0, 0, rows.shape, np.nan, scratch.put(rows)), scratch.put(index), int(index.max()) + 1

    def width_of(lengths: list[int]) -> int:
        if len(set(lengths)) != 1 or 0 in lengths:
            shown = sorted(set(lengths))[:5]
            raise GraphBuilderError(
                f"{source.name} has lists of the lengths {shown} in {vector!r}. Give all one length."
            )
        return lengths[0]

    stored = sorted(space.map(pieces, store), key=lambda part: part[2])
    width, cuts = width_of([tile.shape[1] for tile, _, _ in stored]), (0, *(height for _, _, height in stored))
    if all(index is None and tile.top == top for (tile, index, _), top in zip(stored, cuts, strict=False)):
        return RowMatrix.of_tiles(space, cuts, [tile for tile, _, _ in stored])

    def read(part: tuple[Tile, Stored | None, int]) -> tuple[np.ndarray, np.ndarray]:
        tile, index, height = part
        rows = tile.dense_part((0, tile.shape[0]), (0, width))
        return np.arange(tile.top, height) if index is None else index.read(), rows

    return rows_by_index(space, stored, read, space.cuts(cuts[-1], 8 * width), width)


def _source(space: Workspace, table: Any, columns: list[str], scratch: Location) -> _TableSource:
    if isinstance(table, str | os.PathLike):
        return _parquet(space, Location(resolve(table)))
    if hasattr(table, "sparkSession"):
        space.engine.save_table(_plain(table, columns), scratch / "table")
        return _parquet(space, scratch / "table")._replace(name="The DataFrame")
    table = pa.table(table)
    cuts = space.cuts(len(table), table.nbytes / max(len(table), 1))
    slices = [table.slice(start, stop - start) for start, stop in spans(cuts)]
    files = [scratch / unique_name() for _ in slices]
    for file, rows in zip(files, slices, strict=True):
        file.write_table(rows)
    return _TableSource("The table", table.schema, [file.read_table for file in files], list(map(len, slices)))


def _plain(frame: Any, columns: list[str]) -> Any:
    """Only the wanted columns, with MLlib's vectors as arrays. A misspelt name keeps all, for the error to list."""
    from pyspark.ml.functions import vector_to_array

    kinds = dict(frame.dtypes)
    if columns[0] in kinds and kinds[columns[0]] == "vector":
        frame = frame.withColumn(columns[0], vector_to_array(frame[columns[0]]))
    return frame.select(*kinds.keys() & columns) if kinds.keys() >= set(columns) - {"row"} else frame


def _parquet(space: Workspace, place: Location) -> _TableSource:
    files = (
        [place] if place.info().is_file else [file for file in place.files() if not file.name.startswith(("_", "."))]
    )
    if not files:
        raise GraphBuilderError(f"{place} holds no Parquet file. Check the path.")

    def describe(file: Location) -> tuple[pa.Schema, list[tuple[Location, int, int, int]]]:
        try:
            with file.open() as source:
                parquet = pq.ParquetFile(source)
        except pa.ArrowInvalid:
            raise GraphBuilderError(f"{file} is not a Parquet file. Remove it, or check the path.") from None
        groups = map(parquet.metadata.row_group, range(parquet.num_row_groups))
        return parquet.schema_arrow, [
            (file, index, group.num_rows, max(group.total_byte_size, ENTRY_BYTES * group.num_rows))
            for index, group in enumerate(groups)
        ]

    described = space.map(files, describe)
    pieces = runs([group for _, groups in described for group in groups], lambda group: group[3], space.block_bytes)
    readers: list[Any] = [partial(_read_groups, [group[:2] for group in piece]) for piece in pieces]
    return _TableSource(place.uri, described[0][0], readers, [sum(group[2] for group in piece) for piece in pieces])


def _read_groups(groups: list[tuple[Location, int]], columns: list[str]) -> pa.Table:
    tables = []
    for file, index in groups:
        with file.open() as source:
            tables.append(pq.ParquetFile(source).read_row_group(index, columns, use_threads=False))
        if lacking := set(columns) - set(tables[-1].column_names):
            raise GraphBuilderError(f"{file} has no column {lacking.pop()!r}. Give all the files the same columns.")
    return pa.concat_tables(tables, promote_options="permissive")


def _pieces(matrix: Matrix) -> tuple[pa.Schema, list[Callable[[], pa.Table]]]:
    matrix.space.require_open()
    if isinstance(matrix, RowMatrix) and not matrix.sparse:
        rows = matrix.persist()
        schema = pa.schema({"row": pa.int64(), "vector": pa.list_(pa.float64(), matrix.shape[1])})

        def row_block(index: int) -> pa.Table:
            return pa.table([np.arange(*rows.row_cuts[index : index + 2]), as_lists(rows.block(index))], schema=schema)

        return schema, [partial(row_block, index) for index in rows.row_blocks]
    entries = matrix.to_coordinates().summed()
    schema = pa.table(list(NO_ENTRIES), _ENTRY_COLUMNS).schema
    return schema, [partial(lambda part: pa.table(list(part.read()), _ENTRY_COLUMNS), part) for part in entries.parts]


@Matrix.to_arrow.register
def to_arrow(matrix: Matrix) -> pa.Table:
    schema, pieces = _pieces(matrix)
    table = pa.concat_tables([schema.empty_table(), *(piece() for piece in pieces)])
    return table.replace_schema_metadata({_SHAPE: json.dumps(matrix.shape)})


@Matrix.to_spark.register
def to_spark(matrix: Matrix, spark: Any) -> Any:
    schema, pieces = _pieces(matrix)
    if "vector" in schema.names:
        schema = schema.set(1, pa.field("vector", pa.list_(pa.float64())))
    matrix.space.keep(pieces)
    columns = "row long, vector array<double>" if "vector" in schema.names else "row long, col long, value double"

    def read(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for index in (index for batch in batches for index in batch.column(0).to_pylist()):
            yield from pieces[index]().cast(schema).to_batches()

    return spark.range(len(pieces), numPartitions=max(len(pieces), 1)).mapInArrow(read, columns)


@Matrix.write_parquet.register
def write_parquet(matrix: Matrix, folder: str | os.PathLike[str]) -> None:
    out = Location(resolve(folder))
    if out.info().is_file or out.files():
        raise GraphBuilderError(f"{out} is not empty. Choose a new or empty folder.")
    schema, pieces = _pieces(matrix)
    metadata = {_SHAPE: json.dumps(matrix.shape)}

    def write(item: tuple[int, Callable[[], pa.Table]]) -> Location:
        file = out / f"part-{item[0]:05}-{unique_name()}.parquet"
        with file.create() as sink:
            table = item[1]().replace_schema_metadata(metadata)
            pq.write_table(table, sink, compression="zstd", use_dictionary=["value"])
        return file

    written = set()
    try:
        written = set(matrix.space.map(list(enumerate(pieces or [schema.empty_table])), write))
    finally:
        for leftover in set(out.files()) - written:  # of retried tasks, or of a job that failed
            leftover.delete()
