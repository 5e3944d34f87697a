"""Each vertex's likeliest new neighbours."""

from functools import partial

import numpy as np

from graphbuilder_ops.analytics.adjacency import VertexRange
from graphbuilder_ops.analytics.job import AnalysisJob, Computed
from graphbuilder_ops.analytics.links import Links
from graphbuilder_ops.analytics.links.evidence import TypeRules, Walker
from graphbuilder_ops.analytics.links.ranker import learn
from graphbuilder_ops.analytics.links.trial import trial
from graphbuilder_ops.analytics.neighbours.reading import chosen_files, fits_one_task, neighbour_lists
from graphbuilder_ops.analytics.ranked import RankedLists
from graphbuilder_ops.analytics.scoring import nothing_to_learn, split_edges
from linalg_ops import RowMatrix

_ONE_TASK_EDGES = 1 << 18  # an edge costs far more work than in other analyses


def compute(job: AnalysisJob, settings: Links) -> Computed:
    small = fits_one_task(job) and sum(file.entries for file in chosen_files(job)) <= _ONE_TASK_EDGES
    return job.space.run(partial(_compute, job, settings), small)


def _compute(job: AnalysisJob, settings: Links) -> Computed:
    shown, hidden = split_edges(job.graph, settings, settings.seed) if settings.holdout else (None, None)
    lists, rules, top = neighbour_lists(job, ordered=True, only=shown), _type_rules(job), settings.top
    if not lists.entries:
        raise nothing_to_learn(job.graph, settings)
    ranker, walker = learn(lists, rules, settings.seed), Walker.of(lists, rules)
    if hidden:
        return trial(settings, walker, ranker, neighbour_lists(job, only=hidden))

    def block(index: int) -> np.ndarray:
        rows = np.arange(lists.cuts[index + 1] - lists.cuts[index])
        return ranker.best(walker, index, rows, top)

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
