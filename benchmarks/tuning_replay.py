"""Replay the search on the measured table and on invented surfaces, beside random search and Optuna's TPE.

usage: python benchmarks/tuning_replay.py [--seeds N] [--only table|invented]

A search sees one noisy time for each trial, and is scored by the true time of the trial that looked best. For the table
these are one of a point's measurements, and the mean of them all. Every search starts with the defaults, as trial 1.
"""

import argparse
import csv
import functools
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import optuna
from tuning_table import GRID, TABLE

from graphbuilder_ops.tuning.journal import Journal, Trial
from graphbuilder_ops.tuning.model import cross_validated_error, importance
from graphbuilder_ops.tuning.space import Knob, Point, Space
from graphbuilder_ops.tuning.study import Measured, Study, TrialBudget

TRIALS = (15, 30)


@dataclass
class Surface:
    space: Space
    seconds: np.ndarray
    """The true times, with an axis for each knob."""
    observe: Callable[[Point, np.random.Generator], float]


@functools.cache
def measurements() -> tuple[Space, dict[Point, list[float]]]:
    space, times = Space(tuple(Knob.of(key, values, values[-1]) for key, values in GRID.items())), defaultdict(list)
    with TABLE.open() as file:
        for row in csv.DictReader(file):
            times[space.point(row)].append(float(row["seconds"]))
    return space, times


def table(seed: int) -> Surface:
    space, times = measurements()
    shape = [len(knob.values) for knob in space.knobs]
    means = np.array([np.mean(times[point]) for point in np.ndindex(*shape)]).reshape(shape)
    return Surface(space, means, lambda point, random: random.choice(times[point]))


def invented(seed: int) -> Surface:
    """Ten knobs of falling weight, each with a best value, and four pairs that interact. Times vary by 3%.

    For an even seed the defaults are poor. For an odd one most of them are right, as in a job that has had some care.
    """
    random = np.random.default_rng([1, seed])
    sizes = random.permutation([2, 2, 2, 2, 3, 3, 4, 5, 5, 6])
    places = np.meshgrid(*(np.linspace(0, 1, size) for size in sizes), indexing="ij", sparse=True)
    logs = sum(0.65**rank * (place - random.random()) ** 2 for rank, place in enumerate(places))
    for _ in range(4):
        first, second = random.choice(6, 2, replace=False)
        logs = logs + random.normal(0, 0.4) * (places[first] - 0.5) * (places[second] - 0.5)
    seconds = 60 * np.exp(logs)
    default = random.choice(np.argwhere(seconds >= np.median(seconds)))
    while seed % 2:
        near = np.where(
            random.random(len(sizes)) < 0.6, np.unravel_index(seconds.argmin(), sizes), random.integers(sizes)
        )
        if seconds[tuple(near)] > 1.15 * seconds.min():
            default = near
            break
    knobs = (Knob.of(f"knob{rank}", range(size), default[rank]) for rank, size in enumerate(sizes))
    return Surface(Space(tuple(knobs)), seconds, lambda point, random: seconds[point] * random.lognormal(0, 0.03))


@dataclass
class Replayed:
    surface: Surface
    random: np.random.Generator

    def measure(self, settings: dict[str, str], limit: float) -> Measured:
        seconds = self.surface.observe(self.surface.space.point(settings), self.random)
        outcome = "finished" if seconds <= limit else "cut short"
        return Measured(Trial(settings=settings, seconds=min(seconds, limit), outcome=outcome))

    def knobs(self, first: Measured) -> list[Knob]:
        return list(self.surface.space.knobs)


def ours(surface: Surface, seed: int) -> list[tuple[float, Point]]:
    study = Study(Replayed(surface, np.random.default_rng(seed)), Journal(subject=""), TrialBudget(max(TRIALS)), seed)
    study.search()
    return [(trial.seconds, surface.space.point(trial.settings)) for trial in study.journal.trials]


def at_random(surface: Surface, seed: int) -> list[tuple[float, Point]]:
    random, shape = np.random.default_rng(seed), surface.seconds.shape
    drawn = zip(*np.unravel_index(random.choice(surface.seconds.size, max(TRIALS), replace=False), shape), strict=True)
    return [(surface.observe(point, random), point) for point in dict.fromkeys([surface.space.point({}), *drawn])]


def tpe(surface: Surface, seed: int) -> list[tuple[float, Point]]:
    """With Optuna's defaults. It sees the full time of a slow trial, and a point that it repeats costs it no trial."""
    random, space, seen = np.random.default_rng(seed), surface.space, {}
    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=seed))
    study.enqueue_trial({knob.key: index for knob, index in zip(space.knobs, space.point({}), strict=True)})

    def index(trial: optuna.Trial, knob: Knob) -> int:
        if knob.is_ordered:
            return trial.suggest_int(knob.key, 0, len(knob.values) - 1)
        return trial.suggest_categorical(knob.key, range(len(knob.values)))

    while len(seen) < max(TRIALS) and len(study.trials) < 4 * max(TRIALS):
        trial = study.ask()
        point = tuple(index(trial, knob) for knob in space.knobs)
        study.tell(trial, seen.setdefault(point, surface.observe(point, random)))
    return [(seconds, point) for point, seconds in seen.items()]


def gains(surface: Surface, tried: list[tuple[float, Point]]) -> list[list[float]]:
    """The share of the best gain after so many trials: over the defaults, and over the median point."""
    found = np.array([surface.seconds[min(tried[:count])[1]] for count in TRIALS])
    starts = (surface.seconds[surface.space.point({})], np.median(surface.seconds))
    return [(start - found) / (start - surface.seconds.min()) for start in starts]


def replay(make: Callable[[int], Surface], seeds: int) -> None:
    print(f"\n{make.__name__}: median (worst tenth) after {TRIALS} trials, over the defaults | over the median point")
    for search in (ours, tpe, at_random):
        shares = [gains(surface, search(surface, seed)) for seed in range(seeds) for surface in [make(seed)]]
        pairs = np.stack(np.percentile(shares, [50, 10], axis=0), axis=-1)
        columns = ("  ".join(f"{median:6.1%} ({low:6.1%})" for median, low in start) for start in pairs)
        print(f"{search.__name__:<10}", " | ".join(columns), flush=True)


def describe_table() -> None:
    surface, times = table(0), measurements()[1]
    space, points, seconds = surface.space, np.array(list(times)), np.array([surface.seconds[it] for it in times])
    stock = surface.seconds[space.point({})]
    print(f"{len(points)} points: stock {stock:.2f} s, median {np.median(seconds):.2f} s, best {seconds.min():.2f} s")
    noise = np.mean([abs(own[0] / own[1] - 1) for own in times.values() if len(own) > 1])
    print(f"two measurements of one point differ by {noise:.1%}")
    print(f"the model's cross-validated error is {cross_validated_error(space, points, seconds):.1%}")
    print(", ".join(f"{key} {share:.0%}" for key, share in importance(space, points, seconds).items()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=100)
    parser.add_argument("--only", choices=["table", "invented"])
    options = parser.parse_args()
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    if options.only != "invented":
        describe_table()
        replay(table, options.seeds)
    if options.only != "table":
        replay(invented, options.seeds)


if __name__ == "__main__":
    main()
