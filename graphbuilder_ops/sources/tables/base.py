"""What every reader gives."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from graphbuilder_ops.spec.sources import Source
from graphbuilder_ops.store.manifest import InputFile

BATCH_ROWS = 1 << 17


class Malformed(NamedTuple):
    """Rows that could not be parsed."""

    reason: str
    places: np.ndarray
    details: pa.Array
    remedy: str


@dataclass
class Batch:
    table: pa.Table
    places: np.ndarray
    """Each row's line in a text file, or else its row number; from 1."""
    malformed: list[Malformed] = field(default_factory=list)
    skipped: Counter[str] = field(default_factory=Counter)
    provisional: np.ndarray | None = None
    """The places of rows that depend on which other files there are. No later build reuses their files."""


class InputPart(NamedTuple):
    """A split of an input that a task can read by itself."""

    bytes: int
    """About how much it is once decompressed."""
    where: Any = None


class Declared(NamedTuple):
    """What a graph file says of its graph. Its edges are in `source` and `target`, and may have `weight`."""

    directions: frozenset[str] = frozenset({"directed"})
    lists_vertices: bool = True
    """Whether it can also be read as vertices, with their keys in `node`."""
    sides: tuple[str, str] | None = None
    """The types of a bipartite graph's sources and targets."""
    typed_vertices: bool = False
    """Whether vertices have `type`. Then edges have `source_type` and `target_type`, unless there are `sides`."""
    typed_edges: bool = False
    """Whether edges have `type`."""


class Input(ABC):
    """A file, a table or a range of a query. It is opened on the driver, and read in tasks."""

    name: str
    schema: pa.Schema
    """The columns, as `read` gives them. An empty file has none."""
    bytes: int
    file: InputFile | None = None
    members: tuple[InputFile, ...] = ()
    """Of a Delta or Iceberg table: its data files, whose versions stay as the table grows."""
    declared: Declared | None = None
    header_line: int | None = None
    """Of a delimited file or a sheet; 0 if it has no header."""
    sparse = False
    """Whether rows may have columns that `schema` lacks."""
    encoded = False
    """Whether its dictionary-encoded columns go to the mappings as they are."""
    holds_gil = False
    counted = True
    """Whether its rows are the source's own."""
    number = 0
    """That of its first file, among all the files of the build."""

    @classmethod
    def open(cls, file: InputFile, compression: str | None, source: Source, wanted: set[str]) -> "Input":
        """For a format of tables. `wanted` are the columns that the spec names."""
        return cls(file)  # type: ignore[call-arg]

    @classmethod
    def open_all(cls, files: list[tuple[InputFile, str | None]], source: Source, root: str) -> list["Input"]:
        """For a format of documents. `files` come with their compressions, and documents are named from `root`."""
        return [cls(*file, source, root) for file in files]  # type: ignore[call-arg]

    @property
    def names(self) -> list[str]:
        """The files that its rows come from. Where there are several, a place has its file's number as ROW does."""
        return [self.name]

    @property
    def natural_schema(self) -> pa.Schema:
        """The types that columns take where the spec states none."""
        return self.schema

    def surroundings(self) -> str:
        """What its rows depend on beside its own files and the source's settings."""
        return ""

    def without(self, reused: np.ndarray) -> "Input | None":
        """What is left to read when these of its files are not."""
        return None if reused.all() else self

    def probes(self, part_bytes: int) -> list[Callable[[], Any]]:
        """Work that must be done, in tasks, before the input can be cut into parts."""
        return []

    @abstractmethod
    def parts(self, part_bytes: int, probed: list[Any]) -> list[InputPart]: ...

    @abstractmethod
    def read(self, part: InputPart, columns: list[str]) -> Iterator[Batch]: ...


class View(Input):
    """Another way to read an input."""

    def __init__(self, input: Input) -> None:
        self.input, self.bytes, self.number, self.counted = input, input.bytes, input.number, input.counted
        self.name, self.schema, self.file, self.sparse = input.name, input.schema, input.file, input.sparse

    @property
    def names(self) -> list[str]:
        return self.input.names

    @property
    def natural_schema(self) -> pa.Schema:
        return self.input.natural_schema


def numbered(batches: Iterator[pa.RecordBatch], first: int = 1) -> Iterator[Batch]:
    for batch in batches:
        # With pa.table(batch), any one column that is kept would keep all the others in memory.
        yield Batch(pa.Table.from_batches([batch]), np.arange(first, first + len(batch)))
        first += len(batch)
