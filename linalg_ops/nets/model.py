"""The net: layers whose weights are stored in blocks of rows."""

import itertools
import math
import numbers
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from graphbuilder_engine.cuts import Cuts, even_cuts, spans
from graphbuilder_engine.errors import GraphBuilderError, suggest
from graphbuilder_engine.scratch import Stored
from graphbuilder_engine.workspace import Workspace
from linalg_ops.matrices.matrix import Matrix, size
from linalg_ops.matrices.rows import RowMatrix, distributed
from linalg_ops.matrices.tiles import Array, Span, dense
from linalg_ops.nets.arithmetic import LOSSES, layer_views
from linalg_ops.saving import Path, load_arrays, save_arrays

_SEEDED_ROWS = 256  # share a generator, so that the first weights do not depend on the blocks


class Layer(NamedTuple):
    """A block, and the bias, stack three arrays: the parameters, and Adam's two running means."""

    cuts: Cuts
    """Of its inputs."""
    blocks: list[Stored]
    bias: Stored

    @property
    def parts(self) -> list[tuple[Span, Stored]]:
        return list(zip(spans(self.cuts), self.blocks, strict=True))

    def sums(self, x: Array) -> np.ndarray:
        """In the calling process, which holds one block at a time."""
        out = np.tile(values(self.bias), (x.shape[0], 1))
        for (start, stop), block in self.parts:
            out += (x if len(self.blocks) == 1 else x[:, start:stop]) @ values(block)
        return out


def values(block: Stored) -> np.ndarray:
    return block[:1].read()[0]


