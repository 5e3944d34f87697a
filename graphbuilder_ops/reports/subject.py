"""What a panel gets and gives."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from graphbuilder_engine.base import Engine
from graphbuilder_engine.storage import Location
from graphbuilder_ops.spec.refresh import UNWEIGHTED, RefreshJob
from graphbuilder_ops.store import tables
from graphbuilder_ops.store.graph import Graph
from graphbuilder_ops.store.lookup import NAMED, VertexFile, vertex_files
from graphbuilder_ops.store.results import Result


class Panel(NamedTuple):
    """Its strings are shown as text, unless they are `markupsafe.Markup`."""

    title: str
    body: str
    note: str = ""
    wide: bool = False


@dataclass(frozen=True)
class Subject:
    """It stays on the driver. Whatever grows with the graph is read in the tasks of `engine`."""

    graph: Graph
    engine: Engine
    settings: RefreshJob

    @cached_property
    def results(self) -> dict[str, Result]:
        return self.graph.results()

    def vertices(self, wanted: Any, column: str = "id") -> pa.Table:
        """id, uid, type, key, label and degree of the vertices whose id, uid or key is among a few, by id."""
        files = zip(vertex_files(self.graph), self.graph.manifest.placement_files(), strict=True)
        tasks = [
            (file, self.graph.folder / placement.path)
            for file, placement in files
            if len(file.among(np.sort(wanted)) if column == "id" else wanted)
        ]
        found = self.engine.map(tasks, partial(_described, wanted, column))
        return pa.concat_tables([NAMED.append(pa.field("degree", pa.int64())).empty_table(), *found])

    def names_of(self, keys: list[str], type: str | None = None) -> list[str]:
        """A label for each key, which is the key if no vertex has it any more."""
        rows = self.vertices(keys, "key").to_pylist()
        labels = {row["key"]: row["label"] for row in rows if type in (None, row["type"])}
        return [labels.get(key, key) for key in keys]

    def weight_options(self, edges: list[str] | None = None, as_counts: bool = False) -> list[str]:
        """What a command needs if these edges' weights are no strengths, from 0 up; or no whole counts."""
        found = [own for own in self._weights if edges is None or own[0] in edges]
        unfit = any(least < 0 or (as_counts and not is_whole) for _, least, _, is_whole in found)
        return ["--weight", UNWEIGHTED] if unfit or (found and not any(own[2] for own in found)) else []

    @cached_property
    def _weights(self) -> list[tuple[str, float, float, bool]]:
        """For each file of weighted edges: its type, its least and greatest weight, and whether all are whole."""
        kinds = {name: kind for name, kind in self.graph.manifest.edge_types.items() if kind.weighted}
        files = [(name, self.graph.folder / file.path) for name in kinds for file in kinds[name].files if file.rows]
        return self.engine.map(files, _weights)


def _weights(task: tuple[str, Location]) -> tuple[str, float, float, bool]:
    weights = tables.read_parquet(task[1], ["weight"])[0].to_numpy()
    return task[0], float(weights.min()), float(weights.max()), bool((weights == weights.round()).all())


def _described(wanted: Any, column: str, task: tuple[VertexFile, Location]) -> pa.Table:
    file, placement = task
    rows, degrees = file.named(wanted, column), np.empty(0, np.int64)
    if len(rows):
        ins, outs = tables.read_parquet(placement, ["in_degree", "out_degree"]).columns
        degrees = (ins.to_numpy() + outs.to_numpy())[rows["id"].to_numpy() - file.start]
    return rows.append_column("degree", pa.array(degrees))
