"""Running the stages of a run, reusing those that are finished, and publishing the snapshot."""

import contextlib
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeVar

from graphbuilder_engine.errors import GraphBuilderError
from graphbuilder_engine.scratch import Scratch
from graphbuilder_engine.storage import DamagedFileError, Location, unique_name
from graphbuilder_engine.version import code_version
from graphbuilder_ops.jobs.building import stage_cache
from graphbuilder_ops.jobs.building.gates import require_gates, require_gates_again, require_some_new_row
from graphbuilder_ops.jobs.building.run import Run
from graphbuilder_ops.jobs.building.sameness import has_same_edges, may_be_same
from graphbuilder_ops.jobs.lifecycle import Job
from graphbuilder_ops.sources.accounts import ALWAYS
from graphbuilder_ops.sources.tables.managed import is_managed
from graphbuilder_ops.spec.model import STAGES
from graphbuilder_ops.stages.compress.growth import lineage_of, set_aside_inherited
from graphbuilder_ops.stages.compress.stage import compress, with_ids
from graphbuilder_ops.stages.compress.uids import assign_uids
from graphbuilder_ops.stages.draft import Draft, Lineage
from graphbuilder_ops.stages.erased import keep_out
from graphbuilder_ops.stages.extract.stage import extract
from graphbuilder_ops.stages.partition.stage import partition
from graphbuilder_ops.stages.partition.sticky import keep_cut
from graphbuilder_ops.stages.serialize.stage import serialize
from graphbuilder_ops.stages.tabulate import tabulate
from graphbuilder_ops.stages.transform.stage import transform
from graphbuilder_ops.store.commit import NOT_SHARED, Committed, commit_snapshot
from graphbuilder_ops.store.erasures import erasures
from graphbuilder_ops.store.graph import Graph
from graphbuilder_ops.store.log import CollectedError, Entry, Log, SnapshotRef
from graphbuilder_ops.store.manifest import Manifest, StageReport
from graphbuilder_ops.store.tables import are_whole
from graphbuilder_ops.tables.blocks import total_rows
from graphbuilder_ops.tables.runner import Context

Result = TypeVar("Result")
_STEPS = {"tabulate": tabulate, "transform": transform}
_RESTARTS = 8


