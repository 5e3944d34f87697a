"""What a search has measured. It is saved after every run, and holds no command, output or error text."""

from typing import Literal

from pydantic import Field

from graphbuilder_ops.store.manifest import Record
from graphbuilder_ops.tuning.space import Knob, Settings, Space
from graphbuilder_ops.tuning.usage import ResourceUsage


class Trial(Record):
    settings: Settings
    seconds: float
    outcome: Literal["finished", "cut short", "crashed", "changed the result"] = "finished"
    overridden: list[str] = Field(default_factory=list)
    """Settings that the job's own code replaced."""

    @property
    def is_finished(self) -> bool:
        return self.outcome == "finished"


class Journal(Record):
    subject: str
    """A digest of the job, its input and its engine."""
    result: str | None = None
    """A digest of what the first run made."""
    usage: ResourceUsage | None = None
    knobs: list[Knob] = Field(default_factory=list)
    ruled_out: list[str] = Field(default_factory=list)
    trials: list[Trial] = Field(default_factory=list)
    """The first has the defaults."""
    reruns: list[Trial] = Field(default_factory=list)
    """Of the defaults and the best trial, in turn."""
    is_confirming: bool = False

    @property
    def overridden(self) -> list[str]:
        return sorted({key for trial in self.trials for key in trial.overridden})

    @property
    def space(self) -> Space:
        left_alone = {*self.ruled_out, *self.overridden}
        return Space(tuple(knob for knob in self.knobs if knob.key not in left_alone))

    @property
    def best(self) -> Trial:
        return min((trial for trial in self.trials if trial.is_finished), key=lambda trial: trial.seconds)

    @property
    def finalist(self) -> Settings:
        return self.space.settings(self.space.point(self.best.settings))

    def costs(self) -> list[float]:
        """Each trial's seconds, with a bad mark for one that did not finish."""
        worst = max(trial.seconds for trial in self.trials)
        marks = {"finished": 1, "cut short": 1.25}
        return [trial.seconds * marks[trial.outcome] if trial.outcome in marks else 2 * worst for trial in self.trials]

    def last_run(self) -> str:
        """A line for whoever is watching."""
        trial = self.reruns[-1] if self.is_confirming else self.trials[-1]
        label = f"rerun {len(self.reruns)}" if self.is_confirming else f"trial {len(self.trials)}"
        settings = " ".join(f"{key}={value}" for key, value in trial.settings.items()) or "defaults"
        return f"{label:<9}{trial.seconds:7.2f} s  " + f"({trial.outcome}) " * (not trial.is_finished) + settings

    def rerun_seconds(self) -> tuple[list[float], list[float]]:
        """Of the defaults, and of the finalist."""
        return [trial.seconds for trial in self.reruns if not trial.settings], [
            trial.seconds for trial in self.reruns if trial.settings
        ]
