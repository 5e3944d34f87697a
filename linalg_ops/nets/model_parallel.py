"""Each task holds one block of one layer. Only a batch's activations and their gradients pass between tasks."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from graphbuilder_engine.cuts import even_cuts, spans
from graphbuilder_engine.scratch import Scratch, Stored
from graphbuilder_engine.workspace import Workspace
from linalg_ops.matrices.blocks import BlockMatrix
from linalg_ops.matrices.rows import RowMatrix
from linalg_ops.matrices.tiles import Array, Span
from linalg_ops.nets.arithmetic import LOSSES, Adam
from linalg_ops.nets.model import MLP, Layer, values
from linalg_ops.nets.sampling import shuffled

_WORTH_A_JOB = 1 << 16  # weights; a smaller layer of one block is computed on the driver

Inputs = Callable[[Span], Array]
"""Some columns of a layer's inputs, in whichever task asks."""
Change = Callable[[Stored, np.ndarray], np.ndarray]
"""What a block or a bias becomes, given its gradient."""


class ModelParallel:
    """A step is two jobs for each layer: one adds up its blocks' products, and one changes each block."""

    def __init__(self, net: MLP, x: RowMatrix, y: RowMatrix, batch: int, _shares: int | None) -> None:
        cuts = even_cuts(x.shape[0], math.ceil(x.shape[0] / batch))
        self.x, self.y, self.steps = shuffled(x, cuts, net.layers[0].cuts), shuffled(y, cuts).to_rows(), len(cuts) - 1

    def gradient(self, net: MLP) -> MLP:
        """Of all rows as one batch."""
        return self._step(net, (0, self.x.shape[0]), lambda _, gradient: gradient[None])[0]

    def epoch(self, net: MLP, adam: Adam, seed: int) -> tuple[MLP, float]:
        total, batches = 0.0, spans(self.y.row_cuts)
        for step, batch in enumerate(np.random.default_rng(seed).permutation(self.steps)):
            net, loss = self._step(net, batches[batch], partial(_updated, adam.after(step)))
            total += loss
        return net, total

    def _step(self, net: MLP, batch: Span, change: Change) -> tuple[MLP, float]:
        space, scratch, rows = net.space, net.space.new_scratch(), batch[1] - batch[0]
        inputs: list[Inputs] = [partial(_window, self.x, batch)]
        for layer in net.layers[:-1]:
            activations = np.maximum(_forward(space, layer, inputs[-1], rows), 0)
            inputs.append(partial(_columns, space.new_scratch().put(activations)))
        loss, slopes = LOSSES[net.loss].measure(_forward(space, net.layers[-1], inputs[-1], rows), self.y.rows(*batch))
        slopes, changed = slopes / rows, list[Layer]()
        for depth, layer in reversed(list(enumerate(net.layers))):
            backward = partial(_backward, scratch, inputs[depth], space.new_scratch().put(slopes), change, depth > 0)
            done = [backward(layer.parts[0])] if _is_small(layer) else space.map(layer.parts, backward)
            blocks, passed = zip(*done, strict=True)
            changed.insert(0, Layer(layer.cuts, list(blocks), scratch.put(change(layer.bias, slopes.sum(axis=0)))))
            slopes = np.hstack(passed)
        return replace(net, layers=changed), loss


def _is_small(layer: Layer) -> bool:
    return len(layer.blocks) == 1 and math.prod(layer.blocks[0].shape[1:]) < _WORTH_A_JOB


def _forward(space: Workspace, layer: Layer, inputs: Inputs, rows: int) -> np.ndarray:
    if _is_small(layer):
        return layer.sums(inputs((0, layer.cuts[-1])))
    bias = values(layer.bias)
    return bias + space.fold(
        layer.parts, lambda part: inputs(part[0]) @ values(part[1]), result_bytes=rows * bias.nbytes
    )


def _backward(
    scratch: Scratch, inputs: Inputs, slopes: Stored, change: Change, hidden: bool, item: tuple[Span, Stored]
) -> tuple[Stored, np.ndarray]:
    """The changed block; and if its inputs are `hidden` units, the loss's derivative by the sums that made them."""
    own, block, given = inputs(item[0]), item[1], slopes.read()
    passed = given @ values(block).T * (own > 0) if hidden else np.empty(0)
    return scratch.put(change(block, own.T @ given)), passed


def _updated(adam: Adam, block: Stored, gradient: np.ndarray) -> np.ndarray:
    return adam.update(block.read().copy(), gradient)


def _window(x: RowMatrix | BlockMatrix, rows: Span, cols: Span) -> Array:
    return x.window(rows, cols) if isinstance(x, BlockMatrix) else x.rows(*rows)[:, slice(*cols)]


def _columns(activations: Stored, cols: Span) -> np.ndarray:
    return activations.read()[:, slice(*cols)]
