"""What the exports for graph neural networks share: features, labels and a split, in arrays that follow the index."""

import io
from collections import defaultdict
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Literal, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field

from graphbuilder_engine.errors import GraphBuilderError, suggest
from graphbuilder_engine.storage import Location
from graphbuilder_ops.exports.base import Export, Format, Part
from graphbuilder_ops.exports.blocks import by_endpoint_types
from graphbuilder_ops.exports.values import as_text, count
from graphbuilder_ops.spec.base import Names, Text
from graphbuilder_ops.spec.splits import SplitShares, usual_split
from graphbuilder_ops.store.manifest import Manifest
from graphbuilder_ops.store.tables import encode_parquet
from graphbuilder_ops.tables.arrays import values, whole
from graphbuilder_ops.tables.blocks import Block
from graphbuilder_ops.tables.features import as_matrix, feature_names, is_label, split_sides

MAX_CLASSES = 100_000
_MASKS = ("train_mask", "val_mask", "test_mask")


class ArrayChunk(NamedTuple):
    rows: int
    files: dict[str, str]
    """The path of each array."""


class Arrays(NamedTuple):
    nodes: dict[str, list[ArrayChunk]]
    edges: dict[tuple[str, str, str], list[ArrayChunk]]
    features: dict[str, list[str]]
    classes: list[str] | None


class LearningFormat(Format):
    features: Names | None = None
    """Numeric properties, vectors and results to make `x` of. By default all of them, but for the label."""
    label: Text | None = None
    """The property to make `y` of. Floats are targets, and anything else is a class."""
    split: SplitShares = Field(default_factory=usual_split)
    """The shares of the vertices for training, validation and testing."""
    seed: Annotated[int, Field(ge=0)] = 0
    """With a vertex's key, it fixes its side of the split, in every snapshot."""
    precision: Literal["auto", "float32", "float64"] = "auto"
    """With `auto`, an array is float32 unless that would change a number beyond 16,777,216."""

    def write_arrays(self, export: Export) -> Arrays:
        schemas = {type: export.vertex_properties(type) for type in export.manifest.vertex_types}
        known = {name for schema in schemas.values() for name in schema.names}
        for name in (name for name in [*(self.features or []), self.label] if name and name not in known):
            raise GraphBuilderError(f"No vertex has the property {name!r}. {suggest(name, sorted(known))}")
        if self.label in (self.features or []):
            raise GraphBuilderError(
                f"{self.label!r} is the label, so it cannot be a feature too. Remove it from `features`."
            )
        features = {type: self._features(type, schema) for type, schema in schemas.items()}
        for type, schema in schemas.items():
            if unused := [name for name in schema.names if name not in (*features[type], self.label)]:
                export.notes.append(
                    f"{type}: {', '.join(unused)} are neither features nor the label, and are left out."
                )
        for type, kind in export.manifest.edge_types.items():
            if kind.properties.names:
                export.notes.append(f"{type}: edges carry only their weight, not {', '.join(kind.properties.names)}.")
        classes = self._classes(export, schemas)
        wide = self._wide_arrays(export, features, classes is None)
        writer = _ArrayWriter(
            export.manifest, export.folder, features, self.label, classes, self.split, self.seed, wide
        )
        arrays = Arrays({type: [] for type in schemas}, defaultdict(list), features, classes)
        for block, chunk in zip(export.vertices, export.each(export.vertices, writer.write_nodes), strict=True):
            arrays.nodes[block.type].append(chunk)
        for relation, chunk in (pair for pairs in export.each(export.edges(), writer.write_edges) for pair in pairs):
            arrays.edges[relation].append(chunk)
        return arrays

    def _wide_arrays(self, export: Export, features: dict[str, list[str]], has_target: bool) -> set[tuple[str, str]]:
        """The (type, array) that are float64."""
        columns = {(type, "x"): names for type, names in features.items() if names}
        for type in features if has_target and self.label else []:
            if self.label in export.vertex_properties(type).names:
                columns[type, "y"] = [self.label or ""]
        columns |= {(type, "weight"): ["weight"] for type in export.manifest.edge_types}
        if self.precision != "auto":
            return set(columns) if self.precision == "float64" else set()
        edges = [block for block in export.edges() if export.manifest.edge_types[block.type].weighted]
        items = [(block, array) for block in export.vertices for array in "xy" if (block.type, array) in columns]
        items += [(block, "weight") for block in edges]
        found = {name for names in export.runner.map(items, partial(_too_big, columns)) for name in names}
        for type, array, name in sorted(found):
            export.notes.append(
                f"{type}.{name} has numbers that float32 would merge, so {array} is float64. To round them, set "
                "`precision` to float32."
            )
        return {(type, array) for type, array, _ in found}

    def _features(self, type: str, schema: pa.Schema) -> list[str]:
        numeric = feature_names(schema)
        if self.features is None:
            return [name for name in numeric if name != self.label]
        for name in (name for name in self.features if name in schema.names and name not in numeric):
            raise GraphBuilderError(
                f"{type}.{name} is no number or vector, so it cannot be a feature. Give it such a type."
            )
        return [name for name in self.features if name in numeric]

    def _classes(self, export: Export, schemas: dict[str, pa.Schema]) -> list[str] | None:
        label = self.label or ""
        types = {type: schema.field(label).type for type, schema in schemas.items() if label in schema.names}
        if any(map(pa.types.is_nested, types.values())):
            raise GraphBuilderError(
                f"The label {label!r} holds several values for a vertex. Choose a property with one."
            )
        if all(map(pa.types.is_floating, types.values())):
            return None
        labelled = [block for block in export.vertices if block.type in types]
        found = export.runner.map(
            labelled, lambda block: block.read([label])[0].drop_null().unique()[: MAX_CLASSES + 1]
        )
        if len(set(types.values())) > 1:
            found = [as_text(distinct) for distinct in found]
        distinct = pa.concat_arrays(found or [pa.array([], pa.string())]).unique().sort()
        classes = as_text(distinct.filter(is_label(distinct))).to_pylist()
        if len(classes) > MAX_CLASSES:
            raise GraphBuilderError(
                f"The label {label!r} has over {MAX_CLASSES:,} classes. For a target, make it a double."
            )
        return classes


