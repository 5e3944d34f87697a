"""A map's clusters, named after what their vertices are linked to. Tasks read the edges once, and return counts."""

from collections import Counter, defaultdict
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import cdist

from graphbuilder_ops.reports.drawing import caption
from graphbuilder_ops.reports.subject import Subject
from graphbuilder_ops.spec.refresh import UNWEIGHTED, RefreshJob
from graphbuilder_ops.tables.edges import EdgeFile, edge_files, read_edges
from graphbuilder_ops.tables.scans import type_numbers

_MOST_CLUSTERS, _LEAST_MEMBERS = 10, 8
_COUNTED, _NAMES = 2_000, 3  # neighbours of a cluster: from each file, and in its name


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
    kinds = subject.graph.manifest.vertex_types
    counts, pairs = [kind.count for kind in kinds.values()], sorted(linked)
    types = type_numbers(kinds, np.array([neighbour for _, neighbour in pairs], np.int64)).tolist()
    # A name tells if many of the cluster's vertices are linked to it, and few of the other clusters'. One from a type
    # of few vertices, such as genres, sums up better.
    scores: dict[tuple[int, int], dict[int, float]] = defaultdict(dict)
    for (cluster, neighbour), type in zip(pairs, types, strict=True):
        count = linked[cluster, neighbour]
        scores[cluster, type][neighbour] = count**2 / everywhere[neighbour] / np.log2(2 + counts[type]) ** 2
    best: list[dict[int, float]] = [{} for _ in sizes]
    for (cluster, _), own in scores.items():
        best[cluster] |= {id: own[id] for id in sorted(own, key=own.__getitem__, reverse=True)[:_NAMES]}
    described = subject.vertices(np.array(sorted({id for own in best for id in own}), np.int64)).to_pylist()
    by_id, taken, found = {row["id"]: row for row in described}, set[str](), []
    for cluster in np.argsort(-sizes, kind="stable"):
        members, own = np.flatnonzero(clusters == cluster), best[cluster]
        chosen = [by_id[id] for id in sorted(own, key=lambda id: (by_id[id]["label"].isdigit(), -own[id]))[:_NAMES]]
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
    owners, counted = clusters[np.searchsorted(ids, pairs >> 32)], dict[tuple[int, int], int]()
    for cluster in np.unique(owners).tolist():
        neighbours, counts = np.unique(pairs[owners == cluster] & 0xFFFFFFFF, return_counts=True)
        top = np.argsort(-counts, kind="stable")[:_COUNTED]
        counted |= {
            (cluster, id): count for id, count in zip(neighbours[top].tolist(), counts[top].tolist(), strict=True)
        }
    return counted
