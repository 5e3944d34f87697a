"""A trained net in its result's folder, with all that it takes to apply it to another snapshot."""

import hashlib
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from graphbuilder_engine.errors import GraphBuilderError
from graphbuilder_ops.analytics.embed import frame_of
from graphbuilder_ops.analytics.job import AnalysisJob, Column, Computed
from graphbuilder_ops.analytics.train import Train
from graphbuilder_ops.analytics.train.features import Encoding, Feature, own_features
from graphbuilder_ops.analytics.train.targets import Classes, LabelTarget, Numbers
from graphbuilder_ops.store import tables
from graphbuilder_ops.store.graph import Graph
from graphbuilder_ops.store.integrity import require_whole
from graphbuilder_ops.store.manifest import DataFile
from graphbuilder_ops.store.results import Result
from linalg_ops import MLP

NET = "model/net.npz"
_INPUT = "input"  # with `neighbours`, each vertex's place among the inputs, from 1; it is not among the columns


class KeptModel(NamedTuple):
    settings: Train
    features: list[Feature]
    encoding: Encoding
    net: MLP
    target: LabelTarget


def write_with_model(
    job: AnalysisJob, model: KeptModel, columns: dict[str, Column], summary: dict[str, Any]
) -> Computed:
    model.net.save((job.folder / NET).uri)
    data, target = (job.folder / NET).read(), model.target
    scaling = pa.table({"mean": model.encoding.mean, "scale": model.encoding.scale})
    outputs = pa.table(
        {"class": target.classes} if isinstance(target, Classes) else {"moments": [*vars(target).values()]}
    )
    files = [
        DataFile(path=NET, rows=0, bytes=len(data), sha256=hashlib.sha256(data).hexdigest()),
        *(tables.write_data_file(job.folder, "model", table) for table in (scaling, outputs)),
    ]
    sources = [
        {"name": name, "column": column.name, "width": feature.width}
        | ({"result": result.manifest.name, "frame": frame_of(result)} if result else {})
        for feature in model.features
        for name, column, result in [feature]
    ]
    places = Column(pa.int64(), lambda start, stop: pa.array(np.arange(start, stop) + 1))
    written = job.write(
        columns | ({_INPUT: places} if model.settings.neighbours else {}), summary | {"inputs": sources}
    )
    return written._replace(columns=pa.schema(list(written.columns)[: len(columns)]), model=files)


def load_model(job: AnalysisJob, result: Result) -> KeptModel:
    if not result.manifest.model:
        raise GraphBuilderError(f"The result {result.manifest.name!r} has no net. Train again.")
    require_whole(result.folder, result.manifest.model[0])
    settings = Train.model_validate({key: value for key, value in result.manifest.settings.items() if key != "inputs"})
    features = [_feature(job.graph, **source) for source in result.summary["inputs"]]
    scaling, outputs = (tables.read_parquet(result.folder / file.path) for file in result.manifest.model[1:])
    net, places = MLP.load((result.folder / NET).uri, job.space), None
    if settings.neighbours:
        cuts = job.space.cuts(job.graph.manifest.statistics.vertices, 8)
        places = job.matched(result, _INPUT, lambda column: column.to_numpy()[:, None], 1, cuts)
    encoding = Encoding(scaling["mean"].to_numpy(), scaling["scale"].to_numpy(), net.sizes[0], places)
    if net.loss == "numbers":
        return KeptModel(settings, features, encoding, net, Numbers(*outputs[0].to_pylist()))
    return KeptModel(settings, features, encoding, net, Classes(outputs[0].combine_chunks(), net.loss == "labels"))


def _feature(graph: Graph, name: str, column: str, width: int, result: str = "", frame: int = 0) -> Feature:
    """Today's counterpart of what the net learnt from."""
    choices = own_features(graph)
    if found := graph.require_result(result) if result else None:
        choices = [Feature(name, field, found) for field in found.manifest.columns]
        if found.manifest.job == "embed" and frame_of(found) != frame:
            raise GraphBuilderError(
                f"The vectors of {result!r} are not aligned with those that the net saw. Train again."
            )
    for feature in choices:
        if (feature.column.name, feature.width) == (column, width):
            return feature
    raise GraphBuilderError(
        f"The net takes {name!r} as {width:,} number{'s' * (width > 1)}, which {graph.uri} does not have. Train again."
    )
