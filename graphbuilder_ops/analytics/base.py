"""What an analysis gets and gives, and how its columns move between a result's files and matrices."""

from collections.abc import Callable, Generator, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphbuilder_engine.base import Piece
from graphbuilder_engine.storage import Location
from graphbuilder_ops.store import tables
from graphbuilder_ops.store.graph import Graph
from graphbuilder_ops.store.manifest import DataFile
from graphbuilder_ops.store.results import KEYS, Result
from linalg_ops import RowMatrix, Workspace
from linalg_ops.coordinates import scatter, spread
from linalg_ops.formats.vectors import as_array, as_lists, rows_by_index
from linalg_ops.scratch import Stored
from linalg_ops.workspace import Cuts, even_cuts, spans


class Column(NamedTuple):
    type: pa.DataType
    part: Callable[[int, int], pa.Array]
    """The values of the vertices with ids from `start` up to `stop`. Tasks call it."""
    row_bytes: int = 8


def vectors(rows: RowMatrix, first_id: int = 0, item: pa.DataType = pa.float64()) -> Column:  # noqa: B008
    """A row of numbers for each vertex from `first_id` on. The other vertices get zeros."""
    stored, (count, width) = rows.persist(), rows.shape

    def part(start: int, stop: int) -> pa.Array:
        out = np.zeros((stop - start, width), f"f{item.byte_width}")
        low, high = max(start, first_id), min(stop, first_id + count)
        if low < high:
            out[low - start : high - start] = stored.rows(low - first_id, high - first_id)
        return as_lists(out)

    return Column(pa.list_(item, width), part, item.byte_width * width)


class Computed(NamedTuple):
    columns: pa.Schema
    files: list[DataFile]
    summary: dict[str, Any]


@dataclass(frozen=True)
class Analysis:
    graph: Graph
    space: Workspace
    folder: Location
    """Where the result's files go."""
    previous: Result | None
    """The last result of this name and job."""

    def write(self, columns: Mapping[str, Column], summary: dict[str, Any]) -> Computed:
        """Write the columns beside each vertex's id and uid."""
        schema = pa.schema({name: column.type for name, column in columns.items()})
        row_bytes = sum(column.row_bytes for column in columns.values())
        source, folder = self.graph.folder, self.folder

        def write_file(task: tuple[DataFile, int, int]) -> DataFile:
            file, start, stop = task
            table = tables.read_parquet(source / file.path, KEYS.names).slice(start, stop - start)
            first = table["id"][0].as_py()
            for name, column in columns.items():
                table = table.append_column(name, column.part(first, first + len(table)))
            return tables.write_data_file(folder, "vertices", table)

        tasks = [
            (file, *span)
            for file in self.graph.manifest.vertex_files()
            for span in spans(even_cuts(file.rows, 1 + file.rows * row_bytes // self.space.block_bytes))
            if file.rows
        ]
        return Computed(schema, self.space.map(tasks, write_file), summary)

    def carried(self, column: str, first_id: int, cuts: Cuts) -> RowMatrix:
        """A column of the previous result for today's vertices from `first_id` on, by uid. New ones get zeros.

        A column of plain numbers gives rows of one.
        """
        assert self.previous
        kind = self.previous.schema.field(column).type
        if pa.types.is_fixed_size_list(kind):
            decode = partial(as_array, width=kind.list_size)
            return self.matched(self.previous, column, decode, kind.list_size, cuts, first_id)
        return self.matched(
            self.previous, column, lambda it: it.cast(pa.float64()).to_numpy()[:, None], 1, cuts, first_id
        )

    def matched(
        self,
        result: Result,
        column: str,
        decode: Callable[[pa.ChunkedArray], np.ndarray],
        width: int,
        cuts: Cuts,
        first_id: int = 0,
        dtype: type = np.float64,
    ) -> RowMatrix:
        """As `carried`, for a column in the files of any result, which `decode` turns into rows of `width`."""
        shelf = self.space.shelf()
        old = [(result.folder / file.path, column) for file in result.manifest.files]
        new = [(self.graph.folder / file.path, "id") for file in self.graph.manifest.vertex_files()]
        buckets = len(self.space.cuts(sum(file.rows for file in result.manifest.files), 8 * width + 24)) - 1

        def emit(item: tuple[Location, str]) -> Generator[Piece, None, None]:
            file, name = item
            table = tables.read_parquet(file, ["uid", name])
            if name == "id":
                ids = table["id"].to_numpy()
                table = table.filter((ids >= first_id) & (ids < first_id + cuts[-1]))
            yield from scatter(table, spread(table["uid"].to_numpy(), buckets), name)

        def join(_bucket: int, pieces: Iterator[Piece]) -> list[tuple[Stored, Stored]]:
            held = list(pieces)
            sides = [[piece.table for piece in held if piece.tag == tag] for tag in ("id", column)]
            if not all(sides):
                return []
            today, before = map(pa.concat_tables, sides)
            found = pc.index_in(today["uid"], before["uid"])
            ids, rows = today["id"].filter(found.is_valid()), before[column].take(found.drop_null())
            return [(shelf.put(ids.to_numpy() - first_id), shelf.put(decode(rows).astype(dtype, copy=False)))]

        matched = [pair for own in self.space.shuffle([*old, *new], emit, join, buckets) for pair in own]
        return rows_by_index(self.space, matched, lambda pair: (pair[0].read(), pair[1].read()), cuts, width, dtype)
