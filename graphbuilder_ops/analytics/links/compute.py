"""Each vertex's likeliest new neighbours."""

from collections.abc import Callable, Iterable
from functools import partial

import numpy as np

from graphbuilder_engine.errors import GraphBuilderError
from graphbuilder_ops.analytics.adjacency import VertexRange
from graphbuilder_ops.analytics.job import AnalysisJob, Computed
from graphbuilder_ops.analytics.links import Links
from graphbuilder_ops.analytics.links.evidence import ADAMIC_ADAR, Candidates, TypeRules, Walker
from graphbuilder_ops.analytics.links.ranker import CANDIDATES, Ranker, learn, shares
from graphbuilder_ops.analytics.neighbours.lists import NeighbourLists, owners
from graphbuilder_ops.analytics.neighbours.reading import chosen_files, fits_one_task, neighbour_lists
from graphbuilder_ops.analytics.ranked import RankedLists
from graphbuilder_ops.analytics.scoring import scored, split_edges, tally
from linalg_ops import RowMatrix

_ONE_TASK_EDGES = 1 << 18  # an edge costs far more work than in other analyses


def compute(job: AnalysisJob, settings: Links) -> Computed:
    small = fits_one_task(job) and sum(file.entries for file in chosen_files(job)) <= _ONE_TASK_EDGES
    return job.space.run(partial(_compute, job, settings), small)


def _compute(job: AnalysisJob, settings: Links) -> Computed:
    shown, hidden = split_edges(job.graph, settings, settings.seed) if settings.holdout else (None, None)
    lists, rules, top = neighbour_lists(job, ordered=True, only=shown), _type_rules(job), settings.top
    if not lists.entries:
        reason = f"that the holdout {settings.holdout} leaves" if settings.holdout else "between two vertices"
        raise GraphBuilderError(f"{job.graph.uri} has no edges to learn from, {reason}.")
    ranker, walker = learn(lists, rules, settings.seed), Walker.of(lists, rules)
    if hidden:
        trial = partial(_trial, walker, ranker, neighbour_lists(job, only=hidden), top)
        tallies, skipped = zip(*job.space.map(range(len(lists.blocks)), trial), strict=True)
        return scored(settings, top, np.sum(tallies, axis=0), "Adamic-Adar", sum(skipped))

    def block(index: int) -> np.ndarray:
        rows = np.arange(lists.cuts[index + 1] - lists.cuts[index])
        return _best(walker.candidates(index, rows, max(CANDIDATES, 2 * top)), ranker.scores, top)

    both, everyone = RowMatrix(job.space, lists.cuts, 2 * top, block).persist(), VertexRange(None, 0, lists.vertices)
    best, scores = both.map(lambda rows: rows[:, :top], width=top), both.map(lambda rows: rows[:, top:], width=top)
    ranked = RankedLists(job, best, scores, everyone, everyone)
    examples = [{"vertex": vertex, "links": links} for vertex, links in ranked.examples()]
    summary = {"learnt_from": ranker.learnt_from, "blocks": len(lists.blocks), "examples": examples}
    return job.write({f"{what}s": ranked.column(what) for what in ("key", "type", "score")}, summary)


def _type_rules(job: AnalysisJob) -> TypeRules:
    kinds = job.graph.manifest.vertex_types
    allowed, names = np.zeros((len(kinds),) * 2, np.uint8), list(kinds)
    for kind in job.graph.edge_types(job.settings.edges).values():
        for source, target in kind.endpoints:
            allowed[names.index(source), names.index(target)] = 1
    return TypeRules(np.array([kind.count for kind in kinds.values()]), allowed | allowed.T)


def _best(batches: Iterable[Candidates], score: Callable[[Candidates], np.ndarray], top: int) -> np.ndarray:
    """For each vertex, its `top` ids and then their scores."""
    rows = []
    for candidates in batches:
        scores = np.where(candidates.found < 0, -1, score(candidates))
        order = np.argsort(-scores, axis=1, kind="stable")[:, :top]
        rows.append(np.hstack([np.take_along_axis(own, order, 1) for own in (candidates.found, scores)], dtype=float))
    return np.vstack(rows)


def _trial(walker: Walker, ranker: Ranker, hidden: NeighbourLists, top: int, block: int) -> tuple[np.ndarray, int]:
    """The tallies, and how many hidden entries have an end that has no other edge. Both lists have the same blocks."""
    first, shown, held = walker.lists.cuts[block], walker.lists.block(block), hidden.block(block)
    pairs = np.setdiff1d(*(owners(first, own).astype(np.int64) << 32 | own.others for own in (held, shown)))
    vertices, wanted = np.divmod(pairs, 1 << 32)
    known = (walker.degrees.read()[vertices] > 0) & (walker.degrees.read()[wanted] > 0)
    rows, places = np.unique(vertices[known] - first, return_inverse=True)
    ours = _best(walker.candidates(block, rows, max(CANDIDATES, 2 * top)), ranker.scores, top)
    plain = _best(walker.candidates(block, rows, top, ADAMIC_ADAR), partial(shares, mix=ADAMIC_ADAR), top)
    plain[:, :top][plain[:, top:] <= 0] = -1
    return np.array([tally(own[:, :top].astype(np.int64), places, wanted[known]) for own in (ours, plain)]), (
        ~known
    ).sum()
