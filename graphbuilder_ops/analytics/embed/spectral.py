"""The leading eigenvectors of the normalized adjacency matrix, which are the normalized Laplacian's last."""

import numpy as np

import linalg_ops
from graphbuilder_ops.analytics.embed import Embed
from graphbuilder_ops.analytics.embed.links import LinkMatrix
from graphbuilder_ops.analytics.embed.propagated import propagate
from linalg_ops import RowMatrix
from linalg_ops.frames import procrustes, row_lengths
from linalg_ops.matrices.implicit import Padded, Scaled, ones


def width(settings: Embed) -> int:
    return settings.dim // (1 + settings.directed)


def solve(links: LinkMatrix, settings: Embed, start: RowMatrix | None) -> tuple[RowMatrix, RowMatrix]:
    """The vectors, of any length, and what a later run starts from."""
    columns = width(settings)
    rank = min(columns, links.linked)
    guess = start.map(lambda block: block.astype(np.float64)).persist() if start and rank == columns else None
    found = linalg_ops.svd(_shifted(links), rank, tolerance=settings.tolerance, seed=settings.seed, start=guess)
    links.passes += found.passes
    vectors = found.v.recut(links.matrix.row_cuts).map(lambda block: block @ np.eye(rank, columns), width=columns)
    turn = procrustes(vectors, guess) if guess else np.eye(columns)
    vectors = vectors.map(lambda block, degrees: (block @ turn * (degrees > 0)).astype(np.float32), links.degrees)
    vectors = vectors.persist()

    # No leading eigenvector reaches a small component, whose rows hold only the solver's error.
    floor = settings.tolerance * np.sqrt(rank / links.linked)
    if not vectors.fold(lambda block, degrees: (row_lengths(block)[degrees > 0] < floor).any(), links.degrees):
        return vectors, vectors
    local = propagate(links, links.signs(columns))
    return vectors.map(lambda block, other: np.where(row_lengths(block) < floor, other, block), local), vectors


def _shifted(links: LinkMatrix) -> Scaled:
    """I + D^-1/2 A D^-1/2. It has no negative eigenvalue, so its SVD gives the largest and not those near -1."""
    matrix, degrees, padding = links.matrix, links.degrees, links.padding
    padded = Padded(matrix, degrees.map(lambda own: own + padding), ones(matrix.space, matrix.col_cuts))
    scale = degrees.map(lambda own: np.power(own + padding, -0.5, out=np.zeros_like(own), where=own > 0))
    return Scaled(padded, scale, scale)
