"""Keeping out of a build what `erase` has removed, while the input still has it."""

from functools import partial

import pyarrow as pa

from graphbuilder_engine.scratch import Scratch
from graphbuilder_ops.stages.draft import PAIRS, Draft
from graphbuilder_ops.store.erasures import Erasure
from graphbuilder_ops.tables.arrays import whole
from graphbuilder_ops.tables.blocks import FINGERPRINT, Block, total_rows
from graphbuilder_ops.tables.erased import ErasedKeys, blanked
from graphbuilder_ops.tables.joins import Lookup, Match, join
from graphbuilder_ops.tables.runner import Context, Output


def keep_out(context: Context, draft: Draft, erasures: list[Erasure]) -> Draft:
    """Straight after extraction, so that no weight or match depends on them, and no cached file holds them."""
    if not erasures:
        return draft
    keys, rejects = ErasedKeys.of(erasures), [*draft.rejects, *context.rejects]
    sift = partial(_sift, context.scratch, keys)
    sifted = context.map(draft.vertices, sift)
    draft.vertices = [kept for kept, _ in sifted if kept.rows]
    if gone := [erased for _, erased in sifted if erased]:
        context.report.dropped["erased vertex"] += total_rows(
            block for block in gone if not block.type.startswith(PAIRS)
        )
        draft.declared = [kept for kept, _ in context.map(draft.declared, sift) if kept.rows]
        draft.edges = join(context, draft.edges, Lookup.of_blocks(gone, draft.shards), ["src", "dst"], _between_others)
    cleaned = context.map(rejects, partial(_blank, context.scratch, keys))
    draft.rejects, context.rejects = cleaned, []
    if gone or cleaned != rejects:
        draft.cache = None  # it has each file's rows as they were read
    return draft


def _sift(scratch: Scratch, keys: ErasedKeys, block: Block) -> tuple[Block, Block | None]:
    """The block's other vertices, and the fingerprints of its erased ones."""
    is_erased = keys.among(block.read(["key"])["key"], block.type.removeprefix(PAIRS))
    if not is_erased.any():
        return block, None
    rows, store = block.read(), partial(Block.store, scratch, type=block.type, shard=block.shard)
    prints = rows.select([FINGERPRINT] if FINGERPRINT in block.columns else [])
    return store(rows.filter(~is_erased)), store(prints.filter(is_erased))


def _between_others(edges: pa.Table, _type: str, match: Match, output: Output) -> pa.Table:
    return output.keep(edges, match.positions < 0, "edge of an erased vertex")


def _blank(scratch: Scratch, keys: ErasedKeys, block: Block) -> Block:
    rows = keys.within(whole(block.read(["detail"])["detail"]))
    return Block.store(scratch, blanked(block.read(), rows), block.type) if rows.any() else block
