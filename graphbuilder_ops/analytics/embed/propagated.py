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
_LEEWAY = 1.5  # or by less than this many times the cold run's last round
# Each pair is for a dense graph and for a sparse one, in which evidence has to come from further away.
_ONWARD = 0.95, 0.995  # the chance that a walk goes on
_HOPS = 6, 14
_HUB_POWER = 0.0, 0.5  # of its degree, with which a vertex's row counts
_TWO_SIDED = 0.7, 0.9  # the least eigenvalue over the largest, or the share of edges between types: no, and yes
_FLOOR = 0.05  # of the mean variance, added to each, so that a few new rows cannot rescale a faint direction
_CONTRAST = 0.7  # the power of its singular values that the result keeps


def width(settings: Embed) -> int:
    """A directed graph's matrix has each eigenvalue with both signs, so a half vector takes a whole `dim`."""
    return max(settings.dim, _LEAST_WIDTH)


def solve(links: LinkMatrix, settings: Embed, start: RowMatrix | None) -> tuple[RowMatrix, RowMatrix]:
    """The vectors, of any length, and what a later run starts from."""
    rows, state = _sources(links, settings, start)
    return _principal(links, propagate(links, rows).map(unit_rows), settings.dim // links.roles), state


def _sources(links: LinkMatrix, settings: Embed, start: RowMatrix | None) -> tuple[RowMatrix, RowMatrix]:
    """The rows to propagate, and the state. They are stored, so that the factor's room is free meanwhile."""
    factor, state, agreement = factorize(links, width(settings), settings.rounds, start)
    damping = _without_opposites(links, agreement)
    rows = (factor if damping is None else factor.map(lambda block: block @ damping)).map(unit_rows)
    if power := float(np.interp(links.sparseness, [0, 1], _HUB_POWER)):
        rows = rows.map(_scaled, links.degree_power(power))
    return rows.persist(), state


def factorize(
    links: LinkMatrix, columns: int, rounds: int, start: RowMatrix | None
) -> tuple[RowMatrix, RowMatrix, np.ndarray]:
    """Iterate Y <- S^2 (Y (Y'Y)^-1/2 + c R), where S = D^-1/2 A D^-1/2 with padded degrees, and R is random.

    Without R this is subspace iteration, whose vectors never rest among close eigenvalues, and fade to nothing in
    small components. R is the same in each run, so it holds the weak directions in place.

    It gives Y, what the last round started from, and S in Y's coordinates. A later run repeats that round, so on the
    same graph it ends with the same Y, however far that is from the fixed point.
    """
    half, whole = links.degree_power(-0.5, padded=True), links.degree_power(-1, padded=True)
    signs, anchor = links.signs(columns), np.float32(_ANCHOR / np.sqrt(max(links.linked, columns)))

    def begin(transform: np.ndarray, rows: np.ndarray, random: np.ndarray, scale: np.ndarray) -> np.ndarray:
        random *= anchor
        random += rows @ transform
        return _scaled(random, scale)

    def square(x: RowMatrix, measure: bool) -> tuple[RowMatrix, np.ndarray]:
        x, _, middle = links.store_and_times(x)

        def agreement(index: int, block: np.ndarray) -> np.ndarray:
            if not measure:
                return np.zeros((columns, columns))
            return (x.block(index) / np.maximum(whole.block(index), np.float32(1e-30))).T @ block

        _, parts, product = links.store_and_times(middle.map(_scaled, whole), agreement)
        return product.map(_scaled, half), np.add.reduce(parts, dtype=np.float64)

    factor, agreement = (start, np.empty(0)) if start else square(signs.map(_scaled, half), rounds == 1)
    factor, gramian = with_gramian(factor)
    before = factor
    for left in reversed(range(rounds - (start is None))):
        before, (axes, scales) = factor, powered_axes(gramian, -0.5)
        begun = factor.map(partial(begin, (axes * scales @ axes.T).astype(np.float32)), signs, half)
        following, agreement = square(begun, bool(start) or not left)
        del begun
        factor, parts = following.persist_and(partial(_progress, factor if start or not left else None))
        del following
        gramian = np.sum([part[0] for part in parts], axis=0)
        turn = sum(part[1] for part in parts) / links.linked
        settled = start and turn < max(_SETTLED, _LEEWAY * links.unrest)
        links.unrest = min(links.unrest, turn) if start else turn
        if settled:
            break
    state = before.map(lambda old, new: np.where(old.any(axis=1, keepdims=True), old, new), factor) if start else before
    return factor, state, agreement


def _without_opposites(links: LinkMatrix, agreement: np.ndarray) -> np.ndarray | None:
    """In a graph with two sides, each direction has a twin in which the sides are opposed, and together they would
    give each side a space of its own. This transform drops those twins. It is None for any other graph."""
    values, axes = np.linalg.eigh(agreement + agreement.T)
    if links.roles > 1 or not values[-1] > 0:
        return None
    share = np.interp(max(-values[0] / values[-1], links.across_types), _TWO_SIDED, [0, 1])
    return (axes * (1 - share * (values < 0)) @ axes.T).astype(np.float32) if share else None


def propagate(links: LinkMatrix, x: RowMatrix) -> RowMatrix:
    """Lazily, about P (I - a P)^-1 X for the random walk P: personalized PageRank, by Chebyshev iteration."""
    x, inverse = x.persist(), links.degree_power(-1)
    product = links.times(x)
    onward, hops = (float(np.interp(links.sparseness, [0, 1], pair)) for pair in (_ONWARD, _HOPS))

    def hop(
        boost: float, product: np.ndarray, scale: np.ndarray, source: np.ndarray, before: np.ndarray | None = None
    ) -> np.ndarray:
        product *= onward * scale
        product += source
        product *= boost
        if before is not None:
            product -= (boost - 1) * before
        return product

    earlier, current, boost = list[RowMatrix](), x, 2.0
    for _ in range(2 * round(hops / 2) - 1):
        boost = 1 / (1 - onward**2 * boost / 4)
        following = product.map(partial(hop, boost), inverse, x, *earlier)
        earlier, (current, _, product) = [current], links.store_and_times(following)
        del following
    return product.map(_scaled, inverse)


def _principal(links: LinkMatrix, rows: RowMatrix, count: int) -> RowMatrix:
    """Lazily, the leading principal components, with the strongest damped so that they do not drown the others."""
    rows, parts = rows.persist_and(lambda _, block: (cross(block, block), block.sum(axis=0, dtype=np.float64)))
    gramian, total = (np.sum(column, axis=0) for column in zip(*parts, strict=True))
    mean = total / links.linked * (links.linked > 1)
    gramian -= np.outer(mean, total)
    gramian += _FLOOR * np.trace(gramian) / len(gramian) * np.eye(len(gramian))
    axes, scales = powered_axes(gramian, (_CONTRAST - 1) / 2)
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
