"""The multilayer perceptron, against autograd's gradients of a net written out here."""

import tracemalloc

import autograd
import autograd.numpy as anp
import numpy as np
import pytest
import scipy.sparse

import linalg_ops as la
from graphbuilder_engine.embedded import EmbeddedEngine
from linalg_ops.nets.data_parallel import Averaged
from tests.support import fails

MODES = ["data", "gradients", "model"]


def plain_sums(weights, x):
    for matrix, bias in weights[:-1]:
        x = anp.maximum(anp.dot(x, matrix) + bias, 0)
    return anp.dot(x, weights[-1][0]) + weights[-1][1]


def plain_loss(weights, x, y, loss):
    sums = plain_sums(weights, x)
    if loss == "classes":
        return anp.mean(anp.log(anp.exp(sums).sum(axis=1)) - sums[np.arange(len(x)), y[:, 0].astype(int)])
    return anp.sum(anp.log(1 + anp.exp(sums)) - y * sums if loss == "labels" else (sums - y) ** 2 / 2) / len(x)


def distributed(space, *arrays):
    return [
        (la.RowMatrix.from_scipy if scipy.sparse.issparse(it) else la.RowMatrix.from_numpy)(space, it) for it in arrays
    ]


def flat(weights):
    return np.concatenate([array.ravel() for layer in weights for array in layer])


def rings(rows, seed=0):
    """Three classes that no line separates, sorted by class."""
    x = np.random.default_rng(seed).normal(size=(rows, 2))
    x = x[np.argsort(np.linalg.norm(x, axis=1))]
    return x, np.digitize(np.linalg.norm(x, axis=1), [0.9, 1.5])[:, None]


def assert_gradient(space, parallel, loss, sparse):
    rng = np.random.default_rng(1)
    x = rng.normal(size=(90, 23)) * (rng.random((90, 23)) < (0.3 if sparse else 1))
    y = {"classes": rng.integers(4, size=(90, 1)), "labels": rng.integers(2, size=(90, 4)), "numbers": x[:, :4]}[loss]
    net = la.MLP.random(space, [23, 16, 12, 4], loss, blocks=5)
    net = net.with_flat(net.flat() + rng.normal(0, 0.1, net.flat().shape))  # so that the biases count
    rows = distributed(space, scipy.sparse.csr_array(x) if sparse else x, y)
    expected = autograd.grad(plain_loss)(net.weights(), x, y, loss)
    assert [len(layer.blocks) for layer in net.layers] == [5, 3, 1]
    np.testing.assert_allclose(flat(la.gradient(net, *rows, parallel, 4).weights()), flat(expected), rtol=0, atol=1e-12)
    assert net.mean_loss(*rows) == pytest.approx(plain_loss(net.weights(), x, y, loss))


@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize("loss", ["classes", "labels", "numbers"])
@pytest.mark.parametrize("parallel", ["data", "model"])
def test_gradients_are_those_of_one_process(space, parallel, loss, sparse):
    assert_gradient(space, parallel, loss, sparse)


@pytest.mark.parametrize("parallel", ["data", "model"])
def test_gradients_on_both_engines(spread, parallel):
    assert_gradient(spread, parallel, "classes", sparse=parallel == "model")


@pytest.mark.parametrize("parallel", MODES)
def test_it_learns_what_no_line_separates(parallel):
    with la.Workspace() as space:
        net = la.MLP.random(space, [2, 32, 3], blocks=2)
        held_out = distributed(space, *rings(300, 1))
        options = {"validation": held_out, "parallel": parallel, "shares": 4, "batch": 64, "rate": 0.05, "epochs": 15}
        trained = la.train(net, *distributed(space, *rings(1200)), **options)
        x, y = rings(500, 2)
        chances = trained.net.predict(*distributed(space, x)).to_numpy()
        assert (chances.argmax(axis=1) == y[:, 0]).mean() > 0.93
        np.testing.assert_allclose(chances.sum(axis=1), 1)
        assert trained.net.mean_loss(*held_out) == pytest.approx(min(trained.losses))


def test_full_batches_give_the_same_net_in_any_layout():
    with la.Workspace() as space:
        rows, found = distributed(space, *rings(100)), []
        for parallel, shares, blocks in [("data", 1, 1), ("gradients", 7, 1), ("model", None, 4)]:
            net = la.MLP.random(space, [2, 300, 8, 3], blocks=blocks)
            found.append(
                flat(la.train(net, *rows, parallel=parallel, shares=shares, batch=100, epochs=4).net.weights())
            )
    np.testing.assert_allclose(found[1:], [found[0]] * 2, atol=1e-7)


@pytest.mark.parametrize("parallel", MODES)
def test_a_resumed_run_ends_as_an_unbroken_one(tmp_path, parallel):
    def run(epochs, seed=0, **options):
        with la.Workspace(memory=0) as space:
            net, rows = la.MLP.random(space, [2, 8, 3], blocks=2), distributed(space, *rings(60, seed))
            trained = la.train(net, *rows, parallel=parallel, shares=2, epochs=epochs, batch=20, **options)
            return flat(trained.net.weights()).tolist(), trained.losses, trained.resumed_at

    run(2, checkpoint=tmp_path)
    assert run(4, checkpoint=tmp_path) == (*run(4)[:2], 2)
    max(tmp_path.iterdir(), key=lambda file: file.stat().st_size * ("step" not in file.name)).write_bytes(b"damaged")
    assert run(4, checkpoint=tmp_path) == run(4)
    with fails("another net, other data"):
        run(4, seed=1, checkpoint=tmp_path)


def test_a_task_s_memory_falls_with_the_blocks(tmp_path):
    def peak(blocks):
        with la.Workspace(EmbeddedEngine(threads=1), tmp_path, memory=0) as space:
            x = scipy.sparse.random_array((40, 20_000), density=0.001, rng=0)
            rows = distributed(space, x, np.arange(40)[:, None] % 2)
            tracemalloc.start()
            net = la.train(
                la.MLP.random(space, [20_000, 32, 2], blocks=blocks), *rows, parallel="model", batch=40, epochs=1
            ).net
            net.predict(rows[0]).persist()
            most = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
            return most

    assert peak(16) < min(peak(2) / 6, 20_000 * 32 * 8)


def test_each_share_is_a_fair_sample_of_sorted_or_periodic_rows():
    with la.Workspace() as space:
        x = np.column_stack([np.arange(400), np.arange(400) % 4])
        dealt = Averaged(None, *distributed(space, x, x), 10, 4).x
        assert sorted(dealt.to_numpy()[:, 0]) == list(range(400))
        for share in map(dealt.block, dealt.row_blocks):
            np.testing.assert_allclose(share.mean(axis=0), x.mean(axis=0), rtol=0.1)


def test_mistakes_are_named():
    with la.Workspace() as space:
        net, (x, y) = la.MLP.random(space, [2, 4, 3]), distributed(space, *rings(20))
        for fragment, call in {
            "takes 2 inputs": lambda: net.predict(y),
            "from 0 to 2": lambda: la.train(net, x, y * 1.5),
            "its class as one number": lambda: la.train(net, x, x),
            "Did you mean 'model'": lambda: la.train(net, x, y, parallel="modle"),
            "epochs is 0": lambda: la.train(net, x, y, epochs=0),
            "Give real numbers": lambda: la.train(net, [["a", "b"]], [0]),
            "A size is 0": lambda: la.MLP.random(space, [2, 0, 3]),
            "Scale the data": lambda: la.train(la.MLP.random(space, [2, 2], "numbers"), x * 1e200, x),
        }.items():
            with fails(fragment):
                call()
