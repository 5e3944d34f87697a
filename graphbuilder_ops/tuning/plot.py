"""The picture of a search."""

import io
from collections.abc import Mapping

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from graphbuilder_ops.tuning.journal import Journal

_MARKS = {"finished": "oC0", "cut short": "^C1", "crashed": "xC3", "changed the result": "sC3"}


def plot(journal: Journal, importance: Mapping[str, float]) -> bytes:
    """A PNG of the trials, the rematch, and the settings that matter."""
    figure = Figure(figsize=(10, 7), layout="constrained")
    grid = figure.add_gridspec(2, 1, height_ratios=(3, 2))
    search, rematch = figure.add_subfigure(grid[0]).subplots(1, 2, width_ratios=(4, 1), sharey=True)
    numbers = np.arange(1, len(journal.trials) + 1)
    seconds = np.array([trial.seconds for trial in journal.trials])
    outcomes = np.array([trial.outcome for trial in journal.trials])
    for outcome, mark in _MARKS.items():
        if (own := outcomes == outcome).any():
            search.plot(numbers[own], seconds[own], mark, label=outcome)
    best = np.minimum.accumulate(np.where(outcomes == "finished", seconds, np.inf))
    search.step(numbers, best, "C2", where="post", label="best so far")
    search.axhline(seconds[0], color="grey", linestyle=":", label="defaults")
    search.set(title="Search", xlabel="trial", ylabel="seconds")
    search.xaxis.set_major_locator(MaxNLocator(integer=True))
    search.legend()

    for place, (times, colour) in enumerate(zip(journal.rerun_seconds(), ("grey", "C2"), strict=True)):
        rematch.plot([place] * len(times), times, "o", color=colour, alpha=0.6)
    rematch.set(title="Run again", xticks=(0, 1), xticklabels=("defaults", "best"), xlim=(-0.6, 1.6))
    search.set_ylim(0, 1.05 * search.get_ylim()[1])

    shares = figure.add_subfigure(grid[1]).subplots()
    shares.barh([key.replace("$", r"\$") for key in importance][::-1], list(importance.values())[::-1])
    shares.set(title="What matters, by the model" if importance else "Too few trials to say what matters", xlim=(0, 1))
    shares.xaxis.set_major_formatter(PercentFormatter(1))
    picture = io.BytesIO()
    figure.savefig(picture, format="png", dpi=100)
    return picture.getvalue()
