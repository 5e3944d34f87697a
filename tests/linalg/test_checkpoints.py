"""ALS and LDA go on from a checkpoint as if they had never stopped."""

import numpy as np
import pytest
import scipy.sparse

import linalg_ops as la
from graphbuilder_engine.storage import Location
from linalg_ops.checkpoints import Checkpoints
from linalg_ops.factors.als import als
from linalg_ops.factors.lda import lda

COUNTS = scipy.sparse.random_array((60, 40), density=0.2, rng=0, data_sampler=lambda size: 1.0 + np.arange(size) % 5)
METHODS = {
    "ratings": lambda matrix, **more: als(matrix, 4, iterations=10, implicit=False, **more).users,
    "implicit": lambda matrix, **more: als(matrix, 4, iterations=10, implicit=True, **more).items,
    "documents": lambda matrix, **more: lda(matrix, 3, iterations=20, sync_every=2, **more).documents,
    "words": lambda matrix, **more: lda(matrix, 3, iterations=20, sync_every=2, **more).words,
}


class Stopping(Checkpoints):
    def __init__(self, folder, last):
        super().__init__(Location(str(folder)), seconds=0)
        self.last, self.steps = last, []

    def save(self, space, checkpoint, is_last=False):
        super().save(space, checkpoint, is_last)
        self.steps.append(checkpoint.step)
        if checkpoint.step == self.last:
            raise KeyboardInterrupt


@pytest.mark.parametrize("last", [1, 4, 10])
@pytest.mark.parametrize("method", METHODS)
def test_a_resumed_run_equals_an_unbroken_one(tmp_path, method, last):
    (tmp_path / "mine.txt").write_text("the user's")
    with la.Workspace(block_bytes=1 << 13) as space:
        matrix, run = la.CoordinateMatrix.from_scipy(space, COUNTS), METHODS[method]
        with pytest.raises(KeyboardInterrupt):
            run(matrix, checkpoints=Stopping(tmp_path, last))
        resumed = run(matrix, checkpoints=(checkpoints := Stopping(tmp_path, None)))
        np.testing.assert_array_equal(resumed.to_numpy(), run(matrix).to_numpy())
    assert min(checkpoints.steps, default=last + 1) == last + 1
    assert (tmp_path / "mine.txt").exists()
