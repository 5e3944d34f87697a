"""A graph as a symmetric matrix, with its degrees and a random row for each vertex that no snapshot changes."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from graphbuilder_engine.cuts import Cuts
from graphbuilder_engine.errors import GraphBuilderError
from graphbuilder_ops.analytics.adjacency import both_ways, for_products
from graphbuilder_ops.analytics.embed import Embed
from graphbuilder_ops.analytics.job import AnalysisJob
from graphbuilder_ops.analytics.programs.inputs import column_input
from graphbuilder_ops.tables.arrays import run_starts
from graphbuilder_ops.tables.hashing import hash_pairs
from linalg_ops import BlockMatrix, CoordinateMatrix, CutMatrix, RowMatrix
from linalg_ops.matrices.coordinates import EntryBlock
from linalg_ops.matrices.implicit import ones

_LEAST_DEGREE = 1e-30  # of the heaviest entry; float32 must hold its inverse
_SPARSE, _DENSE = 8, 14  # mean numbers of neighbours
_REGULARIZATION = 0.5, 5.0  # the default for a dense graph, and for a sparse one
_SAMPLED_PLACES = 1 << 19
_STEADY = 0.2  # a change of sparseness that a refresh takes no notice of


@dataclass
class LinkMatrix:
    """With two `roles`, row 2i is vertex i as a source, and row 2i + 1 is vertex i as a target."""

    matrix: BlockMatrix | CutMatrix
    roles: int
    degrees: RowMatrix
    linked: int
    """How many rows have an entry."""
    padding: float
    """What regularization adds to each degree."""
    identities: RowMatrix
    """A number for each row that follows from its uid."""
    seed: int
    sparseness: float
    """From 0 for a dense graph to 1 for one whose vertices have too few edges to be placed by their neighbours."""
    across_types: float
    """The share of the edges that join two vertex types."""
    unrest: float = 0.0
    """How far the cold run's last round turned the rows. A refresh takes as much again for no change."""
    passes: int = 1

    @property
    def vertex_cuts(self) -> Cuts:
        return tuple(cut // self.roles for cut in self.matrix.row_cuts)

    def times(self, x: RowMatrix) -> RowMatrix:
        """One pass. The product is lazy, and each block is a new array that the caller may change."""
        self.passes += 1
        return self.matrix.times(x)

    def store_and_times(
        self, x: RowMatrix, measure: Callable[[int, np.ndarray], Any] = lambda index, block: None
    ) -> tuple[RowMatrix, list[Any], RowMatrix]:
        """As `persist_and` of a lazy X, and then `times`."""
        self.passes += 1
        return self.matrix.store_and_times(x, measure)

    def degree_power(self, power: float, padded: bool = False) -> RowMatrix:
        """As float32, with 0 for a row without entries."""
        padding = self.padding if padded else 0

        def powered(degrees: np.ndarray) -> np.ndarray:
            return (np.maximum(degrees + padding, _LEAST_DEGREE) ** power * (degrees > 0)).astype(np.float32)

        return self.degrees.map(powered).persist()

    def signs(self, width: int) -> RowMatrix:
        """Lazily, 1 or -1 at random, and 0 in a row without entries."""
        seed = self.seed

        def draw(identities: np.ndarray, degrees: np.ndarray) -> np.ndarray:
            own = identities.ravel().astype(np.uint64)
            words = [hash_pairs(own, own, ("embed", seed, word)) for word in range(0, width, 64)]
            signs = np.unpackbits(np.column_stack(words).view(np.uint8), axis=1, count=width).view(np.int8) * 2 - 1
            return (signs * (degrees > 0)).astype(np.float32)

        return self.identities.map(draw, self.degrees, width=width)

    def by_role(self, rows: RowMatrix) -> RowMatrix:
        """From a row for each vertex to a row for each row of the matrix."""
        return _reshaped(rows, self.matrix.row_cuts, rows.shape[1] // self.roles)

    def by_vertex(self, rows: RowMatrix) -> RowMatrix:
        return _reshaped(rows, self.vertex_cuts, rows.shape[1] * self.roles)


def _reshaped(rows: RowMatrix, cuts: Cuts, width: int) -> RowMatrix:
    if cuts == rows.row_cuts:
        return rows
    return RowMatrix(rows.space, cuts, width, lambda index: rows.block(index).reshape(-1, width))


def lay_out(job: AnalysisJob, settings: Embed, width: int) -> LinkMatrix:
    """For products with `width` vectors."""
    space, roles = job.space, 1 + settings.directed
    entries = both_ways(job.graph, job.space, settings, roles)
    cuts = tuple(sorted({-(-cut // roles) * roles for cut in entries.grid(width)[0]}))
    matrix = for_products(job.graph, entries, (cuts, cuts))
    if not matrix.magnitude:
        raise GraphBuilderError(f"Every edge's {settings.weight!r} is 0. Choose another weight, or `none`.")
    matrix = matrix.scaled_by(1 / max(matrix.magnitude, 1e-300))

    def log_sum(_index: int, degrees: np.ndarray) -> tuple[int, float]:
        return int(np.count_nonzero(degrees)), np.log(degrees[degrees > 0]).sum()

    degrees, sums = matrix.times(ones(space, cuts)).persist_and(log_sum)
    linked, logs = np.sum(sums, axis=0)
    sparseness = _sparseness(entries, linked / roles)
    before = job.previous.summary.get("sparseness", np.inf) if job.previous and settings.warm else np.inf
    sparseness = before if abs(before - sparseness) < _STEADY else sparseness
    if (regularization := settings.regularization) is None:
        regularization = float(np.interp(sparseness * (settings.method == "propagated"), [0, 1], _REGULARIZATION))
    kinds = job.graph.edge_types(settings.edges).values()
    across = sum(kind.count for kind in kinds if all(source != target for source, target in kind.endpoints))
    padding, identities = regularization * float(np.exp(logs / linked)), _identities(job, cuts, roles)
    shape = sparseness, across / sum(kind.count for kind in kinds)
    return LinkMatrix(matrix, roles, degrees, int(linked), padding, identities, settings.seed, *shape)


def _sparseness(entries: CoordinateMatrix, vertices: float) -> float:
    """Parallel and opposite edges count as one neighbour. Of many entries, a sample of the places is counted."""
    if entries.entries <= _SPARSE * vertices:
        return 1.0
    rarity = -(-entries.entries // _SAMPLED_PLACES)

    def sample(part: EntryBlock) -> np.ndarray:
        hashes = hash_pairs(*part.read()[:2], "places")
        return hashes[hashes <= np.iinfo(np.uint64).max // rarity]

    def distinct(hashes: np.ndarray) -> np.ndarray:
        return (ordered := np.sort(hashes)).take(run_starts(ordered))

    found = entries.space.map(entries.parts, lambda part: distinct(sample(part)))
    neighbours = rarity * len(distinct(np.concatenate(found))) / vertices
    return float(np.interp(neighbours, [_SPARSE, _DENSE], [1, 0]))


def _identities(job: AnalysisJob, cuts: Cuts, roles: int) -> RowMatrix:
    uids = column_input(job.graph, "uid")

    def rows(start: int, stop: int) -> np.ndarray:
        return (uids(start // roles, stop // roles)[:, None] * roles + np.arange(roles)).reshape(-1, 1)

    return RowMatrix.generate(job.space, (cuts[-1], 1), rows, cuts).persist()
