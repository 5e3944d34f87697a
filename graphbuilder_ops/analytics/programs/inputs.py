"""What a program's vertices read at the start. An input gives the values of the ids from `start` up to `stop`."""

from collections.abc import Callable
from functools import partial

import numpy as np
import pyarrow as pa

from graphbuilder_engine.cuts import Cuts, spans
from graphbuilder_engine.errors import GraphBuilderError, suggest
from graphbuilder_engine.scratch import Stored, joined
from graphbuilder_ops.analytics.base import Iterative
from graphbuilder_ops.analytics.job import AnalysisJob
from graphbuilder_ops.analytics.programs.layout import Layout
from graphbuilder_ops.analytics.programs.settings import FromSources
from graphbuilder_ops.store import tables
from graphbuilder_ops.store.graph import Graph
from graphbuilder_ops.store.lookup import find_keys, vertex_files
from graphbuilder_ops.tables.arrays import numeric_names
from linalg_ops import Workspace
from linalg_ops.matrices.exchange import Mirrors, collect

Input = Callable[[int, int], np.ndarray]


def standard_input(name: str, job: AnalysisJob, settings: Iterative, layout: Layout) -> Input:
    """For a name in a program's `reads`."""
    if name == "id":
        return np.arange
    if name == "source":
        return source_input(job, settings)
    if name in ("in_weight", "out_weight"):
        ends = [block.targets if name == "in_weight" else block.sources for block in layout.blocks]
        return partial(_summed_weights, ends, [block.weights[name] for block in layout.blocks], layout.cuts)
    return column_input(job.graph, name)


def column_input(graph: Graph, name: str, most: float | None = None) -> Input:
    """`uid`, or a numeric property, which is NaN where a vertex has none. `most` asks for values from 0 to that."""
    numeric = {type: ["uid", *numeric_names(kind.properties)] for type, kind in graph.manifest.vertex_types.items()}
    files = [file for file in vertex_files(graph) if name in numeric[file.type]]
    if name != "uid" and name not in (choices := sorted({name for own in numeric.values() for name in own} - {"uid"})):
        raise GraphBuilderError(f"No vertex type has a numeric property {name!r}. {suggest(name, choices)}")

    def read(start: int, stop: int) -> np.ndarray:
        out = np.empty(stop - start, np.int64) if name == "uid" else np.full(stop - start, np.nan)
        for file, _, first, last, *_ in files:
            low, high = max(start, first), min(stop, last)
            if low < high:
                column = tables.read_parquet(file, [name])[name][low - first : high - first]
                out[low - start : high - start] = column.cast(pa.from_numpy_dtype(out.dtype), False).to_numpy()
        if most and (bad := np.flatnonzero((out < 0) | (out > most))).size:
            raise GraphBuilderError(
                f"The vertex with id {start + bad[0]} has the {name!r} {out[bad[0]]}. Give a number from 0 to {most:g}."
            )
        return out

    return read


def source_input(job: AnalysisJob, settings: Iterative) -> Input:
    """Whether each vertex is one of the `sources`."""
    if not isinstance(settings, FromSources) or not settings.sources:
        raise GraphBuilderError("The program reads `source`. Give `sources`, the keys of the vertices to start from.")
    keys, only = settings.sources, settings.source_type
    found: dict[str, tuple[str, int]] = {}
    for row in find_keys(vertex_files(job.graph, only), keys, job.space.map).to_pylist():
        if (type := found.setdefault(row["key"], (row["type"], row["id"]))[0]) != row["type"]:
            raise GraphBuilderError(f"Both {type} and {row['type']} have the key {row['key']!r}. Set source_type.")
    if absent := [key for key in keys if key not in found]:
        raise GraphBuilderError(f"No {only or 'vertex'} has the key {absent[0]!r}. Keys are compared exactly.")
    ids = np.array([id for _, id in found.values()])
    return lambda start, stop: np.isin(np.arange(start, stop), ids)


def stored_input(space: Workspace, cuts: Cuts, read: Input) -> Input:
    """The same values, computed once."""
    scratch = space.new_scratch()
    return partial(read_rows, space.map(spans(cuts), lambda span: scratch.put(read(*span))), cuts)


def read_rows(row_blocks: list[Stored], cuts: Cuts, start: int, stop: int) -> np.ndarray:
    parts = [
        row_block[max(start - first, 0) : stop - first].read()
        for row_block, (first, last) in zip(row_blocks, spans(cuts), strict=True)
        if first < stop and start < last
    ]
    return joined(parts or [row_blocks[0][:0].read()])


def _summed_weights(ends: list[Mirrors], weights: list[Stored], cuts: Cuts, start: int, stop: int) -> np.ndarray:
    """For a row block."""
    out = np.zeros(stop - start)
    for places, sums in collect(cuts.index(start), ends, weights):
        out[places] += sums
    if (unusable := np.flatnonzero(~np.isfinite(out) | ((out != 0) & (np.abs(out) < 1e-300)))).size:
        raise GraphBuilderError(
            f"The weights of the edges of id {start + unusable[0]} add up to {out[unusable[0]]}, which is too extreme "
            "to compute with. Scale the weights, or choose another weight."
        )
    return out
