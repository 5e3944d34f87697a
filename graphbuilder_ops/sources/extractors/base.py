"""What every extractor is given, and what it gives."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphbuilder_engine.errors import GraphBuilderError
from graphbuilder_engine.storage import Location, resolve
from graphbuilder_ops.sources.accounts import Tally
from graphbuilder_ops.tables.arrays import whole
from graphbuilder_ops.tables.blocks import describe_row

VERTICES, EDGES, REDIRECTS = "vertices", "edges", "redirects"
KEYS = pa.schema({"key": pa.string()})
PAIRS = pa.schema({"source": pa.string(), "target": pa.string()})
COUNTS = PAIRS.append(pa.field("count", pa.float64()))


@dataclass
class Records:
    table: pa.Table
    places: np.ndarray
    """As in ROW."""
    tally: Tally
    folder: str
    """What the names of all the source's files start with."""

    def describe(self, row: int) -> str:
        name = self.table["id"][row].as_py() if "id" in self.table.column_names else None
        return describe_row(self.tally.inputs, int(self.places[row])) + (f" ({str(name)[:100]!r})" if name else "")

    def text(self, columns: list[str]) -> pa.Array:
        parts = [whole(self.table[name]).fill_null("") for name in columns]
        return parts[0] if len(parts) == 1 else pc.binary_join_element_wise(*parts, "\n\n")


class Yielded(NamedTuple):
    role: str
    table: pa.Table
    """A key column may be dictionary-encoded."""
    records: np.ndarray
    """The record that each row came from."""


class Extractor(ABC):
    reads: dict[str, pa.DataType | None]
    """The records' columns, each with the type to give it, or None for its own."""
    schemas: dict[str, pa.Schema]
    """The columns that the rows of each role are sure to have."""
    holds_gil = False
    least_task_bytes = 4 << 20
    """So many bytes of records are worth a task."""
    batch_bytes = 1 << 20

    @abstractmethod
    def __call__(self, records: Records) -> Iterator[Yielded]: ...


def encoded(rows: np.ndarray, keys: pa.Array) -> pa.Array:
    """`keys.take(rows)` without the copy."""
    return pa.DictionaryArray.from_arrays(rows.astype(np.int32, copy=False), keys, safe=False)


def listed(given: str | list[str], folder: str) -> list[str]:
    """A list as it is, or the lines of the file of that name."""
    if isinstance(given, list):
        return given
    file = Location(resolve(given, folder))
    try:
        return [line.strip() for line in file.read().decode("utf-8-sig").splitlines() if line.strip()]
    except (OSError, UnicodeDecodeError) as error:
        raise GraphBuilderError(f"{file} cannot be read as UTF-8 text: {error}. Give a file, or a list.") from None
