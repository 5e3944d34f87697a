"""A snapshot without some vertices. Its other vertices keep their uids and order, and its edges their partitions."""

from collections import defaultdict
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphbuilder_engine.scratch import Scratch
from graphbuilder_engine.storage import Location
from graphbuilder_ops.jobs.erasing.finding import Subjects
from graphbuilder_ops.spec.model import CutSpec
from graphbuilder_ops.stages.draft import Draft, Uids
from graphbuilder_ops.stages.serialize.stage import serialize
from graphbuilder_ops.store import tables
from graphbuilder_ops.store.graph import Graph
from graphbuilder_ops.store.manifest import DataFile, Manifest
from graphbuilder_ops.tables.arrays import values, with_column
from graphbuilder_ops.tables.blocks import PLACE_BITS, ROW, Block
from graphbuilder_ops.tables.erased import BLANK, blanked
from graphbuilder_ops.tables.runner import Outcome, Output, Runner
from graphbuilder_ops.tables.scans import stored_edges, stored_vertices
from graphbuilder_ops.tables.uids import salt_of


@dataclass(frozen=True)
class SnapshotEraser:
    runner: Runner
    graph: Graph
    subjects: Subjects

    def is_needed(self) -> bool:
        manifest = self.graph.manifest
        if self.subjects.vertices[self.graph.id] or self._described() != manifest:
            return True
        return any(self.runner.map(self._side_files(), partial(_names_any, self.graph.folder, self.subjects)))

    def write(self, folder: Location) -> Manifest:
        old, manifest, side = self.graph.folder, self._described(), self._side_files()
        cleaned = self.runner.map(side, partial(_clean_side_file, old, folder, self.subjects))
        digests = [file for file in manifest.retired if salt_of(file)]
        manifest.rejected = [file for file in cleaned if file and file.path.startswith("rejected/")]
        manifest.retired = digests + [file for file in cleaned if file and file.path.startswith("retired/")]
        rows = [*manifest.vertex_files(), *manifest.placement_files(), *manifest.edge_files()]
        ids = self.subjects.ids(self.graph.id)
        self.runner.map(digests if len(ids) else digests + rows, partial(tables.copy_file, old, folder))
        return manifest.model_copy(update=self._without(ids, folder)) if len(ids) else manifest

    def _side_files(self) -> list[DataFile]:
        """Rejected rows, and the retired keys that format version 1 kept in full."""
        return [*self.graph.manifest.rejected, *(file for file in self.graph.manifest.retired if not salt_of(file))]

    def _described(self) -> Manifest:
        """The manifest, without the keys that its spec, its inputs' names and its notes hold."""
        manifest, keys = self.graph.manifest.model_copy(deep=True), self.subjects.of_type()
        manifest.spec = _without_literals(manifest.spec, keys)
        for settings in manifest.spec.get("refresh", {}).values():
            settings |= without_sources(settings, self.subjects)
        for file in (file for files in manifest.inputs.values() for file in files):
            for key in (key for key in keys if "." in key and f"/{file.uri}".endswith(f"/{key}")):  # a document's
                file.uri = file.uri.removesuffix(key) + BLANK
        for resolved in (found for stage in manifest.stages.values() for found in stage.notes.resolved.values()):
            resolved.examples = [example for example in resolved.examples if example.value not in keys]
        return manifest

    def _without(self, ids: np.ndarray, folder: Location) -> dict[str, Any]:
        """The tables and statistics, as a build that cut the other edges alike would write them."""
        runner, manifest = self.runner, self.graph.manifest
        blocks = runner.map(stored_vertices(self.graph), partial(_other_vertices, runner.scratch, ids))
        vertices, counts = [block for block in blocks if block.rows], defaultdict[str, int](int)
        for block in vertices:
            counts[block.type] += block.rows
        kinds = {}
        for name, kind in manifest.vertex_types.items():
            own = {"count": counts[name], "first_id": kind.first_id - int(np.searchsorted(ids, kind.first_id))}
            kinds[name] = kind.model_copy(update=own | {"files": [], "placement": []})
        edges = runner.map(list(enumerate(stored_edges(self.graph))), partial(_other_edges, runner.scratch, ids))
        draft = Draft(
            vertex_types=kinds,
            edge_types=manifest.edge_types,
            vertices=vertices,
            edges=runner.collect(edges),
            salt=manifest.salt,
            reports=manifest.stages,
        )
        known: list[Block | None] = [block.only(["uid"]) for block in vertices]
        uids = Uids(ledger=self.graph.id, known=known, first_new=[0] * len(known), next_uid=0, retired=[])
        cut = CutSpec.model_validate(
            {"seed": manifest.spec.get("seed"), "partition": {"parts": manifest.partition.parts}}
        )
        written = serialize(runner, cut, draft, uids, folder)
        # Pairs of types stay, even if no edge joins them now, so that a database's tables need not change.
        for name, edge_type in written.edge_types.items():
            edge_type.endpoints = manifest.edge_types[name].endpoints
        return {name: getattr(written, name) for name in ("vertex_types", "edge_types", "statistics", "partition")}


