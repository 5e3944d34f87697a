"""A small net that ranks candidates. It learns from the graph itself, by finding edges that were taken out of it."""

import itertools
import math
from collections.abc import Callable, Iterable
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from graphbuilder_engine.base import stop_if_cancelled
from graphbuilder_ops.analytics.links.evidence import WALKS, Candidates, TypeRules, Walker
from graphbuilder_ops.analytics.links.kernels import EVIDENCE, RESOURCES
from graphbuilder_ops.analytics.neighbours.lists import NeighbourLists, owners
from graphbuilder_ops.analytics.scoring import pair_draws
from linalg_ops.nets.arithmetic import Adam, backpropagate, layer_views

CANDIDATES = 100
_FOLDS = 10  # the edges are taken out a fold at a time
_MOST_FOLDS, _ENOUGH, _TOO_FEW = 10, 30_000, 200  # folds; and entries taken out, over all folds
_KEPT = 0.15  # of the wrong candidates
_SIZES = 2 * EVIDENCE + 2, 32, 16, 1
_BATCH, _EPOCHS, _MOST_STEPS, _RATE, _DECAY = 512, 12, 4000, 0.01, 0.05
_FAINT = np.array([1, 1e-2, 0.3, 1e-1, 1e-3, 1e-6, 1e-2, 1e-3], np.float32)  # a little evidence of each kind
_UNTRAINED = np.where(np.arange(EVIDENCE) == RESOURCES, 4, WALKS)  # shared neighbours are the safest evidence


class Ranker(NamedTuple):
    layers: list[tuple[np.ndarray, np.ndarray]]
    """None at all if the graph is too small to learn from."""
    learnt_from: int

    def scores(self, candidates: Candidates) -> np.ndarray:
        if not self.layers:
            return shares(candidates, _UNTRAINED)
        rows = _features(candidates).reshape(-1, _SIZES[0])
        for weights, bias in self.layers[:-1]:
            rows = np.maximum(rows @ weights + bias, 0)
        return expit(rows @ self.layers[-1][0] + self.layers[-1][1]).reshape(candidates.found.shape)

    def best(self, walker: Walker, block: int, rows: np.ndarray, top: int) -> np.ndarray:
        """In a task: for each of these rows of a block, its `top` ids and then their scores."""
        return highest(walker.candidates(block, rows, max(CANDIDATES, 2 * top)), self.scores, top)


def highest(batches: Iterable[Candidates], score: Callable[[Candidates], np.ndarray], top: int) -> np.ndarray:
    """For each vertex, its `top` ids and then their scores."""
    rows = []
    for candidates in batches:
        scores = np.where(candidates.found < 0, -1, score(candidates))
        order = np.argsort(-scores, axis=1, kind="stable")[:, :top]
        rows.append(np.hstack([np.take_along_axis(own, order, 1) for own in (candidates.found, scores)], dtype=float))
    return np.vstack(rows)


def shares(candidates: Candidates, mix: np.ndarray) -> np.ndarray:
    """Each candidate's mean share of these kinds of evidence."""
    return (candidates.evidence / (candidates.evidence.sum(axis=1, keepdims=True) + 1e-30)) @ (mix / mix.sum())


def learn(lists: NeighbourLists, rules: TypeRules, seed: int) -> Ranker:
    per_fold = max(lists.entries / _FOLDS, 1)
    folds, parts = min(math.ceil(_ENOUGH / per_fold), _MOST_FOLDS) * (lists.entries >= _TOO_FEW), []
    for fold in range(folds):
        walker = Walker.of(lists.where(partial(_stays, seed, fold)), rules)
        examples = partial(_examples, lists, walker, seed, fold, _ENOUGH / per_fold)
        parts += lists.space.map(range(len(lists.blocks)), examples)
    rows = np.vstack([np.empty((0, _SIZES[0] + 1), np.float32), *itertools.chain(*parts)])
    right = int(rows[:, -1].sum())
    if min(right, len(rows) - right) < _TOO_FEW:
        return Ranker([], 0)
    return Ranker(_fit(rows[:, :-1], rows[:, -1:], np.random.default_rng(seed)), right)


def _stays(seed: int, fold: int, vertices: np.ndarray, neighbours: np.ndarray) -> np.ndarray:
    return (pair_draws(vertices, neighbours, ("fold", seed)) * _FOLDS).astype(np.int8) != fold


def _examples(
    lists: NeighbourLists, walker: Walker, seed: int, fold: int, share: float, block: int
) -> list[np.ndarray]:
    """For a share of the vertices that lost an edge: their candidates' features, and last whether each is right."""
    first, own, found = lists.cuts[block], lists.block(block), []
    ends = owners(first, own)
    lost = ~_stays(seed, fold, ends, own.others) & (pair_draws(ends, ends, ("asked", seed)) < share)
    right = ends[lost].astype(np.int64) << 32 | own.others[lost]
    for candidates in walker.candidates(block, np.unique(ends[lost]) - first, CANDIDATES):
        asking, asked = candidates.vertices.repeat(CANDIDATES), candidates.found.ravel()
        pairs = asking.astype(np.int64) << 32 | asked
        is_right = right.take(np.searchsorted(right, pairs), mode="clip") == pairs
        kept = is_right | ((asked >= 0) & (pair_draws(asking, asked, ("kept", seed, fold)) < _KEPT))
        found.append(np.c_[_features(candidates).reshape(-1, _SIZES[0])[kept], is_right[kept]])
    return found


def _features(candidates: Candidates) -> np.ndarray:
    """Each kind of evidence, by itself and beside the best candidate's; and both degrees."""
    out = np.empty((*candidates.found.shape, _SIZES[0]), np.float32)
    out[..., :EVIDENCE] = np.log(candidates.evidence + _FAINT)
    out[..., EVIDENCE:-2] = candidates.evidence / (candidates.evidence.max(axis=1, keepdims=True) + _FAINT / 100)
    out[..., -2] = np.log(candidates.degrees[candidates.found] + 1)
    out[..., -1] = np.log(candidates.degrees[candidates.vertices] + 1)[:, None]
    return out


def _fit(x: np.ndarray, y: np.ndarray, random: np.random.Generator) -> list[tuple[np.ndarray, np.ndarray]]:
    """The layers, for features as they come, and with the odds that all wrong candidates would have given."""
    mean, spread = x.mean(axis=0, dtype=np.float64), np.maximum(x.std(axis=0, dtype=np.float64), 0.05)
    state = np.zeros((3, sum((inputs + 1) * outputs for inputs, outputs in itertools.pairwise(_SIZES))))
    for weights, _ in (layers := layer_views(state[0], _SIZES)):
        weights[:] = random.standard_normal(weights.shape) / math.sqrt(len(weights))
    steps = int(np.clip(_EPOCHS * len(x) // _BATCH, _MOST_STEPS // 10, _MOST_STEPS))
    for step in range(steps):
        stop_if_cancelled()
        rows = random.integers(len(x), size=_BATCH)
        gradient = backpropagate(state[0], _SIZES, "labels", (x[rows] - mean) / spread, y[rows])
        Adam(_RATE * (1 - step / steps), _DECAY, step).update(state, gradient[:-1] / _BATCH)
    layers[0][0][:] /= spread[:, None]
    layers[0][1][:] -= mean @ layers[0][0]
    layers[-1][1][:] += math.log(_KEPT)
    return [(weights.astype(np.float32), bias.astype(np.float32)) for weights, bias in layers]
