"""A kept net's predictions for today's vertices."""

import numpy as np

from graphbuilder_engine.errors import GraphBuilderError
from graphbuilder_ops.analytics.job import AnalysisJob, Computed
from graphbuilder_ops.analytics.predict import Predict
from graphbuilder_ops.analytics.train.features import inputs, vertex_spans
from graphbuilder_ops.analytics.train.kept import load_model
from graphbuilder_ops.analytics.train.targets import Classes

_LARGEST = 8


def compute(job: AnalysisJob, settings: Predict) -> Computed:
    if not (result := job.graph.find_result(settings.model)) or result.manifest.job != "train":
        raise GraphBuilderError(
            f"{job.graph.root} has no model {settings.model!r}. Run `graphbuilder train`, or name one with --model."
        )
    if not job.graph.manifest.statistics.vertices:
        raise GraphBuilderError(f"{job.graph.uri} has no vertices to predict for.")
    model = load_model(job, result)
    pieces = vertex_spans(job, model.settings, model.features)
    given = inputs(job, model.settings, model.features, pieces, model.encoding)
    predicted, largest = model.target.predictions(model.net.predict(given.rows)).persist(), []
    if isinstance(model.target, Classes):
        counts = predicted.fold(lambda own, known: (own > 0).T @ known[:, 0], given.known).astype(np.int64)
        order = np.argsort(-counts, kind="stable")[:_LARGEST]
        largest = [(str(model.target.classes[index]), counts[index]) for index in order if counts[index]]
    summary = {
        "label": model.settings.label,
        "model": result.id,
        "from": result.snapshot,
        "vertices": predicted.shape[0] - given.summary["unknown"],
        "largest": largest,
    }
    return job.write(given.where_known(model.target.columns(predicted)), summary | given.summary)
