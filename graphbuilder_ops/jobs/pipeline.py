"""Running the stages of a run, reusing those that are finished, and publishing the snapshot."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, TypeVar

from graphbuilder_engine.base import Engine
from graphbuilder_engine.errors import GraphBuilderError
from graphbuilder_engine.storage import Location, unique_name
from graphbuilder_engine.version import code_version
from graphbuilder_ops.jobs import work
from graphbuilder_ops.jobs.gates import require_gates
from graphbuilder_ops.jobs.run import Run
from graphbuilder_ops.spec.model import STAGES
from graphbuilder_ops.stages.compress import compress
from graphbuilder_ops.stages.draft import ALWAYS, Context, Draft, Scratch
from graphbuilder_ops.stages.extract.stage import WINDOW_HOLDS, extract
from graphbuilder_ops.stages.partition.stage import partition
from graphbuilder_ops.stages.partition.sticky import keep_cut
from graphbuilder_ops.stages.serialize import serialize
from graphbuilder_ops.stages.tabulate import tabulate
from graphbuilder_ops.stages.transform import transform
from graphbuilder_ops.stages.uids import assign_uids
from graphbuilder_ops.store.graph import Graph
from graphbuilder_ops.store.leases import WORK, lease
from graphbuilder_ops.store.log import Entry, Log, SnapshotRef
from graphbuilder_ops.store.manifest import Manifest, StageReport
from graphbuilder_ops.store.tables import NOT_SHARED, are_whole, write_snapshot

Result = TypeVar("Result")
_STEPS = {"tabulate": tabulate, "transform": transform, "compress": compress}
_RESTARTS = 8


class Published(NamedTuple):
    graph: Graph
    is_new: bool
    """False if the latest snapshot already had this graph."""
    is_latest: bool = True


@dataclass
class Pipeline:
    run: Run
    engine: Engine
    on_stage: Callable[[str], None] = lambda stage: None

    @property
    def log(self) -> Log:
        return Log(self.run.root)

    def advance(self, stage: str) -> None:
        """Finish a stage before `serialize`, and any earlier one that is missing."""
        head = self.log.head()
        if not (head and (self._gives(head.latest) or self._is_backfilled(head))):
            self._restarting(partial(self._draft, stage))

    def publish(self) -> Published:
        return self._restarting(self._publish)

    def _restarting(self, action: Callable[[], Result]) -> Result:
        """A run that publishes tidies its work away, also from under a twin that was reusing it."""
        with lease(self.run.root):
            for _ in range(_RESTARTS):
                try:
                    return action()
                except FileNotFoundError as error:
                    if f"/{WORK}/" not in str(error):
                        raise
                    failure = error
        raise GraphBuilderError(f"{failure}. {NOT_SHARED}")

    def _draft(self, stage: str) -> Draft:
        if draft := work.finished(self.run, stage):
            for report in draft.reports.values():
                report.reused = report.notes.get("run") != self.run.id
            return draft
        earlier = None if stage == "extract" else self._draft(STAGES[STAGES.index(stage) - 1])
        return work.attempt(self.run, stage, partial(self._run_stage, stage, earlier))

    def _run_stage(self, stage: str, earlier: Draft | None, folder: Location) -> Draft:
        self.on_stage(stage)
        started, context = time.perf_counter(), self._context(folder)
        if earlier is None:
            draft = self._extract(context)
        else:
            context.report.rows_in, earlier.stock = earlier.rows, None
            draft = self._partition(context, earlier) if stage == "partition" else _STEPS[stage](context, earlier)
        if stage == "compress":
            draft.uids = assign_uids(context, draft, self._ledger(self.log.head()))
        context.report.rows_out, context.report.seconds = draft.rows, time.perf_counter() - started
        context.report.dropped = +context.report.dropped
        context.report.notes["run"] = self.run.id
        draft.rejects += context.rejects
        draft.reports[stage] = context.report
        return draft

    def _extract(self, context: Context) -> Draft:
        run = self.run
        earlier = work.latest_stock(run) if run.spec.incremental.extract else None
        draft = extract(context, run.inputs, run.sample, earlier)
        assert draft.stock
        draft.stock.settings = run.extraction_settings
        return draft

    def _partition(self, context: Context, draft: Draft) -> Draft:
        head = self.log.head()
        parent = Graph.at(self.log, head.latest) if head and self.run.spec.incremental.partition else None
        return (parent and _is_whole(parent) and keep_cut(context, draft, parent)) or partition(context, draft)

    def _context(self, folder: Location) -> Context:
        scratch = Scratch(folder, self.run.spec.tasks.size)
        return Context(self.engine, scratch, spec=self.run.spec, as_of=self.run.as_of_micros)

    def _ledger(self, head: Entry | None) -> Graph | None:
        return Graph.at(self.log, head.newest) if head else None

    def _gives(self, snapshot: SnapshotRef) -> bool:
        """Whether this run would build that snapshot again."""
        graph = Graph.at(self.log, snapshot)
        since, until = graph.manifest.stages["extract"].notes.get(WINDOW_HOLDS, (-ALWAYS, ALWAYS))
        same = graph.manifest.build_digest == self.run.build_digest and since <= self.run.as_of_micros < until
        return same and _is_whole(graph)

    def _is_backfilled(self, head: Entry) -> bool:
        """Whether an earlier attempt at this date committed, and died before it could say so."""
        return head.newest.as_of == self.run.as_of and self._gives(head.newest)

    def _confirmed(self, head: Entry) -> bool:
        """Record that the latest snapshot holds at this run's date too. False if another commit came first."""
        is_later = self.run.dated and self.run.as_of > head.latest.as_of
        return not is_later or bool(self.log.confirm(head, self.run.as_of, unique_name()))

    def _publish(self) -> Published:
        """Each turn tries for the next entry of the log. The loser of a race goes again, on the winner's ledger."""
        draft = None
        while True:
            head = self.log.head()
            if head and self._gives(head.latest):
                if not self._confirmed(head):
                    continue
                work.tidy(self.run)
                return Published(Graph.at(self.log, head.latest), is_new=False)
            if head and self._is_backfilled(head):
                work.tidy(self.run)
                return Published(Graph.at(self.log, head.newest), is_new=False, is_latest=False)
            draft = draft or self._draft("partition")
            replaced = Graph.at(self.log, head.latest) if head and head.latest.as_of <= self.run.as_of else None
            require_gates(self.run, draft, replaced.manifest if replaced else None)
            path, ledger = f"snapshots/{unique_name()}", self._ledger(head)
            folder = self.run.root / path
            manifest = self._serialize(draft, ledger, folder)
            # From here on nothing is deleted unless it is known not to be committed.
            if head and replaced and _content(replaced.manifest) == _content(manifest) and _is_whole(replaced):
                folder.delete()  # the files were written again, or have no version, but give the same graph
                if self._confirmed(head):
                    work.tidy(self.run)
                    return Published(replaced, is_new=False)
            elif entry := self.log.publish(head, path, manifest):
                work.tidy(self.run)
                return Published(
                    Graph(self.run.root, entry.number, folder, manifest), True, entry.latest == entry.newest
                )
            else:
                folder.delete()

    def _serialize(self, draft: Draft, ledger: Graph | None, folder: Location) -> Manifest:
        self.on_stage("serialize")
        started, run = time.perf_counter(), self.run
        context = self._context(work.stage_folder(run, "serialize") / unique_name())

        def write() -> Manifest:
            uids = draft.uids
            if uids is None or uids.ledger != (ledger.id if ledger else 0):
                uids = assign_uids(context, draft, ledger)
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
                stages=draft.reports,
                **serialize(context, draft, uids, folder)._asdict(),
            )

        manifest = write_snapshot(folder, write)
        report = StageReport(rows_in=draft.rows, rows_out=draft.rows, seconds=time.perf_counter() - started)
        manifest.stages = draft.reports | {"serialize": report}
        return manifest


def _content(manifest: Manifest) -> list[object]:
    settings = [manifest.name, manifest.spec_digest, manifest.spec.get("partition"), manifest.spec.get("seed")]
    return [settings, sorted((file.path.rpartition("/")[0], file.sha256) for file in manifest.files())]


def _is_whole(graph: Graph) -> bool:
    return are_whole(graph.folder, graph.manifest.files())
