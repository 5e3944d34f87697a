"""A support vector regression of run time on the settings."""

from typing import Self

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.inspection import permutation_importance
from sklearn.model_selection import GridSearchCV, KFold, cross_val_predict
from sklearn.svm import SVR

from graphbuilder_ops.tuning.space import Space

_ADDITIVE = 0.25
_REWEIGHINGS, _EVEN_WEIGHT = 2, 0.3
_NOISE = 0.05
_DARING, _THRIFT = 2.0, 0.7  # in standard deviations of the trials' speeds
_FOLDS, _SCORE = 5, "neg_mean_squared_error"


class TimeModel(RegressorMixin, BaseEstimator):
    """An SVR over points of a space, which learns how much weight each knob deserves in its kernel.

    Part of the kernel adds up over the knobs, so that a few trials teach something about every other point.
    `reach` is the share of an ordered knob's range within which values say much about each other.
    """

    def __init__(self, space: Space, reach: float = 0.5, cost: float = 10, slack: float = 0.1) -> None:
        self.space, self.reach, self.cost, self.slack = space, reach, cost, slack

    def fit(self, points: np.ndarray, values: np.ndarray) -> Self:
        self.points_, each = points, self._likeness(points, points)
        self.weights_ = np.full(len(each), 1 / len(each))
        self.svr_ = SVR(kernel="precomputed", C=self.cost, epsilon=self.slack).fit(self._kernel(each), values)
        for _ in range(_REWEIGHINGS):
            effects = self.weights_ * (each[:, :, self.svr_.support_] @ self.svr_.dual_coef_[0]).std(axis=1)
            self.weights_ = (1 - _EVEN_WEIGHT) * effects / (effects.sum() or 1) + _EVEN_WEIGHT / len(each)
            self.svr_.fit(self._kernel(each), values)
        return self

    def predict(self, points: np.ndarray) -> np.ndarray:
        return self.svr_.predict(self._kernel(self._likeness(points, self.points_)))

    def doubt(self, points: np.ndarray) -> np.ndarray:
        """From 0 at a point that was tried, to 1 at one unlike all of them."""
        among, across = (self._kernel(self._likeness(points, self.points_)) for points in (self.points_, points))
        known = (across * np.linalg.solve(among + _NOISE * np.eye(len(among)), across.T).T).sum(axis=1)
        return np.sqrt(np.maximum(1 - known, 0))

    def _likeness(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        """For each knob, a matrix of left by right."""
        each = []
        for knob, rows, columns in zip(self.space.knobs, left.T, right.T, strict=True):
            steps = np.abs(rows[:, None] - columns)
            apart = steps / (len(knob.values) - 1) if knob.is_ordered else steps > 0
            each.append(np.exp(-0.5 * (apart / self.reach) ** 2))
        return np.array(each)

    def _kernel(self, each: np.ndarray) -> np.ndarray:
        alike = np.tensordot(self.weights_, each, 1)
        return _ADDITIVE * alike + (1 - _ADDITIVE) * np.exp(3 * (alike - self.weights_.sum()))


def promise(space: Space, tried: np.ndarray, seconds: np.ndarray, proposed: np.ndarray) -> np.ndarray:
    """Each proposal's predicted speed, with a bonus for what it would teach and a fee for each default that it leaves.

    Speed and not time, or one very slow trial would drown the differences among the fast ones.
    """
    speeds = 1 / seconds
    model = TimeModel(space).fit(tried, (speeds - speeds.mean()) / (speeds.std() or 1))
    changed = (proposed != space.point({})).mean(axis=1)
    return model.predict(proposed) + _DARING * model.doubt(proposed) - _THRIFT * changed


def cross_validated_error(space: Space, tried: np.ndarray, seconds: np.ndarray) -> float | None:
    """The mean relative error on trials that the model has not seen, nor used to choose its own parameters."""
    if len(tried) < 2 * _FOLDS:
        return None
    predicted = cross_val_predict(_time_model(space), tried, np.log(seconds), cv=_folds(_FOLDS))
    return float(np.mean(np.abs(np.exp(predicted) / seconds - 1)))


def importance(space: Space, tried: np.ndarray, seconds: np.ndarray) -> dict[str, float]:
    """Each knob's share of what the model explains, greatest first."""
    if len(tried) <= _FOLDS:
        return {}
    model = _time_model(space).fit(tried, np.log(seconds))
    losses = np.maximum(
        permutation_importance(model, tried, np.log(seconds), scoring=_SCORE, random_state=0).importances_mean, 0
    )
    shares = losses / (losses.sum() or 1)
    return {space.knobs[index].key: float(shares[index]) for index in np.argsort(-shares)}


def _time_model(space: Space) -> GridSearchCV:
    choices = {"reach": [0.25, 0.5], "cost": [1, 10]}
    return GridSearchCV(TimeModel(space, slack=0.02), choices, scoring="neg_mean_absolute_error", cv=_folds(3))


def _folds(count: int) -> KFold:
    return KFold(count, shuffle=True, random_state=0)
