"""The erase job. It writes new folders for the snapshots and results that name the vertices, and commits them in one
log entry. Only then does it remove the old folders and the caches, and mend the exports.

Killed before the commit, it has changed no snapshot. Killed after it, the same command finishes the rest.
"""

import contextlib
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from graphbuilder_engine.base import in_threads
from graphbuilder_engine.errors import GraphBuilderError, suggest
from graphbuilder_engine.storage import Location, unique_name
from graphbuilder_ops.jobs.erasing.exports import Fate, clean_exports, stored_exports
from graphbuilder_ops.jobs.erasing.finding import find_subjects, other_mentions
from graphbuilder_ops.jobs.erasing.results import ResultEraser
from graphbuilder_ops.jobs.erasing.snapshots import SnapshotEraser
from graphbuilder_ops.jobs.handoff.records import noted_copies
from graphbuilder_ops.jobs.lifecycle import open_job
from graphbuilder_ops.store.commit import is_named_as_ours, keep_only
from graphbuilder_ops.store.erasures import Erasure, Rewrite, erasures
from graphbuilder_ops.store.graph import Graph, GraphLike, is_pinned, open_graph
from graphbuilder_ops.store.holdings import load_records
from graphbuilder_ops.store.leases import WORK, leases
from graphbuilder_ops.store.log import Log, is_unique_name
from graphbuilder_ops.store.manifest import Manifest, ResultManifest
from graphbuilder_ops.store.results import Result
from graphbuilder_ops.tables.erased import ErasedKeys, hex_digests
from graphbuilder_ops.tables.runner import Runner
from graphbuilder_ops.tables.uids import new_salt

_STORED = ("snapshots", "results")
_HOLDS_NO_ROWS = re.compile(r"lease-.*|watched|(run|order|reply)\.json")  # in the work folder


@dataclass
class Erased:
    """What an erasure did or, after a dry run, would do."""

    vertices: dict[int, int]
    """For each snapshot that is written again, how many vertices it loses."""
    results: list[str]
    exports: dict[str, Fate]
    out_of_reach: list[str] = field(default_factory=list)
    """The copies that are left for the user to deal with."""


def erase(
    graph: GraphLike,
    keys: str | Iterable[str],
    type: str | None = None,
    engine: Any = "embedded",
    *,
    dry_run: bool = False,
    missing_ok: bool = False,
) -> Erased:
    """Erase vertices and their edges from all that the graph's folder holds, and keep them out of later builds.

    A key that the graph has never had is refused, unless `missing_ok`.
    """
    wanted = list(dict.fromkeys(map(str, [keys] if isinstance(keys, str | int) else keys)))
    if not wanted or "" in wanted:
        raise GraphBuilderError("A key is empty or missing. Give the key of each vertex to erase.")
    root = open_graph(graph).root
    if not isinstance(graph, Graph) and is_pinned(graph):
        raise GraphBuilderError(f"An erasure is from every snapshot. Name just {root}.")
    with open_job(open_graph(root.uri), engine) as job, job.step("erase"), job.workspace() as runner:
        while True:
            attempt = _Attempt(runner, Log(root), wanted, type, missing_ok)
            if erased := attempt.preview() if dry_run else attempt.carry_out():
                return erased


