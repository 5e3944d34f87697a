"""NetMF and DeepWalk, with their papers' settings and 128 dimensions. Writes `keys` and `vectors` to an .npz file.

usage: embed_peers.py netmf|deepwalk EDGES.tsv.gz OUT.npz
"""

import os
import sys

import numpy as np
import scipy.sparse
import scipy.sparse.linalg

DIM, WINDOW = 128, 10


def netmf(matrix: scipy.sparse.csr_array) -> np.ndarray:
    """Qiu et al., WSDM 2018, for a large window: 256 eigenpairs, a dense logarithm, and its SVD."""
    scale = scipy.sparse.diags_array(matrix.sum(axis=1) ** -0.5)
    values, vectors = scipy.sparse.linalg.eigsh(scale @ matrix @ scale, 256, which="LA", rng=0)
    filtered = np.maximum(sum(values**power for power in range(1, WINDOW + 1)) / WINDOW, 0)
    factor = (scale @ vectors * np.sqrt(filtered * matrix.sum())).astype(np.float32)
    dense = factor @ factor.T
    np.log(np.maximum(dense, 1, out=dense), out=dense)
    u, singular, _ = scipy.sparse.linalg.svds(dense, DIM, return_singular_vectors="u", rng=0)
    return u * np.sqrt(singular)


def deepwalk(matrix: scipy.sparse.csr_array) -> np.ndarray:
    """Perozzi et al., KDD 2014, on gensim with every core: 10 walks of 80 steps from each vertex, read once."""
    from gensim.models import Word2Vec

    rng, count, degrees = np.random.default_rng(0), matrix.shape[0], np.diff(matrix.indptr)
    steps = [np.concatenate([rng.permutation(count) for _ in range(10)])]
    for _ in range(79):
        steps.append(matrix.indices[matrix.indptr[steps[-1]] + rng.integers(degrees[steps[-1]])])
    walks = np.column_stack(steps).tolist()
    model = Word2Vec(walks, vector_size=DIM, window=WINDOW, min_count=0, sg=1, epochs=1, workers=os.cpu_count())
    return model.wv[list(range(count))]


def main(method: str, edges: str, out: str) -> None:
    keys, ends = np.unique(np.loadtxt(edges, np.int64), return_inverse=True)
    matrix = scipy.sparse.csr_array((np.ones(ends.size // 2), tuple(ends.reshape(-1, 2).T)), shape=(len(keys),) * 2)
    matrix = (matrix + matrix.T).sign().tocsr()
    np.savez(out, keys=keys.astype(str), vectors={"netmf": netmf, "deepwalk": deepwalk}[method](matrix))


if __name__ == "__main__":
    main(*sys.argv[1:])