@dataclass(frozen=True)
class MLP:
    """Rectified linear layers, and a last one that `loss` describes. It is immutable, and ends with its workspace."""

    space: Workspace
    loss: str
    layers: list[Layer]

    @classmethod
    def random(
        cls, space: Workspace, sizes: Sequence[int], loss: str = "classes", blocks: int = 1, seed: int = 0
    ) -> "MLP":
        """`sizes` go from the inputs to the outputs. `loss` is classes, labels or numbers.

        The largest layer is split into `blocks`, and the others into blocks that are no larger.
        """
        if loss not in LOSSES:
            raise GraphBuilderError(f"There is no loss {loss!r}. {suggest(loss, LOSSES)}")
        if len(sizes) < 2:
            raise GraphBuilderError(f"The sizes are {list(sizes)}. Give at least those of the inputs and the outputs.")
        for name, value, least in [("blocks", blocks, 1), ("seed", seed, 0), *(("A size", n, 1) for n in sizes)]:
            require_count(name, value, least)
        shapes, scratch = list(itertools.pairwise(sizes)), space.new_scratch()
        largest = max(map(math.prod, shapes))

        def layer(depth: int, inputs: int, outputs: int) -> Layer:
            def draw(span: tuple[int, int]) -> Stored:
                state, first = np.zeros((3, span[1] - span[0], outputs)), span[0] - span[0] % _SEEDED_ROWS
                for top in range(first, span[1], _SEEDED_ROWS):
                    rows = np.random.default_rng([seed, depth, top]).standard_normal((_SEEDED_ROWS, outputs))
                    rows = rows[max(span[0] - top, 0) : span[1] - top]
                    state[0, max(top - span[0], 0) :][: len(rows)] = rows / math.sqrt(inputs)
                return scratch.put(state)

            cuts = even_cuts(inputs, math.ceil(blocks * inputs * outputs / largest))
            return Layer(cuts, space.map(spans(cuts), draw), scratch.put(np.zeros((3, outputs))))

        return cls(space, loss, [layer(depth, *shape) for depth, shape in enumerate(shapes)])

    @property
    def sizes(self) -> list[int]:
        return [*(layer.cuts[-1] for layer in self.layers), self.layers[-1].bias.shape[1]]

    def weights(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """Each layer's matrix and bias, on the driver."""
        self.space.require_open()
        return layer_views(self.flat(1)[0], self.sizes)

    def save(self, path: Path) -> None:
        """As one .npz file, here or on S3."""
        self.space.require_open()
        arrays = {f"cuts_{depth}": layer.cuts for depth, layer in enumerate(self.layers)}
        save_arrays(path, "MLP", arrays | {"loss": self.loss, "sizes": self.sizes, "parameters": self.flat(1)[0]})

    @classmethod
    def load(cls, path: Path, space: Workspace | None = None) -> "MLP":
        """By default into a workspace of its own."""
        saved, space = load_arrays(path, "MLP"), space or Workspace()
        scratch, layers = space.new_scratch(), []

        def stacked(parameters: np.ndarray) -> Stored:
            return scratch.put(np.multiply.outer([1.0, 0.0, 0.0], parameters))

        for depth, (weights, bias) in enumerate(layer_views(saved["parameters"], saved["sizes"].tolist())):
            cuts = tuple(saved[f"cuts_{depth}"].tolist())
            layers.append(Layer(cuts, [stacked(weights[start:stop]) for start, stop in spans(cuts)], stacked(bias)))
        return cls(space, str(saved["loss"]), layers)

    def predict(self, x: Matrix | Array) -> Any:
        """The outputs for each row: probabilities, unless the loss is `numbers`.

        A matrix gives a lazy RowMatrix, and a NumPy or SciPy array gives a NumPy array.
        """
        outputs = self._sums(distributed(self.space, x)).map(LOSSES[self.loss].output)
        return outputs if isinstance(x, Matrix) else outputs.to_numpy()

    def mean_loss(self, x: Matrix | Array, y: Matrix | Array) -> float:
        measure, x, y = LOSSES[self.loss].measure, distributed(self.space, x), distributed(self.space, y)
        return float(self._sums(x).fold(lambda sums, own: measure(sums, dense(own))[0], y.to_rows()) / x.shape[0])

    def require_fit(self, x: Matrix, y: Matrix) -> None:
        """Refuse rows and targets that are not this net's."""
        self._require_inputs(x)
        outputs = self.sizes[-1]
        if not x.shape[0] or y.shape != (x.shape[0], 1 if self.loss == "classes" else outputs):
            raise GraphBuilderError(
                f"The inputs are {size(x.shape)} and the targets {size(y.shape)}. Give at least one row, each with "
                f"{'its class as one number' if self.loss == 'classes' else f'{outputs} targets'}."
            )
        choices = np.arange(outputs if self.loss == "classes" else 2)
        if self.loss != "numbers" and (
            wrong := y.to_rows().fold(lambda own: np.setdiff1d(dense(own), choices)[:1].tolist())
        ):
            raise GraphBuilderError(f"A target is {wrong[0]:g}. Give whole numbers from 0 to {choices[-1]}.")

    def arrays(self) -> list[Stored]:
        """Each layer's blocks and then its bias."""
        return [array for layer in self.layers for array in (*layer.blocks, layer.bias)]

    def with_arrays(self, arrays: Sequence[Stored]) -> "MLP":
        given = iter(arrays)
        return replace(
            self, layers=[Layer(layer.cuts, [next(given) for _ in layer.blocks], next(given)) for layer in self.layers]
        )

    def flat(self, depth: int = 3) -> np.ndarray:
        """A copy of the whole net in the calling process: a row for each of the first `depth` stacked arrays."""
        return np.hstack([array[:depth].read().reshape(depth, -1) for array in self.arrays()])

    def with_flat(self, flat: np.ndarray) -> "MLP":
        scratch, shapes = self.space.new_scratch(), [array.shape[1:] for array in self.arrays()]
        parts = np.split(flat, np.cumsum([math.prod(shape) for shape in shapes]), axis=1)
        return self.with_arrays(
            [scratch.put(part.reshape(-1, *shape)) for part, shape in zip(parts, shapes, strict=False)]
        )

    def _sums(self, x: Matrix) -> RowMatrix:
        self._require_inputs(x)
        layers, rows = self.layers, x.to_rows()

        def forward(block: Array) -> np.ndarray:
            for layer in layers[:-1]:
                block = np.maximum(layer.sums(block), 0)
            return layers[-1].sums(block)

        cuts = max(rows.row_cuts, self.space.cuts(x.shape[0], 8 * max(self.sizes[1:])), key=len)
        return rows.recut(cuts).map(forward, width=self.sizes[-1])

    def _require_inputs(self, x: Matrix) -> None:
        if x.shape[1] != self.sizes[0]:
            raise GraphBuilderError(f"The net takes {self.sizes[0]:,} inputs, but the matrix is {size(x.shape)}.")


def require_count(name: str, value: Any, least: int) -> None:
    if not isinstance(value, numbers.Integral) or value < least:
        raise GraphBuilderError(f"{name} is {value!r}. Give a whole number from {least} up.")
