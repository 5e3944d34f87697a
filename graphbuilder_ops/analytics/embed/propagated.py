"""The default method, in the family of ProNE: factorize a sparse matrix, and propagate the factor over the graph."""

from functools import partial

import numpy as np

from graphbuilder_ops.analytics.embed import Embed
from graphbuilder_ops.analytics.embed.links import LinkMatrix
from linalg_ops import RowMatrix
from linalg_ops.frames import cross, powered_axes, row_lengths, unit_rows, with_gramian

_LEAST_WIDTH = 32
_ANCHOR = 0.15  # the random rows' share in each round's start
_SETTLED = 5e-3  # a warm run ends once a round turns the rows by a mean 1 - cosine below this
_ONWARD = 0.95  # the chance that a walk goes on
_HOPS = 6
_CONTRAST = 0.7  # the power of its singular values that the result keeps


def width(settings: Embed) -> int:
    """A directed graph's matrix has each eigenvalue with both signs, so a half vector takes a whole `dim`."""
    return max(settings.dim, _LEAST_WIDTH)


def solve(links: LinkMatrix, settings: Embed, start: RowMatrix | None) -> tuple[RowMatrix, RowMatrix]:
    """The vectors, of any length, and what a later run starts from."""
    factor = factorize(links, width(settings), settings.rounds, start)
    return _principal(links, propagate(links, factor.map(unit_rows)), settings.dim // links.roles), factor


def factorize(links: LinkMatrix, columns: int, rounds: int, start: RowMatrix | None) -> RowMatrix:
    """Iterate Y <- S^2 (Y (Y'Y)^-1/2 + c R), where S = D^-1/2 A D^-1/2 with padded degrees, and R is random.

    Without R this is subspace iteration, whose vectors never rest among close eigenvalues, and fade to nothing in
    small components. R is the same in each run, so it holds the weak directions in place, and a graph that has
    barely changed has nearly the same fixed point.
    """
    half, whole = links.degree_power(-0.5, padded=True), links.degree_power(-1, padded=True)
    signs, anchor = links.signs(columns), np.float32(_ANCHOR / np.sqrt(max(links.linked, columns)))

    def begin(transform: np.ndarray, rows: np.ndarray, random: np.ndarray, scale: np.ndarray) -> np.ndarray:
        random *= anchor
        random += rows @ transform
        return _scaled(random, scale)

    def square(x: RowMatrix) -> RowMatrix:
        return links.times(links.times(x).map(_scaled, whole)).map(_scaled, half)

    factor, gramian = with_gramian(start or square(signs.map(_scaled, half)))
    for _ in range(rounds - (start is None)):
        axes, scales = powered_axes(gramian, -0.5)
        following = square(factor.map(partial(begin, (axes * scales @ axes.T).astype(np.float32)), signs, half))
        factor, parts = following.persist_and(partial(_progress, start and factor))
        gramian = np.sum([part[0] for part in parts], axis=0)
        if start and sum(part[1] for part in parts) < _SETTLED * links.linked:
            break
    return factor


def propagate(links: LinkMatrix, x: RowMatrix) -> RowMatrix:
    """Lazily, about P (I - a P)^-1 X for the random walk P: personalized PageRank, by Chebyshev iteration."""
    x, inverse = x.persist(), links.degree_power(-1)

    def hop(
        boost: float, product: np.ndarray, scale: np.ndarray, source: np.ndarray, before: np.ndarray | None = None
    ) -> np.ndarray:
        product *= _ONWARD * scale
        product += source
        product *= boost
        if before is not None:
            product -= (boost - 1) * before
        return product

    earlier, current, boost = list[RowMatrix](), x, 2.0
    for _ in range(_HOPS - 1):
        boost = 1 / (1 - _ONWARD**2 * boost / 4)
        earlier, current = [current], links.times(current).map(partial(hop, boost), inverse, x, *earlier).persist()
    return links.times(current).map(_scaled, inverse)


def _principal(links: LinkMatrix, rows: RowMatrix, count: int) -> RowMatrix:
    """Lazily, the leading principal components, with the strongest damped so that they do not drown the others."""
    rows, parts = rows.persist_and(lambda _, block: (cross(block, block), block.sum(axis=0, dtype=np.float64)))
    gramian, total = (np.sum(column, axis=0) for column in zip(*parts, strict=True))
    mean = total / links.linked * (links.linked > 1)
    axes, scales = powered_axes(gramian - np.outer(mean, total), (_CONTRAST - 1) / 2)
    centre, transform = mean.astype(np.float32), (axes * scales)[:, :count].astype(np.float32)
    return rows.map(
        lambda block, degrees: _scaled((block - centre) @ transform, degrees > 0), links.degrees, width=count
    )


def _progress(before: RowMatrix | None, index: int, block: np.ndarray) -> tuple[np.ndarray, float]:
    """The Gramian, and the sum of 1 - cosine between each row and what it was."""
    if before is None:
        return cross(block, block), 0.0
    old, lengths = before.block(index), row_lengths(block)
    products = np.einsum("ij,ij->i", block, old, dtype=np.float64)[:, None]
    cosines = products / np.maximum(lengths * row_lengths(old), 1e-300)
    return cross(block, block), float((1 - cosines)[lengths > 0].sum())


def _scaled(own: np.ndarray, scale: np.ndarray) -> np.ndarray:
    own *= scale
    return own
