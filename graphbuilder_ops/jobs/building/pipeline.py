"""Running the stages of a run, reusing those that are finished, and publishing the snapshot."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

from graphbuilder_engine.errors import GraphBuilderError
from graphbuilder_engine.scratch import Scratch
from graphbuilder_engine.storage import Location, unique_name
from graphbuilder_engine.version import code_version
from graphbuilder_ops.jobs.building import stage_cache
from graphbuilder_ops.jobs.building.gates import require_gates
from graphbuilder_ops.jobs.building.run import Run
from graphbuilder_ops.jobs.lifecycle import Job
from graphbuilder_ops.sources.accounts import ALWAYS
from graphbuilder_ops.spec.model import STAGES
from graphbuilder_ops.stages.compress.stage import compress
from graphbuilder_ops.stages.compress.uids import assign_uids
from graphbuilder_ops.stages.draft import Draft
from graphbuilder_ops.stages.extract.stage import extract
from graphbuilder_ops.stages.partition.stage import partition
from graphbuilder_ops.stages.partition.sticky import keep_cut
from graphbuilder_ops.stages.serialize.stage import serialize
from graphbuilder_ops.stages.tabulate import tabulate
from graphbuilder_ops.stages.transform.stage import transform
from graphbuilder_ops.store.commit import NOT_SHARED, Committed, commit_snapshot
from graphbuilder_ops.store.graph import Graph
from graphbuilder_ops.store.leases import WORK
from graphbuilder_ops.store.log import Entry, Log, SnapshotRef
from graphbuilder_ops.store.manifest import Manifest, StageReport
from graphbuilder_ops.store.tables import are_whole
from graphbuilder_ops.tables.runner import Context

Result = TypeVar("Result")
_STEPS = {"tabulate": tabulate, "transform": transform, "compress": compress}
_RESTARTS = 8


@dataclass
class Pipeline:
    run: Run
    job: Job

    @property
    def log(self) -> Log:
        return Log(self.run.root)

    def advance(self, stage: str) -> None:
        """Finish a stage before `serialize`, and any earlier one that is missing."""
        if not self._existing(self.log.head()):
            self._restarting(partial(self._draft, stage))

    def publish(self) -> Committed:
        holds_at = self.run.as_of if self.run.dated else None
        committed = self._restarting(partial(commit_snapshot, self.run.root, self._attempt, holds_at))
        stage_cache.tidy(self.run)
        return committed

    def _restarting(self, action: Callable[[], Result]) -> Result:
        """Retry if a concurrent build deleted the cached stage that this one was reading."""
        for _ in range(_RESTARTS):
            try:
                return action()
            except FileNotFoundError as error:
                if f"/{WORK}/" not in str(error):
                    raise
                failure = error
        raise GraphBuilderError(f"{failure}. {NOT_SHARED}")

    def _draft(self, stage: str) -> Draft:
        if draft := stage_cache.finished(self.run, stage):
            for report in draft.reports.values():
                report.reused = report.notes.run != self.run.id
            return draft
        earlier = None if stage == "extract" else self._draft(STAGES[STAGES.index(stage) - 1])
        with self.job.step(stage):
            return stage_cache.attempt(self.run, stage, partial(self._run_stage, stage, earlier))

    def _run_stage(self, stage: str, earlier: Draft | None, folder: Location) -> Draft:
        started, context = time.perf_counter(), self._context(folder)
        if earlier is None:
            draft = self._extract(context)
        else:
            context.report.rows_in, earlier.cache = earlier.rows, None
            draft = self._partition(context, earlier) if stage == "partition" else _STEPS[stage](context, earlier)
        if stage == "compress":
            draft.uids = assign_uids(context, draft, self._ledger(self.log.head()))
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
        return draft

    def _partition(self, context: Context, draft: Draft) -> Draft:
        head = self.log.head()
        parent = Graph.at(self.log, head.latest) if head and self.run.spec.incremental.partition else None
        return (parent and _is_whole(parent) and keep_cut(context, draft, parent)) or partition(
            context, context.spec, draft
        )

    def _context(self, folder: Location) -> Context:
        scratch = Scratch(folder, self.run.spec.tasks.size)
        return Context(self.job.engine, scratch, spec=self.run.spec, as_of=self.run.as_of_micros)

    def _ledger(self, head: Entry | None) -> Graph | None:
        return Graph.at(self.log, head.newest) if head else None

    def _gives(self, snapshot: SnapshotRef) -> bool:
        """Whether this run would build that snapshot again."""
        graph = Graph.at(self.log, snapshot)
        since, until = graph.manifest.stages["extract"].notes.window_holds or (-ALWAYS, ALWAYS)
        same = graph.manifest.build_digest == self.run.build_digest and since <= self.run.as_of_micros < until
        return same and _is_whole(graph)

    def _existing(self, head: Entry | None) -> Graph | None:
        """The snapshot that this run would only build again. An earlier attempt at a backfill may have committed."""
        candidates = [head.latest, *[head.newest] * (head.newest.as_of == self.run.as_of)] if head else []
        return next((Graph.at(self.log, snapshot) for snapshot in candidates if self._gives(snapshot)), None)

    def _attempt(self, head: Entry | None, folder: Location) -> Manifest | Graph:
        if existing := self._existing(head):
            return existing
        draft = self._draft("partition")
        replaced = Graph.at(self.log, head.latest) if head and not head.latest.outlasts(self.run.as_of) else None
        require_gates(self.run, draft, replaced.manifest if replaced else None)
        with self.job.step("serialize"):
            manifest = self._serialize(draft, self._ledger(head), folder)
        # Input files that were written again, or that have no version, may still give the same graph.
        return (
            replaced
            if replaced and _content(replaced.manifest) == _content(manifest) and _is_whole(replaced)
            else manifest
        )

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


def _content(manifest: Manifest) -> list[object]:
    settings = [manifest.name, manifest.spec_digest, manifest.spec.get("partition"), manifest.spec.get("seed")]
    counts = [(stage.dropped, stage.rejected, stage.notes.unmatched_rows) for stage in manifest.stages.values()]
    return [settings, counts, sorted((file.path.rpartition("/")[0], file.sha256) for file in manifest.files())]


def _is_whole(graph: Graph) -> bool:
    return are_whole(graph.folder, graph.manifest.files())
