"""A neural net that learns a property from the vertices that have it, and predicts it for all."""

import itertools
import math

import numpy as np
import pyarrow as pa

import linalg_ops
from graphbuilder_engine.errors import GraphBuilderError
from graphbuilder_ops.analytics.job import AnalysisJob, Column, Computed
from graphbuilder_ops.analytics.train import Train
from graphbuilder_ops.analytics.train.features import VertexSpan, chosen_features, cuts_of, inputs, vertex_spans
from graphbuilder_ops.analytics.train.kept import KeptModel, write_with_model
from graphbuilder_ops.analytics.train.targets import LabelTarget, target_of
from graphbuilder_ops.tables.features import is_label, split_sides
from linalg_ops import MLP, RowMatrix, Workspace
from linalg_ops.matrices.tiles import Array
from linalg_ops.nets.sampling import chosen_rows

_SIDES = ("train", "validation", "test")
_NO_SIDE = len(_SIDES)
_WEIGHT_BYTES = 24  # a weight and Adam's two means


def compute(job: AnalysisJob, settings: Train) -> Computed:
    space, features = job.space, chosen_features(job.graph, settings)
    pieces = vertex_spans(job, settings, features)
    target = target_of(job, settings, pieces)
    y, sides = _labels(space, settings, target, pieces)
    x, known, encoding, _ = given = inputs(job, settings, features, pieces)
    sides = sides.map(lambda side, usable: np.where(usable > 0, side, _NO_SIDE), known).persist()
    counts = sides.fold(lambda block: np.bincount(block[:, 0], minlength=_NO_SIDE + 1)).tolist()
    if not counts[0]:
        raise GraphBuilderError(
            f"No vertex with a {settings.label!r} is left to train on. Label more of them, or change `split`."
        )

    def rows_of(side: int) -> tuple[RowMatrix, RowMatrix]:
        own_x, own_y = chosen_rows(sides.map(lambda block: block == side), x, y)
        return own_x, own_y

    sizes = [x.shape[1], *settings.hidden, target.outputs]
    parallel, blocks = _layout(space, settings, sizes)
    trained = linalg_ops.train(
        MLP.random(space, sizes, target.loss, blocks, settings.seed),
        *rows_of(0),
        validation=rows_of(1) if counts[1] else None,
        parallel=parallel,
        shares=settings.blocks,
        checkpoint=job.checkpoint_folder.uri,
        **settings.model_dump(include={"epochs", "patience", "batch", "rate", "decay", "seed"}),
    )
    predicted = target.predictions(trained.net.predict(x)).persist()

    def tallies(own: Array, targets: np.ndarray, side: np.ndarray) -> np.ndarray:
        chosen = (np.flatnonzero(side == index) for index in range(_NO_SIDE))
        return np.array([target.tally(own[rows], targets[rows]) for rows in chosen])

    scored = zip(_SIDES, predicted.fold(tallies, y, sides), counts, strict=False)
    summary = {
        "label": settings.label,
        "task": target.loss,
        **given.summary,
        "sizes": sizes,
        "parallel": parallel,
        "epochs": len(trained.losses),
        "resumed_at": trained.resumed_at,
        "losses": trained.losses,
        "vertices": dict(zip(_SIDES, counts, strict=False)),
        "scores": {side: target.scores(tally, rows) for side, tally, rows in scored if rows},
    }
    names = pa.array([*_SIDES, None])
    split = Column(names.type, lambda start, stop: names.take(sides.rows(start, stop)[:, 0].astype(np.int64)))
    model = KeptModel(settings, features, encoding, trained.net, target)
    return write_with_model(job, model, given.where_known(target.columns(predicted)) | {"split": split}, summary)


def _labels(
    space: Workspace, settings: Train, target: LabelTarget, pieces: list[VertexSpan]
) -> tuple[RowMatrix, RowMatrix]:
    """Each vertex's targets, and its side of the split."""
    label, cuts = settings.label, cuts_of(pieces)

    def targets(index: int) -> np.ndarray:
        if label not in (piece := pieces[index]).properties.names:
            return np.zeros((piece.rows, target.width))
        return target.encode(piece.read(label))

    def side(index: int) -> np.ndarray:
        if label not in (piece := pieces[index]).properties.names:
            return np.full((piece.rows, 1), _NO_SIDE)
        drawn = split_sides(piece.read("key"), piece.type, settings.split, settings.seed)
        return np.where(is_label(piece.read(label)), drawn, _NO_SIDE)[:, None]

    return RowMatrix(space, cuts, target.width, targets).persist(), RowMatrix(space, cuts, 1, side).persist()


def _layout(space: Workspace, settings: Train, sizes: list[int]) -> tuple[str, int]:
    """The parallel mode, and the blocks of the largest layer."""
    needed = math.ceil(_WEIGHT_BYTES * max(map(math.prod, itertools.pairwise(sizes))) / space.block_bytes)
    if settings.parallel == "model" or (settings.parallel == "auto" and (settings.neighbours or needed > 1)):
        return "model", settings.blocks or max(needed, 2)
    return "data" if settings.parallel == "auto" else settings.parallel, 1
