"""The search and its rematch, on invented jobs whose true times are known."""

import math

import numpy as np
import pytest

from graphbuilder_ops.tuning.journal import Journal, Trial
from graphbuilder_ops.tuning.model import cross_validated_error, importance
from graphbuilder_ops.tuning.space import Knob, Space
from graphbuilder_ops.tuning.study import Measured, Study, TrialBudget
from graphbuilder_ops.tuning.usage import ResourceUsage
from tests.support import fails

KNOBS = [
    Knob.of("parts", (2, 8, 32, 64, 400, 1000), 200),
    Knob.of("split", ("8m", "32m", "512m", "1g"), "128m"),
    Knob.of("codec", ("snappy", "zstd"), "lz4", "shuffle"),
    Knob.of("memory", ("2g", "4g"), "1g", "memory"),
    Knob.of("idle", range(1, 5), 0),
    Knob.of("jit", ("false",), "true", "cpu"),
]
SPACE = Space(tuple(KNOBS))


def bowl(settings):
    """60 s at best. A small split pays only with few parts."""
    parts, split, _, memory, _, _ = SPACE.point(settings)
    return (
        60
        + 6 * (parts - 1) ** 2
        + 4 * (split - parts / 2 - 0.5) ** 2
        + 9 * (settings.get("codec") != "zstd")
        + 4 * (2 - memory)
    )


class Invented:
    def __init__(self, seconds=bowl, noise=0.0, seed=0, usage=None, knobs=KNOBS, result=lambda settings: "same"):
        self.seconds, self.noise, self.usage, self.result = seconds, noise, usage, result
        self.random, self.runs, self.knobs = np.random.default_rng(seed), [], lambda first: knobs

    def measure(self, settings, limit):
        self.runs.append(settings)
        if (seconds := self.seconds(settings)) is None:
            return Measured(Trial(settings=settings, seconds=0.1, outcome="crashed"), error="out of memory")
        seconds *= self.random.lognormal(0, self.noise)
        trial = Trial(
            settings=settings, seconds=min(seconds, limit), outcome="finished" if seconds <= limit else "cut short"
        )
        return Measured(trial, self.usage, result=self.result(settings))


def searched(job, trials=math.inf, seconds=math.inf, journal=None, **options):
    study = Study(job, journal or Journal(subject=""), TrialBudget(trials, seconds), **options)
    study.search()
    return study


def test_twenty_five_trials_get_most_of_the_gain_and_more_than_chance():
    ours, chance = [], []
    for seed in range(9):
        ours.append(bowl(searched(Invented(noise=0.02, seed=seed), 25, seed=seed).journal.finalist))
        drawn = np.random.default_rng(seed).integers([len(knob.values) for knob in KNOBS], size=(25, len(KNOBS)))
        chance.append(min(bowl(SPACE.settings(point)) for point in drawn))
    assert (bowl({}) - np.median(ours)) / (bowl({}) - 60) >= 0.95
    assert np.mean(ours) < np.mean(chance)


def test_a_resumed_search_runs_what_an_unbroken_one_would():
    whole, broken = Invented(), Invented()
    searched(whole, 12)
    saved = None
    for trials in (1, 3, 8, 12, 12):
        saved = searched(broken, trials, journal=saved and Journal.model_validate_json(saved.model_dump_json())).journal
    assert broken.runs == whole.runs


def test_a_small_space_is_tried_once_through():
    job = Invented(knobs=KNOBS[2:4])
    searched(job, 30)
    assert len(job.runs) == len({str(settings) for settings in job.runs}) == 9


def test_slow_crashed_and_wrong_trials_never_win():
    def seconds(settings):
        return (
            None if settings.get("codec") == "zstd" else 1000 if settings.get("memory") == "4g" else 10 - len(settings)
        )

    job = Invented(seconds, knobs=KNOBS[2:4] + KNOBS[5:], result=lambda settings: settings.get("jit", "same"))
    journal = searched(job, 18).journal
    assert {trial.outcome for trial in journal.trials} == {"finished", "cut short", "crashed", "changed the result"}
    assert max(trial.seconds for trial in journal.trials) <= 16
    assert journal.finalist == {"codec": "snappy", "memory": "2g"}


def test_a_job_that_fails_as_it_is_stops_the_search_with_its_error():
    with fails("cannot be tuned", "out of memory"):
        searched(Invented(lambda settings: None), 5)


def test_the_search_and_the_rematch_keep_to_the_minutes():
    study = searched(Invented(noise=0.01), seconds=2000)
    assert study.confirm()
    assert 1500 < sum(trial.seconds for trial in study.journal.trials + study.journal.reruns) <= 2000


def test_a_winner_is_run_in_turn_with_the_defaults():
    study = searched(job := Invented(noise=0.01), 6)
    assert study.confirm()
    assert [bool(settings) for settings in job.runs[6:]] == [False, True, True, False, False, True]


def test_one_disturbed_run_does_not_hide_a_win():
    study = searched(job := Invented(lambda settings: 54 if settings else 60, noise=0.01), 2)
    job.seconds = lambda settings: 70 if len(job.runs) == 4 else 54 if settings else 60
    assert study.confirm()
    assert max(study.journal.rerun_seconds()[1]) > 65


def test_luck_is_seldom_taken_for_a_win():
    wins = sum(searched(Invented(lambda _: 60, 0.1, seed), 5, seed=seed).confirm() for seed in range(200))
    assert wins <= 10


@pytest.mark.parametrize(
    ("usage", "left"),
    [
        (ResourceUsage(task_seconds=100, cpu_share=0.9), {"jit"}),
        (ResourceUsage(task_seconds=100, spilled_bytes=1), {"memory"}),
        (ResourceUsage(task_seconds=100, gc_seconds=20, shuffle_seconds=30), {"memory", "codec"}),
        (None, {"memory", "codec", "jit"}),
    ],
)
def test_settings_for_a_resource_that_is_not_short_are_left_alone(usage, left):
    searched(job := Invented(usage=usage), 5)
    assert {key for settings in job.runs for key in settings} - {"parts", "split", "idle"} == left


def test_the_model_predicts_unseen_times_and_names_what_matters():
    random = np.random.default_rng(0)
    points = random.integers([len(knob.values) for knob in KNOBS], size=(80, len(KNOBS)))
    seconds = np.array([bowl(SPACE.settings(point)) for point in points])
    shares = importance(SPACE, points, seconds)
    assert next(iter(shares)) == "parts"
    assert shares["idle"] < 0.01
    assert (
        cross_validated_error(SPACE, points, seconds)
        < 0.08
        < cross_validated_error(SPACE, points, random.permutation(seconds))
    )
