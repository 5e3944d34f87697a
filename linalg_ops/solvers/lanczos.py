"""Block Lanczos with full reorthogonalization and thick restarts, on A'A or as a bidiagonalization of A."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from linalg_ops.matrices.rows import RowMatrix, combination, persist_together
from linalg_ops.solvers.basis import Rough
from linalg_ops.solvers.problem import Problem

_SAME = 1e-4  # values this close may be one repeated value
_SETTLED = 0.02  # of the gap below the wanted values: the residual at which the next value cannot be hiding a larger
_SEARCH_STEPS = 4
_GROW_AT = (12, 24)  # restarts after which the basis doubles: a cluster stalls it until it is kept whole
_MARGIN = 0.5  # of the allowed residual, as an estimate leaves out rounding


class _Ritz(NamedTuple):
    values: np.ndarray
    residuals: np.ndarray
    right: np.ndarray
    left: np.ndarray


class _Recurrence(ABC):
    """`projected` is the matrix within the bases, and `coupling` says what of the newest block lies outside them."""

    def __init__(self, problem: Problem, block: RowMatrix) -> None:
        self.problem, self.block, self.basis = problem, block, problem.right_basis()
        self.projected, self.coupling = np.zeros((0, 0)), np.zeros((block.shape[1], 0))
        self.rough: Rough | None = None

    @abstractmethod
    def step(self) -> _Ritz: ...

    @abstractmethod
    def restart(self, ritz: _Ritz, keep: int) -> None: ...

    def search(self, ritz: _Ritz, keep: int) -> None:
        """Keep converged vectors, and go on from a random block."""
        self.restart(ritz, keep)
        self.block = self.basis.fresh(self.problem.block_size)
        self.coupling = np.zeros((self.block.shape[1], keep))

    def _advance(self, w: RowMatrix, diagonal: np.ndarray, earlier: np.ndarray) -> np.ndarray:
        """Take the block into the basis, and make the next from W, whose parts along both are about known."""
        self.basis.blocks.append(self.block)
        (self.block, along, r), self.rough = self.basis.orthonormalize_lazily(w, np.vstack([earlier, diagonal]))
        self.coupling = np.hstack([np.zeros((len(r), len(earlier))), r])
        return along

    def _store_block(self) -> None:
        self.block, self.rough = self.block.persist(), None

    def _border(self, columns: np.ndarray) -> None:
        self.projected = np.hstack([np.pad(self.projected, ((0, columns.shape[1]), (0, 0))), columns])


class _Squared(_Recurrence):
    """On A'A: one basis, and two jobs a step."""

    def step(self) -> _Ritz:
        y, gramian, excess = self._product()
        # A'A takes an excess within the basis to what is known already, so that can be taken out afterwards.
        within, onward = (np.triu(self.projected) + np.triu(self.projected, 1).T) @ excess, self.coupling @ excess
        along = self._advance(self.problem.transpose_times(y), gramian - onward.T, self.coupling.T + within)
        self._border(along - np.vstack([within, onward]))
        squares, vectors = np.linalg.eigh(self.projected, "U")
        values, vectors = np.sqrt(np.maximum(squares[::-1], 0)), vectors[:, ::-1]
        residuals = np.linalg.norm(self.coupling @ vectors, axis=0) / np.maximum(values, 1e-8 * values[0] or 1)
        return _Ritz(values, residuals, vectors, vectors)

    def restart(self, ritz: _Ritz, keep: int) -> None:
        self._store_block()
        self.basis.rotate(ritz.right[:, :keep])
        self.projected, self.coupling = np.diag(ritz.values[:keep] ** 2), self.coupling @ ritz.right[:, :keep]

    def _product(self) -> tuple[RowMatrix, np.ndarray, np.ndarray]:
        """Y = A (block + basis excess), Y'Y and the excess. With a rough block, one job stores both Y and the block."""
        if rough := self.rough:
            lazy = combination([(self.problem.times(rough.stored), rough.transform)])
            (self.block, _), (y, parts) = persist_together([(self.block, lambda *_: None), (lazy, _gramian)])
            return y, np.sum(parts, axis=0), rough.excess
        self._store_block()
        y, parts = self.problem.times(self.block).persist_and(_gramian)
        return y, np.sum(parts, axis=0), np.zeros(self.coupling.T.shape)


