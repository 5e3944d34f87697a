"""A support vector regression of run time on the settings."""

import numpy as np
from scipy.stats import rankdata
from sklearn.inspection import permutation_importance
from sklearn.model_selection import GridSearchCV, KFold, cross_val_predict
from sklearn.svm import SVR

from graphbuilder_ops.tuning.space import Space

_REACH = 0.5  # along an ordered knob, as a share of its range: values further apart say little about each other
_NOISE = 0.05
_FOLDS = 5


class Likeness:
    """The kernel. Half of it adds up over the knobs, so that a few trials teach something about every other point."""

    def __init__(self, space: Space) -> None:
        self._tables = []
        for knob in space.knobs:
            places = np.linspace(0, 1, len(knob.values))
            apart = np.abs(places[:, None] - places) if knob.is_ordered else 1 - np.eye(len(places))
            self._tables.append(np.exp(-0.5 * (apart / _REACH) ** 2))

    def __call__(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        rows, columns = left.astype(int).T, right.astype(int).T
        each = np.array([table[row][:, column] for table, row, column in zip(self._tables, rows, columns, strict=True)])
        joint = min(1, 3 / len(each))
        return (each.mean(axis=0) + (1 - joint * (1 - each)).prod(axis=0)) / 2


def promise(space: Space, tried: np.ndarray, seconds: np.ndarray, proposed: np.ndarray, daring: float) -> np.ndarray:
    """Lower is better: each proposal's predicted rank, less a bonus for being unlike all trials.

    Ranks, because a trial that was cut short has no time, and one very slow trial would drown the differences among
    the fast ones.
    """
    likeness = Likeness(space)
    among, across = likeness(tried, tried), likeness(proposed, tried)
    ranks = rankdata(seconds)
    model = SVR(kernel="precomputed", C=10, epsilon=0.1).fit(among, (ranks - ranks.mean()) / (ranks.std() or 1))
    known = (across * np.linalg.solve(among + _NOISE * np.eye(len(among)), across.T).T).sum(axis=1)
    return model.predict(across) - daring * np.sqrt(np.maximum(1 - known, 0))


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
    found = permutation_importance(model, tried, np.log(seconds), scoring="neg_mean_squared_error", random_state=0)
    losses = np.maximum(found.importances_mean, 0)
    shares = losses / (losses.sum() or 1)
    return {space.knobs[index].key: float(shares[index]) for index in np.argsort(-shares)}


def _time_model(space: Space) -> GridSearchCV:
    model = SVR(kernel=Likeness(space), epsilon=0.02)
    return GridSearchCV(model, {"C": [0.1, 1, 10]}, scoring="neg_mean_absolute_error", cv=_folds(3))


def _folds(count: int) -> KFold:
    return KFold(count, shuffle=True, random_state=0)
