"""Nets and PCAs on NumPy arrays, saved and loaded."""

import pickle

import numpy as np
import pytest
import scipy.sparse
from sklearn.decomposition import PCA

import linalg_ops as la
from tests.support import fails

X = np.random.default_rng(0).normal(size=(300, 6)) * np.arange(1, 7)


def test_a_loaded_net_predicts_the_same_and_goes_on_learning(tmp_path):
    y = (X[:, 4] > X[:, 5]).astype(int)
    with la.Workspace() as space:
        net = la.train(la.MLP.random(space, [6, 16, 2], blocks=3), X, y, validation=(X, y), epochs=4).net
        expected = net.predict(X)
        net.save(tmp_path / "net.npz")
    loaded = la.MLP.load(tmp_path / "net.npz")
    assert np.array_equal(loaded.predict(X), expected) and (expected.argmax(axis=1) == y).mean() > 0.85
    assert la.train(loaded, X, y, epochs=4).net.mean_loss(X, y) < loaded.mean_loss(X, y)


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
def test_a_loaded_pca_transforms_like_scikit_learn(tmp_path, form):
    la.pca(form(X[:200]), 3).save(tmp_path / "pca.npz")
    loaded, oracle = la.PCA.load(tmp_path / "pca.npz"), PCA(3).fit(X[:200])
    np.testing.assert_allclose(loaded.transform(form(X[200:])), oracle.transform(X[200:]), atol=1e-8)
    np.testing.assert_allclose(loaded.explained_variance_ratio, oracle.explained_variance_ratio_)
    with fails("holds no MLP"):
        la.MLP.load(tmp_path / "pca.npz")


def test_other_files_are_refused(tmp_path):
    (tmp_path / "pickled").write_bytes(pickle.dumps(X))
    np.savez(tmp_path / "objects.npz", kind="PCA", mean=np.array([{}]))
    for name in ("pickled", "objects.npz", "absent"):
        with fails(name, "cannot be read"):
            la.PCA.load(tmp_path / name)
