"""A job as plain data, so that a scheduler can run it in its own process or hand it to a Spark driver."""

import signal
import sys
from collections.abc import Callable
from typing import Any, Literal

from pydantic import Field

from graphbuilder_engine.errors import GraphBuilderError, TransientError, is_worth_retrying
from graphbuilder_engine.storage import Location, unique_name
from graphbuilder_ops.spec.load import load_spec
from graphbuilder_ops.spec.model import Origin
from graphbuilder_ops.store.graph import open_graph
from graphbuilder_ops.store.leases import WORK
from graphbuilder_ops.store.manifest import Record

Say = Callable[[str], object]
"""Hears what a job did that its output does not show."""


class Order(Record):
    job: Literal["stage", "export", "refresh", "load", "trial"]
    name: str
    """Of the stage, the format or the refresh job."""
    subject: str
    """The URI of a saved run, or of a snapshot."""
    settings: dict[str, Any] = Field(default_factory=dict)
    """An export's `out` and `options`, a load's settings, a refresh job's `spec` and `origin`, or a trial's."""

    def carry_out(self, engine: Any, say: Say = print) -> str:
        """Give the URI of the outcome. Each job is imported on use, as a task needs only one."""
        if self.job == "stage":
            from graphbuilder_ops.jobs.building.build import run_stage

            return run_stage(self.subject, self.name, engine)
        if self.job == "trial":
            from graphbuilder_ops.jobs.building.sample import build_trial

            return build_trial(self.subject, engine, **self.settings)
        graph = open_graph(self.subject)
        if self.job == "export":
            from graphbuilder_ops.jobs.handoff.export import export_once

            exported = export_once(graph, self.name, self.settings["out"], self.settings["options"], engine)
            if not exported.is_new:
                say("This export was there already.")
            return exported.folder
        if self.job == "load":
            from graphbuilder_ops.jobs.handoff.load import load

            loaded = load(graph, engine=engine, **self.settings)
            since = " and ".join(map(str, loaded.since))
            for line in (
                f"Applied the changes since snapshot {since}." if since else "Wrote every row.",
                *loaded.notes,
            ):
                say(line)
            return loaded.graph.uri
        from graphbuilder_ops.jobs.results.analyse import run_refresh

        spec = load_spec(self.settings["spec"]).coming_from(Origin(**self.settings["origin"]))
        return run_refresh(spec, self.name, graph, engine)

    def delegate(self, root: Location, run_driver: Callable[[str], object], say: Say = print) -> str:
        """Have another process `serve` this order. They talk through the graph's store, which is all they share."""
        folder = root / WORK / f"run-{unique_name()}"
        self.leave(folder)
        try:
            try:
                run_driver(folder.uri)
            except Exception:
                if not self.is_answered(folder):
                    raise
            return self.answer(folder, say)
        finally:
            folder.delete()

    def leave(self, folder: Location) -> None:
        (folder / "order.json").write(self.model_dump_json().encode())

    @staticmethod
    def is_answered(folder: Location) -> bool:
        return (folder / "reply.json").exists()

    @staticmethod
    def answer(folder: Location, say: Say = print) -> str:
        reply = _Reply.model_validate_json((folder / "reply.json").read())
        for line in reply.said:
            say(line)
        if reply.error is not None:
            raise (TransientError if reply.is_transient else GraphBuilderError)(reply.error)
        return reply.uri


class _Reply(Record):
    uri: str = ""
    error: str | None = None
    is_transient: bool = False
    said: list[str] = Field(default_factory=list)


def serve(uri: str, engine: str = "spark") -> None:
    """The main function of a Spark driver, or of a trial."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    order = Order.model_validate_json((Location(uri) / "order.json").read())
    reply = _Reply()
    try:
        reply.uri = order.carry_out(engine, reply.said.append)
    except (GraphBuilderError, OSError) as error:
        reply.error, reply.is_transient = str(error), is_worth_retrying(error)
    (Location(uri) / "reply.json").write(reply.model_dump_json().encode())
    sys.exit(reply.error)
