"""Alternating least squares for ratings and for implicit feedback, and each row's best unseen columns."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from graphbuilder_engine.base import stop_if_cancelled
from graphbuilder_engine.errors import GraphBuilderError
from linalg_ops.coordinates import CoordinateMatrix
from linalg_ops.factors.kernels import keep_best, predict, solve_rows
from linalg_ops.factors.stripes import Factors, Side, padded
from linalg_ops.rows import RowMatrix

PRIOR_ENTRIES = 20  # a row is held back as if it had this many more entries, so that one rating makes no favourite
_STEPS = 3  # of conjugate gradients for a row, from its last solution
_TILE = 512  # rows and columns of scores at a time, which stay in the cache


@dataclass(frozen=True)
class Model:
    """users[u] @ items[i] is the predicted rating, or preference."""

    users: RowMatrix
    items: RowMatrix
    implicit: bool
    entries: int
    rmse: float | None
    """On the given ratings."""
    _by_user: Side
    _by_item: Side
    _factors: tuple[Factors, Factors]

    def best(self, top: int, skip_diagonal: bool = False) -> tuple[RowMatrix, RowMatrix]:
        """For each user, the columns and the scores of the `top` items that they have no entry for, the best first.

        Only users and items that have an entry count. Column -1 fills a short list.
        """
        space, cuts = self._by_user.space, self._by_user.cuts
        find = partial(_best, self._by_user, self._by_item, *self._factors, top, skip_diagonal)
        both = RowMatrix(space, cuts, 2 * top, find).persist()
        return both.map(lambda it: it[:, :top], width=top), both.map(lambda it: it[:, top:], width=top)


def als(
    matrix: CoordinateMatrix,
    rank: int = 32,
    *,
    implicit: bool | None = None,
    iterations: int = 10,
    regularization: float = 0.1,
    alpha: float = 1.0,
    seed: int = 0,
) -> Model:
    """Factor a matrix with a row for each user and a column for each item. docs/topics.md gives the objectives.

    By default, feedback is implicit if all values are equal.
    """
    if not min(rank, iterations, regularization, alpha) > 0:
        raise GraphBuilderError("rank, iterations, regularization and alpha must be above 0.")
    by_user = Side.of(matrix, rank + 2 * (not implicit), add_up=bool(implicit))
    entries, total, squares, least, most, _ = by_user.moments
    if least == most and implicit is None:
        implicit, by_user = True, Side.of(matrix, rank, add_up=True)
    elif least == most and not implicit:
        raise GraphBuilderError(f"Every rating is {most:g}. Take them as implicit feedback, or choose another weight.")
    width = rank + 2 * (not implicit)
    by_item = Side.of(matrix.T, width, add_up=bool(implicit))
    mean = total / entries
    deviation = max(np.sqrt(max(squares / entries - mean**2, 0)), (most - least) / np.sqrt(2 * entries))
    problem = _Problem(by_user, by_item, rank, bool(implicit), regularization, alpha, mean, float(deviation), seed)
    users, items, errors = problem.fit(iterations)
    by_rows = (it.to_rows(matrix.space, width) for it in (users, items))
    rmse = None if implicit else float(np.sqrt(errors / entries))
    return Model(
        next(by_rows), next(by_rows), bool(implicit), by_user.moments.entries, rmse, by_user, by_item, (users, items)
    )


class _Problem(NamedTuple):
    """With ratings, a user's row ends in (bias, 1) and an item's in (1, bias), and ratings are standardized."""

    by_user: Side
    by_item: Side
    rank: int
    implicit: bool
    regularization: float
    alpha: float
    mean: float
    deviation: float
    seed: int

    def fit(self, iterations: int) -> tuple[Factors, Factors, float]:
        """The users, the items, and for ratings the sum of squared errors."""
        space = self.by_user.space
        users, (items, gramian) = None, Factors.compute(space, self.by_item.cuts, self.start)
        for _ in range(iterations):
            users, gramian = Factors.compute(space, self.by_user.cuts, partial(self.solve, True, users, items, gramian))
            items, gramian = Factors.compute(space, items.cuts, partial(self.solve, False, items, users, gramian))
        assert users
        if self.implicit:
            return users, items, 0
        users, errors = Factors.compute(space, users.cuts, partial(self.unscale, users, items))
        return users, items, errors

    def start(self, index: int) -> tuple[np.ndarray, np.ndarray]:
        stripe = self.by_item.stripes[index]
        shape = len(stripe.starts) - 1, self.rank
        block = padded(np.random.default_rng([self.seed, stripe.top]).normal(0, 0.1, shape), self.by_item.width)
        if not self.implicit:
            block[:, self.rank] = 1
        return block, self.gramian(block)

    def solve(
        self, for_users: bool, own: Factors | None, other: Factors, gramian: np.ndarray, index: int
    ) -> tuple[np.ndarray, np.ndarray]:
        side = self.by_user if for_users else self.by_item
        starts, cols, values = (stripe := side.stripes[index]).read()
        entries, free = np.diff(starts), np.ones(side.width, np.float32)
        block = own.blocks[index].read().copy() if own else np.zeros((len(entries), side.width), np.float32)
        block[entries == 0] = 0
        if self.implicit:
            weights = np.float32(self.alpha) * np.abs(values)
            targets = (values > 0) * (1 + weights)
        else:
            weights, targets = np.ones_like(values), (values - np.float32(self.mean)) / np.float32(self.deviation)
            block[:, self.rank + for_users], free[self.rank + for_users] = 1, 0
        ridges = (self.regularization * (entries + PRIOR_ENTRIES)).astype(np.float32)
        system = weights, targets, other.take(stripe.needed.read()).reshape(-1), gramian.astype(np.float32).ravel()
        solve_rows(block.reshape(-1), starts, cols, *system, ridges, free, _STEPS, np.empty(3 * side.width, np.float32))
        if not np.isfinite(block).all():
            raise GraphBuilderError("The factors overflow. Lower alpha, or scale the weights down.")
        return block, self.gramian(block)

    def gramian(self, block: np.ndarray) -> np.ndarray:
        """Implicit feedback also counts each pair that has no entry."""
        return (block.T @ block).astype(np.float64) if self.implicit else np.empty(0)

    def unscale(self, users: Factors, items: Factors, index: int) -> tuple[np.ndarray, float]:
        """Users' rows that predict on the ratings' own scale, and the sum of their squared errors."""
        starts, cols, values = (stripe := self.by_user.stripes[index]).read()
        block, found = users.blocks[index].read() * np.float32(self.deviation), np.empty_like(values)
        block[:, self.rank] += self.mean
        predict(found, starts, cols, block.reshape(-1), items.take(stripe.needed.read()).reshape(-1), block.shape[1])
        return block, float(np.square(found - values, dtype=np.float64).sum())


def _best(
    by_user: Side, by_item: Side, users: Factors, items: Factors, top: int, skip_diagonal: bool, index: int
) -> np.ndarray:
    """Exact. Items come longest first, and a user stops once |user| |item| cannot beat their list."""
    stripe, own = by_user.stripes[index], users.blocks[index].read()
    starts, known = stripe.starts.read(), stripe.needed.read().astype(np.int64)[stripe.cols.read()]
    best, scores = np.full((len(own), top), -1), np.full((len(own), top), -np.inf, np.float32)
    lengths = 1.001 * np.linalg.norm(own, axis=1)  # with room for rounding
    for item_stripe, stored in zip(by_item.stripes, items.blocks, strict=True):
        block, rated = stored.read(), np.flatnonzero(np.diff(item_stripe.starts.read()))
        norms, rows = np.linalg.norm(block, axis=1), np.flatnonzero(lengths * np.diff(starts))
        for chosen in _tiles(rated[np.argsort(-norms[rated], kind="stable")]):
            stop_if_cancelled()
            rows, tile = rows[lengths[rows] * norms[chosen[0]] > scores[rows, -1]], block[chosen].T
            ids = chosen + item_stripe.top
            for some in _tiles(rows):
                found = own[some] @ tile
                if skip_diagonal:
                    found[some[:, None] + stripe.top == ids] = -np.inf
                keep_best(best.reshape(-1), scores.reshape(-1), top, some, found.reshape(-1), ids, starts, known)
    return np.hstack([best, np.where(best < 0, 0, scores)])


def _tiles(indexes: np.ndarray) -> list[np.ndarray]:
    return [indexes[start : start + _TILE] for start in range(0, len(indexes), _TILE)]
