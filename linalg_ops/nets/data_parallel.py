"""Each task holds the whole net and a share of the rows."""

import math

import numpy as np

from graphbuilder_engine.base import stop_if_cancelled
from graphbuilder_engine.cuts import even_cuts
from linalg_ops.matrices.rows import RowMatrix
from linalg_ops.nets.arithmetic import Adam, backpropagate
from linalg_ops.nets.model import MLP
from linalg_ops.nets.sampling import shuffled

_SHARE_ROWS = 20_000  # fewer are not worth a task, and averaging nets that saw so few slows the learning


class DataParallel:
    """An epoch is a job for each step, in which the tasks' gradients are added."""

    def __init__(self, net: MLP, x: RowMatrix, y: RowMatrix, batch: int, shares: int | None) -> None:
        """`batch` rows make a step, over all tasks."""
        needed = math.ceil(x.shape[0] * (1024 if x.sparse else 8 * max(x.shape[1], 32)) / x.space.block_bytes)
        cuts = even_cuts(
            x.shape[0], shares or max(needed + needed % 2 * (needed > 1), min(4, x.shape[0] // _SHARE_ROWS))
        )
        self.x, self.y = (shuffled(rows, cuts).to_rows() for rows in (x, y))
        self.steps = math.ceil(x.shape[0] / batch)

    def gradient(self, net: MLP) -> MLP:
        return net.with_flat(self._gradient(net, 0, 1, 0)[None, :-1] / self.x.shape[0])

    def epoch(self, net: MLP, adam: Adam, seed: int) -> tuple[MLP, float]:
        """The net after it, and the sum of its batches' losses."""
        total, rows = 0.0, self.x.shape[0] / self.steps
        for step in range(self.steps):
            gradient = self._gradient(net, step, self.steps, seed)
            net, total = net.with_flat(adam.after(step).update(net.flat(), gradient[:-1] / rows)), total + gradient[-1]
        return net, total

    def _gradient(self, net: MLP, step: int, steps: int, seed: int) -> np.ndarray:
        x, y = self.x, self.y

        def own(split: int) -> np.ndarray:
            inputs, targets = x.block(split), y.block(split)
            rows = _batches(len(targets), steps, seed, split)[step]
            return backpropagate(net.flat(1)[0], net.sizes, net.loss, inputs[rows], targets[rows])

        return net.space.fold(x.row_blocks, own, result_bytes=sum(array.nbytes for array in net.arrays()) // 3)


class Averaged(DataParallel):
    """An epoch is one job: each task trains on its share, and their nets are averaged."""

    def __init__(self, net: MLP, x: RowMatrix, y: RowMatrix, batch: int, shares: int | None) -> None:
        """`batch` rows make a step, in one task."""
        super().__init__(net, x, y, batch, shares)
        self.steps = math.ceil(self.steps / len(self.x.row_blocks))

    def epoch(self, net: MLP, adam: Adam, seed: int) -> tuple[MLP, float]:
        x, y, steps, sizes = self.x, self.y, self.steps, net.sizes

        def train(split: int) -> np.ndarray:
            inputs, targets, state, total = x.block(split), y.block(split), net.flat(), 0.0
            for step, rows in enumerate(_batches(len(targets), steps, seed, split)):
                stop_if_cancelled()
                gradient = backpropagate(state[0], sizes, net.loss, inputs[rows], targets[rows])
                adam.after(step).update(state, gradient[:-1] / max(len(rows), 1))
                total += gradient[-1]
            return np.append(state * (len(targets) / x.shape[0]), total)

        summed = net.space.fold(x.row_blocks, train, result_bytes=sum(array.nbytes for array in net.arrays()))
        return net.with_flat(summed[:-1].reshape(3, -1)), summed[-1]


def _batches(rows: int, count: int, seed: int, split: int) -> list[np.ndarray]:
    return np.array_split(np.random.default_rng([seed, split]).permutation(rows), count)
