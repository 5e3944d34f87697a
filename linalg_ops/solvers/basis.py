"""An orthonormal basis that is distributed like the matrix, and grows a block at a time."""

from typing import NamedTuple

import numpy as np

from graphbuilder_engine.cuts import Cuts
from graphbuilder_engine.errors import GraphBuilderError
from graphbuilder_engine.workspace import Workspace
from linalg_ops.matrices.rows import RowMatrix, combination

_EPSILON = np.finfo(float).eps
_WELL_CONDITIONED = 1e-3  # the least eigenvalue of a scaled Gramian at which one round gives about 1e-13
_ROUNDS = 12
_SLIGHT = 1e-6


class Orthonormal(NamedTuple):
    """W = basis `along` + `q` `r`"""

    q: RowMatrix
    along: np.ndarray
    r: np.ndarray


class Rough(NamedTuple):
    """`stored` `transform` = q + basis `excess`, where the excess is slight. It is at hand a job before q is."""

    stored: RowMatrix
    transform: np.ndarray
    excess: np.ndarray


class Basis:
    def __init__(self, space: Workspace, cuts: Cuts, rng: np.random.Generator) -> None:
        self.space, self.cuts, self.rng = space, cuts, rng
        self.blocks: list[RowMatrix] = []

    @property
    def width(self) -> int:
        return sum(block.shape[1] for block in self.blocks)

    @property
    def room(self) -> int:
        return self.cuts[-1] - self.width

    def terms(self, coefficients: np.ndarray) -> list[tuple[RowMatrix, np.ndarray]]:
        starts = np.cumsum([block.shape[1] for block in self.blocks])
        return list(zip(self.blocks, np.split(coefficients, starts), strict=False))

    def rotate(self, coefficients: np.ndarray) -> None:
        """Become these orthonormal combinations of the present vectors."""
        self.blocks = [combination(self.terms(coefficients)).persist()]

    def noise(self, width: int) -> RowMatrix:
        return RowMatrix.random(self.space, self.cuts, width, int(self.rng.integers(1 << 62)))

    def fresh(self, width: int, start: RowMatrix | None = None) -> RowMatrix:
        """Orthonormal vectors outside the basis, as many as fit: those of `start`, and then random ones."""
        width = min(width, self.room)
        if start is None:
            return self.orthonormalize(self.noise(width)).q
        given = min(start.shape[1], width)
        terms = [(start.recut(self.cuts), np.eye(start.shape[1], width))]
        terms.append((self.noise(width - given), np.eye(width - given, width, given) / np.sqrt(self.cuts[-1])))
        return self.orthonormalize(combination(terms)).q

    def orthonormalize(self, w: RowMatrix, guess: np.ndarray | None = None) -> Orthonormal:
        """Split W into its part along the basis and a new orthonormal block, which is not added to the basis."""
        found = self.orthonormalize_lazily(w, guess)[0]
        return found._replace(q=found.q.persist())

    def orthonormalize_lazily(self, w: RowMatrix, guess: np.ndarray | None) -> tuple[Orthonormal, Rough | None]:
        """As `orthonormalize`, but the last correction is not yet applied.

        Each round is one job, which applies the last correction and measures B'W and W'W. With a good `guess` at
        B'W, one round and the final correction do. Where W has lost rank, random vectors fill the block.
        """
        width = w.shape[1]
        if width > self.room:
            return self._complete(w.persist()), None
        along, r = np.zeros((self.width, width)) if guess is None else guess.copy(), np.eye(width)
        w = combination([(w, r), *self.terms(-along)]) if along.any() else w
        scale = 0.0
        for turn in range(_ROUNDS):
            w, overlap, gramian = self._measured(w)
            norms = np.sqrt(gramian.diagonal())
            # A column is lost if it adds no more to W than the rounds have rounded, and has not become a unit vector.
            scale = scale if turn else max(norms.max(), np.abs(along).max(initial=0))
            lost = norms * np.linalg.norm(r, axis=1) <= _EPSILON * 2 ** (turn + 1) * scale
            lost &= norms < 1e-3 if turn else True
            if lost.any():
                r[lost] = 0
                refill = np.eye(width)[lost] / np.sqrt(self.cuts[-1])
                w = combination([(w, np.diag(1.0 * ~lost)), (self.noise(len(refill)), refill)])
                continue
            squares, axes = np.linalg.eigh((gramian - overlap.T @ overlap) / np.outer(norms, norms))
            lengths = np.sqrt(np.maximum(squares, 1e-14))
            transform = axes / lengths / norms[:, None]
            along, r = along + overlap @ r, (axes * lengths * norms[:, None]).T @ r
            rough = Rough(w, transform, overlap @ transform)
            w = combination([(w, transform), *self.terms(-rough.excess)])
            if squares[0] > _WELL_CONDITIONED:
                return Orthonormal(w, along, r), rough if np.abs(rough.excess).max(initial=0) < _SLIGHT else None
        raise GraphBuilderError("The vectors could not be made orthogonal. Try another seed.")

    def _measured(self, w: RowMatrix) -> tuple[RowMatrix, np.ndarray, np.ndarray]:
        blocks = self.blocks

        def products(index: int, own: np.ndarray) -> np.ndarray:
            return np.vstack([*(block.block(index).T @ own for block in blocks), own.T @ own])

        w, parts = w.persist_and(products)
        overlap, gramian = np.split(np.sum(parts, axis=0), [self.width])
        return w, overlap, gramian

    def _complete(self, w: RowMatrix) -> Orthonormal:
        """The last block of a basis of the whole space is narrower than W."""
        q = self.fresh(self.room) if self.room else self.noise(0)
        return Orthonormal(q, self._measured(w)[1], q.inner(w))
