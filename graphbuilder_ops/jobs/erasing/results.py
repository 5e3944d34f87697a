"""A result without some vertices: their rows, and their keys in other vertices' values and in its summary."""

import hashlib
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphbuilder_engine.storage import Location
from graphbuilder_ops.jobs.erasing.finding import Subjects, holds_text
from graphbuilder_ops.jobs.erasing.snapshots import renumbered, without_sources
from graphbuilder_ops.registry import ANALYSES
from graphbuilder_ops.store import tables
from graphbuilder_ops.store.manifest import DataFile, ResultManifest
from graphbuilder_ops.store.results import KEYS, PAGE, Result
from graphbuilder_ops.tables.arrays import values, whole, with_column
from graphbuilder_ops.tables.erased import BLANK
from graphbuilder_ops.tables.runner import Runner

_OF_CLASSES = {"train", "predict", "propagate"}  # their texts are classes, even where one looks like a key
_TYPES = "types"
_NOTICE = (
    b"<!doctype html><meta charset=utf-8><title>Erased</title>"
    b"<p>This report was removed by <code>graphbuilder erase</code>. <code>graphbuilder report</code> writes a new one."
)


@dataclass(frozen=True)
class _Columns:
    """What tasks need to find the erased vertices in a result's files."""

    folder: Location
    uids: np.ndarray
    subjects: Subjects
    texts: list[str]
    """The columns that may hold keys."""
    type: str | None
    """That of those keys, if the summary gives it."""

    def survey(self, file: DataFile) -> tuple[list[int], list[int]]:
        """The ids of the erased vertices, and the uids of the others that name one."""
        rows = tables.read_parquet(self.folder / file.path, [*KEYS.names, *self.texts])
        is_erased = np.isin(values(rows["uid"]), self.uids)
        return rows["id"].filter(is_erased).to_pylist(), rows["uid"].filter(
            self._cleaned(rows)[1] & ~is_erased
        ).to_pylist()

    def write(self, folder: Location, ids: np.ndarray, file: DataFile) -> DataFile | None:
        rows = self._cleaned(tables.read_parquet(self.folder / file.path))[0]
        rows = rows.filter(~np.isin(values(rows["uid"]), self.uids))
        rows = with_column(rows, "id", renumbered(values(rows["id"]), ids))
        return tables.write_data_file(folder, file.path.rpartition("/")[0], rows) if len(rows) else None

    def _cleaned(self, rows: pa.Table) -> tuple[pa.Table, np.ndarray]:
        """The rows, and which have changed. Lists that run beside a list of keys lose the same places."""
        changed = np.zeros(len(rows), bool)
        for name in (name for name in self.texts if name != _TYPES):
            if not pa.types.is_list((column := whole(rows[name])).type):
                changed |= (named := self._are_erased(column, None))
                rows = with_column(rows, name, pc.if_else(pa.array(named), None, column))
                continue
            lists = {own.name: whole(rows[own.name]) for own in rows.schema if pa.types.is_list(own.type)}
            beside = {
                own: other for own, other in lists.items() if other.value_lengths().equals(column.value_lengths())
            }
            named = self._are_erased(column.flatten(), beside[_TYPES].flatten() if _TYPES in beside else None)
            changed[values(pc.list_parent_indices(column))[named]] = True
            for own, other in beside.items() if named.any() else []:
                rows = with_column(rows, own, _without_items(other, named))
        return rows, changed

    def _are_erased(self, keys: pa.Array, types: pa.Array | None) -> np.ndarray:
        if types is None:
            return values(pc.is_in(keys, pa.array(self.subjects.of_type(self.type), pa.string())))
        found = np.zeros(len(keys), bool)
        for type in types.drop_null().unique().to_pylist():
            wanted = pa.array(self.subjects.of_type(type), pa.string())
            found |= values(pc.is_in(keys, wanted)) & values(pc.is_in(types, pa.array([type])))
        return found


def _without_items(lists: pa.Array, dropped: np.ndarray) -> pa.Array:
    lengths = np.bincount(values(pc.list_parent_indices(lists))[~dropped], minlength=len(lists))
    offsets = pa.array(np.r_[0, lengths.cumsum()], pa.int32())
    return pa.ListArray.from_arrays(offsets, lists.flatten().filter(~dropped), lists.type, mask=lists.is_null())


