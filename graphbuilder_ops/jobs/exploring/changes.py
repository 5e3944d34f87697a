"""What changed between two snapshots, for the page: the `diff` job's counts, and a few of the vertices."""

import tempfile
import threading
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from graphbuilder_ops.explore.portrait import captioned
from graphbuilder_ops.jobs.handoff.diff import diff
from graphbuilder_ops.store.graph import Graph
from graphbuilder_ops.store.lookup import NAMED, vertex_files

MOST_ROWS = 10_000_000  # of a snapshot; more are work for a job, and not for a web server
_EXAMPLES = 12
_one_at_a_time = threading.Lock()


def changes_between(old: Graph, new: Graph) -> dict[str, Any]:
    """`types` has each type's count before and after, and if the snapshots are small enough how its rows differ."""
    types = {
        (kind, name): {"kind": kind, "type": name, "before": 0, "after": 0}
        for graph in (new, old)
        for kind, name, _ in _counts(graph)
    }
    for side, graph in (("before", old), ("after", new)):
        for kind, name, count in _counts(graph):
            types[kind, name][side] = count
    found = {"types": list(types.values()), "is_compared": False, "schema": [], "examples": {}}
    if max(sum(count for *_, count in _counts(graph)) for graph in (old, new)) > MOST_ROWS:
        return found
    with _one_at_a_time, tempfile.TemporaryDirectory(prefix="graphbuilder-changes-") as folder:
        difference = diff(old, new, rows := Path(folder) / "rows")
        sides = {"added": new, "changed": new, "removed": old}
        examples = {fate: _examples(graph, rows / fate / "vertices") for fate, graph in sides.items()}
    for kind, counts in (("vertex", difference.vertices), ("edge", difference.edges)):
        for name, own in counts.types.items():
            types[kind, name] |= own._asdict()
    return found | {"is_compared": True, "schema": difference.schema, "examples": examples}


def _counts(graph: Graph) -> list[tuple[str, str, int]]:
    manifest = graph.manifest
    return [
        *(("vertex", name, kind.count) for name, kind in manifest.vertex_types.items()),
        *(("edge", name, kind.count) for name, kind in manifest.edge_types.items()),
    ]


def _examples(graph: Graph, folder: Path) -> list[dict[str, Any]]:
    """A few of each type."""
    firsts = {file.parent: file for file in sorted(folder.glob("*/*.parquet"), reverse=True)}.values()
    uids = [uid for file in firsts for uid in pq.read_table(file, columns=["uid"])["uid"][:_EXAMPLES].to_pylist()]
    found = [file.named(uids, "uid") for file in vertex_files(graph) if uids]
    return captioned(pa.concat_tables([NAMED.empty_table(), *found]))
