"""Permanent uids. The ledger is the newest snapshot's vertices and its table of retired keys."""

from collections.abc import Generator, Iterator
from functools import partial
from itertools import accumulate

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphbuilder_engine.base import Piece
from graphbuilder_engine.buckets import gather, range_of, scatter
from graphbuilder_engine.scratch import Scratch
from graphbuilder_ops.stages.compress.stage import first_ids
from graphbuilder_ops.stages.draft import Draft, Uids
from graphbuilder_ops.store.graph import Graph
from graphbuilder_ops.tables.arrays import values, whole
from graphbuilder_ops.tables.blocks import FINGERPRINT, Block
from graphbuilder_ops.tables.hashing import Index, fingerprints, hash_keys
from graphbuilder_ops.tables.runner import Context, Outcome, Output
from graphbuilder_ops.tables.uids import ledger_blocks, typed_rows

_Known = dict[tuple[str, int], tuple[Block, int]]  # for the vertices of a type and shard: uids, and how many are new


def assign_uids(context: Context, draft: Draft, ledger: Graph | None) -> Uids:
    """Keep the uid of every key in the ledger, and count on from its last for the new ones, in the order of `id`."""
    known: _Known = {}
    retired: list[Block] = []
    if ledger:
        emit = partial(_emit, draft.salt, draft.shards)
        reduce = partial(_reduce, context.scratch, draft.vertices, draft.salt)
        for found, outcome in context.shuffle(ledger_blocks(ledger), emit, reduce, draft.shards).reduced:
            known |= found
            retired += outcome.blocks
    matches = [known.get((block.type, block.shard), (None, block.rows)) for block in draft.vertices]
    *first_new, next_uid = accumulate((new for _, new in matches), initial=ledger.manifest.next_uid if ledger else 0)
    return Uids(
        ledger=ledger.id if ledger else 0,
        known=[uids for uids, _ in matches],
        first_new=first_new,
        next_uid=next_uid,
        retired=retired,
    )


def read_uids(uids: Uids, index: int, rows: int) -> np.ndarray:
    """The uids of the `index`th block of vertices."""
    block = uids.known[index]
    numbers = values(block.read()["uid"]).copy() if block else np.full(rows, -1)
    new = numbers < 0
    numbers[new] = uids.first_new[index] + np.arange(np.count_nonzero(new))
    return numbers


def read_ids_and_uids(draft: Draft, index: int) -> pa.Table:
    assert draft.uids
    start, stop = first_ids(draft.vertices)[index : index + 2]
    return pa.table({"id": np.arange(start, stop), "uid": read_uids(draft.uids, index, stop - start)})


def _emit(salt: int, shards: int, block: Block) -> Generator[Piece, None, None]:
    type, table = typed_rows(block)
    yield from scatter(table, range_of(hash_keys(whole(table["key"]), salt)[0], shards), type)


def _reduce(
    scratch: Scratch, vertices: list[Block], salt: int, shard: int, pieces: Iterator[Piece]
) -> tuple[_Known, Outcome]:
    known, output = {}, Output(scratch)
    blocks = {block.type: block for block in vertices if block.shard == shard}
    for type, ledger in gather(pieces).items():
        if block := blocks.get(type):
            present, keys = block.read([FINGERPRINT, "key"]), whole(ledger["key"])
            rows = Index(values(present[FINGERPRINT])).find(fingerprints(keys, type, salt)[0])
            # No collision check has seen the ledger's keys, so compare the keys themselves.
            same = (rows >= 0) & values(pc.equal(present["key"].take(np.maximum(rows, 0)), keys))
            uids = np.full(block.rows, -1)
            uids[rows[same]] = values(ledger["uid"])[same]
            known[type, shard] = (
                Block.store(scratch, pa.table({"uid": uids}), type),
                block.rows - int(np.count_nonzero(same)),
            )
            ledger = ledger.filter(~same)
        output.add(type, ledger)
    return known, output.finish()
