"""The label as the net's targets; and its outputs as predictions and scores."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse

from graphbuilder_engine.errors import GraphBuilderError, suggest
from graphbuilder_ops.analytics.job import AnalysisJob, Column
from graphbuilder_ops.analytics.train import Train
from graphbuilder_ops.analytics.train.features import VertexSpan
from graphbuilder_ops.exports.values import as_text
from graphbuilder_ops.tables.arrays import holds, numeric_names, values
from graphbuilder_ops.tables.features import is_label
from linalg_ops import RowMatrix
from linalg_ops.matrices.tiles import Array

_MAX_CLASSES = 10_000


class LabelTarget(ABC):
    loss: str
    outputs: int
    width: int
    """Of a row of targets."""

    @abstractmethod
    def encode(self, labels: pa.Array) -> np.ndarray:
        """A row of targets for each; zeros where the label is unknown."""

    @abstractmethod
    def predictions(self, outputs: RowMatrix) -> RowMatrix:
        """Lazily, what is kept of the net's outputs."""

    @abstractmethod
    def tally(self, predicted: Array, targets: np.ndarray) -> np.ndarray:
        """What adds up over rows to give the `scores`."""

    @abstractmethod
    def scores(self, tally: np.ndarray, rows: int) -> dict[str, Any]: ...

    @abstractmethod
    def columns(self, predicted: RowMatrix) -> dict[str, Column]: ...


@dataclass
class Numbers(LabelTarget):
    mean: float
    spread: float
    loss, outputs, width = "numbers", 1, 1

    def encode(self, labels: pa.Array) -> np.ndarray:
        return np.where(is_label(labels), (_floats(labels) - self.mean) / self.spread, 0)[:, None]

    def predictions(self, outputs: RowMatrix) -> RowMatrix:
        return outputs

    def tally(self, predicted: Array, targets: np.ndarray) -> np.ndarray:
        return np.array([targets.sum(), np.square(targets).sum(), np.square(predicted - targets).sum()])

    def scores(self, tally: np.ndarray, rows: int) -> dict[str, Any]:
        total, squares, errors = tally.tolist()
        variation = squares - total**2 / rows
        return {
            "r2": 1 - errors / variation if variation > 1e-12 else None,
            "rmse": (errors / rows) ** 0.5 * self.spread,
        }

    def columns(self, predicted: RowMatrix) -> dict[str, Column]:
        def part(start: int, stop: int) -> pa.Array:
            return pa.array(predicted.rows(start, stop)[:, 0] * self.spread + self.mean)

        return {"prediction": Column(pa.float64(), part)}


@dataclass
class Classes(LabelTarget):
    """Predictions are sparse, with the probability of each class that is predicted."""

    classes: pa.Array
    several: bool
    """A vertex has a list of them."""

    def __post_init__(self) -> None:
        self.outputs = len(self.classes)
        self.loss, self.width = ("labels", self.outputs) if self.several else ("classes", 1)

    def encode(self, labels: pa.Array) -> np.ndarray:
        found = pc.index_in(_items(labels, self.classes.type), self.classes)
        if not self.several:
            return values(found.fill_null(0))[:, None]
        rows = np.zeros((len(labels), self.width), np.float32)
        owners = np.arange(len(labels)).repeat(values(pc.list_value_length(labels).fill_null(0)))
        rows[owners[holds(found.is_valid())], values(found.drop_null())] = 1
        return rows

    def predictions(self, outputs: RowMatrix) -> RowMatrix:
        def block(index: int) -> Array:
            chances = outputs.block(index)
            chosen = (chances > 0.5) & self.several
            chosen[np.arange(len(chances)), chances.argmax(axis=1)] = True
            return scipy.sparse.csr_array(np.where(chosen, np.maximum(chances, 1e-300), 0))

        return RowMatrix(outputs.space, outputs.row_cuts, self.outputs, block, sparse=True)

    def tally(self, predicted: Array, targets: np.ndarray) -> np.ndarray:
        rows, guesses = predicted.nonzero()
        truths = targets.nonzero()[1] if self.several else targets[:, 0].astype(np.int64)
        right = targets[rows, guesses] > 0 if self.several else truths[rows] == guesses
        return np.array([np.bincount(classes, minlength=self.outputs) for classes in (guesses[right], guesses, truths)])

    def scores(self, tally: np.ndarray, rows: int) -> dict[str, Any]:
        right, both = tally[0], tally[1] + tally[2]
        return {
            "micro_f1" if self.several else "accuracy": float(2 * right.sum() / both.sum()),
            "macro_f1": float(np.mean(2 * right[both > 0] / both[both > 0])),
        }

    def columns(self, predicted: RowMatrix) -> dict[str, Column]:
        def column(kind: pa.DataType, named: bool) -> Column:
            def part(start: int, stop: int) -> pa.Array:
                own = predicted.rows(start, stop)
                items = self.classes.take(own.indices) if named else pa.array(own.data)
                return pa.ListArray.from_arrays(own.indptr.astype(np.int32), items) if self.several else items

            return Column(pa.list_(kind) if self.several else kind, part)

        return {"prediction": column(self.classes.type, True), "confidence": column(pa.float64(), False)}


