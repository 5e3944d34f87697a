"""A Matrix Market file as a graph: an edge from row to column for each entry. SciPy parses it, a block at a time."""

import io
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.io

from graphbuilder_engine.errors import GraphBuilderError
from graphbuilder_ops.sources.tables.base import BATCH_ROWS, Batch, Declared, InputPart
from graphbuilder_ops.sources.tables.text import Span, TextInput
from graphbuilder_ops.spec.sources import Source
from graphbuilder_ops.store.manifest import InputFile
from graphbuilder_ops.tables.arrays import holds

_HEAD_BYTES = 1 << 20
_MOST_VERTICES = 2**31 - 1
_SIDES = ("Row", "Column")
_NUMBER = r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?"


class MarketInput(TextInput):
    @classmethod
    def open(cls, file: InputFile, compression: str | None, source: Source, wanted: set[str]) -> "MarketInput":
        return cls(file, compression, source)

    def __init__(self, file: InputFile, compression: str | None, source: Source) -> None:
        super().__init__(file, compression, source.encoding)
        lines = self.head(_HEAD_BYTES)[0].decode("latin-1").split("\n")
        banner = re.fullmatch(r"%+matrixmarket\s+matrix\s+(coordinate|array)\s+(\w+)\s+([\w-]+)\s*", lines[0].lower())
        if not banner or banner[2] == "complex":
            raise GraphBuilderError(
                f"{self.name}:1: {lines[0][:80]!r} is not the banner of a real, integer or pattern matrix. If the file "
                "is a plain edge list, set the source's `format: tsv`."
            )
        self._is_listed, self._symmetry = banner[1] == "coordinate", banner[3]
        filled = [(at, line.split()) for at, line in enumerate(lines, 1) if line.strip()[:1] not in ("", "%")]
        self._size_line, sizes = filled[0] if filled else (len(lines), [])
        if (
            len(sizes) != 2 + self._is_listed
            or not all(map(str.isdecimal, sizes))
            or sum(map(int, sizes[:2])) > _MOST_VERTICES
        ):
            raise GraphBuilderError(
                f"{self.name}:{self._size_line}: {' '.join(sizes)[:80]!r} is not the matrix's size, with at most "
                f"{_MOST_VERTICES:,} rows and columns. Mend it."
            )
        self._sizes, self._of_vertices = [int(size) for size in sizes], source.rows == "vertices"
        self._weighted = banner[2] != "pattern" or any(len(fields) == 3 for _, fields in filled[1:2])
        is_square = self._sizes[0] == self._sizes[1]
        direction = "undirected" if self._symmetry in ("symmetric", "hermitian") else "directed"
        self.declared = Declared(
            frozenset({direction}), sides=None if is_square else _SIDES, typed_vertices=not is_square
        )
        vertices = {"node": pa.int64()} | ({} if is_square else {"type": pa.string()})
        edges = {"source": pa.int64(), "target": pa.int64()} | ({"weight": pa.float64()} if self._weighted else {})
        self.schema = pa.schema(vertices if self._of_vertices else edges)

    def probes(self, part_bytes: int) -> list[Any]:
        """One task reads it all, to hold the entries against their stated number."""
        return []

    def read(self, part: InputPart, columns: list[str]) -> Iterator[Batch]:
        for found, places in (
            self._vertices() if self._of_vertices else self._entries() if self._is_listed else self._cells()
        ):
            yield Batch(pa.table({name: found[name] for name in columns}), places)

    def _vertices(self) -> Iterator[tuple[dict[str, Any], np.ndarray]]:
        for side, size, before in [(_SIDES[0], self._sizes[0], 0), (_SIDES[1], self._sizes[1], self._sizes[0])][
            : len(self.schema)
        ]:
            for start in range(0, size, BATCH_ROWS):
                nodes = np.arange(start, min(start + BATCH_ROWS, size)) + 1
                yield {"node": nodes, "type": pa.repeat(side, len(nodes))}, nodes + before

    def _entries(self) -> Iterator[tuple[dict[str, Any], np.ndarray]]:
        count, entry = 0, r"^\s*\d+\s+\d+" + rf"\s+{_NUMBER}" * self._weighted + r"\s*$"
        for lines, places in self.lines(Span()):
            good, below = holds(pc.match_substring_regex(lines, entry)), places > self._size_line
            others = np.flatnonzero(below & ~good)
            # SciPy reads 1,5 as 1, and passes over a field too many.
            for row in others[~holds(pc.match_substring_regex(lines.take(others), r"^\s*(%|$)"))][:1]:
                raise GraphBuilderError(
                    f"{self.name}:{places[row]}: {lines[row].as_py().strip()[:80]!r} is no entry. Mend it."
                )
            if not len(places := places[good & below]):
                continue
            _, offsets, data = lines.filter(good & below).buffers()
            kind, size = "real" if self._weighted else "pattern", f"{self._sizes[0]} {self._sizes[1]} {len(places)}"
            text = data[: np.frombuffer(offsets, np.int32)[len(places)]].to_pybytes().replace(b"+", b"") + b"\n"
            matrix = self._parsed(f"%%MatrixMarket matrix coordinate {kind} general\n{size}\n".encode() + text, places)
            rows, cols, count = matrix.row.astype(np.int64) + 1, matrix.col.astype(np.int64) + 1, count + len(places)
            yield {"source": rows, "target": cols, "weight": matrix.data}, places
            if self._symmetry == "skew-symmetric":
                yield {"source": cols, "target": rows, "weight": -matrix.data}, places
        if count != self._sizes[2]:
            raise GraphBuilderError(
                f"{self.name} declares {self._sizes[2]:,} entries but has {count:,}. Is it cut short?"
            )

    def _cells(self) -> Iterator[tuple[dict[str, Any], np.ndarray]]:
        matrix = self._parsed(self.text().replace("\0", "?").encode(), None)
        rows, cols = np.nonzero(np.tril(matrix) if self._symmetry in ("symmetric", "hermitian") else matrix)
        yield (
            {"source": rows + 1, "target": cols + 1, "weight": matrix[rows, cols].astype(float)},
            np.arange(len(rows)) + 1,
        )

    def _parsed(self, text: bytes, places: np.ndarray | None) -> Any:
        try:
            return scipy.io.mmread(io.BytesIO(text))
        except (ValueError, OverflowError, MemoryError) as error:
            found = re.match(r"Line (\d+): (.*)", str(error))
            if not found or places is None:
                raise GraphBuilderError(f"{self.name}: {str(error).rstrip('.')}. Mend it.") from None
            line = places[min(max(int(found[1]) - 3, 0), len(places) - 1)]
            raise GraphBuilderError(f"{self.name}:{line}: {found[2].rstrip('.')}. Mend it.") from None
