"""The exports in a graph's folder, after an erasure. Each step can be repeated, so a killed erasure can be finished."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import chain, product
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from graphbuilder_engine.errors import GraphBuilderError
from graphbuilder_engine.storage import Location
from graphbuilder_ops.exports.csv_text import write_csv
from graphbuilder_ops.exports.neptune import label_of
from graphbuilder_ops.jobs.erasing.finding import Subjects
from graphbuilder_ops.jobs.handoff.export import write_again
from graphbuilder_ops.jobs.handoff.records import EXPORTS, RECORD, ExportRecord, is_staging
from graphbuilder_ops.jobs.handoff.staging import JOURNAL, in_place, remove_export, replace_record, sorted_files
from graphbuilder_ops.registry import EXPORT_FORMATS
from graphbuilder_ops.store.holdings import Holding
from graphbuilder_ops.tables.arrays import holds, values
from graphbuilder_ops.tables.erased import BLANK, ErasedKeys
from graphbuilder_ops.tables.runner import Runner

Fate = Literal["written again", "filtered", "removed"]
_BLOCK_BYTES = 64 << 20  # the longest row


@dataclass(frozen=True)
class StoredExport:
    folder: Location
    record: ExportRecord | None
    """None if it was never finished, or its record is damaged."""

    def fate(self, root: Location, rewritten: set[int]) -> Fate | None:
        """None if it stays as it is. `rewritten` are the ids that the log is still to replace."""
        record = self.record
        if record is None:
            return "removed" if is_staging(self.folder) or (self.folder / JOURNAL).exists() else None
        if record.since is not None:
            return "removed"
        if "request.json" in record.files:  # Neptune may still need it, and its snapshot may be gone
            return "filtered"
        if not (held := (holding := record.held(root)).open(root)):
            return "removed"
        is_current = Holding.of(held.graph, held.results) == holding
        if is_current and rewritten.isdisjoint([holding.snapshot, *holding.results.values()]):
            return None
        return "written again" if (record.to or self.folder.name) in EXPORT_FORMATS else "removed"

    def unlisted(self) -> set[str]:
        """The files in it that no record lists. They may be anyone's, so they stay."""
        return set() if is_staging(self.folder) else sorted_files(self.folder)[1]


def stored_exports(root: Location, folders: list[Location]) -> Iterator[StoredExport]:
    """This graph's, at any depth of these folders."""
    for folder in folders:
        names = {child.name: info.is_file for child, info in folder.children()}
        record = ExportRecord.read(folder) if RECORD in names else None
        is_in_place = folder.parent.parent == root / EXPORTS and folder.name in EXPORT_FORMATS
        if record.is_from(root) if record else is_in_place or is_staging(folder) or JOURNAL in names:
            yield StoredExport(folder, record)
        if not is_staging(folder):
            inner = [folder / name for name, is_file in names.items() if not is_file]
            yield from stored_exports(root, list(filter(is_staging, inner)) if record else inner)


def clean_exports(
    runner: Runner, root: Location, exports: list[StoredExport], subjects: Subjects, keys: ErasedKeys
) -> dict[str, Fate]:
    fates, neptune = dict[str, Fate](), {}
    for export in exports:
        folder, record, fate = export.folder, export.record, export.fate(root, set())
        if record and fate == "written again":
            try:
                write_again(root, folder, record, runner.engine)
            except GraphBuilderError:  # such as for a format that is not installed here
                fate = "removed"
        if fate == "removed" and (is_staging(folder) or not remove_export(folder)):
            folder.delete()
        if record and fate == "filtered":
            neptune[folder] = record
        elif fate:
            fates[folder.uri] = fate
    return fates | {folder.uri: "filtered" for folder in _filter_neptune(runner, root, neptune, subjects, keys)}


