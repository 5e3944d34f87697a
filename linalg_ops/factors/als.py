"""Alternating least squares for ratings and for implicit feedback."""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from graphbuilder_engine.errors import GraphBuilderError
from graphbuilder_engine.scratch import Stored
from linalg_ops.checkpoints import NO_CHECKPOINTS, Checkpoint, Checkpoints
from linalg_ops.factors.best import best_unseen, tiers
from linalg_ops.factors.kernels import predict, solve_rows
from linalg_ops.factors.sparse_rows import Factors, SparseRows, padded
from linalg_ops.matrices.coordinates import CoordinateMatrix
from linalg_ops.matrices.rows import RowMatrix

PRIOR_ENTRIES = 20  # a row is held back as if it had this many more entries, so that one rating makes no favourite
_STEPS = 3  # of conjugate gradients for a row, from its last solution


class Objective(NamedTuple):
    """What a row of factors minimizes, given the other side's."""

    rank: int
    implicit: bool
    regularization: float
    alpha: float
    typical: float | None
    """If set, an implicit weight w counts as log2(1 + |w| / typical)."""
    mean: float
    deviation: float

    @property
    def liked(self) -> float:
        """The value of an entry that says no more than that."""
        return (self.typical or abs(self.mean) or 1.0) if self.implicit else self.mean + self.deviation

    def knows(self, items: np.ndarray) -> np.ndarray:
        """Which of these rows are of items that had an entry. With ratings, the others hold just the constant 1."""
        return np.count_nonzero(items, axis=1) > (not self.implicit)

    def terms(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each entry's weight and target, as `solve_rows` takes them."""
        if not self.implicit:
            return np.ones_like(values), (values - np.float32(self.mean)) / np.float32(self.deviation)
        sizes = np.log2(1 + np.abs(values) / np.float32(self.typical)) if self.typical else np.abs(values)
        weights = np.float32(self.alpha) * sizes
        return weights, (values > 0) * (1 + weights)

    def fold_in(
        self, items: np.ndarray, rows: np.ndarray, values: np.ndarray, gramian: np.ndarray | None
    ) -> np.ndarray:
        """The factors of a new user, from their entries' items, factors and values. `gramian` is that of all items."""
        if self.implicit:
            _, firsts, places = np.unique(items, return_index=True, return_inverse=True)
            rows, values = rows[firsts], np.bincount(places, values)
        weights, targets = self.terms(values)
        if not self.implicit:
            rows, targets = rows[:, :-1], targets - rows[:, -1]
        system = rows.T * weights @ rows + self.regularization * (len(rows) + PRIOR_ENTRIES) * np.eye(rows.shape[1])
        user = np.linalg.solve(system if gramian is None else system + gramian, targets @ rows)
        return user if self.implicit else np.r_[user, 1] * self.deviation + np.eye(self.rank + 2)[self.rank] * self.mean


@dataclass(frozen=True)
class Factorization:
    """users[u] @ items[i] is the predicted rating, or preference."""

    users: RowMatrix
    items: RowMatrix
    implicit: bool
    entries: int
    rmse: float | None
    """On the given ratings."""
    objective: Objective
    by_user: SparseRows
    _by_item: SparseRows
    _factors: tuple[Factors, Factors]

    def best(self, top: int, skip_diagonal: bool = False) -> tuple[RowMatrix, RowMatrix]:
        """For each user, the columns and the scores of the `top` items that they have no entry for, the best first.

        Only users and items that have an entry count. Column -1 fills a short list.
        """
        space, cuts = self.by_user.space, self.by_user.cuts
        users, items = self._factors
        find = partial(best_unseen, self.by_user, users, tiers(self._by_item, items), top, skip_diagonal)
        both = RowMatrix(space, cuts, 2 * top, find).persist()
        return both.map(lambda rows: rows[:, :top], width=top), both.map(lambda rows: rows[:, top:], width=top)

    def popularity(self) -> "Factorization":
        """A baseline with the same entries, whose `best` items are those with the most of them."""
        by_user, by_item = self.by_user, self._by_item

        def counts(side: SparseRows, index: int) -> tuple[np.ndarray, int]:
            own = np.diff(side.blocks[index].starts.read()).astype(np.float32)[:, None]
            return own if side is by_item else np.ones_like(own), 0

        users, items = (Factors.compute(side.space, side.cuts, partial(counts, side))[0] for side in (by_user, by_item))
        return replace(self, _factors=(users, items))

    def errors(self, ratings: SparseRows) -> tuple[float, float]:
        """The RMSE on other ratings in the same blocks, and that of the mean rating."""

        def squares(index: int) -> np.ndarray:
            (rows, cols, values), users = ratings.entries(index), self.users.block(index)
            items, places = np.unique(cols, return_inverse=True)
            found = np.einsum("ij,ij->i", users[rows], self.items.take(items)[places])
            return np.array([np.square(guess - values).sum() for guess in (found, self.objective.mean)])

        ours, plain = np.sqrt(ratings.space.fold(self.users.row_blocks, squares) / ratings.moments.entries).tolist()
        return ours, plain


def als(
    matrix: CoordinateMatrix,
    rank: int = 32,
    *,
    implicit: bool | None = None,
    iterations: int = 10,
    regularization: float = 0.1,
    alpha: float = 1.0,
    relative: bool = False,
    seed: int = 0,
    start: RowMatrix | None = None,
    checkpoints: Checkpoints = NO_CHECKPOINTS,
) -> Factorization:
    """Factor a matrix with a row for each user and a column for each item. docs/topics.md gives the objectives.

    By default, feedback is implicit if all values are equal. With `relative`, its confidence grows with the logarithm
    of a value over the mean, so that any scale will do. `start` has earlier items' factors, and zeros for new ones.
    """
    if not min(rank, iterations, regularization, alpha) > 0:
        raise GraphBuilderError("rank, iterations, regularization and alpha must be above 0.")
    by_user = SparseRows.of(matrix, rank + 2 * (not implicit), add_up=bool(implicit))
    entries, total, squares, least, most, *_ = by_user.moments
    if least == most and implicit is None:
        implicit, by_user = True, SparseRows.of(matrix, rank, add_up=True)
    elif least == most and not implicit:
        raise GraphBuilderError(f"Every rating is {most:g}. Take them as implicit feedback, or choose another weight.")
    width = rank + 2 * (not implicit)
    by_item = SparseRows.of(matrix.T, width, add_up=bool(implicit))
    mean = total / entries
    deviation = max(np.sqrt(max(squares / entries - mean**2, 0)), (most - least) / np.sqrt(2 * entries))
    typical = float(by_user.moments.sizes / by_user.moments.entries) if relative and implicit else None
    objective = Objective(rank, bool(implicit), regularization, alpha, typical, float(mean), float(deviation))
    problem = _Alternation(by_user, by_item, objective, seed, start)
    users, items, errors = problem.fit(iterations, checkpoints)
    left, right = (factors.to_rows(matrix.space, width) for factors in (users, items))
    fitted = by_user.moments.entries, None if implicit else float(np.sqrt(errors / entries))
    return Factorization(left, right, bool(implicit), *fitted, objective, by_user, by_item, (users, items))


class _Alternation(NamedTuple):
    """With ratings, a user's row ends in (bias, 1) and an item's in (1, bias), and ratings are standardized."""

    by_user: SparseRows
    by_item: SparseRows
    objective: Objective
    seed: int
    earlier: RowMatrix | None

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
        if self.objective.implicit:
            return users, items, 0
        users, errors = Factors.compute(space, users.cuts, partial(self.unscale, users, items))
        return users, items, errors

    def start(self, index: int) -> tuple[np.ndarray, np.ndarray]:
        csr = self.by_item.blocks[index]
        shape = len(csr.starts) - 1, self.objective.rank
        block = padded(np.random.default_rng([self.seed, csr.top]).normal(0, 0.1, shape), self.by_item.width)
        if self.earlier:
            rows = padded(self.earlier.rows(csr.top, csr.top + len(block)), self.by_item.width)
            block = np.where(rows.any(axis=1, keepdims=True), rows, 0.1 * block)
        if not self.objective.implicit:
            block[:, self.objective.rank] = 1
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
        weights, targets = self.objective.terms(values)
        if not self.objective.implicit:
            block[:, self.objective.rank + for_users], free[self.objective.rank + for_users] = 1, 0
        ridges = (self.objective.regularization * (entries + PRIOR_ENTRIES)).astype(np.float32)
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
        return (block.T @ block).astype(np.float64) if self.objective.implicit else np.empty(0)

    def unscale(self, users: Factors, items: Factors, index: int) -> tuple[np.ndarray, float]:
        """Users' rows that predict on the ratings' own scale, and the sum of their squared errors."""
        starts, cols, values = (csr := self.by_user.blocks[index]).read()
        block, found = users.blocks[index].read() * np.float32(self.objective.deviation), np.empty_like(values)
        block[:, self.objective.rank] += self.objective.mean
        predict(
            found,
            starts,
            cols,
            block.reshape(-1),
            csr.needed.fetch(items.published, index).reshape(-1),
            block.shape[1],
        )
        return block, float(np.square(found - values, dtype=np.float64).sum())
