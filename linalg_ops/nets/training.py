"""Training a net: epochs, early stopping and checkpoints."""

import math
import os
from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple

import numpy as np

from graphbuilder_engine.errors import GraphBuilderError, suggest
from graphbuilder_engine.storage import Location, resolve
from graphbuilder_engine.workspace import one_blas_thread
from linalg_ops.checkpoints import NO_CHECKPOINTS, Checkpoint, Checkpoints
from linalg_ops.matrices.matrix import Matrix
from linalg_ops.matrices.rows import RowMatrix, distributed
from linalg_ops.matrices.tiles import Array
from linalg_ops.nets.arithmetic import Adam
from linalg_ops.nets.data_parallel import Averaged, DataParallel
from linalg_ops.nets.model import MLP, require_count
from linalg_ops.nets.model_parallel import ModelParallel

_MODES: dict[str, Any] = {"data": Averaged, "gradients": DataParallel, "model": ModelParallel}
Rows = Matrix | Array
_LEAST_STEPS = 8  # in an epoch
_GAIN = 0.995  # of the best loss, which an epoch must reach to count as progress


class Trained(NamedTuple):
    net: MLP
    """As it was after its best epoch."""
    losses: list[float]
    """After each epoch, the mean loss of the validation rows; without them, that of the epoch's batches."""
    resumed_at: int
    """How many of the epochs came from a checkpoint."""


@dataclass
class _Schedule:
    rate: float
    losses: list[float] = field(default_factory=list)
    stalls: int = 0
    """Epochs in a row without progress."""


def gradient(net: MLP, x: Rows, y: Rows, parallel: str = "data", shares: int | None = None) -> MLP:
    """The gradient of the mean loss over all rows, as training computes it. Read it with `weights()`."""
    inputs, targets = _checked(net, x, y)
    return _mode(net, inputs, targets, parallel, inputs.shape[0], shares).gradient(net)


def train(
    net: MLP,
    x: Rows,
    y: Rows,
    *,
    validation: tuple[Rows, Rows] | None = None,
    parallel: str = "data",
    shares: int | None = None,
    epochs: int = 100,
    patience: int = 4,
    batch: int | None = None,
    rate: float = 0.01,
    decay: float = 0.1,
    seed: int = 0,
    checkpoint: str | os.PathLike[str] | None = None,
) -> Trained:
    """Adam on shuffled batches. An epoch without progress halves the rate, and `patience` of them in a row end it.

    `parallel` is data (the tasks' nets are averaged after each epoch), gradients (their gradients are added at each
    step) or model (a task for each of the net's blocks). `shares` is how many tasks share the rows. A run goes on
    from the `checkpoint` folder, if that holds an earlier one, and ends as if it had never stopped.
    """
    counts = {"epochs": epochs, "patience": patience, "batch": 1 if batch is None else batch}
    for name, value, least in [*((*item, 1) for item in counts.items()), ("seed", seed, 0)]:
        require_count(name, value, least)
    if not (0 < rate < math.inf and 0 <= rate * decay < 1):
        raise GraphBuilderError(f"rate is {rate} and decay {decay}. Give a rate above 0, and a decay below 1 / rate.")
    inputs, targets = _checked(net, x, y)
    held_out = validation and _checked(net, *validation)
    largest = 256 if parallel == "data" else max(256, net.space.block_bytes // (32 * max(net.sizes[1:])))
    batch = batch or min(math.ceil(inputs.shape[0] / _LEAST_STEPS), largest)
    mode, best, progress = _mode(net, inputs, targets, parallel, batch, shares), net, _Schedule(rate)
    checkpoints = NO_CHECKPOINTS
    if checkpoint is not None:
        # The first net's losses stand for its weights and for the data.
        losses = [net.mean_loss(*rows) for rows in [(inputs, targets), *filter(None, [held_out])]]
        run = [net.loss, [array.shape for array in net.arrays()], parallel, shares, batch, rate, decay, seed]
        checkpoints = Checkpoints(Location(resolve(checkpoint)), run=repr([*run, [f"{loss:.9g}" for loss in losses]]))
    if saved := checkpoints.restore(net.space):
        net, best = map(net.with_arrays, zip(*saved.arrays, strict=True))
        progress = _Schedule(**saved.progress)
    resumed_at, done = len(progress.losses), len(progress.losses) >= epochs or progress.stalls >= patience
    with one_blas_thread(), np.errstate(over="ignore", invalid="ignore"):
        while not done:
            epoch, least_loss = len(progress.losses), min(progress.losses, default=math.inf)
            net, total = mode.epoch(net, Adam(progress.rate, decay, epoch * mode.steps), seed << 32 | epoch)
            loss = net.mean_loss(*held_out) if held_out else float(total / inputs.shape[0])
            if not math.isfinite(loss):
                raise GraphBuilderError(
                    f"The loss became {loss} in epoch {epoch + 1}. Scale the data, or lower the rate."
                )
            best = net if loss < least_loss else best
            progress.losses.append(loss)
            progress.stalls = 0 if loss < _GAIN * least_loss else progress.stalls + 1
            progress.rate /= 2 if progress.stalls else 1
            done = epoch + 1 >= epochs or progress.stalls >= patience
            pairs = list(zip(net.arrays(), best.arrays(), strict=True))
            checkpoints.save(net.space, Checkpoint(epoch + 1, pairs, asdict(progress)), is_last=done)
    return Trained(best, progress.losses, resumed_at)


def _checked(net: MLP, x: Rows, y: Rows) -> tuple[RowMatrix, RowMatrix]:
    x, y = distributed(net.space, x), distributed(net.space, y)
    net.require_fit(x, y)
    return x.to_rows(), y.to_rows().densified()


def _mode(
    net: MLP, x: RowMatrix, y: RowMatrix, parallel: str, batch: int, shares: int | None
) -> DataParallel | ModelParallel:
    if parallel not in _MODES:
        raise GraphBuilderError(f"There is no parallel mode {parallel!r}. {suggest(parallel, _MODES)}")
    require_count("shares", 1 if shares is None else shares, 1)
    return _MODES[parallel](net, x, y, batch, shares)
