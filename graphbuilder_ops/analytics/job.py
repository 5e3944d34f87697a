"""What an analysis gets and gives, and how its columns move between a result's files and matrices."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from graphbuilder_engine.cuts import Cuts, even_cuts, spans
from graphbuilder_engine.errors import GraphBuilderError
from graphbuilder_engine.storage import Location
from graphbuilder_engine.version import digest
from graphbuilder_ops.analytics.adjacency import Adjacency, adjacency
from graphbuilder_ops.spec.refresh import RefreshJob
from graphbuilder_ops.store import tables
from graphbuilder_ops.store.graph import Graph
from graphbuilder_ops.store.lookup import VertexFile, named, vertex_files
from graphbuilder_ops.store.manifest import DataFile
from graphbuilder_ops.store.results import KEYS, Result
from graphbuilder_ops.tables.blocks import Block
from graphbuilder_ops.tables.runner import Runner
from graphbuilder_ops.tables.uids import result_blocks
from linalg_ops import RowMatrix
from linalg_ops.checkpoints import Checkpoints
from linalg_ops.formats.vectors import as_array, as_lists, rows_by_index
from linalg_ops.matrices.coordinates import CoordinateMatrix
from linalg_ops.matrices.matrix import Matrix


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


def numbers(space: Runner, values: np.ndarray) -> Column:
    """A number for each vertex."""
    stored = space.new_scratch().put(values)
    return Column(pa.from_numpy_dtype(values.dtype), lambda start, stop: pa.array(stored[start:stop].read()))


class Computed(NamedTuple):
    columns: pa.Schema
    files: list[DataFile]
    summary: dict[str, Any]
    model: Sequence[DataFile] = ()


@dataclass(frozen=True)
class AnalysisJob:
    """One run of an analysis."""

    graph: Graph
    settings: RefreshJob
    space: Runner
    folder: Location
    """Where the result's files go."""
    previous: Result | None
    """The last result of this name and analysis."""
    checkpoint_folder: Location
    """Only a run with the same snapshot, inputs, settings and code finds it. It goes once the result is committed."""

    def previous_with(self, *same: str) -> Result | None:
        """The last result, if it had the same values of these settings."""
        before, fields = self.previous.manifest.settings if self.previous else {}, type(self.settings).model_fields
        unchanged = all(before.get(name, fields[name].default) == getattr(self.settings, name) for name in same)
        return self.previous if unchanged else None

    def adjacency(self, settings: RefreshJob) -> Adjacency:
        return adjacency(self.graph, self.space, settings)

    def matrix(self) -> CoordinateMatrix:
        """The adjacency matrix over `id`, of the chosen `edges` and `weight`."""
        return adjacency(self.graph, self.space, self.settings, square=True).matrix

    def named(self, ids: np.ndarray) -> pa.Table:
        """id, uid, type, key and label of a few vertices."""
        return named(vertex_files(self.graph), ids, self.space.map)

    def checkpoints(self, *variant: object) -> Checkpoints:
        """`variant` tells apart the iterations of one job, and whatever else their state depends on."""
        return Checkpoints(
            self.checkpoint_folder / digest(repr(variant)), getattr(self.settings, "checkpoint_seconds", None)
        )

    def vertex_spans(self, row_bytes: float) -> list[tuple[VertexFile, int, int]]:
        """The vertices as (file, first row, end), each about a block's bytes."""
        return [
            (file, *span)
            for file in vertex_files(self.graph)
            for span in spans(even_cuts(file.rows, 1 + int(file.rows * row_bytes / self.space.block_bytes)))
            if file.rows
        ]

    def write(self, given: Mapping[str, Column | RowMatrix], summary: dict[str, Any]) -> Computed:
        """Write the columns beside each vertex's id and uid. A matrix gives numbers, or if it is wider vectors."""
        columns, folder = {name: self._as_column(name, column) for name, column in given.items()}, self.folder
        summary = _as_json(summary)

        def write_file(task: tuple[VertexFile, int, int]) -> DataFile:
            file, start, stop = task
            table = tables.read_parquet(file.location, KEYS.names).slice(start, stop - start)
            for name, column in columns.items():
                table = table.append_column(name, column.part(file.start + start, file.start + stop))
            return tables.write_data_file(folder, "vertices", table)

        files = self.space.map(self.vertex_spans(sum(column.row_bytes for column in columns.values())), write_file)
        return Computed(pa.schema({name: column.type for name, column in columns.items()}), files, summary)

    def _as_column(self, name: str, given: Column | RowMatrix) -> Column:
        if name in ("id", "uid", "type", "key"):
            raise GraphBuilderError(f"Every result has a column {name!r} already. Give yours another name.")
        if isinstance(given, Column):
            return given
        if not isinstance(given, RowMatrix) or given.shape[0] != self.graph.manifest.statistics.vertices:
            raise GraphBuilderError(
                f"The column {name!r} is {given if isinstance(given, Matrix) else f'a {type(given).__name__}'}. Give a "
                f"RowMatrix with a row for each of the {self.graph.manifest.statistics.vertices:,} vertices, "
                "such as RowMatrix.from_numpy(job.space, values[:, None])."
            )
        column = vectors(given.densified())
        return (
            column
            if given.shape[1] > 1
            else Column(pa.float64(), lambda start, stop: column.part(start, stop).flatten())
        )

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
            self.previous, column, lambda column: column.cast(pa.float64()).to_numpy()[:, None], 1, cuts, first_id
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

        def read(block: Block) -> tuple[np.ndarray, np.ndarray]:
            rows = block.read(["id", column])
            ids = rows["id"].to_numpy() - first_id
            wanted = (ids >= 0) & (ids < cuts[-1])
            return ids[wanted], decode(rows[column] if wanted.all() else rows[column].filter(wanted)).astype(
                dtype, copy=False
            )

        return rows_by_index(
            self.space, result_blocks(self.space, self.graph, result, [column]), read, cuts, width, dtype
        )


def _as_json(summary: dict[str, Any]) -> dict[str, Any]:
    """NumPy's and Arrow's values become plain ones."""

    def plain(value: Any) -> Any:
        if convert := getattr(value, "tolist", getattr(value, "to_pylist", None)):
            return convert()
        raise GraphBuilderError(f"The summary holds a {type(value).__name__}. Give numbers, texts, lists and dicts.")

    return json.loads(json.dumps(summary, default=plain))