def _filter_neptune(
    runner: Runner, root: Location, exports: dict[Location, ExportRecord], subjects: Subjects, keys: ErasedKeys
) -> list[Location]:
    """Gives those that changed. Records keep their holdings, so the next delta still deletes the vertices.

    Edges name only uids, which the vertices' rows give. So those rows go last, in case this is killed.
    """
    vertex_files = [file for folder, record in exports.items() for file in _data_files("vertices", folder, record)]
    by_key, filters, changed = set(chain(*runner.map(vertex_files, partial(_erased_uids, keys)))), {}, set()
    for folder, record in exports.items():
        held = record.held(root).open(root)
        uids = by_key | {str(uid) for own in (held.unseen.removed.values() if held else []) for uid in own}
        naming = list(map(str, held.unseen.changed)) if held else None
        filters[folder] = _NeptuneFilter(sorted(uids), subjects.of_type(), list(record.results), naming)
    for section, (folder, record) in product(("edges", "vertices"), exports.items()):
        with in_place(folder) as place:
            if any(runner.map(_data_files(section, place, record), filters[folder].apply)):
                changed.add(folder)
    for folder in changed:
        size = sum((folder / path).info().size or 0 for path in exports[folder].files)
        replace_record(folder, exports[folder].model_copy(update={"size": size}))
    return sorted(changed)


def _data_files(section: str, folder: Location, record: ExportRecord) -> list[Location]:
    return [file for path in record.files if path.startswith(f"data/{section}-") and (file := folder / path).exists()]


def _read(file: Location) -> pa.Table:
    """Every value as its text, with null apart from the empty string."""
    with file.open() as stream:
        header = stream.read(1 << 20).partition(b"\n")[0].decode().split(",")  # its names hold no comma
        stream.seek(0)
        texts = dict.fromkeys(header, pa.string())
        return pyarrow.csv.read_csv(
            stream,
            pyarrow.csv.ReadOptions(use_threads=False, block_size=_BLOCK_BYTES),
            pyarrow.csv.ParseOptions(newlines_in_values=True),
            pyarrow.csv.ConvertOptions(
                column_types=texts, null_values=[""], strings_can_be_null=True, quoted_strings_can_be_null=False
            ),
        )


def _erased_uids(keys: ErasedKeys, file: Location) -> list[str]:
    """A file of vertices has one type, and starts with the id, the labels, the uid and the key."""
    if not len(rows := _read(file)):
        return []
    label = rows[1][0].as_py().partition(";")[0]
    types = {type for by_type in keys.digests.values() for type in by_type if label_of(type) == label}
    found = np.any([keys.among(rows[3], type) for type in {"", *types}], axis=0)
    return rows[0].filter(found).to_pylist()


@dataclass(frozen=True)
class _NeptuneFilter:
    uids: list[str]
    keys: list[str]
    results: list[str]
    changed: list[str] | None
    """The uids whose results name an erased vertex. None if that is no longer known."""

    def apply(self, file: Location) -> bool:
        """Says whether the file changed."""
        before, is_edges = _read(file), file.name.startswith("edges-")
        wanted = pa.array(self.uids, pa.string())
        gone = np.any([values(pc.is_in(before[end], wanted)) for end in ((1, 2) if is_edges else (0,))], axis=0)
        rows = before.filter(~gone)
        for index, name in enumerate([] if is_edges else rows.column_names):
            if any(re.match(rf"{re.escape(result)}(_.*)?:String", name) for result in self.results):
                rows = rows.set_column(index, name, self._blanked(rows[0], rows[index]))
        if is_changed := not rows.equals(before):
            write_csv(file, rows.columns, rows.column_names)
        return is_changed

    def _blanked(self, uids: pa.ChunkedArray, column: pa.ChunkedArray) -> pa.ChunkedArray:
        """A list travels as JSON."""
        cleaned = pc.if_else(pc.is_in(column, pa.array(self.keys)), BLANK, column)
        for key in self.keys:
            cleaned = pc.replace_substring(cleaned, json.dumps(key, ensure_ascii=False), json.dumps(BLANK))
        if self.changed is None:
            return cleaned
        return pc.if_else(pa.array(holds(pc.is_in(uids, pa.array(self.changed, pa.string())))), cleaned, column)
