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
from graphbuilder_ops.jobs.run import WORK, Run
from graphbuilder_ops.spec.model import STAGES
from graphbuilder_ops.stages.compress import compress
from graphbuilder_ops.stages.draft import Context, Draft, Scratch
from graphbuilder_ops.stages.extract.stage import extract
from graphbuilder_ops.stages.partition.stage import partition
from graphbuilder_ops.stages.serialize import serialize
from graphbuilder_ops.stages.tabulate import tabulate
from graphbuilder_ops.stages.transform import transform
from graphbuilder_ops.stages.uids import assign_uids
from graphbuilder_ops.store.graph import Graph
from graphbuilder_ops.store.log import Entry, Log
from graphbuilder_ops.store.manifest import Manifest, StageReport

Result = TypeVar("Result")
_STEPS = {"tabulate": tabulate, "transform": transform, "compress": compress, "partition": partition}
_RESTARTS = 8
_NOT_SHARED = "On a cluster, `out` must be on S3 or on a disk that the driver and all workers share."


class Published(NamedTuple):
    graph: Graph
    is_new: bool
    """False if the latest snapshot already had this spec, input and code."""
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
        if not (head and (self._is_published(head) or self._is_backfilled(head))):
            self._restarting(partial(self._draft, stage))

    def publish(self) -> Published:
        return self._restarting(self._publish)

    def _restarting(self, action: Callable[[], Result]) -> Result:
        """A run that publishes tidies its work away, also from under a twin that was reusing it."""
        for _ in range(_RESTARTS):
            try:
                return action()
            except FileNotFoundError as error:
                if f"/{WORK}/" not in str(error):
                    raise
                failure = error
        raise GraphBuilderError(f"{failure}. {_NOT_SHARED}")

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
            draft = extract(context, self.run.inputs, self.run.sample)
        else:
            context.report.rows_in = earlier.rows
            draft = _STEPS[stage](context, earlier)
        if stage == "compress":
            draft.uids = assign_uids(context, draft, self._ledger(self.log.head()))
        context.report.rows_out, context.report.seconds = draft.rows, time.perf_counter() - started
        context.report.dropped = +context.report.dropped
        context.report.notes |= {"run": self.run.id, "key": self.run.key(stage)}
        draft.rejects += context.rejects
        draft.reports[stage] = context.report
        return draft

    def _context(self, folder: Location) -> Context:
        return Context(self.engine, Scratch(folder, self.run.spec.tasks.size), spec=self.run.spec)

    def _ledger(self, head: Entry | None) -> Graph | None:
        return Graph.at(self.log, head.newest) if head else None

    def _is_published(self, head: Entry | None) -> bool:
        return head is not None and self.log.manifest(head.latest).build_digest == self.run.key("serialize")

    def _is_backfilled(self, head: Entry) -> bool:
        """Whether an earlier attempt at this date committed, and died before it could say so."""
        same_date = head.newest.as_of == self.run.as_of
        return same_date and self.log.manifest(head.newest).build_digest == self.run.key("serialize")

    def _publish(self) -> Published:
        """Each turn tries for the next entry of the log. The loser of a race goes again, on the winner's ledger."""
        draft = None
        while True:
            head = self.log.head()
            if head and self._is_published(head):
                later = self.run.as_of > head.latest.as_of
                if self.run.dated and later and not self.log.confirm(head, self.run.as_of, unique_name()):
                    continue
                work.tidy(self.run, None)
                return Published(Graph.at(self.log, head.latest), is_new=False)
            if head and self._is_backfilled(head):
                work.tidy(self.run, None)
                return Published(Graph.at(self.log, head.newest), is_new=False, is_latest=False)
            draft = draft or self._draft("partition")
            replaced = self.log.manifest(head.latest) if head and head.latest.as_of <= self.run.as_of else None
            require_gates(self.run, draft, replaced)
            path, ledger = f"snapshots/{unique_name()}", self._ledger(head)
            manifest = self._serialize(draft, ledger, self.run.root / path)
            # From here on nothing is deleted unless the commit is known to have failed.
            if entry := self.log.publish(head, path, manifest):
                work.tidy(self.run, ledger.manifest.stages["extract"].notes.get("key") if ledger else None)
                return Published(
                    Graph(self.run.root, entry.number, self.run.root / path, manifest),
                    True,
                    entry.latest == entry.newest,
                )
            (self.run.root / path).delete()

    def _serialize(self, draft: Draft, ledger: Graph | None, folder: Location) -> Manifest:
        self.on_stage("serialize")
        started, run = time.perf_counter(), self.run
        context, uids = self._context(work.stage_folder(run, "serialize") / unique_name()), draft.uids
        try:
            if uids is None or uids.ledger != (ledger.id if ledger else 0):
                uids = assign_uids(context, draft, ledger)
            written = serialize(context, draft, uids, folder)
            manifest = Manifest(
                name=run.spec.name,
                code_version=code_version(),
                as_of=run.as_of,
                spec=run.spec.as_json(),
                spec_digest=run.spec_digest(),
                build_digest=run.key("serialize"),
                inputs=run.inputs,
                salt=draft.salt,
                next_uid=uids.next_uid,
                stages=draft.reports,
                **written._asdict(),
            )
            listed = {folder / file.path for file in manifest.files()}
            present = set(folder.files())
            if missing := listed - present:
                raise GraphBuilderError(f"{min(missing)} was written, but is not there. {_NOT_SHARED}")
            for leftover in present - listed:  # of retried tasks
                leftover.delete()
        except BaseException:
            folder.delete()
            raise
        report = StageReport(rows_in=draft.rows, rows_out=draft.rows, seconds=time.perf_counter() - started)
        manifest.stages = draft.reports | {"serialize": report}
        return manifest
