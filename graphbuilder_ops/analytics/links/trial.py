"""Scoring the lists on hidden edges, beside a plain baseline."""

from collections.abc import Callable
from functools import partial

import numpy as np

from graphbuilder_ops.analytics.job import Computed
from graphbuilder_ops.analytics.links import Links
from graphbuilder_ops.analytics.links.evidence import ADAMIC_ADAR, Walker
from graphbuilder_ops.analytics.links.ranker import Ranker, highest, shares
from graphbuilder_ops.analytics.neighbours.lists import NeighbourLists, owners, rows_of
from graphbuilder_ops.analytics.scoring import scored, tally

Lister = Callable[[Walker, int, np.ndarray, int], np.ndarray]
"""For some rows of a block, gives rows that start with the `top` ids, filled up with -1."""


def trial(settings: Links, walker: Walker, ranker: Ranker, hidden: NeighbourLists) -> Computed:
    """Between users and items no two ends of an edge share a neighbour, so Adamic-Adar would list nothing there."""
    allowed = walker.rules.allowed.astype(bool)
    name, baseline = ("Adamic-Adar", _adamic_adar) if (allowed @ allowed & allowed).any() else ("popularity", _popular)
    count = partial(_tallies, walker, [ranker.best, baseline], hidden, settings.top)
    tallies, skipped = zip(*hidden.space.map(range(len(hidden.blocks)), count), strict=True)
    return scored(settings, settings.top, np.sum(tallies, axis=0), name, sum(skipped))


def _tallies(
    walker: Walker, listers: list[Lister], hidden: NeighbourLists, top: int, block: int
) -> tuple[np.ndarray, int]:
    """Also how many hidden entries have an end that has no other edge. Both lists have the same blocks."""
    first, shown, held = walker.lists.cuts[block], walker.lists.block(block), hidden.block(block)
    pairs = np.setdiff1d(*(owners(first, own).astype(np.int64) << 32 | own.others for own in (held, shown)))
    vertices, wanted = np.divmod(pairs, 1 << 32)
    known = (walker.degrees.read()[vertices] > 0) & (walker.degrees.read()[wanted] > 0)
    rows, places = np.unique(vertices[known] - first, return_inverse=True)
    lists = (lister(walker, block, rows, top)[:, :top].astype(np.int64) for lister in listers)
    return np.array([tally(best, places, wanted[known]) for best in lists]), int((~known).sum())


def _adamic_adar(walker: Walker, block: int, rows: np.ndarray, top: int) -> np.ndarray:
    best = highest(walker.candidates(block, rows, top, ADAMIC_ADAR), partial(shares, mix=ADAMIC_ADAR), top)
    return np.where(best[:, top:] > 0, best[:, :top], -1)


def _popular(walker: Walker, block: int, rows: np.ndarray, top: int) -> np.ndarray:
    """The vertices with the most neighbours, among those that a row may be linked to and is not."""
    degrees, types, best = walker.degrees.read(), walker.rules.types(), np.full((len(rows), top), -1)
    order = np.argsort(-degrees, kind="stable")[: np.count_nonzero(degrees)]
    for type, allowed in enumerate(walker.rules.allowed):
        own, ranked = np.flatnonzero(types[rows + walker.lists.cuts[block]] == type), order[allowed[types[order]] > 0]
        near = rows_of(walker.lists.block(block), rows[own])
        asking = np.arange(len(own)).repeat(np.minimum(top + np.diff(near.offsets), len(ranked)))
        asked = ranked[_places_in_runs(asking)]
        new = ~np.isin(asking << 32 | asked, owners(0, near).astype(np.int64) << 32 | near.others)
        asking, asked, places = asking[new], asked[new], _places_in_runs(asking[new])
        best[own[asking[places < top]], places[places < top]] = asked[places < top]
    return best


def _places_in_runs(ascending: np.ndarray) -> np.ndarray:
    return np.arange(len(ascending)) - np.searchsorted(ascending, ascending)
