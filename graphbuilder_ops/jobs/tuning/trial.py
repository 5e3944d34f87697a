"""A build as a trial of tuning: in a process of its own, into a graph of its own that is then deleted."""

import os
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple

from graphbuilder_engine.errors import GraphBuilderError
from graphbuilder_engine.storage import Location, unique_name
from graphbuilder_ops.jobs.building.run import Run
from graphbuilder_ops.jobs.building.sample import TrialFacts
from graphbuilder_ops.jobs.orders import Order, serve
from graphbuilder_ops.spec.tasks import quantity
from graphbuilder_ops.tuning.profile import with_settings
from graphbuilder_ops.tuning.space import Knob, Settings

if TYPE_CHECKING:
    from graphbuilder_ops.tuning.study import Measured

_ENGINE = "GRAPHBUILDER_TRIAL_ENGINE"  # not an argument, as a Spark Connect address may hold a token
_WARM_UP_ROWS = 1000


class Submitter(NamedTuple):
    """How a scheduler starts a Spark driver."""

    kind: str
    command: Callable[[Mapping[str, str], str], Sequence[str]]
    """Given Spark's settings and the URI of an order."""


@dataclass
class BuildJob:
    run: Run
    engine: str | Submitter
    kind: str
    scratch: Location
    sample: int | None = None
    is_warm: bool = False

    def measure(self, settings: Settings, limit: float) -> "Measured":
        if not self.is_warm and is_on_this_machine(self.kind):  # or the kernels' compiling would count
            replace(self, engine="embedded", sample=_WARM_UP_ROWS)._build({}, limit)
        self.is_warm = True
        return self._build(settings, limit)

    def knobs(self, first: "Measured") -> list[Knob]:
        from graphbuilder_ops.tuning.knobs import GROWS_WITH_INPUT, embedded_knobs, spark_build_knobs

        if self.engine == "embedded":
            knobs = embedded_knobs()
        else:
            owns_master = self.engine == "spark" and self.kind.startswith("local")
            knobs = spark_build_knobs(first.spark, starts_spark=bool(first.spark), owns_master=owns_master)
        capped = GROWS_WITH_INPUT if self.sample else ()
        return [knob.at_most(quantity(knob.default) or 0) if knob.key in capped else knob for knob in knobs]

    def _build(self, settings: Settings, limit: float) -> "Measured":
        from graphbuilder_ops.tuning.process import run_trial
        from graphbuilder_ops.tuning.submit import require_client_mode

        root = self.scratch / unique_name()
        run = replace(self.run, root=root, spec=with_settings(self.run.spec, settings), id=unique_name())
        variables = {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))}
        if isinstance(self.engine, str):
            variables[_ENGINE] = self.engine

        def command(logging: Mapping[str, str]) -> Sequence[str]:
            order = Order(job="trial", name="", subject=run.save(), settings={"rows": self.sample, "spark": logging})
            order.leave(root)
            if isinstance(self.engine, str):
                return [sys.executable, "-m", __name__, root.uri]
            require_client_mode(words := self.engine.command({**run.spec.tasks.spark, **logging}, root.uri))
            return words

        try:
            measured = run_trial(command, settings, limit, variables)
            if measured.trial.outcome != "cut short" and Order.is_answered(root):
                self._add_facts(measured, root)
            elif measured.trial.is_finished:
                measured.trial.outcome, measured.error = "crashed", f"The trial left no answer in {root}."
            return measured
        finally:
            root.delete()

    def _add_facts(self, measured: "Measured", root: Location) -> None:
        try:
            facts = TrialFacts.model_validate_json(Location(Order.answer(root)).read())
        except GraphBuilderError as error:
            measured.error = str(error)
            return
        spec = self.run.spec
        is_window_moving = spec.window and not self.run.dated
        if not is_window_moving and all(source.is_versioned for source in spec.used_sources().values()):
            measured.result = facts.digest
        is_seen = facts.shuffle or measured.spark  # of a Spark Connect server's work, nothing is
        measured.usage = measured.usage.model_copy(update=facts.shuffle) if measured.usage and is_seen else None


def is_on_this_machine(kind: str) -> bool:
    return kind.startswith(("embedded", "local"))


if __name__ == "__main__":
    serve(sys.argv[1], os.environ[_ENGINE])
