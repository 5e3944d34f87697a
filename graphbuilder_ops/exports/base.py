"""What a format gets and gives."""

from abc import abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, Literal, NamedTuple, TypeVar

import pyarrow as pa

from graphbuilder_engine.storage import Location
from graphbuilder_ops.exports import blocks
from graphbuilder_ops.exports.endpoints import VertexColumns
from graphbuilder_ops.spec.base import Model, Names
from graphbuilder_ops.store.graph import Graph
from graphbuilder_ops.store.manifest import Manifest
from graphbuilder_ops.store.results import Result
from graphbuilder_ops.store.tables import edge_schema, free_name
from graphbuilder_ops.tables.blocks import Block
from graphbuilder_ops.tables.runner import Runner
from graphbuilder_ops.tables.scans import stored_edges, stored_vertices

Written = TypeVar("Written")
Changes = Counter[tuple[str, str]]
"""How many values of (Type.property) a format could not carry as they are, by (what became of them)."""


class Part(NamedTuple):
    """One task's rows, all of one type."""

    number: int
    type: str
    rows: pa.Table
    changes: Changes


@dataclass
class Export:
    """It stays on the driver. A function that tasks run must not hold it."""

    graph: Graph
    folder: Location
    """Where to write."""
    destination: Location
    """Where the files will be once all are written."""
    runner: Runner
    results: dict[str, Result] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    """Whatever the format could not carry as it is."""
    rows: tuple[list[Block], list[Block]] | None = None
    """Some of the vertices and edges, in place of all."""
    _columns: dict[Location, VertexColumns] = field(default_factory=dict)
    """By snapshot. The exports that `only` and `of` give share them."""

    def only(self, vertices: list[Block], edges: list[Block], folder: str = "") -> "Export":
        """An export of these rows, perhaps to a folder within this one's."""
        within = (self.folder / folder, self.destination / folder) if folder else (self.folder, self.destination)
        return replace(self, folder=within[0], destination=within[1], rows=(vertices, edges))

    def of(self, graph: Graph, results: dict[str, Result]) -> "Export":
        """Another snapshot, to compare with this one. What it notes is of no interest."""
        return replace(self, graph=graph, results=results, notes=[], rows=None)

    @property
    def manifest(self) -> Manifest:
        return self.graph.manifest

    @property
    def vertex_columns(self) -> VertexColumns:
        return self._columns.setdefault(self.graph.folder, VertexColumns(self.graph, self.runner))

    def vertex_properties(self, type: str) -> pa.Schema:
        """The type's own, and then those of the chosen results."""
        added = (column for columns in self._result_columns.values() for column in columns)
        return pa.schema([*self.manifest.vertex_types[type].properties, *added])

    def edge_values(self, type: str) -> pa.Schema:
        """`weight`, `key` if the type has one, and the properties."""
        return edge_schema(self.manifest.edge_types[type]).remove(0).remove(0)

    @cached_property
    def vertices(self) -> list[Block]:
        """In the order of `id`, with id, uid, key and `vertex_properties`."""
        if self.rows:
            return self.rows[0]
        found = stored_vertices(self.graph)
        for name, columns in self._result_columns.items():
            found = blocks.with_result(self.runner, self.graph, found, self.results[name], columns)
        return found

    def edges(self, *ends: Literal["uid", "key"], identified: bool = False) -> list[Block]:
        """With src, dst and `edge_values`; with those columns of the `ends`; and if asked with an EDGE_ID."""
        found = self.rows[1] if self.rows else stored_edges(self.graph)
        if wanted := sorted({*ends, *["uid"] * identified}):
            found = self.vertex_columns.added_to(found, wanted)
        return blocks.with_identity(self.runner, self.manifest, found) if identified else found

    def each(self, items: Sequence[Block], write: Callable[[Part], Written]) -> list[Written]:
        """Run `write` on each block, in tasks, and note the changes that it counts."""
        done = self.runner.map(list(enumerate(items)), partial(_write, write))
        self.note_changes(changes for _, changes in done)
        return [written for written, _ in done]

    def note_changes(self, counted: Iterable[Changes]) -> None:
        for (name, change), count in sorted(sum(counted, Changes()).items()):
            self.notes.append(f"{name}: {count:,} value(s) {change}.")

    def names(
        self, names: Iterable[str], what: str, clean: Callable[[str], str] = str, reserved: Iterable[str] = ()
    ) -> dict[str, str]:
        """A distinct name for each that the target accepts, whatever the case. Each change is noted."""
        given, taken = dict.fromkeys(names, ""), list(reserved)
        for name in sorted(given, key=lambda name: free_name(clean(name), taken) != name):
            given[name] = free_name(clean(name), taken)
            taken.append(given[name])
            if given[name] != name:
                self.notes.append(f"The {what} {name!r} is named {given[name]!r}, as the format cannot take its own.")
        return given

    def further_labels(self, clean: Callable[[str], str], reserved: Iterable[str]) -> dict[str, tuple[str, ...]]:
        """For each vertex type, its `labels` as the target accepts them."""
        kinds = self.manifest.vertex_types
        names = self.names(sorted({name for kind in kinds.values() for name in kind.labels}), "label", clean, reserved)
        return {type: tuple(names[name] for name in kind.labels) for type, kind in kinds.items()}

    def note_labels_left_out(self) -> None:
        for type in (type for type, kind in self.manifest.vertex_types.items() if kind.labels):
            self.notes.append(f"The further labels of {type} are left out: a vertex has only its type here.")

    def note_undirected(self) -> None:
        for type in (type for type, kind in self.manifest.edge_types.items() if not kind.directed):
            self.notes.append(f"{type} is undirected and each edge is stored once, so follow it in both directions.")

    @cached_property
    def _result_columns(self) -> dict[str, pa.Schema]:
        """A result of one column is named as the result is, and others as RESULT_COLUMN."""
        taken = [
            "id",
            "uid",
            "type",
            "key",
            *(n for kind in self.manifest.vertex_types.values() for n in kind.properties.names),
        ]
        named = {}
        for name, result in self.results.items():
            columns = result.manifest.columns
            wanted = [name] if len(columns) == 1 else [f"{name}_{column}" for column in columns.names]
            given = self.names(wanted, "result", reserved=taken).values()
            named[name] = pa.schema(
                column.with_name(given_name) for column, given_name in zip(columns, given, strict=True)
            )
            taken += given
        return named


def _write(write: Callable[[Part], Any], item: tuple[int, Block]) -> tuple[Any, Changes]:
    part = Part(item[0], item[1].type, item[1].read(), Changes())
    return write(part), part.changes


class Format(Model):
    """Its fields are the format's options."""

    results: Names | None = None
    """Results, such as svd, to carry as properties of the vertices."""

    @abstractmethod
    def write(self, export: Export) -> str:
        """Write the files, and say how to load them."""
