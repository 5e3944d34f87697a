"""A study with its files: the journal that it resumes from, and the profile and the plot that it leaves."""

import math
import re
import statistics
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date

import numpy as np
from pydantic import ValidationError

from graphbuilder_engine.storage import Location
from graphbuilder_ops.spec.scheduling import MOST_TRIALS, TuningBudget
from graphbuilder_ops.tuning.journal import Journal
from graphbuilder_ops.tuning.model import cross_validated_error, importance
from graphbuilder_ops.tuning.plot import plot
from graphbuilder_ops.tuning.profile import ProfileEntry, read_profile, replace_file, set_entry
from graphbuilder_ops.tuning.space import Settings
from graphbuilder_ops.tuning.study import Study, TrialBudget, TunedJob

DEFAULT_TRIALS = 30


@dataclass(frozen=True)
class Tuned:
    settings: Settings
    """Empty if nothing really beat the defaults."""
    seconds: float
    """Of the best trial's settings. Both times are medians of the runs that compared the two."""
    default_seconds: float
    importance: dict[str, float]
    model_error: float | None
    journal: Journal
    profile: str | None
    """Its URI, if it has settings for this engine: these, or those of an earlier search that this one did not try."""
    plot: str

    def summary(self) -> str:
        journal = self.journal
        before, after = journal.rerun_seconds()
        compared = (
            f"{self.seconds:.2f} s against {self.default_seconds:.2f} s, over {len(after)} and {len(before)} runs"
        )
        if self.settings:
            lines = [f"Tuned: {self.default_seconds / self.seconds:.2f}x as fast as the defaults ({compared})."]
            lines += [f"  {key}={value}" for key, value in self.settings.items()]
        elif journal.reruns:
            lines = [f"The defaults stay: the best trial did not clearly win when run again ({compared})."]
        else:
            lines = [f"The defaults stay: no trial beat their {self.default_seconds:.2f} s."]
        outcomes = Counter(trial.outcome for trial in journal.trials)
        facts = {
            "trials": ", ".join(f"{count} {outcome}" for outcome, count in outcomes.items()),
            "first run": journal.usage and journal.usage.summary(),
            "ruled out": ", ".join(journal.ruled_out),
            "set in code": ", ".join(journal.overridden),
            "matters": ", ".join(f"{key} {share:.0%}" for key, share in self.importance.items() if share >= 0.05),
            "model": self.model_error and f"predicts a trial's time to {self.model_error:.0%}, cross-validated",
            "profile": self.profile and self.profile + " (from an earlier search)" * (not self.settings),
            "plot": self.plot,
        }
        return "\n".join([*lines, "", *(f"{label:<12} {fact}" for label, fact in facts.items() if fact)])


def run_study(
    job: TunedJob,
    subject: str,
    profile: Location,
    kind: str,
    budget: TuningBudget,
    *,
    vary: Mapping[str, Sequence[str]],
    keep: Sequence[str],
    fresh: bool,
    seed: int,
    on_run: Callable[[Journal], None],
) -> Tuned:
    earlier = read_profile(profile).get(kind)
    stem = profile.parent / f"{profile.name.removesuffix('.profile')}.tuning" / re.sub(r"\W+", "-", kind.lower())
    file, picture = Location(f"{stem}.journal"), Location(f"{stem}.png")
    journal = Journal(subject=subject)
    with suppress(FileNotFoundError, ValidationError):
        if not fresh and (saved := Journal.model_validate_json(file.read())).subject == subject:
            journal = saved

    def save() -> None:
        replace_file(file, journal.model_dump_json(indent=1, exclude_defaults=True).encode())

    def record() -> None:
        save()
        on_run(journal)

    save()  # so that a folder that cannot be written costs no trial
    trials = budget.trials or (MOST_TRIALS if budget.minutes else DEFAULT_TRIALS)
    study = Study(job, journal, TrialBudget(trials, 60 * (budget.minutes or math.inf)), seed, vary, keep, record)
    study.search([earlier.settings] if earlier else [])
    has_won = study.confirm()

    before, after = (statistics.median(seconds or [journal.trials[0].seconds]) for seconds in journal.rerun_seconds())
    if has_won:
        times = {"seconds": round(after, 2), "default_seconds": round(before, 2)}
        set_entry(
            profile, kind, ProfileEntry(settings=journal.finalist, sample=budget.sample, tuned=date.today(), **times)
        )
    elif earlier and not budget.sample and study.has_tried(earlier.settings):
        set_entry(profile, kind, None)
    space, finished = journal.space, np.array([trial.is_finished for trial in journal.trials])
    tried, costs = np.array([space.point(trial.settings) for trial in journal.trials]), np.array(journal.costs())
    shares = importance(space, tried, costs) if space.knobs else {}
    replace_file(picture, plot(journal, shares))
    error = cross_validated_error(space, tried[finished], costs[finished]) if space.knobs else None
    kept = profile.uri if kind in read_profile(profile) else None
    return Tuned(journal.finalist if has_won else {}, after, before, shares, error, journal, kept, picture.uri)
