"""From the nodes and edges that a library gives to tables."""

import json
import math
from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from numbers import Real
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pyarrow as pa

from graphbuilder_engine.errors import GraphBuilderError
from graphbuilder_ops.sources.tables.base import BATCH_ROWS, Batch, Declared, InputPart
from graphbuilder_ops.sources.tables.text import TextInput
from graphbuilder_ops.spec.sources import Source
from graphbuilder_ops.store.manifest import InputFile
from graphbuilder_ops.store.tables import free_name

Attributes = Mapping[Any, Any]


@dataclass
class ParsedGraph:
    nodes: list[tuple[Any, Attributes]] = field(default_factory=list)
    edges: list[tuple[Any, Any, Attributes]] = field(default_factory=list)
    directed: list[bool] = field(default_factory=list)
    """For each edge."""
    typed: bool = False
    """Whether the attributes hold the types, as in `Declared`."""


class _Tables(NamedTuple):
    vertices: pa.Table
    edges: pa.Table
    directed: np.ndarray
    typed: bool


class GraphInput(TextInput):
    """The file is parsed whole: where it is opened, for its columns, and again by a task in another process."""

    holds_gil = True
    title: ClassVar[str]
    _last: ClassVar[dict[tuple, _Tables]] = {}

    @classmethod
    def open(cls, file: InputFile, compression: str | None, source: Source, wanted: set[str]) -> "GraphInput":
        return cls(file, compression, source)

    def __init__(self, file: InputFile, compression: str | None, source: Source) -> None:
        super().__init__(file, compression, source.encoding)
        self._key, self.rows = (self.title, file.model_dump_json(), source.encoding), source.rows or "edges"
        tables = self._tables()
        self.schema = (tables.vertices if self.rows == "vertices" else tables.edges).schema
        directions = frozenset("directed" if own else "undirected" for own in np.unique(tables.directed))
        self.declared = Declared(directions, typed_vertices=tables.typed, typed_edges=tables.typed)

    @abstractmethod
    def parse(self) -> ParsedGraph: ...

    def _tables(self) -> _Tables:
        if (tables := self._last.get(self._key)) is None:
            try:
                graph = self.parse()
            except GraphBuilderError:
                raise
            except Exception as error:  # the libraries raise errors of every kind on a damaged file
                raise GraphBuilderError(
                    f"{self.name} cannot be read as {self.title}: {type(error).__name__}: {error}. Mend it or fetch it "
                    "again. If it is another format, set the source's `format`."
                ) from None
            tables = _Tables(
                table_of(["node"], graph.nodes, lenient=True),
                table_of(["source", "target"], graph.edges, lenient=True),
                np.array(graph.directed, bool),
                graph.typed,
            )
            self._last.clear()
            self._last[self._key] = tables
        return tables

    def probes(self, part_bytes: int) -> list[Any]:
        return []

    def read(self, part: InputPart, columns: list[str]) -> Iterator[Batch]:
        tables = self._tables()
        table = (tables.vertices if self.rows == "vertices" else tables.edges).select(columns)
        rows = np.arange(len(table))
        if self.rows in ("directed edges", "undirected edges"):
            rows = rows[tables.directed == (self.rows == "directed edges")]
        for start in range(0, len(rows), BATCH_ROWS):
            chosen = rows[start : start + BATCH_ROWS]
            yield Batch(table.take(chosen), chosen + 1)


def key_text(key: Any) -> str | None:
    """A whole number is one key, whatever its type, and NaN is none."""
    if isinstance(key, str) or key is None:
        return key
    if isinstance(key, Real | Decimal) and not isinstance(key, int):
        if key != key:
            return None
        if math.isfinite(key) and key == int(key):  # type: ignore[arg-type]
            return str(int(key))  # type: ignore[arg-type]
    return str(key)


def table_of(keys: list[str], rows: Sequence[tuple], lenient: bool = False) -> pa.Table:
    """Each row has its keys, and then its attributes. If `lenient`, one whose values differ in type becomes text."""
    columns = {name: pa.array([key_text(row[at]) for row in rows], pa.string()) for at, name in enumerate(keys)}
    for attribute in dict.fromkeys(name for row in rows for name in row[-1]):
        values = [row[-1].get(attribute) for row in rows]
        try:
            column = pa.array(values)
        except (pa.ArrowException, OverflowError) as error:
            if not lenient:
                raise GraphBuilderError(
                    f"The networkx attribute {attribute!r} must hold values of one type: {error}"
                ) from None
            column = None
        if column is None or (lenient and any(isinstance(value, dict) for value in values)):
            texts = [value if isinstance(value, str | None) else json.dumps(value, default=str) for value in values]
            column = pa.array(texts, pa.string())
        columns[free_name(str(attribute) or "column", columns)] = column
    return pa.table(columns)