@dataclass
class Pipeline:
    run: Run
    job: Job
    _made_from: Lineage | None = None
    _erasures: list[str] | None = None

    @property
    def log(self) -> Log:
        return Log(self.run.root)

    def advance(self, stage: str) -> None:
        """Finish a stage before `serialize`, and any earlier one that is missing."""

        def attempt() -> None:
            self._heed_erasures()
            while not self._existing(self.log.head(), _looks_whole):
                self._draft(stage)
                if not self._heed_erasures():
                    break

        self._restarting(attempt)

    def publish(self) -> Committed:
        holds_at = self.run.as_of if self.run.dated else None
        committed = self._restarting(partial(commit_snapshot, self.run.root, self._attempt, holds_at))
        if self._made_from:
            self._made_from.snapshot = committed.graph.folder.uri
        stage_cache.tidy(self.run, self._made_from)
        return committed

    def _heed_erasures(self) -> bool:
        """List the erasures, which the stages' keys follow, and say whether that is news.

        Stages that an erasure has overtaken may hold its key, so they are removed.
        """
        before, self.run = self.run, replace(self.run)  # a copy lists them anew
        known, self._erasures = self._erasures, self.run.erasures
        if known not in (None, self._erasures):
            stage_cache.remove_stages(before, STAGES)
        return known != self._erasures

    def _restarting(self, action: Callable[[], Result]) -> Result:
        """Retry if a cached file is damaged, or a concurrent build deleted it. Its stage then runs again."""
        for _ in range(_RESTARTS):
            try:
                return action()
            except FileNotFoundError as error:
                if not stage_cache.is_cached(self.run.root, str(error.filename)):
                    raise
                failure = f"{error.filename} is missing. {NOT_SHARED}"
            except DamagedFileError as error:
                if not stage_cache.is_cached(self.run.root, error.file.uri):
                    raise
                error.file.delete()
                failure = str(error)
        raise GraphBuilderError(failure)

    @contextlib.contextmanager
    def _if_whole(self) -> Iterator[None]:
        """Around what a build can do without, if the snapshot that it needs is damaged."""
        try:
            yield
        except CollectedError:
            pass
        except DamagedFileError as error:
            if stage_cache.is_cached(self.run.root, error.file.uri):
                raise

    def _open(self, snapshot: SnapshotRef) -> Graph | None:
        with self._if_whole():
            return Graph.at(self.log, snapshot)
        return None

    def _is_whole(self, graph: Graph) -> bool:
        return not self.job.damaged(graph.folder, graph.manifest.files())

    def _draft(self, stage: str) -> Draft:
        stages = STAGES[: STAGES.index(stage) + 1]
        done, draft = stage_cache.last_finished(self.run, stages)
        for report in draft.reports.values() if draft else ():
            report.reused = report.notes.run != self.run.id
        for name in stages[done:]:
            with self.job.step(name):
                draft = stage_cache.attempt(self.run, name, partial(self._run_stage, name, draft))
        assert draft
        return draft

    def _run_stage(self, stage: str, earlier: Draft | None, folder: Location) -> Draft:
        started, context = time.perf_counter(), self._context(folder)
        if earlier is None:
            draft = self._extract(context)
        else:
            context.report.rows_in, earlier.cache = earlier.rows, None
            draft = {**_STEPS, "compress": self._compress, "partition": self._partition}[stage](context, earlier)
        context.report.rows_out, context.report.seconds = draft.rows, time.perf_counter() - started
        context.report.dropped = +context.report.dropped
        context.report.notes.run = self.run.id
        draft.rejects += context.rejects
        draft.reports[stage] = context.report
        return draft

    def _extract(self, context: Context) -> Draft:
        run = self.run
        earlier = stage_cache.latest_cache(run) if run.spec.incremental.extract else None
        draft = extract(context, run.inputs, run.sample, earlier)
        assert draft.cache
        draft.cache.settings = run.extraction_settings
        return keep_out(context, draft, erasures(run.root))

    def _compress(self, context: Context, draft: Draft) -> Draft:
        head, draft.lineage = self.log.head(), lineage_of(draft)
        if head and draft.lineage and draft.extends and self.run.spec.incremental.partition:
            before = stage_cache.lineage(self.run.root, draft.extends)
            with self._if_whole():
                if before and (parent := Graph.at(self.log, head.latest)).folder.uri == before.snapshot:
                    set_aside_inherited(context, draft, parent, before)
        draft = compress(context, draft)
        with self._if_whole():  # `serialize` tries again, and has other means
            draft.uids = assign_uids(context, draft, self._ledger(head))
        return draft

    def _partition(self, context: Context, draft: Draft) -> Draft:
        head = self.log.head()
        parent = self._open(head.latest) if head and draft.uids and self.run.spec.incremental.partition else None
        if growth := draft.growth:
            if parent and parent.folder.uri == growth.folder and self._is_whole(parent):
                if kept := keep_cut(context, draft, parent):
                    return kept
                parent = None
            draft.edges, draft.growth = with_ids(context, draft, growth.edges) + draft.edges, None
        with self._if_whole():
            if parent and _looks_whole(parent) and (kept := keep_cut(context, draft, parent)):
                return kept
        return partition(context, context.spec, draft)

    def _context(self, folder: Location) -> Context:
        scratch = Scratch(folder, self.run.spec.tasks.size)
        return Context(self.job.engine, scratch, spec=self.run.dated_spec, as_of=self.run.as_of_micros)

    def _ledger(self, head: Entry | None) -> Graph | None:
        return Graph.at(self.log, head.newest) if head else None

    def _gives(self, graph: Graph) -> bool:
        """Whether this run would build that snapshot again."""
        since, until = graph.manifest.stages["extract"].notes.window_holds or (-ALWAYS, ALWAYS)
        return graph.manifest.build_digest == self.run.build_digest and since <= self.run.as_of_micros < until

    def _existing(self, head: Entry | None, is_whole: Callable[[Graph], bool]) -> Graph | None:
        """The snapshot that this run would only build again. An earlier attempt at a backfill may have committed."""
        candidates = [head.latest, *[head.newest] * (head.newest.as_of == self.run.as_of)] if head else []
        graphs = filter(None, map(self._open, candidates))
        return next((graph for graph in graphs if self._gives(graph) and is_whole(graph)), None)

    def _attempt(self, head: Entry | None, folder: Location) -> Manifest | Graph:
        self._heed_erasures()  # a later one takes this attempt's log entry, and so starts another
        self._made_from = None
        if existing := self._existing(head, self._is_whole):
            require_gates_again(self.run.spec.gates, existing.manifest)
            return existing
        draft = self._draft("partition")
        if draft.growth and self.job.damaged(Location(draft.growth.folder), draft.growth.files):
            stage_cache.remove(stage_cache.stage_folder(self.run, "partition"))
            draft = self._draft("partition")
        self._made_from = draft.lineage
        replaced = self._open(head.latest) if head and not head.latest.outlasts(self.run.as_of) else None
        require_gates(self.run, draft, replaced.manifest if replaced else None)
        with self.job.step("serialize"):
            manifest = self._recomputed(draft, head, folder) or self._serialize(draft, self._ledger(head), folder)
        require_some_new_row(draft, manifest, replaced.manifest if replaced else None)
        if replaced:
            manifest.stages["extract"].notes.lost_files = len(_plain_files(replaced.manifest) - _plain_files(manifest))
        # Input files that were written again, or that have no version, may still give the same graph.
        if replaced and may_be_same(replaced.manifest, manifest) and self._is_whole(replaced):
            context = self._context(stage_cache.stage_folder(self.run, "serialize"))
            if has_same_edges(context, replaced, manifest, folder):
                return replaced
        return manifest

    def _recomputed(self, draft: Draft, head: Entry | None, folder: Location) -> Manifest | None:
        """If the ledger is damaged, and this run has its vertices, the ledger before it gives the same uids again."""
        if head is None or (draft.uids and draft.uids.ledger == head.newest.id and not head.newest.repairs):
            return None
        lost = self.log.entry(head.newest.repairs).newest if head.newest.repairs else head.newest
        known = self.log.remaining_manifest(lost)
        if not isinstance(known, Manifest) or known.statistics.vertices != total_rows(draft.vertices):
            return None
        with self._if_whole():
            if self.job.damaged(self.run.root / lost.path, known.ledger_files()):
                manifest = self._serialize(
                    draft, self._ledger(self.log.entry(lost.id - 1) if lost.id > 1 else None), folder
                )
                if _uids(manifest) == _uids(known):
                    return manifest
        return None

    def _serialize(self, draft: Draft, ledger: Graph | None, folder: Location) -> Manifest:
        started, run, uids = time.perf_counter(), self.run, draft.uids
        context = self._context(stage_cache.stage_folder(run, "serialize") / unique_name())
        if uids is None or uids.ledger != (ledger.id if ledger else 0):
            uids = assign_uids(context, draft, ledger)
        written = serialize(context, run.spec, draft, uids, folder)
        report = StageReport(rows_in=draft.rows, rows_out=draft.rows, seconds=time.perf_counter() - started)
        return Manifest(
            name=run.spec.name,
            code_version=code_version(),
            as_of=run.as_of,
            spec=run.spec.as_json(),
            spec_digest=run.spec_digest(),
            build_digest=run.build_digest,
            inputs=run.inputs,
            salt=draft.salt,
            next_uid=uids.next_uid,
            stages=draft.reports | {"serialize": report},
            **written._asdict(),
        )


def _plain_files(manifest: Manifest) -> set[str]:
    """The URI of an Iceberg table or of a graph changes with each version."""
    return {file.uri for files in manifest.inputs.values() for file in files if not is_managed(file)}


def _uids(manifest: Manifest) -> list[object]:
    return [manifest.next_uid, [file.sha256 for file in manifest.vertex_files()]]


def _looks_whole(graph: Graph) -> bool:
    return are_whole(graph.folder, graph.manifest.files())
