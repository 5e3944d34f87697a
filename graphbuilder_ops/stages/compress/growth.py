"""Telling that a graph has only grown since its last snapshot, so that the old edges need no second look.

Scratch files never change, so a block that names the same files holds the same rows. And ids follow the order of the
fingerprints, so new vertices shift the old ids but keep their order.
"""

from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from graphbuilder_engine.scratch import Scratch
from graphbuilder_engine.version import digest
from graphbuilder_ops.stages.compress.stage import first_ids, sort_vertices
from graphbuilder_ops.stages.draft import Draft, Growth, Lineage
from graphbuilder_ops.store.graph import Graph
from graphbuilder_ops.store.members import members_column
from graphbuilder_ops.tables.arrays import values
from graphbuilder_ops.tables.blocks import FINGERPRINT, MOST_CODES_BYTES, Block, total_rows
from graphbuilder_ops.tables.runner import Runner
from graphbuilder_ops.tables.scans import stored_vertices


class _Shard(NamedTuple):
    """One type's vertices in one shard."""

    today: Block
    first_id: int
    before: Block
    stored: Block
    """`before` as the snapshot has it."""


def lineage_of(draft: Draft) -> Lineage | None:
    """Of a draft that is about to be compressed."""
    if draft.has_ids or any(members_column(kind.properties) for kind in draft.vertex_types.values()):
        return None
    sort_vertices(draft)
    return Lineage(
        extraction=draft.extraction,
        shards=draft.shards,
        vertices=[block.only([FINGERPRINT]) for block in draft.vertices],
        edges=[_identity(draft, block) for block in draft.edges],
    )


def set_aside_inherited(runner: Runner, draft: Draft, parent: Graph, before: Lineage) -> None:
    """If the draft has all that `parent` was made from, leave only the other blocks in `draft.edges`."""
    today, inherited = draft.lineage, set(before.edges)
    if not (today and inherited and inherited <= set(today.edges) and today.shards == before.shards):
        return
    if 4 * total_rows(before.vertices) > MOST_CODES_BYTES:  # each worker would hold all the new ids
        return
    places = {(block.type, block.shard): index for index, block in enumerate(draft.vertices)}
    indices, stored = [places.get((block.type, block.shard), -1) for block in before.vertices], stored_vertices(parent)
    if -1 in indices or [block.rows for block in stored] != [block.rows for block in before.vertices]:
        return
    firsts = first_ids(draft.vertices)
    shards = [
        _Shard(draft.vertices[index], firsts[index], *old)
        for index, *old in zip(indices, before.vertices, stored, strict=True)
    ]
    found = list(filter(None, runner.map(shards, partial(_follow, runner.scratch))))
    if len(found) < len(shards):
        return
    uids: list[Block | None] = [None] * len(draft.vertices)
    new_vertices = [block.rows for block in draft.vertices]
    for index, (known, ids) in zip(indices, found, strict=True):
        uids[index], new_vertices[index] = known, known.rows - ids.rows
    [new_ids] = runner.map([[ids for _, ids in found]], partial(_joined, runner.scratch))
    is_old = [identity in inherited for identity in today.edges]
    old, draft.edges = ([block for block, own in zip(draft.edges, is_old, strict=True) if own == it] for it in (1, 0))
    files = {type: kind.files for type, kind in parent.manifest.edge_types.items()}
    draft.growth = Growth(
        folder=parent.folder.uri, stored=files, edges=old, new_ids=new_ids, uids=uids, new_vertices=new_vertices
    )


def _identity(draft: Draft, block: Block) -> str:
    kind = draft.edge_types[block.type]
    shape = [kind.directed, kind.weighted, kind.keyed, str(kind.properties)]
    return digest([block.type, sorted(block.columns.items()), shape])


def _follow(scratch: Scratch, shard: _Shard) -> tuple[Block, Block] | None:
    """The uids of today's vertices, or -1, and today's ids of the old ones. None if one of those has gone."""
    today, before = (values(block.read([FINGERPRINT])[FINGERPRINT]) for block in (shard.today, shard.before))
    rows = np.minimum(np.searchsorted(today, before), len(today) - 1)
    if not np.array_equal(today[rows], before):
        return None
    uids = np.full(len(today), -1)
    uids[rows] = values(shard.stored.read(["uid"])["uid"])
    ids = (rows + shard.first_id).astype(np.int32)
    return Block.store(scratch, pa.table({"uid": uids}), ""), Block.store(scratch, pa.table({"id": ids}), "")


def _joined(scratch: Scratch, blocks: list[Block]) -> Block:
    return Block.store(scratch, pa.concat_tables(block.read() for block in blocks).combine_chunks(), "")