@dataclass
class ResultEraser:
    runner: Runner
    result: Result
    subjects: Subjects

    @cached_property
    def _columns(self) -> _Columns:
        manifest, own = self.result.manifest, self.subjects.vertices.get(self.result.snapshot)
        uids = sorted(self.subjects.uids if own is None else [vertex.uid for vertex in own])  # gc removed its snapshot
        texts = [column.name for column in manifest.columns if holds_text(column.type)]
        texts = [] if manifest.job in _OF_CLASSES else texts
        return _Columns(
            self.result.folder, np.array(uids, np.int64), self.subjects, texts, manifest.summary.get("column_type")
        )

    @cached_property
    def _surveyed(self) -> tuple[np.ndarray, list[int]]:
        found = [] if self.result.page else self.runner.map(self.result.manifest.files, self._columns.survey)
        return np.array(list(chain(*(ids for ids, _ in found))), np.int64), list(chain(*(uids for _, uids in found)))

    @property
    def changed(self) -> list[int]:
        """The uids of the vertices that stay, with other values."""
        return self._surveyed[1]

    def is_needed(self) -> bool:
        return bool(len(self._surveyed[0]) or self.changed) or self._described() != self.result.manifest

    def write(self, folder: Location) -> ResultManifest:
        """No code is known to give it, so the next refresh computes it anew."""
        manifest = self._described().model_copy(update={"code_version": ""})
        if self.result.page:
            (folder / PAGE).write(_NOTICE, durable=True)
            manifest.files = [
                DataFile(path=PAGE, rows=0, bytes=len(_NOTICE), sha256=hashlib.sha256(_NOTICE).hexdigest())
            ]
            return manifest
        written = self.runner.map(manifest.files, partial(self._columns.write, folder, self._surveyed[0]))
        manifest.files = list(filter(None, written))
        if manifest.settings.get("neighbours"):  # such a model has a row for each vertex
            manifest.model = []
        self.runner.map(manifest.model, partial(tables.copy_file, self.result.folder, folder))
        return manifest

    def _described(self) -> ResultManifest:
        manifest = self.result.manifest
        sides = {manifest.summary.get(side) for side in ("row_type", "column_type")}
        is_about_others = manifest.job in _OF_CLASSES or not any(map(self.subjects.of_type, sides))
        texts = set() if is_about_others else self.subjects.texts()
        summary = _Summary(self.subjects, texts, set() if manifest.job in ANALYSES.own else texts, self._surveyed[0])
        own = {
            "summary": summary.cleaned(manifest.summary),
            "settings": without_sources(manifest.settings, self.subjects),
        }
        return manifest.model_copy(update=own)


@dataclass(frozen=True)
class _Summary:
    """A summary has any shape. It loses each list item that is an erased vertex, or a record about one."""

    subjects: Subjects
    texts: set[str]
    anywhere: set[str]
    """The texts that also go as a field's name or value. In our own summaries those are settings, even if a word."""
    ids: np.ndarray

    def cleaned(self, value: Any) -> Any:
        if isinstance(value, list):
            return [self.cleaned(item) for item in value if not self._is_erased(item)]
        if not isinstance(value, dict):
            return BLANK if isinstance(value, str) and value in self.anywhere else value
        record = {name: item for name, item in value.items() if name not in self.anywhere}
        if "key" in record and isinstance(record.get("id"), int):
            record["id"] = int(renumbered(record["id"], self.ids))
        if {"type", "key"} <= record.keys() and not self._is_erased(record):  # another type's vertex may share the key
            return record
        for name in list(record):
            items = record[name]
            if isinstance(items, list) and all(isinstance(item, str) for item in items):
                kept = [not self._is_erased(item) for item in items]
                for own, other in record.items():
                    if isinstance(other, list) and len(other) == len(kept):
                        record[own] = [item for item, stays in zip(other, kept, strict=True) if stays]
        return {name: self.cleaned(item) for name, item in record.items()}

    def _is_erased(self, item: Any) -> bool:
        if isinstance(item, dict) and {"type", "key"} <= item.keys():
            return item["key"] in self.subjects.of_type(item["type"])
        if isinstance(item, dict):
            return any(isinstance(own, str) and own in self.texts for own in item.values())
        return isinstance(item, str) and item in self.texts