class _Attempt:
    """An erasure of the graph as one log entry has it."""

    def __init__(self, runner: Runner, log: Log, keys: list[str], type: str | None, missing_ok: bool) -> None:
        self.runner, self.log, self.root = runner, log, log.root
        entries, self.earlier = log.entries(), erasures(log.root)
        self.head = entries[-1]
        kept = [entry for entry in entries if entry.committed and not log.collected(entry.number)]
        self.snapshots = [Graph.at(log, entry.newest) for entry in kept if entry.kind == "snapshot"]
        self.snapshots.sort(key=lambda graph: (graph.id != self.head.latest.id, -graph.id))
        types = {name for graph in self.snapshots for name in graph.manifest.vertex_types}
        if type is not None and type not in types:
            raise GraphBuilderError(f"The graph has no vertex type {type!r}. {suggest(type, sorted(types))}")
        self.subjects = find_subjects(runner, self.snapshots, keys, type, ErasedKeys.of(self.earlier), missing_ok)
        snapshots = (SnapshotEraser(runner, graph, self.subjects) for graph in self.snapshots)
        self.snapshot_erasers = [eraser for eraser in snapshots if eraser.is_needed()]
        results = [ResultEraser(runner, Result.at(log, entry.result), self.subjects) for entry in kept if entry.result]
        needed = [eraser for eraser in results if eraser.is_needed()]
        # A report draws on results and on other snapshots, and may show a vertex by any of its properties.
        is_news = needed or self.snapshot_erasers or self._new_digests()
        self.result_erasers = needed + [
            eraser for eraser in results if is_news and eraser.result.page and eraser not in needed
        ]

    @cached_property
    def _salt(self) -> str:
        return self.earlier[0].salt if self.earlier else new_salt()

    def _new_digests(self) -> dict[str, list[str]]:
        known = {(type, one) for erasure in self.earlier for type, some in erasure.digests.items() for one in some}
        digests = {type: hex_digests(sorted(keys), self._salt) for type, keys in self.subjects.keys.items()}
        new = {type: sorted(one for one in some if (type, one) not in known) for type, some in digests.items()}
        return {type: some for type, some in new.items() if some}

    def preview(self) -> Erased:
        ids = {
            *(eraser.graph.id for eraser in self.snapshot_erasers),
            *(eraser.result.id for eraser in self.result_erasers),
        }
        exports = list(stored_exports(self.root, self._other_folders()))
        fates = {export.folder.uri: export.fate(self.root, ids) for export in exports}
        unlisted = [
            f"Files in {export.folder} that no export's record lists" for export in exports if export.unlisted()
        ]
        return Erased(
            {
                eraser.graph.id: len(self.subjects.vertices[eraser.graph.id])
                for eraser in reversed(self.snapshot_erasers)
            },
            [f"{eraser.result.manifest.name} of snapshot {eraser.result.snapshot}" for eraser in self.result_erasers],
            {uri: fate for uri, fate in fates.items() if fate},
            [*dict.fromkeys(self._out_of_reach()), *unlisted],
        )

    def carry_out(self) -> Erased | None:
        """None if another job committed first."""
        erased = self.preview()
        # A job that began one of these began before our commit, so it cannot commit it afterwards.
        parents = [self.root / "snapshots", *(child for child, _ in (self.root / "results").children())]
        folders = [folder for parent in parents for folder in _attempts(parent)]
        paths = {eraser.graph.id: f"snapshots/{unique_name()}" for eraser in self.snapshot_erasers}
        for result in (eraser.result for eraser in self.result_erasers):
            paths[result.id] = f"results/{result.manifest.name}/{unique_name()}"
        try:
            manifests = self._write(paths)
        except BaseException:
            self._discard(paths)
            raise
        if not self.log.replace(self.head, {id: (path, manifests[id]) for id, path in paths.items()}):
            self._discard(paths)
            return None
        erased.out_of_reach += self._remove_old(folders)
        self._clear_caches()
        exports = list(stored_exports(self.root, self._other_folders()))
        keys = ErasedKeys.of(erasures(self.root))
        erased.exports = clean_exports(self.runner, self.root, exports, self.subjects, keys)
        self._report_again()
        return erased

    def _write(self, paths: dict[int, str]) -> dict[int, Manifest | ResultManifest]:
        """The erasure's record goes before the commit too, so that each later build keeps the keys out."""
        manifests, rewrites = dict[int, Manifest | ResultManifest](), {}
        for snapshot in self.snapshot_erasers:
            graph, folder = snapshot.graph, self.root / paths[snapshot.graph.id]
            manifests[graph.id] = manifest = snapshot.write(folder)
            keep_only(folder, manifest.files())
            rewrites[folder.name] = rewrite = Rewrite(old_folder=graph.folder.name)
            for vertex in self.subjects.vertices[graph.id]:
                rewrite.removed.setdefault(vertex.type, []).append(vertex.uid)
        for eraser in self.result_erasers:
            result, folder = eraser.result, self.root / paths[eraser.result.id]
            manifests[result.id] = described = eraser.write(folder)
            keep_only(folder, described.all_files())
            rewrites[folder.name] = Rewrite(old_folder=result.folder.name, changed=eraser.changed)
        if (digests := self._new_digests()) or rewrites:
            Erasure(after=self.head.number, salt=self._salt, digests=digests, rewrites=rewrites).save(self.root)
        return manifests

    def _discard(self, paths: dict[int, str]) -> None:
        for path in paths.values():
            (self.root / path).delete()

    def _remove_old(self, folders: list[Location]) -> Iterator[str]:
        """All that no kept snapshot or result is in: replaced, collected, and left by killed jobs."""
        committed = (own.committed for own in self.log.entries())
        current = {self.root / ref.path for ref in committed if ref and not self.log.collected(ref.id)}
        for folder in (folder for folder in folders if folder not in current):
            with contextlib.suppress(FileNotFoundError):
                files = folder.files()
                ours = {file for file in files if is_named_as_ours(file.uri.removeprefix(f"{folder}/"))}
                if len(ours) == len(files):
                    folder.delete()
                    continue
                in_threads(ours, Location.delete)
                yield from (f"{file}, which GraphBuilder did not write" for file in files if file not in ours)

    def _clear_caches(self) -> None:
        for child, _ in (self.root / WORK).children():
            parts = [own for own, _ in child.children()] if child.name.startswith("run-") else [child]
            for part in parts:
                if not _HOLDS_NO_ROWS.fullmatch(part.name) and part != self.runner.folder:
                    part.delete()

    def _report_again(self) -> None:
        from graphbuilder_ops.jobs.results.analyse import analyse

        graph = open_graph(self.root.uri)
        for name, result in graph.results().items():
            if result.page and not result.manifest.code_version:
                settings = {own: value for own, value in result.manifest.settings.items() if own != "inputs"}
                analyse(graph, result.manifest.job, settings | {"name": name}, self.runner.engine)

    def _other_folders(self) -> list[Location]:
        return [
            child for child, info in self.root.children() if not info.is_file and child.name not in (*_STORED, WORK)
        ]

    def _out_of_reach(self) -> Iterator[str]:
        manifests = [graph.manifest for graph in self.snapshots]
        for name, source in (item for manifest in manifests for item in manifest.spec.get("sources", {}).items()):
            paths = source.get("path") if isinstance(source, dict) else source
            yield f"The source {name}" + (
                f", in {', '.join([paths] if isinstance(paths, str) else paths)}" if paths else ""
            )
        inputs = {file.uri for manifest in manifests for files in manifest.inputs.values() for file in files}
        for uri in noted_copies(self.root):
            if not uri.startswith(f"{self.root}/") and (not Location(uri).is_local or Location(uri).exists()):
                yield f"The export in {uri}"
        for entry in (entry for manifest in manifests for entry in manifest.spec.get("export", []) if entry.get("out")):
            yield f"The spec's {entry['to']} exports in {entry['out']}"
        for record in load_records(self.root).values():
            if "/SNAPSHOT/" in record.target:
                yield f"The Neptune database that loads {record.target}, until it has the next snapshot's delta"
            else:
                yield f"The database {record.target}, until its next load"
        mentions = Counter[str]()
        for graph in self.snapshots:
            mentions |= other_mentions(self.runner, graph, self.subjects)
        for name, count in mentions.items():
            yield f"{count:,} value(s) of the property {name}, on vertices or edges that stay"
        for child, info in self.root.children():
            if info.is_file and child.uri not in inputs:
                yield f"{child}, which GraphBuilder did not write as part of the graph"
        if sum(not lease.has_lapsed for lease in leases(self.root)) > 1:
            yield "The working files of a job that is running, or was just killed. Erase again once it has ended"
        if not self.root.is_local:
            yield "Older versions of the graph's files, if the bucket keeps versions"


def _attempts(folder: Location) -> list[Location]:
    return [child for child, info in folder.children() if is_unique_name(child.name) and not info.is_file]