@dataclass(frozen=True)
class _ArrayWriter:
    manifest: Manifest
    folder: Location
    features: dict[str, list[str]]
    label: str | None
    classes: list[str] | None
    split: list[float]
    seed: int
    wide: set[tuple[str, str]]

    def write_nodes(self, part: Part) -> ArrayChunk:
        rows, stem = part.rows, f"nodes/{part.number:05}"
        arrays = {"uid": values(rows["uid"])}
        if self.features[part.type]:
            arrays["x"] = np.hstack([self._feature(part, name) for name in self.features[part.type]])
        if self.label in rows.column_names:
            arrays |= self._labels(part)
        index = values(rows["id"]) - self.manifest.vertex_types[part.type].first_id
        keys = pa.table(
            {"type": pa.repeat(part.type, len(rows)), "index": index, "key": rows["key"], "uid": rows["uid"]}
        )
        (self.folder / f"keys/{part.number:05}.parquet").write(encode_parquet(keys))
        return ArrayChunk(len(rows), {name: self._save(f"{stem}-{name}", array) for name, array in arrays.items()})

    def _labels(self, part: Part) -> dict[str, np.ndarray]:
        column = whole(part.rows[self.label])
        if self.classes is None:
            known = np.isfinite(y := self._numbers(part, "y", self.label or "", column)[:, 0])
        else:
            y = values(pc.index_in(as_text(column), pa.array(self.classes, pa.string())).fill_null(-1)).astype(np.int64)
            known = y >= 0
        sides = split_sides(whole(part.rows["key"]), part.type, self.split, self.seed)
        return {"y": y} | {name: known & (sides == side) for side, name in enumerate(_MASKS)}

    def write_edges(self, part: Part) -> list[tuple[tuple[str, str, str], ArrayChunk]]:
        """An undirected edge is written in both directions."""
        rows, chunks = part.rows.select(["src", "dst", "weight"]), list[tuple[tuple[str, str, str], ArrayChunk]]()
        if not self.manifest.edge_types[part.type].directed:
            crossing = rows.filter(pc.not_equal(rows["src"], rows["dst"]))
            rows = pa.concat_tables([rows, crossing.select(["dst", "src", "weight"]).rename_columns(rows.column_names)])
        for src, dst, edges in by_endpoint_types(rows, self.manifest):
            stem, kinds = f"edges/{part.number:05}-{len(chunks)}", self.manifest.vertex_types
            ends = pa.table(
                {"src": values(edges["src"]) - kinds[src].first_id, "dst": values(edges["dst"]) - kinds[dst].first_id}
            )
            (self.folder / f"{stem}.parquet").write(encode_parquet(ends))
            weight = self._save(f"{stem}-weight", self._numbers(part, "weight", "weight", whole(edges["weight"]))[:, 0])
            chunks.append(
                ((src, part.type, dst), ArrayChunk(len(edges), {"ends": f"{stem}.parquet", "weight": weight}))
            )
        return chunks

    def _save(self, stem: str, array: np.ndarray) -> str:
        np.save(buffer := io.BytesIO(), array)
        (self.folder / f"{stem}.npy").write(buffer.getvalue())
        return f"{stem}.npy"

    def _feature(self, part: Part, name: str) -> np.ndarray:
        matrix = self._numbers(part, "x", name, whole(part.rows[name]))
        missing = ~np.isfinite(matrix)
        part.changes[f"{part.type}.{name}", "are missing or not finite, and are 0 in x"] += count(
            pa.array(missing.any(axis=1))
        )
        matrix[missing] = 0
        return matrix

    def _numbers(self, part: Part, array: str, name: str, column: pa.Array) -> np.ndarray:
        matrix = as_matrix(column, np.float64 if (part.type, array) in self.wide else np.float32)
        change = f"are too big for {matrix.dtype}, and are rounded in {array}"
        part.changes[f"{part.type}.{name}", change] += _rounded(column, matrix)
        return matrix


def _too_big(columns: dict[tuple[str, str], list[str]], item: tuple[Block, str]) -> list[tuple[str, str, str]]:
    block, array = item
    rows = block.read(columns[block.type, array])
    own = {name: whole(rows[name]) for name in rows.column_names}
    return [(block.type, array, name) for name, column in own.items() if _rounded(column, as_matrix(column))]


def _rounded(column: pa.Array, matrix: np.ndarray) -> int:
    """How many numbers changed, of those that lie where the matrix's floats skip whole numbers."""
    limit = 2.0 ** (np.finfo(matrix.dtype).nmant + 1)
    held = matrix[values(column.is_valid())].ravel()
    if not (is_big := np.abs(held) >= limit).any():
        return 0
    given = (column.flatten() if pa.types.is_nested(column.type) else column.drop_null()).filter(is_big)
    if pa.types.is_floating(given.type):
        return int(np.count_nonzero(values(given) != held[is_big]))
    exact = pa.decimal256(76, max(getattr(given.type, "scale", 0), 0))
    return count(pc.not_equal(given.cast(exact), pa.array(held[is_big]).cast(exact)))
