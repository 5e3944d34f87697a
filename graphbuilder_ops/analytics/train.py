"""A neural net that learns a property from the vertices that have it, and predicts it for all."""

import hashlib
import itertools
import math

import numpy as np
import pyarrow as pa

import linalg_ops
from graphbuilder_engine.errors import GraphBuilderError
from graphbuilder_engine.storage import Location
from graphbuilder_engine.version import code_version
from graphbuilder_ops.analytics.base import Analysis, Column, Computed
from graphbuilder_ops.analytics.training.features import (
    Feature,
    Stripe,
    chosen_features,
    cuts_of,
    inputs,
    vertex_stripes,
)
from graphbuilder_ops.analytics.training.targets import Target, target_of
from graphbuilder_ops.exports.learning import split_sides
from graphbuilder_ops.spec.refresh.embedding import Train
from linalg_ops import MLP, RowMatrix, Workspace
from linalg_ops.nets.dealing import chosen_rows
from linalg_ops.tiles import Array

_SIDES = ("train", "validation", "test")
_NO_SIDE = len(_SIDES)
_WEIGHT_BYTES = 24  # a weight and Adam's two means


def compute(analysis: Analysis, settings: Train) -> Computed:
    space, statistics = analysis.space, analysis.graph.manifest.statistics
    features = chosen_features(analysis.graph, settings)
    row_bytes = 8 * sum(it.width for it in features) + 8
    stripes = vertex_stripes(
        analysis, row_bytes + 48 * settings.neighbours * statistics.edges / max(statistics.vertices, 1)
    )
    target = target_of(analysis, settings, stripes)
    y, sides = _labels(space, settings, target, stripes)
    counts = sides.fold(lambda block: np.bincount(block[:, 0], minlength=_NO_SIDE + 1)).tolist()
    if not counts[0]:
        raise GraphBuilderError(
            f"No vertex with a {settings.label!r} is left to train on. Label more of them, or change `split`."
        )
    x, missing = inputs(analysis, settings, features, stripes)

    def rows_of(side: int) -> tuple[RowMatrix, RowMatrix]:
        own_x, own_y = chosen_rows(sides.map(lambda block: block == side), x, y)
        return own_x, own_y

    sizes = [x.shape[1], *settings.hidden, target.outputs]
    parallel, blocks = _layout(space, settings, sizes)
    checkpoint = _checkpoint(analysis, settings, features)
    trained = linalg_ops.train(
        MLP.random(space, sizes, target.loss, blocks, settings.seed),
        *rows_of(0),
        validation=rows_of(1) if counts[1] else None,
        parallel=parallel,
        shares=settings.blocks,
        checkpoint=checkpoint.uri,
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
        "features": [feature.name for feature in features] + ["neighbours"] * settings.neighbours,
        "missing": missing,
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
    written = analysis.write(target.columns(predicted) | {"split": split}, summary)
    checkpoint.delete()
    return written


def _labels(space: Workspace, settings: Train, target: Target, stripes: list[Stripe]) -> tuple[RowMatrix, RowMatrix]:
    """Each vertex's targets, and its side of the split."""
    label, cuts = settings.label, cuts_of(stripes)

    def targets(index: int) -> np.ndarray:
        if label not in (stripe := stripes[index]).properties.names:
            return np.zeros((stripe.rows, target.width))
        return target.encode(stripe.read(label))

    def side(index: int) -> np.ndarray:
        if label not in (stripe := stripes[index]).properties.names:
            return np.full((stripe.rows, 1), _NO_SIDE)
        drawn = split_sides(stripe.read("key"), stripe.type, settings.split, settings.seed)
        return np.where(target.known(stripe.read(label)), drawn, _NO_SIDE)[:, None]

    return RowMatrix(space, cuts, target.width, targets).persist(), RowMatrix(space, cuts, 1, side).persist()


def _layout(space: Workspace, settings: Train, sizes: list[int]) -> tuple[str, int]:
    """The parallel mode, and the blocks of the largest layer."""
    needed = math.ceil(_WEIGHT_BYTES * max(map(math.prod, itertools.pairwise(sizes))) / space.block_bytes)
    if settings.parallel == "model" or (settings.parallel == "auto" and (settings.neighbours or needed > 1)):
        return "model", settings.blocks or max(needed, 2)
    return "data" if settings.parallel == "auto" else settings.parallel, 1


def _checkpoint(analysis: Analysis, settings: Train, features: list[Feature]) -> Location:
    """A folder that only a run with the same data, settings and code finds."""
    results = [feature.result.folder.name for feature in features if feature.result]
    own = settings.model_dump(exclude={"schedule", "scratch", "memory"})
    key = hashlib.sha256(repr((analysis.graph.folder.name, code_version(), results, own)).encode()).hexdigest()[:24]
    return analysis.graph.root / "_work" / f"checkpoint-{key}"
