"""Alternating least squares for ratings and for implicit feedback, and each row's best unseen columns."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from graphbuilder_engine.base import stop_if_cancelled
from graphbuilder_engine.errors import GraphBuilderError
from graphbuilder_engine.scratch import Stored
from linalg_ops.checkpoints import NO_CHECKPOINTS, Checkpoint, Checkpoints
from linalg_ops.factors.kernels import keep_best, predict, solve_rows
from linalg_ops.factors.sparse_rows import Factors, SparseRows, padded
from linalg_ops.matrices.coordinates import CoordinateMatrix
from linalg_ops.matrices.rows import RowMatrix

PRIOR_ENTRIES = 20  # a row is held back as if it had this many more entries, so that one rating makes no favourite
_STEPS = 3  # of conjugate gradients for a row, from its last solution
_TILE = 512  # rows and columns of scores at a time, which stay in the cache


@dataclass(frozen=True)
class Factorization:
    """users[u] @ items[i] is the predicted rating, or preference."""

    users: RowMatrix
    items: RowMatrix
    implicit: bool
    entries: int
    rmse: float | None
    """On the given ratings."""
    _by_user: SparseRows
    _by_item: SparseRows
    _factors: tuple[Factors, Factors]

    def best(self, top: int, skip_diagonal: bool = False) -> tuple[RowMatrix, RowMatrix]:
        """For each user, the columns and the scores of the `top` items that they have no entry for, the best first.

        Only users and items that have an entry count. Column -1 fills a short list.
        """
        space, cuts = self._by_user.space, self._by_user.cuts
        find = partial(_best, self._by_user, self._by_item, *self._factors, top, skip_diagonal)
        both = RowMatrix(space, cuts, 2 * top, find).persist()
        return both.map(lambda rows: rows[:, :top], width=top), both.map(lambda rows: rows[:, top:], width=top)


def als(
    matrix: CoordinateMatrix,
    rank: int = 32,
    *,
    implicit: bool | None = None,
    iterations: int = 10,
    regularization: float = 0.1,
    alpha: float = 1.0,
    seed: int = 0,
    checkpoints: Checkpoints = NO_CHECKPOINTS,
) -> Factorization:
    """Factor a matrix with a row for each user and a column for each item. docs/topics.md gives the objectives.

    By default, feedback is implicit if all values are equal.
    """
    if not min(rank, iterations, regularization, alpha) > 0:
        raise GraphBuilderError("rank, iterations, regularization and alpha must be above 0.")
    by_user = SparseRows.of(matrix, rank + 2 * (not implicit), add_up=bool(implicit))
    entries, total, squares, least, most, _ = by_user.moments
    if least == most and implicit is None:
        implicit, by_user = True, SparseRows.of(matrix, rank, add_up=True)
    elif least == most and not implicit:
        raise GraphBuilderError(f"Every rating is {most:g}. Take them as implicit feedback, or choose another weight.")
    width = rank + 2 * (not implicit)
    by_item = SparseRows.of(matrix.T, width, add_up=bool(implicit))
    mean = total / entries
    deviation = max(np.sqrt(max(squares / entries - mean**2, 0)), (most - least) / np.sqrt(2 * entries))
    problem = _Alternation(by_user, by_item, rank, bool(implicit), regularization, alpha, mean, float(deviation), seed)
    users, items, errors = problem.fit(iterations, checkpoints)
    by_rows = (factors.to_rows(matrix.space, width) for factors in (users, items))
    rmse = None if implicit else float(np.sqrt(errors / entries))
    return Factorization(
        next(by_rows), next(by_rows), bool(implicit), by_user.moments.entries, rmse, by_user, by_item, (users, items)
    )


class _Alternation(NamedTuple):
    """With ratings, a user's row ends in (bias, 1) and an item's in (1, bias), and ratings are standardized."""

    by_user: SparseRows
    by_item: SparseRows
    rank: int
    implicit: bool
    regularization: float
    alpha: float
    mean: float
    deviation: float
    seed: int

    def fit(self, iterations: int, checkpoints: Checkpoints) -> tuple[Factors, Factors, float]:
        """The users, the items, and for ratings the sum of squared errors."""
        by_user, by_item = self.by_user, self.by_item
        space, users, start = by_user.space, None, self.start
        if saved := checkpoints.restore(space):
            blocks = [block for (block,) in saved.arrays]
            users, start = Factors(by_user.cuts, blocks[: len(by_user.blocks)]), partial(self.resume, blocks)
        items, gramian = Factors.compute(space, by_item.cuts, start, by_user)
        for step in range(saved.step if saved else 0, iterations):
            solve = partial(self.solve, True, users, items, gramian)
            users, gramian = Factors.compute(space, by_user.cuts, solve, by_item)
            solve = partial(self.solve, False, items, users, gramian)
            items, gramian = Factors.compute(space, by_item.cuts, solve, by_user)
            checkpoints.save(space, Checkpoint(step + 1, [[block] for block in (*users.blocks, *items.blocks)], {}))
        assert users
        if self.implicit:
            return users, items, 0
        users, errors = Factors.compute(space, users.cuts, partial(self.unscale, users, items))
        return users, items, errors

    def start(self, index: int) -> tuple[np.ndarray, np.ndarray]:
        csr = self.by_item.blocks[index]
        shape = len(csr.starts) - 1, self.rank
        block = padded(np.random.default_rng([self.seed, csr.top]).normal(0, 0.1, shape), self.by_item.width)
        if not self.implicit:
            block[:, self.rank] = 1
        return block, self.gramian(block)

    def resume(self, saved: list[Stored], index: int) -> tuple[np.ndarray, np.ndarray]:
        """In a checkpoint, the items' blocks follow the users'."""
        block = saved[len(self.by_user.blocks) + index].read()
        return block, self.gramian(block)

    def solve(
        self, for_users: bool, own: Factors | None, other: Factors, gramian: np.ndarray, index: int
    ) -> tuple[np.ndarray, np.ndarray]:
        side = self.by_user if for_users else self.by_item
        starts, cols, values = (csr := side.blocks[index]).read()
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
        system = (
            weights,
            targets,
            csr.needed.fetch(other.published, index).reshape(-1),
            gramian.astype(np.float32).ravel(),
        )
        solve_rows(block.reshape(-1), starts, cols, *system, ridges, free, _STEPS, np.empty(3 * side.width, np.float32))
        if not np.isfinite(block).all():
            raise GraphBuilderError("The factors overflow. Lower alpha, or scale the weights down.")
        return block, self.gramian(block)

    def gramian(self, block: np.ndarray) -> np.ndarray:
        """Implicit feedback also counts each pair that has no entry."""
        return (block.T @ block).astype(np.float64) if self.implicit else np.empty(0)

    def unscale(self, users: Factors, items: Factors, index: int) -> tuple[np.ndarray, float]:
        """Users' rows that predict on the ratings' own scale, and the sum of their squared errors."""
        starts, cols, values = (csr := self.by_user.blocks[index]).read()
        block, found = users.blocks[index].read() * np.float32(self.deviation), np.empty_like(values)
        block[:, self.rank] += self.mean
        predict(
            found,
            starts,
            cols,
            block.reshape(-1),
            csr.needed.fetch(items.published, index).reshape(-1),
            block.shape[1],
        )
        return block, float(np.square(found - values, dtype=np.float64).sum())


def _best(
    by_user: SparseRows, by_item: SparseRows, users: Factors, items: Factors, top: int, skip_diagonal: bool, index: int
) -> np.ndarray:
    """Exact. Items come longest first, and a user stops once |user| |item| cannot beat their list."""
    csr, own = by_user.blocks[index], users.blocks[index].read()
    starts, known = csr.starts.read(), csr.needed.ids(by_user.col_cuts)[csr.cols.read()]
    best, scores = np.full((len(own), top), -1), np.full((len(own), top), -np.inf, np.float32)
    lengths = 1.001 * np.linalg.norm(own, axis=1)  # with room for rounding
    for item_rows, stored in zip(by_item.blocks, items.blocks, strict=True):
        block, rated = stored.read(), np.flatnonzero(np.diff(item_rows.starts.read()))
        norms, rows = np.linalg.norm(block, axis=1), np.flatnonzero(lengths * np.diff(starts))
        for chosen in _tiles(rated[np.argsort(-norms[rated], kind="stable")]):
            stop_if_cancelled()
            rows, tile = rows[lengths[rows] * norms[chosen[0]] > scores[rows, -1]], block[chosen].T
            ids = chosen + item_rows.top
            for some in _tiles(rows):
                found = own[some] @ tile
                if skip_diagonal:
                    found[some[:, None] + csr.top == ids] = -np.inf
                keep_best(best.reshape(-1), scores.reshape(-1), top, some, found.reshape(-1), ids, starts, known)
    return np.hstack([best, np.where(best < 0, 0, scores)])


def _tiles(indexes: np.ndarray) -> list[np.ndarray]:
    return [indexes[start : start + _TILE] for start in range(0, len(indexes), _TILE)]
