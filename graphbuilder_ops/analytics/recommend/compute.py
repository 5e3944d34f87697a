"""Each user's best unseen items."""

from functools import partial

import numpy as np
import pyarrow as pa

from graphbuilder_ops.analytics.adjacency import VertexRange, adjacency
from graphbuilder_ops.analytics.bipartite import choose_edges
from graphbuilder_ops.analytics.job import AnalysisJob, Computed, vectors
from graphbuilder_ops.analytics.ranked import RankedLists
from graphbuilder_ops.analytics.recommend import Recommend
from graphbuilder_ops.analytics.scoring import nothing_to_learn, scored, split_edges, tally
from linalg_ops import CoordinateMatrix, RowMatrix
from linalg_ops.factors.als import Factorization, als
from linalg_ops.factors.sparse_rows import SparseRows
from linalg_ops.frames import procrustes

_IMPLICIT_RANK, _EXPLICIT_RANK = 64, 32


def compute(job: AnalysisJob, settings: Recommend) -> Computed:
    edges = choose_edges(job.graph, settings, "user", "item")
    rank = settings.rank or (_IMPLICIT_RANK if settings.implicit else _EXPLICIT_RANK)
    chosen = settings.model_copy(update={"edges": [edges], "rank": rank})
    return chosen.learn(job, rank + settings.top, _trial if settings.holdout else _learn)


def _fit(job: AnalysisJob, settings: Recommend, matrix: CoordinateMatrix, start: RowMatrix | None) -> Factorization:
    options = settings.model_dump(include={"rank", "implicit", "iterations", "regularization", "seed"})
    checkpoints = job.checkpoints(start and job.previous and job.previous.id)
    relative = settings.alpha is None
    return als(matrix, **options, alpha=settings.alpha or 1, relative=relative, start=start, checkpoints=checkpoints)


def _learn(job: AnalysisJob, settings: Recommend) -> Computed:
    matrix, users, items = rated = job.adjacency(settings)
    before = _earlier_items(job, settings, items)
    warm = before and settings.warm and job.previous_with("weight", "regularization", "alpha", "iterations", "seed")
    warm = warm if warm and warm.snapshot != job.graph.id else None
    model = _fit(job, settings, matrix, before if warm else None)
    ranked = RankedLists(job, *model.best(settings.top, skip_diagonal=users == items), users, items)
    turn = np.eye(model.items.shape[1])
    if before:  # no score changes, as the biases stay where they are
        own = slice(settings.rank)
        turn[own, own] = procrustes(*(rows.times_local(turn[:, own]) for rows in (model.items, before)))
    columns = {
        "items": ranked.column("key"),
        "scores": ranked.column("score"),
        "user_factors": vectors(model.users.times_local(turn), users.first_id, pa.float32()),
        "item_factors": vectors(model.items.times_local(turn), items.first_id, pa.float32()),
    }
    summary = {
        "entries": model.entries,
        "implicit": model.implicit,
        "rmse": model.rmse,
        "objective": model.objective._asdict(),
        "warm_start": warm and warm.id,
        "examples": [{"user": user, "items": listed} for user, listed in ranked.examples()],
    }
    return job.write(columns, settings.about(rated) | summary)


def _earlier_items(job: AnalysisJob, settings: Recommend, items: VertexRange) -> RowMatrix | None:
    """The last result's factors, if they are of the same kind and some of today's items have any."""
    if not (job.previous and settings.rank and job.previous.summary["implicit"] == settings.implicit):
        return None
    width = settings.rank + 2 * (not settings.implicit)
    if job.previous.schema.field("item_factors").type.list_size != width:
        return None
    before = job.carried("item_factors", items.first_id, job.space.cuts(items.vertices, 8 * width))
    return before if before.fold(np.any) else None


def _trial(job: AnalysisJob, settings: Recommend) -> Computed:
    shown, hidden = (
        adjacency(job.graph, job.space, settings, only=only) for only in split_edges(job.graph, settings, settings.seed)
    )
    if not job.space.fold(shown.matrix.parts, lambda part: len(part.read().rows)):
        raise nothing_to_learn(job.graph, settings)
    model, same = _fit(job, settings, shown.matrix, None), shown.rows == shown.cols
    lists = [own.best(settings.top, skip_diagonal=same)[0] for own in (model, model.popularity())]
    held = SparseRows.of(hidden.matrix, 1, add_up=True, like=model.by_user)
    tallies, skipped = zip(*job.space.map(lists[0].row_blocks, partial(_tallies, model, held, lists)), strict=True)
    found = scored(settings, settings.top, np.sum(tallies, axis=0), "popularity", sum(skipped))
    if not settings.implicit:
        ours, plain = model.errors(held)
        found.summary["scores"]["rmse"], found.summary["baseline_scores"]["rmse"] = ours, plain
    return found


def _tallies(model: Factorization, held: SparseRows, lists: list[RowMatrix], index: int) -> tuple[np.ndarray, int]:
    """Also the number of hidden entries whose user has no other. An item that a user has had is not wanted again."""
    shown, hidden = model.by_user.entries(index), held.entries(index)
    liked = hidden.take(hidden.values > 0) if model.implicit else hidden
    rows, items = np.divmod(np.setdiff1d(liked.rows << 32 | liked.cols, shown.rows << 32 | shown.cols), 1 << 32)
    known = np.isin(rows, shown.rows)
    tallies = [tally(best.block(index).astype(np.int64), rows[known], items[known]) for best in lists]
    return np.array(tallies), int((~known).sum())
