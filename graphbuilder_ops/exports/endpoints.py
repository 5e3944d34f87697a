"""Edges with their endpoints' uids, for targets that must not know a snapshot's ids."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pyarrow as pa

from graphbuilder_ops.stages.arrays import scatter, values, with_column
from graphbuilder_ops.stages.draft import Block, Output, Runner
from graphbuilder_ops.stages.keyed import Lookup, Match, join
from graphbuilder_ops.store.graph import Graph
from graphbuilder_ops.store.manifest import Manifest
from graphbuilder_ops.store.tables import edge_schema, read_parquet

SRC_UID, DST_UID = "\x1fsrc", "\x1fdst"  # like no property's name


def edges_with_uids(runner: Runner, graph: Graph) -> list[Block]:
    manifest, files = graph.manifest, graph.manifest.vertex_files()
    blocks = [
        Block(
            columns=dict.fromkeys(edge_schema(kind).names, (graph.folder / file.path).uri),
            type=type,
            rows=file.rows,
            bytes=file.bytes,
        )
        for type, kind in manifest.edge_types.items()
        for file in kind.files
    ]
    ends = np.cumsum([file.rows for file in files], dtype=np.uint64)
    lookup = Lookup(
        shards={
            shard: [partial(read_parquet, graph.folder / file.path, ["id", "uid"])] for shard, file in enumerate(files)
        },
        shard_of=lambda ids: np.searchsorted(ends, ids, "right"),
        bytes=manifest.statistics.vertices * 16,
    )
    return join(runner, blocks, lookup, ["src", "dst"], _add_uid)


def _add_uid(edges: pa.Table, _type: str, match: Match, _output: Output) -> pa.Table:
    return with_column(edges, SRC_UID if match.column == "src" else DST_UID, match.take("uid"))


def by_endpoint_types(edges: pa.Table, manifest: Manifest) -> Iterator[tuple[str, str, pa.Table]]:
    names = list(manifest.vertex_types)
    ends = np.cumsum([kind.count for kind in manifest.vertex_types.values()])
    src, dst = (np.searchsorted(ends, values(edges[end]), "right") for end in ("src", "dst"))
    for pair, table, _ in scatter(edges, src * len(names) + dst):
        yield names[pair // len(names)], names[pair % len(names)], table