def renumbered(ids: np.ndarray, erased: np.ndarray) -> np.ndarray:
    """Ids stay dense, so each falls by the number of erased ids below it."""
    return ids - np.searchsorted(erased, ids)


def without_sources(settings: dict[str, Any], subjects: Subjects) -> dict[str, Any]:
    """An analysis's settings, whose `sources` are keys."""
    if not isinstance(sources := settings.get("sources"), list):
        return settings
    keys = subjects.of_type(settings.get("source_type"))
    return settings | {"sources": [BLANK if key in keys else key for key in sources]}


def _without_literals(value: Any, keys: list[str]) -> Any:
    """A spec's SQL may name a key, in quotes."""
    if isinstance(value, dict):
        return {name: _without_literals(item, keys) for name, item in value.items()}
    if isinstance(value, list):
        return [_without_literals(item, keys) for item in value]
    for key in keys if isinstance(value, str) and "'" in value else []:
        value = value.replace("'{}'".format(key.replace("'", "''")), f"'{BLANK}'")
    return value


def _other_vertices(scratch: Scratch, erased: np.ndarray, block: Block) -> Block:
    if not np.isin(values(block.read(["id"])["id"]), erased).any():
        return block
    rows = block.read()
    return Block.store(scratch, rows.filter(~np.isin(values(rows["id"]), erased)), block.type)


def _other_edges(scratch: Scratch, erased: np.ndarray, item: tuple[int, Block]) -> Outcome:
    (number, block), output = item, Output(scratch)
    edges = with_column(block.read(), ROW, np.arange(block.rows) + (number << PLACE_BITS))
    edges = edges.filter(~(np.isin(values(edges["src"]), erased) | np.isin(values(edges["dst"]), erased)))
    for end in ("src", "dst"):
        edges = with_column(edges, end, renumbered(values(edges[end]), erased).astype(np.int32))
    output.add(block.type, with_column(edges, "partition", np.full(len(edges), block.shard, np.int32)))
    return output.finish()


def _named_rows(rows: pa.Table, subjects: Subjects) -> np.ndarray:
    if "detail" in rows.column_names:
        return subjects.within(rows["detail"])
    return values(pc.is_in(rows["key"], pa.array(subjects.of_type(rows["type"][0].as_py()), pa.string())))


def _names_any(folder: Location, subjects: Subjects, file: DataFile) -> bool:
    return bool(_named_rows(tables.read_parquet(folder / file.path), subjects).any())


def _clean_side_file(old: Location, new: Location, subjects: Subjects, file: DataFile) -> DataFile | None:
    named = _named_rows(rows := tables.read_parquet(old / file.path), subjects)
    rows = blanked(rows, named) if "detail" in rows.column_names else rows.filter(~named)
    return tables.write_data_file(new, file.path.rpartition("/")[0], rows) if len(rows) else None
