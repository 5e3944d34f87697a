"""Telling that a build has given the graph that it would replace."""

import numpy as np

from graphbuilder_engine.storage import Location
from graphbuilder_ops.store.graph import Graph
from graphbuilder_ops.store.manifest import DataFile, Manifest
from graphbuilder_ops.store.tables import read_parquet
from graphbuilder_ops.tables.runner import Runner


def may_be_same(one: Manifest, other: Manifest) -> bool:
    """Whether all but the edges' values is the same, as far as the manifests tell."""
    return _outline(one) == _outline(other)


def has_same_edges(runner: Runner, graph: Graph, manifest: Manifest, folder: Location) -> bool:
    """Parallel edges that keep the last cut may have swapped partitions, so files that differ are compared by rows."""
    pairs = zip(_edge_files(graph.manifest), _edge_files(manifest), strict=True)
    differing = [(old, new) for old, new in pairs if old.sha256 != new.sha256]
    files = [file for old, new in differing for file in (graph.folder / old.path, folder / new.path)]
    digests = runner.map(files, _digest) if files else []
    return (sum(digests[::2]) - sum(digests[1::2])) % 2**64 == 0


def _edge_files(manifest: Manifest) -> list[DataFile]:
    return [file for _, kind in sorted(manifest.edge_types.items()) for file in kind.files]


def _outline(manifest: Manifest) -> list[object]:
    settings = [manifest.name, manifest.spec_digest, manifest.spec.get("partition"), manifest.spec.get("seed")]
    counts = [(stage.dropped, stage.rejected, stage.notes.unmatched_rows) for stage in manifest.stages.values()]
    edges = _edge_files(manifest)
    paths = {file.path for file in edges}
    others = sorted((_folder(file), file.sha256) for file in manifest.files() if file.path not in paths)
    return [settings, counts, others, [(_folder(file), file.rows) for file in edges]]


def _folder(file: DataFile) -> str:
    return file.path.rpartition("/")[0]


def _digest(file: Location) -> int:
    """Of its rows, in any order."""
    from graphbuilder_ops.exports.digests import row_digests

    rows = read_parquet(file)
    return int(row_digests(rows, np.zeros(len(rows), np.uint64)).sum())
