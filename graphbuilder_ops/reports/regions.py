"""A map's clusters, named after what their vertices are linked to. Tasks read the edges once, and return counts."""

from collections import Counter
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import cdist

from graphbuilder_ops.reports.drawing import caption
from graphbuilder_ops.reports.subject import Subject
from graphbuilder_ops.spec.refresh import UNWEIGHTED, RefreshJob
from graphbuilder_ops.tables.edges import EdgeFile, edge_files, read_edges

_MOST_CLUSTERS, _LEAST_MEMBERS = 12, 8
_COUNTED, _CANDIDATES, _NAMES = 2_000, 40, 3  # neighbours of a cluster: from each file, in all, and in its name


class Region(NamedTuple):
    members: np.ndarray
    names: list[str]
    """The most telling first."""


def regions(subject: Subject, vertices: list[dict[str, Any]], places: np.ndarray) -> list[Region]:
    """The vertices are in the order of `id`."""
    if len(vertices) < 2 * _LEAST_MEMBERS:
        return []
    clusters, ids = _clusters(places), np.array([vertex["id"] for vertex in vertices])
    files = [file for own in edge_files(subject.graph, RefreshJob(), lambda _: False) for file in own]
    linked = Counter[tuple[int, int]]()
    for part in subject.engine.map(files, partial(_linked, ids, clusters)):
        linked.update(part)
    sizes, everywhere = np.bincount(clusters), Counter[int]()
    for (_, neighbour), count in linked.items():
        everywhere[neighbour] += count
    # A name tells if many of the cluster's vertices are linked to it, and few of the other clusters'.
    scores: list[Counter[int]] = [Counter() for _ in sizes]
    for (cluster, neighbour), count in sorted(linked.items()):
        scores[cluster][neighbour] = (
            1000 * min(count, sizes[cluster]) * count // (sizes[cluster] * everywhere[neighbour])
        )
    best = [dict(own.most_common(_CANDIDATES)) for own in scores]
    described = subject.vertices(np.array(sorted({id for own in best for id in own}), np.int64)).to_pylist()
    by_id, kinds, taken, found = {row["id"]: row for row in described}, subject.graph.manifest.vertex_types, set(), []

    def telling(own: dict[int, int], id: int) -> float:
        """A type of few vertices, such as genres, sums up. A bare number says nothing."""
        return own[id] / np.log2(2 + kinds[by_id[id]["type"]].count) ** 2 / (50 if by_id[id]["label"].isdigit() else 1)

    for cluster in np.argsort(-sizes, kind="stable"):
        members, own = np.flatnonzero(clusters == cluster), best[cluster]
        chosen = [by_id[id] for id in sorted(own, key=lambda id: -telling(own, id))[:_NAMES]]
        chosen = chosen or [max((vertices[at] for at in members), key=lambda vertex: vertex["degree"])]
        names = sorted(map(caption, chosen), key=taken.__contains__)
        taken.add(names[0])
        found.append(Region(members, names))
    return found


def _clusters(places: np.ndarray) -> np.ndarray:
    """Ward's, as many as give the best silhouette."""
    tree, distances = linkage(places, "ward"), cdist(places, places)

    def silhouette(clusters: np.ndarray) -> float:
        members = np.eye(clusters.max() + 1)[clusters]
        means = distances @ members / members.sum(axis=0)
        own, other = means[members > 0], np.where(members > 0, np.inf, means).min(axis=1)
        return float(np.mean((other - own) / np.maximum(np.maximum(own, other), 1e-9))) if clusters.any() else -1

    counts = range(2, min(_MOST_CLUSTERS, len(places) // _LEAST_MEMBERS) + 1)
    return max((fcluster(tree, count, "maxclust") - 1 for count in counts), key=silhouette)


def _linked(ids: np.ndarray, clusters: np.ndarray, file: EdgeFile) -> dict[tuple[int, int], int]:
    """For (cluster, neighbour), how many of the cluster's vertices have an edge with the neighbour."""
    src, dst, _ = read_edges(UNWEIGHTED, 0, 0, [file])
    found = [(ends, others, np.isin(ends, ids)) for ends, others in ((src, dst), (dst, src))]
    pairs = np.unique(np.concatenate([ends[own] << 32 | others[own] for ends, others, own in found]))
    owners, counted = clusters[np.searchsorted(ids, pairs >> 32)], {}
    for cluster in np.unique(owners).tolist():
        neighbours, counts = np.unique(pairs[owners == cluster] & 0xFFFFFFFF, return_counts=True)
        top = np.argsort(-counts, kind="stable")[:_COUNTED]
        counted |= {
            (cluster, id): count for id, count in zip(neighbours[top].tolist(), counts[top].tolist(), strict=True)
        }
    return counted
