"""Edges follow what became of their endpoints: to another vertex, or out of the graph."""

from collections.abc import Mapping
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphbuilder_engine.errors import GraphBuilderError
from graphbuilder_ops.stages.draft import Draft
from graphbuilder_ops.tables.arrays import values, with_column
from graphbuilder_ops.tables.blocks import FINGERPRINT, PLACE_BITS, ROW, Block, describe_row
from graphbuilder_ops.tables.joins import Lookup, Match, join
from graphbuilder_ops.tables.runner import Context, Output

MOVED = 0  # the endpoint stands for the vertex `to`
UNDECLARED = 1  # its type's source does not list it; `dangling` decides
UNMATCHED = 2  # the same, but it cannot be created
REMOVED = 3  # a subgraph leaves it out
DANGLING = "dangling endpoint"


def fates(prints: np.ndarray, fate: int, labels: pa.Array | None = None, to: np.ndarray | None = None) -> pa.Table:
    return pa.table(
        {
            FINGERPRINT: prints,
            "fate": np.full(len(prints), fate, np.uint8),
            "to": prints if to is None else to,
            "label": pa.nulls(len(prints), pa.string()) if labels is None else labels,
        }
    )


def labelled(type: str, keys: pa.Array) -> pa.Array:
    return pc.binary_join_element_wise(f"{type} '", keys, "'", "")


def reroute(context: Context, draft: Draft, changes: list[Block]) -> list[Block]:
    """The draft's edges after `changes`, which are blocks of `fates`."""
    mapped = {type: entry for type, entry in draft.edge_entries.items() if entry in context.spec.edges}
    policies = {type: context.spec.policies(entry).dangling or "create" for type, entry in mapped.items()}
    lookup = Lookup.of_blocks([block for block in changes if block.rows], draft.shards)
    return join(context, draft.edges, lookup, ["src", "dst"], partial(_follow, policies, draft.inputs))


def _follow(
    policies: Mapping[str, str], inputs: list[str], edges: pa.Table, type: str, match: Match, output: Output
) -> pa.Table:
    rows = np.flatnonzero(match.positions >= 0)
    if not len(rows):
        return edges
    changes = match.table.take(match.positions[rows])
    fate = values(changes["fate"])
    ends = values(edges[match.column]).copy()
    ends[rows] = values(changes["to"])
    policy = policies.get(type, "create")
    dangles = (fate == UNMATCHED) | ((fate == UNDECLARED) & (policy != "create"))
    if dangles.any():
        places, labels = values(edges[ROW])[rows[dangles]], changes["label"].filter(dangles)
        if policy != "drop":
            first = int(places.argmin())
            remedy = "drop" if policy == "create" else "create or drop"
            raise GraphBuilderError(
                f"{describe_row(inputs, int(places[first]))}: a {type} edge names {labels[first]}, which is not among "
                f"the vertices. Add the vertex, or set `dangling` to {remedy}."
            )
        files = pa.array(inputs).take(places >> PLACE_BITS)
        output.reject(DANGLING, files, places & ((1 << PLACE_BITS) - 1), labels)
    output.outcome.dropped["edge outside the subgraph"] += int(np.count_nonzero(fate == REMOVED))
    kept = np.ones(len(edges), bool)
    kept[rows[dangles | (fate == REMOVED)]] = False
    return with_column(edges, match.column, ends).filter(kept)