def target_of(job: AnalysisJob, settings: Train, pieces: list[VertexSpan]) -> LabelTarget:
    label, kinds = settings.label, job.graph.manifest.vertex_types.values()
    labelled = [piece for piece in pieces if label in piece.properties.names]
    if not labelled:
        names = sorted({name for kind in kinds for name in kind.properties.names})
        raise GraphBuilderError(f"No vertex has the property {label!r}. {suggest(label, names)}")
    types = {piece.properties.field(label).type for piece in labelled}
    if settings.task == "numbers" or (settings.task == "auto" and all(map(_has_fractions, types))):
        if not all(label in numeric_names(piece.properties) for piece in labelled):
            raise GraphBuilderError(f"The label {label!r} holds no numbers. Use the task `classes`.")
        return _numbers(job, label, labelled)
    several = all(map(pa.types.is_list, types))
    items = {kind.value_type if several else kind for kind in types}
    if any(map(pa.types.is_nested, items)):
        raise GraphBuilderError(
            f"The label {label!r} is neither a value nor a list of values throughout. Choose another."
        )
    item = items.pop() if len(items) == 1 else pa.string()

    def distinct(*parts: pa.Array) -> pa.Array:
        found = pa.concat_arrays(parts).unique()
        return found.filter(is_label(found))[: _MAX_CLASSES + 1]

    classes = job.space.fold(labelled, lambda piece: distinct(_items(piece.read(label), item)), distinct).sort()
    if not 2 <= len(classes) <= _MAX_CLASSES:
        raise GraphBuilderError(
            f"The label {label!r} has {'fewer than 2' if len(classes) < 2 else f'over {_MAX_CLASSES:,}'} classes. "
            "Choose another property, or for a quantity the task `numbers`."
        )
    return Classes(classes, several)


def _has_fractions(type: pa.DataType) -> bool:
    """Money is often a decimal. One without places is how some databases store whole numbers."""
    return bool(pa.types.is_floating(type) or (pa.types.is_decimal(type) and type.scale > 0))


def _numbers(job: AnalysisJob, label: str, labelled: list[VertexSpan]) -> Numbers:
    def moments(piece: VertexSpan) -> tuple[int, float, float]:
        own = _floats(piece.read(label))
        own = own[np.isfinite(own)]
        return (len(own), own.mean(), own.var()) if len(own) else (0, 0, 0)

    counts, means, variances = np.array(job.space.map(labelled, moments)).T
    shares = counts / max(counts.sum(), 1)
    mean = float(shares @ means)
    return Numbers(mean, float(np.sqrt(shares @ (variances + (means - mean) ** 2))) or 1.0)


def _floats(labels: pa.Array) -> np.ndarray:
    return values(labels.cast(pa.float64(), safe=False).fill_null(np.nan))


def _items(labels: pa.Array, item: pa.DataType) -> pa.Array:
    """Where types differ in what their label holds, classes are text."""
    items = labels.flatten() if pa.types.is_list(labels.type) else labels
    return items if items.type == item else as_text(items)
