"""A stored snapshot as a draft again, as it was before its cut."""

import math
from functools import partial

import numpy as np
import pyarrow as pa

from graphbuilder_engine.cuts import runs
from graphbuilder_engine.scratch import Scratch
from graphbuilder_ops.stages.draft import Draft
from graphbuilder_ops.store.graph import Graph
from graphbuilder_ops.store.manifest import DataFile
from graphbuilder_ops.tables.arrays import values, with_column
from graphbuilder_ops.tables.blocks import PLACE_BITS, ROW, Block
from graphbuilder_ops.tables.runner import Outcome, Output, Runner
from graphbuilder_ops.tables.scans import stored_edges, stored_vertices

_EDGE_BYTES = 32


def read_draft(runner: Runner, graph: Graph) -> Draft:
    manifest, numbered = graph.manifest, list(enumerate(stored_edges(graph)))
    tasks = runs(numbered, lambda item: _EDGE_BYTES * item[1].rows, math.ceil(runner.block_bytes / 2))
    bare: dict[str, list[DataFile]] = {"files": [], "placement": []}
    return Draft(
        vertex_types={name: kind.model_copy(update=bare) for name, kind in manifest.vertex_types.items()},
        edge_types=manifest.edge_types,
        vertices=stored_vertices(graph),
        edges=runner.collect(runner.map(tasks, partial(_read_edges, runner.scratch))),
        salt=manifest.salt,
    )


def _read_edges(scratch: Scratch, numbered: list[tuple[int, Block]]) -> Outcome:
    """ROW keeps parallel edges in the order that the snapshot has them in."""
    output = Output(scratch)
    for number, block in numbered:
        edges = with_column(block.read(), ROW, np.arange(block.rows) + (number << PLACE_BITS))
        for end in ("src", "dst"):
            edges = with_column(edges, end, values(edges[end].cast(pa.int32())))
        output.add(block.type, edges)
    return output.finish()
