"""A snapshot's edges as the entries of a matrix."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from graphbuilder_engine.errors import GraphBuilderError, suggest
from graphbuilder_engine.storage import Location
from graphbuilder_ops.spec.refresh import UNWEIGHTED, RefreshJob
from graphbuilder_ops.store import tables
from graphbuilder_ops.store.graph import Graph
from graphbuilder_ops.store.manifest import EdgeType
from graphbuilder_ops.tables.arrays import numeric_names
from linalg_ops.matrices.tiles import Entries


class EdgeFilter(NamedTuple):
    properties: list[str]
    """Those that it reads, besides `src` and `dst`."""
    keeps: Callable[[pa.Table], np.ndarray]


class EdgeFile(NamedTuple):
    location: Location
    type: str
    mirrored: bool
    entries: int
    only: EdgeFilter | None = None

    def read(self, *others: str) -> pa.Table:
        """`src`, `dst` and these columns."""
        names = ["src", "dst", *others, *(self.only.properties if self.only else [])]
        table = tables.read_parquet(self.location, list(dict.fromkeys(names)))
        return table.filter(self.only.keeps(table)) if self.only else table


def edge_files(graph: Graph, settings: RefreshJob, mirrors: Callable[[EdgeType], bool]) -> list[list[EdgeFile]]:
    """Each partition's files. `mirrors` says whether a type's edges are to be read both ways."""
    partitions = defaultdict(list)
    for name, kind in graph.edge_types(settings.edges).items():
        _require_weight(name, kind, settings.weight)
        mirrored = mirrors(kind)
        for file in kind.files:
            partitions[file.partition].append(EdgeFile(graph.folder / file.path, name, mirrored, file.rows << mirrored))
    return list(partitions.values())


def is_weighted(graph: Graph, settings: RefreshJob) -> bool:
    """Whether any chosen edge may weigh other than 1."""
    if settings.weight != "weight":
        return settings.weight != UNWEIGHTED
    return any(kind.weighted for kind in graph.edge_types(settings.edges).values())


def _require_weight(name: str, kind: EdgeType, weight: str) -> None:
    choices = ["weight", UNWEIGHTED, *numeric_names(kind.properties)]
    if weight not in choices:
        raise GraphBuilderError(f"{name} edges have no numeric property {weight!r}. {suggest(weight, choices)}")


def read_edges(weight: str, first_row: int, first_col: int, files: Sequence[EdgeFile]) -> Entries:
    parts = []
    for file in files:
        table = file.read(*[weight] * (weight != UNWEIGHTED))
        src, dst = table["src"].to_numpy(), table["dst"].to_numpy()
        values = np.ones(len(table)) if weight == UNWEIGHTED else table[weight].cast(pa.float64(), False).to_numpy()
        if (bad := np.flatnonzero(~np.isfinite(values))).size:
            raise GraphBuilderError(
                f"{file.location}: the {file.type} edge from id {src[bad[0]]} to id {dst[bad[0]]} has no finite "
                f"{weight!r}. Fill it in, filter such edges out, or choose another weight."
            )
        parts.append(Entries(src - first_row, dst - first_col, values))
        if file.mirrored:
            parts.append(Entries(dst, src, values).take(src != dst))
    return Entries.concat(parts)
