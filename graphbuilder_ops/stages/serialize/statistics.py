"""A graph's statistics, from its degrees."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from graphbuilder_ops.store.manifest import Cut, Hub, Statistics
from graphbuilder_ops.tables.arrays import values

_HUBS = 10
_LEAST_TAIL = 50  # vertices; a fit to fewer says nothing
_CANDIDATES = 200
_SHIFT_HOLDS_FROM = 6


@dataclass
class Degrees:
    """What one block of vertices adds to the statistics."""

    distribution: Counter[int]
    hubs: list[Hub]
    replicas: int
    owned: np.ndarray

    @classmethod
    def of(cls, type: str, keys: pa.ChunkedArray, placement: pa.Table, parts: int) -> "Degrees":
        ids, ins, outs = (values(placement[name]) for name in ("id", "in_degree", "out_degree"))
        degree = ins + outs
        distinct, counts = np.unique(degree, return_counts=True)
        high = np.flatnonzero(degree >= max(1, distinct[-_HUBS:][0]))
        top = high[np.argsort(-degree[high], kind="stable")[:_HUBS]].tolist()
        return cls(
            distribution=Counter(dict(zip(distinct.tolist(), counts.tolist(), strict=True))),
            hubs=[Hub(id=ids[v], type=type, key=keys[v].as_py(), in_degree=ins[v], out_degree=outs[v]) for v in top],
            replicas=sum(len(chunk.flatten()) for chunk in placement["mirrors"].chunks) + int(np.count_nonzero(degree)),
            owned=np.bincount(values(placement["owner"]), minlength=parts),
        )


def summarize(blocks: list[Degrees], method: str, loads: list[int]) -> tuple[Statistics, Cut]:
    distribution: Counter[int] = Counter()
    for block in blocks:
        distribution.update(block.distribution)
    hubs = sorted(
        (hub for block in blocks for hub in block.hubs), key=lambda hub: (-hub.in_degree - hub.out_degree, hub.id)
    )
    vertices, edges = distribution.total(), sum(loads)
    exponent, least = fit_power_law(distribution)
    statistics = Statistics(
        vertices=vertices,
        edges=edges,
        isolated_vertices=distribution[0],
        max_degree=max(distribution, default=0),
        degree_distribution=sorted(distribution.items()),
        hubs=hubs[:_HUBS],
        power_law_exponent=exponent,
        power_law_min_degree=least,
    )
    cut = Cut(
        method=method,
        parts=len(loads),
        replication_factor=sum(block.replicas for block in blocks) / (vertices - distribution[0]) if edges else 1,
        balance=max(loads) * len(loads) / edges if edges else 1,
        edges=loads,
        owned_vertices=sum((block.owned for block in blocks), np.zeros(len(loads), np.int64)).tolist(),
    )
    return statistics, cut


def fit_power_law(distribution: Counter[int]) -> tuple[float | None, int | None]:
    """The exponent of the degrees' tail by maximum likelihood, and the degree at which the tail starts.

    Each degree counts as a half less, which stands in for the discrete law from degree 6 on. The start is the one
    whose fit lies nearest to the data by the Kolmogorov-Smirnov distance.
    """
    degrees = np.array(sorted(degree for degree in distribution if degree >= _SHIFT_HOLDS_FROM))
    counts = np.array([distribution[degree] for degree in degrees.tolist()])
    fits = []
    for start in range(min(len(degrees) - 2, _CANDIDATES)):
        tail, weight, floor = degrees[start:], counts[start:], degrees[start] - 0.5
        if weight.sum() < _LEAST_TAIL:
            break
        exponent = 1 + weight.sum() / (weight * np.log(tail / floor)).sum()
        observed = np.cumsum(weight[::-1])[::-1] / weight.sum()
        distance = np.abs(observed - ((tail - 0.5) / floor) ** (1 - exponent)).max()
        fits.append((distance, float(exponent), int(tail[0])))
    return min(fits)[1:] if fits else (None, None)