def _gramian(_index: int, rows: np.ndarray) -> np.ndarray:
    return rows.T @ rows


class _Bidiagonal(_Recurrence):
    """Golub and Kahan's recurrence: a basis on each side, and nothing squared."""

    def __init__(self, problem: Problem, block: RowMatrix) -> None:
        super().__init__(problem, block)
        self.left = problem.left_basis()

    def step(self) -> _Ritz:
        p, along, r = self.left.orthonormalize(self.problem.times(self.block), self.coupling.T)
        self.left.blocks.append(p)
        self._border(np.vstack([along, r]))
        self._advance(self.problem.transpose_times(p), r.T, np.zeros_like(along))
        self._store_block()
        left, values, right = np.linalg.svd(self.projected)
        return _Ritz(values, np.linalg.norm(self.coupling @ left, axis=0), right.T, left)

    def restart(self, ritz: _Ritz, keep: int) -> None:
        self.basis.rotate(ritz.right[:, :keep])
        self.left.rotate(ritz.left[:, :keep])
        self.projected, self.coupling = np.diag(ritz.values[:keep]), self.coupling @ ritz.left[:, :keep]


def basis_limit(rank: int, block_size: int) -> int:
    return rank + max(rank, 10 * min(block_size, 8), 4 * block_size)


def lanczos(problem: Problem, start: RowMatrix | None = None) -> RowMatrix:
    """The leading right singular vectors."""
    problem.steps.append("lanczos")
    return _iterate(problem, _Squared, start) or bidiagonalization(problem, start)


def bidiagonalization(problem: Problem, start: RowMatrix | None = None) -> RowMatrix:
    problem.steps.append("bidiagonalization")
    found = _iterate(problem, _Bidiagonal, start)
    assert found
    return found


def _iterate(problem: Problem, kind: type[_Recurrence], start: RowMatrix | None) -> RowMatrix | None:
    """None if the values turn out to span too much for A'A.

    A random block finds at most its width in copies of a value, and a warm start may lack a vector altogether. In
    both cases the iteration goes on until the random vectors have settled on a value below the wanted ones.
    """
    rank, before = problem.rank, np.zeros(problem.rank)
    width = problem.block_size + (start.shape[1] if start else 0)
    recurrence, limit = kind(problem, problem.right_basis().fresh(width, start)), basis_limit(rank, width)
    searching, steps, restarts = start is not None, 0, 0
    while True:
        ritz, basis, steps = recurrence.step(), recurrence.basis, steps + 1
        if basis.width <= rank and basis.room:
            continue
        allowed = _MARGIN * problem.allowed(ritz.values)
        converged = bool((ritz.residuals <= allowed)[:rank].all())
        full = basis.width + recurrence.block.shape[1] > limit
        if kind is _Squared and (converged or full) and problem.spans_too_much(ritz.values):
            return None
        if converged and searching and basis.room:
            gap = ritz.values[rank - 1] - ritz.values[rank]
            converged = steps >= _SEARCH_STEPS and ritz.residuals[rank] <= max(_SETTLED * gap, allowed[rank])
        wanted = ritz.values[:rank]
        grown = (wanted > before + 4 * allowed[:rank]).any()
        if converged and basis.room and grown and _most_copies(wanted, allowed[:rank]) >= problem.block_size:
            recurrence.search(ritz, rank)
            searching, steps, before = True, 0, wanted
        elif converged:
            basis.rotate(ritz.right[:, :rank])
            return basis.blocks[0]
        elif full:
            recurrence.restart(ritz, rank + (limit - rank - width) // 3)
            if (restarts := restarts + 1) in _GROW_AT:
                limit += limit - rank


def _most_copies(values: np.ndarray, allowed: np.ndarray) -> int:
    """Of any value above the last: a missed copy of that one would change nothing."""
    copies = (np.abs(values[:, None] - values) <= np.maximum(_SAME * values, 4 * allowed)).sum(axis=0)
    return int(copies[values > values[-1] + allowed[-1]].max(initial=0))
