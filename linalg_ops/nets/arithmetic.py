"""What one task computes: the losses, backpropagation and Adam's step."""

import itertools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import scipy

from linalg_ops.matrices.tiles import Array

_MOMENTUM, _MEMORY, _EPSILON = 0.9, 0.999, 1e-8


class Loss(NamedTuple):
    measure: Callable[[np.ndarray, np.ndarray], tuple[float, np.ndarray]]
    """From the last layer's sums and the targets: the loss over all rows, and its derivative by each sum."""
    output: Callable[[np.ndarray], np.ndarray]


def _cross_entropy(sums: np.ndarray, targets: np.ndarray) -> tuple[float, np.ndarray]:
    logs, right = scipy.special.log_softmax(sums, axis=1), (np.arange(len(sums)), targets[:, 0].astype(np.int64))
    slopes = np.exp(logs)
    slopes[right] -= 1
    return -logs[right].sum(), slopes


def _logistic(sums: np.ndarray, targets: np.ndarray) -> tuple[float, np.ndarray]:
    return (np.logaddexp(0, sums) - targets * sums).sum(), scipy.special.expit(sums) - targets


def _squared(sums: np.ndarray, targets: np.ndarray) -> tuple[float, np.ndarray]:
    errors = sums - targets
    return np.square(errors).sum() / 2, errors


LOSSES = {
    "classes": Loss(_cross_entropy, lambda sums: scipy.special.softmax(sums, axis=1)),
    "labels": Loss(_logistic, lambda sums: scipy.special.expit(sums)),
    "numbers": Loss(_squared, np.asarray),
}


def layer_views(flat: np.ndarray, sizes: Sequence[int]) -> list[tuple[np.ndarray, np.ndarray]]:
    """Each layer's weights and bias, within a vector that holds them in turn."""
    views, start = [], 0
    for inputs, outputs in itertools.pairwise(sizes):
        layer = flat[start : start + (inputs + 1) * outputs].reshape(inputs + 1, outputs)
        views.append((layer[:-1], layer[-1]))
        start += layer.size
    return views


def backpropagate(flat: np.ndarray, sizes: Sequence[int], loss: str, x: Array, y: np.ndarray) -> np.ndarray:
    """The gradient of the loss over these rows, laid out as `flat` is, and last the loss itself."""
    layers, inputs = layer_views(flat, sizes), [x]
    for weights, bias in layers[:-1]:
        inputs.append(np.maximum(inputs[-1] @ weights + bias, 0))
    out = np.empty(len(flat) + 1)
    out[-1], slopes = LOSSES[loss].measure(inputs[-1] @ layers[-1][0] + layers[-1][1], y)
    for depth, (of_weights, of_bias) in reversed(list(enumerate(layer_views(out, sizes)))):
        of_weights[:], of_bias[:] = inputs[depth].T @ slopes, slopes.sum(axis=0)
        if depth:
            slopes = slopes @ layers[depth][0].T * (inputs[depth] > 0)
    return out


class Adam(NamedTuple):
    """With decoupled weight decay."""

    rate: float
    decay: float
    step: int
    """How many were taken before."""

    def after(self, steps: int) -> "Adam":
        return self._replace(step=self.step + steps)

    def update(self, state: np.ndarray, gradient: np.ndarray) -> np.ndarray:
        """Change and return `state`: the parameters, their gradients' running mean, and that of the squares."""
        values, mean, squares = state
        mean += (1 - _MOMENTUM) * (gradient - mean)
        squares += (1 - _MEMORY) * (np.square(gradient) - squares)
        values *= 1 - self.rate * self.decay
        rate = self.rate * np.sqrt(1 - _MEMORY ** (self.step + 1)) / (1 - _MOMENTUM ** (self.step + 1))
        values -= rate * mean / (np.sqrt(squares) + _EPSILON)
        return state
