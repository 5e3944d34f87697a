"""`vectors`, `npy` and `word2vec`: one result's vectors without the graph, for vector stores and models."""

import io
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field

from graphbuilder_engine.storage import Location
from graphbuilder_ops.exports.base import Export, Format, Part
from graphbuilder_ops.exports.joining import Extent, join_parquet, join_parts, save_part
from graphbuilder_ops.exports.values import concatenated, count
from graphbuilder_ops.spec.base import Names, Text
from graphbuilder_ops.store.tables import encode_parquet
from graphbuilder_ops.tables.arrays import values, whole

_KEYS = pa.schema({"type": pa.string(), "key": pa.string(), "uid": pa.int64()})
_SPACE = r"[\s\pZ\p{Cc}]"  # readers split lines and words at any of these
_TEXT_ROWS = 1 << 12  # are formatted at a time

Save = Callable[[Part, pa.Table], Any]
"""Writes a task's rows, which have type, key, uid and vector, and says where."""


class _VectorFile(NamedTuple):
    rows: int
    parts: list[Any]
    """What `Save` gave for each."""
    kind: pa.FixedSizeListType


class _VectorFormat(Format):
    results: Annotated[Names, Field(max_length=1)] = Field(default_factory=lambda: ["embed"])
    """The result that has the vectors."""
    column: Text | None = None
    """For a result with several vectors, such as svd."""

    def write(self, export: Export) -> str:
        ((name, result),) = export.results.items()
        column = result.vector_column(self.column)
        place = result.manifest.columns.get_field_index(column) - len(result.manifest.columns)
        saved = export.each(export.vertices, partial(_select, place, self.saver(export)))
        rows, parts = sum(rows for rows, _ in saved), [part for _, part in saved]
        if left_out := export.manifest.statistics.vertices - rows:
            export.notes.append(f"{left_out:,} vertices have no vector in {name}, and are left out.")
        return self.finish(export, _VectorFile(rows, parts, result.manifest.columns.field(column).type))

    @abstractmethod
    def saver(self, export: Export) -> Save: ...

    @abstractmethod
    def finish(self, export: Export, written: _VectorFile) -> str: ...


def _select(place: int, save: Save, part: Part) -> tuple[int, Any]:
    """The result's columns are the last."""
    rows = part.rows
    table = pa.table([pa.repeat(part.type, len(rows)), rows["key"], rows["uid"]], schema=_KEYS)
    table = table.append_column("vector", rows.column(rows.num_columns + place))
    table = table.filter(table["vector"].is_valid())
    return len(table), save(part, table)


class Vectors(_VectorFormat):
    def saver(self, export: Export) -> Save:
        folder = export.folder / "vectors"
        return lambda part, table: (folder / f"part-{part.number:05}.parquet").write(encode_parquet(table))

    def finish(self, export: Export, written: _VectorFile) -> str:
        return f"Read {export.destination}/vectors/*.parquet, which has type, key, uid and vector."


class Npy(_VectorFormat):
    def saver(self, export: Export) -> Save:
        scratch = export.runner.scratch

        def save(_part: Part, table: pa.Table) -> tuple[Extent, Location]:
            numbers = pa.py_buffer(values(whole(table["vector"]).flatten()))
            return save_part(scratch.folder, [numbers]), scratch.put_table(table.select(_KEYS.names))

        return save

    def finish(self, export: Export, written: _VectorFile) -> str:
        item, shape = np.dtype(written.kind.value_type.to_pandas_dtype()), (written.rows, written.kind.list_size)
        np.lib.format.write_array_header_1_0(
            header := io.BytesIO(), {"descr": item.str, "fortran_order": False, "shape": shape}
        )
        numbers = [header.getvalue(), *(part for part, _ in written.parts)]
        join_parts(export.runner, export.folder / "vectors.npy", numbers)
        join_parquet(export.runner, export.folder / "keys.parquet", [keys for _, keys in written.parts], _KEYS)
        return f"numpy.load({(export.destination / 'vectors.npy').uri!r}); keys.parquet beside it names each row."


class Word2Vec(_VectorFormat):
    def saver(self, export: Export) -> Save:
        return _TextWriter(export.runner.folder, typed=len(export.manifest.vertex_types) > 1)

    def finish(self, export: Export, written: _VectorFile) -> str:
        header = f"{written.rows} {written.kind.list_size}\n"
        join_parts(export.runner, export.folder / "vectors.txt", [header, *written.parts])
        if len(export.manifest.vertex_types) > 1:
            export.notes.append("The graph has several types, so each word is TYPE:KEY.")
        return f"gensim.models.KeyedVectors.load_word2vec_format({(export.destination / 'vectors.txt').uri!r})"


@dataclass(frozen=True)
class _TextWriter:
    folder: Location
    typed: bool

    def __call__(self, part: Part, table: pa.Table) -> Extent:
        keys = whole(table["key"])
        words = _escaped(keys)
        if changed := count(pc.not_equal(words, keys)):
            part.changes[f"{part.type}.key", "hold white space or %, which is written as in a URL"] += changed
        if self.typed:
            prefix = _escaped(pa.array([part.type]))[0].as_py().replace(":", "%3A")
            words = concatenated(f"{prefix}:", words)

        def lines(start: int) -> pa.Array:
            numbers = whole(table["vector"].slice(start, _TEXT_ROWS)).cast(pa.list_(pa.string()))
            return concatenated(words.slice(start, _TEXT_ROWS), " ", pc.binary_join(numbers, " "), "\n")

        return save_part(self.folder, map(lines, range(0, len(table), _TEXT_ROWS)))


def _escaped(words: pa.Array) -> pa.Array:
    """Percent-encodes only what a word cannot hold, so `urllib.parse.unquote` gives it back."""
    words = pc.replace_substring(words, "%", "%25")
    while spaces := pc.extract_regex(words, f"(?P<space>{_SPACE})").drop_null().field(0).unique().to_pylist():
        for space in spaces:
            words = pc.replace_substring(words, space, "".join(f"%{byte:02X}" for byte in space.encode()))
    return words
