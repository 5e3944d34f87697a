"""Tuning a job: a first run that is profiled, the search, and a rematch of its winner with the defaults."""

import math
import statistics
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

import numpy as np
from scipy.stats import ttest_ind

from graphbuilder_engine.errors import GraphBuilderError
from graphbuilder_ops.tuning.journal import Journal, Trial
from graphbuilder_ops.tuning.knobs import adjusted
from graphbuilder_ops.tuning.search import propose
from graphbuilder_ops.tuning.space import Knob, Settings
from graphbuilder_ops.tuning.usage import ResourceUsage

CUT_FACTOR, CUT_GRACE_SECONDS = 1.5, 1.0
LEAST_ROUNDS, MOST_ROUNDS = 3, 6
LEAST_GAIN = 0.03
_SIGNIFICANCE = 0.02  # at each of four looks
_TRIM = 0.2  # from the fifth round on, one disturbed run cannot hide a win


@dataclass
class Measured:
    trial: Trial
    usage: ResourceUsage | None = None
    spark: dict[str, str] = field(default_factory=dict)
    """The settings that Spark says it ran with."""
    result: str | None = None
    """A digest, where the result can be compared."""
    error: str = ""


class TunedJob(Protocol):
    def measure(self, settings: Settings, limit: float) -> Measured:
        """Run once, for at most `limit` seconds."""

    def knobs(self, first: Measured) -> list[Knob]: ...


class TrialBudget(NamedTuple):
    """For the whole search, however often it is resumed."""

    trials: float = math.inf
    seconds: float = math.inf


@dataclass
class Study:
    job: TunedJob
    journal: Journal
    budget: TrialBudget
    seed: int = 0
    vary: Mapping[str, Sequence[str]] = field(default_factory=dict)
    keep: Sequence[str] = ()
    on_run: Callable[[], None] = lambda: None
    """Called once the journal has the run."""

    def search(self, hints: Sequence[Settings] = ()) -> None:
        """`hints` are tried first."""
        journal = self.journal
        if not journal.trials:
            self._first_run()
        while len(journal.trials) < self.budget.trials:
            space, best = journal.space, journal.best.seconds
            limit = CUT_FACTOR * best + CUT_GRACE_SECONDS
            if self._seconds_left() < limit + LEAST_ROUNDS * (journal.trials[0].seconds + best):
                return
            costs = {
                space.point(trial.settings): cost for trial, cost in zip(journal.trials, journal.costs(), strict=True)
            }
            hinted = next((point for point in map(space.point, hints) if point not in costs), None)
            if not (point := hinted or propose(space, costs, self.seed)):
                return
            finalist = journal.finalist
            journal.trials.append(self._measure(space.settings(point), limit).trial)
            if journal.finalist != finalist:
                journal.reruns.clear()
            journal.is_confirming = False
            self.on_run()

    def confirm(self) -> bool:
        """Whether the finalist really beats the defaults. Its trial does not count: it was chosen for its luck, too."""
        journal = self.journal
        while (verdict := self._verdict()) is None:
            is_defaults_turn = len(journal.reruns) % 4 in (0, 3)  # A B B A, so that a drift favours neither
            limit = math.inf if is_defaults_turn else CUT_FACTOR * max(journal.rerun_seconds()[0]) + CUT_GRACE_SECONDS
            journal.reruns.append(self._measure({} if is_defaults_turn else journal.finalist, limit).trial)
            journal.is_confirming = True
            self.on_run()
        return verdict

    def has_tried(self, settings: Settings) -> bool:
        return any(trial.settings == settings for trial in self.journal.trials)

    def _verdict(self) -> bool | None:
        journal = self.journal
        if not journal.finalist or not all(trial.is_finished for trial in journal.reruns):
            return False
        before, after = journal.rerun_seconds()
        if len(before) != len(after) or len(before) < LEAST_ROUNDS:
            return None
        if statistics.median(after) > (1 - LEAST_GAIN) * statistics.median(before):
            return False
        if ttest_ind(np.log(after), np.log(before), alternative="less", trim=_TRIM).pvalue < _SIGNIFICANCE:
            return True
        return None if len(before) < MOST_ROUNDS and self._seconds_left() > before[-1] + after[-1] else False

    def _first_run(self) -> None:
        journal, first = self.journal, self._measure({}, self.budget.seconds)
        if not first.trial.is_finished:
            raise GraphBuilderError("The first run took all the minutes. Allow more, or tune on less input.")
        journal.result, journal.usage = first.result, first.usage
        journal.knobs = adjusted(self.job.knobs(first), first.spark, self.vary, self.keep)
        if first.usage:
            pressed = {None, *first.usage.bottlenecks()}
            journal.ruled_out = [knob.key for knob in journal.knobs if knob.acts_on not in pressed]
        journal.trials.append(first.trial)
        self.on_run()

    def _measure(self, settings: Settings, limit: float) -> Measured:
        measured = self.job.measure(settings, limit)
        if measured.trial.outcome == "crashed" and not settings:
            raise GraphBuilderError(f"The job fails with its own settings, so it cannot be tuned.\n{measured.error}")
        if measured.trial.is_finished and self.journal.result not in (None, measured.result):
            measured.trial.outcome = "changed the result"
        return measured

    def _seconds_left(self) -> float:
        return self.budget.seconds - sum(trial.seconds for trial in [*self.journal.trials, *self.journal.reruns])
