"""The genetic search. A proposal follows from the trials so far and the seed, so a search has no state to save."""

import itertools
from collections.abc import Mapping

import numpy as np
from pymoo.core.mating import Mating
from pymoo.core.population import Population
from pymoo.core.problem import Problem
from pymoo.core.variable import Choice
from pymoo.operators.crossover.ux import UniformCrossover
from pymoo.operators.mutation.rm import ChoiceRandomMutation
from pymoo.operators.sampling.lhs import sampling_lhs
from pymoo.operators.selection.tournament import TournamentSelection

from graphbuilder_ops.tuning.model import promise
from graphbuilder_ops.tuning.space import Point, Space

FOUNDERS = 4
PARENTS = 6
OFFSPRING = 120


def propose(space: Space, seconds: Mapping[Point, float], seed: int) -> Point | None:
    """The next point to try, or None once all are tried."""
    if len(seconds) >= space.size:
        return None
    sizes = np.array([len(knob.values) for knob in space.knobs])
    if len(seconds) <= FOUNDERS:
        spread = sampling_lhs(FOUNDERS, len(sizes), random_state=np.random.default_rng(seed))
        if founders := _untried((spread * sizes).astype(int), seconds):
            return founders[0]
    random = np.random.default_rng([seed, len(seconds)])
    proposed = _untried(_offspring(sizes, seconds, random), seconds)
    if not proposed:  # the parents' neighbourhood is used up
        return next(point for point in itertools.product(*map(range, sizes)) if point not in seconds)
    scores = promise(space, np.array(list(seconds)), np.array(list(seconds.values())), np.array(proposed))
    return proposed[scores.argmax()]


def _offspring(sizes: np.ndarray, seconds: Mapping[Point, float], random: np.random.Generator) -> np.ndarray:
    genes = Problem(vars={index: Choice(options=list(range(size))) for index, size in enumerate(sizes)})
    fittest_first = Population.new(X=np.array(sorted(seconds, key=seconds.__getitem__)[:PARENTS]))
    mating = Mating(
        TournamentSelection(lambda _, rivals, **__: rivals.min(axis=1)),
        UniformCrossover(),
        ChoiceRandomMutation(prob_var=min(0.5, 2 / len(sizes))),
    )
    return mating.do(genes, fittest_first, OFFSPRING, random_state=random).get("X").astype(int)


def _untried(points: np.ndarray, seconds: Mapping[Point, float]) -> list[Point]:
    return [point for point in dict.fromkeys(map(tuple, points.tolist())) if point not in seconds]
