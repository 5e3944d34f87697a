"""What a program's vertices read at the start. An input gives the values of the ids from `start` up to `stop`."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphbuilder_engine.errors import GraphBuilderError, suggest
from graphbuilder_engine.storage import Location
from graphbuilder_ops.analytics.adjacency import numeric_names
from graphbuilder_ops.analytics.base import Analysis
from graphbuilder_ops.analytics.programs.layout import Layout, Mirrors
from graphbuilder_ops.spec.refresh.programs import ProgramJob, SourcedJob
from graphbuilder_ops.store import tables
from graphbuilder_ops.store.graph import Graph
from linalg_ops import Workspace
from linalg_ops.scratch import Stored, joined
from linalg_ops.workspace import Cuts, spans

Input = Callable[[int, int], np.ndarray]


class VertexFile(NamedTuple):
    location: Location
    type: str
    start: int
    stop: int


def standard_input(name: str, analysis: Analysis, settings: ProgramJob, layout: Layout) -> Input:
    """For a name in a program's `reads`."""
    if name == "id":
        return np.arange
    if name == "source":
        return source_input(analysis, settings)
    if name in ("in_weight", "out_weight"):
        ends = [block.targets if name == "in_weight" else block.sources for block in layout.blocks]
        return partial(_summed_weights, ends, layout.cuts)
    return column_input(analysis.graph, name)


def column_input(graph: Graph, name: str, most: float | None = None) -> Input:
    """`uid`, or a numeric property, which is NaN where a vertex has none. `most` asks for values from 0 to that."""
    numeric = {type: ["uid", *numeric_names(kind.properties)] for type, kind in graph.manifest.vertex_types.items()}
    files = [file for file in vertex_files(graph) if name in numeric[file.type]]
    if name != "uid" and name not in (choices := sorted({it for own in numeric.values() for it in own} - {"uid"})):
        raise GraphBuilderError(f"No vertex type has a numeric property {name!r}. {suggest(name, choices)}")

    def read(start: int, stop: int) -> np.ndarray:
        out = np.empty(stop - start, np.int64) if name == "uid" else np.full(stop - start, np.nan)
        for file, _, first, last in files:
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


def source_input(analysis: Analysis, settings: ProgramJob) -> Input:
    """Whether each vertex is one of the `sources`."""
    if not isinstance(settings, SourcedJob) or not settings.sources:
        raise GraphBuilderError("The program reads `source`. Give `sources`, the keys of the vertices to start from.")
    graph, keys, only = analysis.graph, settings.sources, settings.source_type
    kinds = graph.manifest.vertex_types
    if only and only not in kinds:
        raise GraphBuilderError(f"The graph has no vertex type {only!r}. {suggest(only, kinds)}")
    files = [file for file in vertex_files(graph) if only in (None, file.type)]
    found: dict[str, tuple[str, int]] = {}
    for type, key, id in _find(analysis, files, "key", keys):
        if found.setdefault(key, (type, id))[0] != type:
            raise GraphBuilderError(f"Both {found[key][0]} and {type} have the key {key!r}. Set source_type.")
    if absent := [key for key in keys if key not in found]:
        raise GraphBuilderError(f"No {only or 'vertex'} has the key {absent[0]!r}. Keys are compared exactly.")
    ids = np.array([id for _, id in found.values()])
    return lambda start, stop: np.isin(np.arange(start, stop), ids)


def stored_input(space: Workspace, cuts: Cuts, read: Input) -> Input:
    """The same values, computed once."""
    shelf = space.shelf()
    return partial(read_stripes, space.map(spans(cuts), lambda span: shelf.put(read(*span))), cuts)


def read_stripes(stripes: list[Stored], cuts: Cuts, start: int, stop: int) -> np.ndarray:
    parts = [
        stripe[max(start - first, 0) : stop - first].read()
        for stripe, (first, last) in zip(stripes, spans(cuts), strict=True)
        if first < stop and start < last
    ]
    return joined(parts or [stripes[0][:0].read()])


def named(analysis: Analysis, ids: list[int]) -> dict[int, dict[str, Any]]:
    """The type and the key of a few vertices."""
    files = [file for file in vertex_files(analysis.graph) if any(file.start <= id < file.stop for id in ids)]
    return {id: {"type": type, "key": key} for type, key, id in _find(analysis, files, "id", ids)}


def vertex_files(graph: Graph) -> Iterator[VertexFile]:
    for type, kind in graph.manifest.vertex_types.items():
        first = kind.first_id
        for file in kind.files:
            yield VertexFile(graph.folder / file.path, type, first, first + file.rows)
            first += file.rows


def _find(analysis: Analysis, files: list[VertexFile], column: str, wanted: list[Any]) -> list[tuple[str, str, int]]:
    def matches(file: VertexFile) -> list[tuple[str, str, int]]:
        table = tables.read_parquet(file.location, ["key", "id"])
        rows = table.filter(pc.is_in(table[column], pa.array(wanted))).to_pylist()
        return [(file.type, row["key"], row["id"]) for row in rows]

    return [match for own in analysis.space.map(files, matches) for match in own]


def _summed_weights(ends: list[Mirrors], cuts: Cuts, start: int, stop: int) -> np.ndarray:
    """For a stripe."""
    out = np.zeros(stop - start)
    for mirrors in ends:
        assert mirrors.weights is not None
        own = mirrors.within(cuts.index(start))
        out[mirrors.ids[own].read() - start] += mirrors.weights[own].read()
    if (unusable := np.flatnonzero(~np.isfinite(out) | ((out != 0) & (np.abs(out) < 1e-300)))).size:
        raise GraphBuilderError(
            f"The weights of the edges of id {start + unusable[0]} add up to {out[unusable[0]]}, which is too extreme "
            "to compute with. Scale the weights, or choose another weight."
        )
    return out
