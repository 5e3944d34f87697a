"""Following redirects, once every file has been read.

A redirect comes through the mappings as an edge of a type of its own, so its keys are hashed and checked as any others.
"""

from collections import defaultdict
from collections.abc import Generator, Iterator
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa

from graphbuilder_engine.base import Piece
from graphbuilder_engine.buckets import gather, range_of, scatter
from graphbuilder_engine.scratch import Scratch
from graphbuilder_ops.sources.extractors.base import EDGES, REDIRECTS
from graphbuilder_ops.sources.opening import role_source
from graphbuilder_ops.stages.draft import CREATED, DECLARED, Draft
from graphbuilder_ops.stages.extract.plan import EntryPlan, MappingPlan, Plan, TypePlan
from graphbuilder_ops.stages.transform import reroute
from graphbuilder_ops.tables.arrays import run_starts, sort_order, values, with_column
from graphbuilder_ops.tables.blocks import FINGERPRINT, FLAGS, Block, total_rows
from graphbuilder_ops.tables.joins import Lookup, Match, join
from graphbuilder_ops.tables.runner import Context, Output

REDIRECT = "\0redirect"
_ON_THE_WAY = "on the way"  # tasks count such hops as dropped rows, and the driver takes the count out again
_FLAG_BYTES = 9


def add_redirect_mappings(plan: Plan, extracted: list[str]) -> None:
    """A redirect's ends are spelt and typed as the targets of its source's links are."""
    for name in (name for name in extracted if role_source(name, REDIRECTS) in plan.mappings):
        by_type = {}
        for links in plan.mappings[role_source(name, EDGES)]:
            key, type = links.ends[1]
            if key.columns == ["target"] and not type.column and type.name not in plan.aliases:
                entry = EntryPlan(REDIRECT, mention_flags=links.entry.mention_flags)
                ends = [(replace(key, columns=["source"]), type), (key, type)]
                by_type[type.name] = MappingPlan(entry, TypePlan(REDIRECT), None, [], None, ends)
        plan.mappings[role_source(name, REDIRECTS)] = list(by_type.values())


def follow_redirects(context: Context, draft: Draft, redirects: list[Block]) -> None:
    """Move edges to the ends of their redirects. One that ends in a loop, or at no vertex that may exist, stays."""
    vertices = _flags(draft)
    hops = _by_shard(context, draft, join(context, redirects, vertices, ["src"], _not_from_pages))
    unfinished = None
    while True:  # each turn doubles the length of the hops
        longer = join(context, hops, Lookup.of_blocks(hops, draft.shards), ["dst"], _hop)
        before, unfinished = unfinished, context.report.dropped.pop(_ON_THE_WAY, 0)
        if unfinished in (0, before):  # what is left goes round in loops
            break
        hops = _by_shard(context, draft, longer)
    ending = join(context, hops, Lookup.of_blocks(hops, draft.shards), ["dst"], _not_in_loops) if unfinished else hops
    arriving = _by_shard(context, draft, join(context, ending, vertices, ["dst"], _to_vertices))
    if followed := total_rows(arriving):
        context.report.dropped["redirect that was followed"] += followed
    draft.edges = reroute.reroute(context, draft, context.map(arriving, partial(_fates, context.scratch)))


def _flags(draft: Draft) -> Lookup:
    readers = defaultdict(list)
    for block in draft.vertices:
        readers[block.shard].append(partial(block.read, [FINGERPRINT, FLAGS]))
    return Lookup(dict(readers), partial(range_of, ranges=draft.shards), _FLAG_BYTES * total_rows(draft.vertices))  # type: ignore[arg-type]


def _not_from_pages(hops: pa.Table, _type: str, match: Match, output: Output) -> pa.Table:
    return output.keep(hops, values(match.take(FLAGS)) & DECLARED == 0, "redirect that is also a page")


def _hop(hops: pa.Table, _type: str, match: Match, output: Output) -> pa.Table:
    ends, goes_on = values(hops["dst"]).copy(), match.positions >= 0
    ends[goes_on] = values(match.table["dst"])[match.positions[goes_on]]
    output.outcome.dropped[_ON_THE_WAY] += int(np.count_nonzero(goes_on))
    return with_column(hops, "dst", ends)


def _not_in_loops(hops: pa.Table, _type: str, match: Match, output: Output) -> pa.Table:
    return output.keep(hops, match.positions < 0, "redirect into a loop")


def _to_vertices(hops: pa.Table, _type: str, match: Match, output: Output) -> pa.Table:
    return output.keep(hops, values(match.take(FLAGS)) & (DECLARED | CREATED) > 0, "redirect to a missing page")


def _by_shard(context: Context, draft: Draft, blocks: list[Block]) -> list[Block]:
    """One hop for each `src`, in the shard of that."""
    _, reduced = context.shuffle(
        blocks, partial(_emit, draft.shards), partial(_one_each, context.scratch), draft.shards
    )
    context.report.dropped["duplicate redirect"] += total_rows(blocks) - total_rows(reduced)
    return reduced


def _emit(shards: int, block: Block) -> Generator[Piece, None, None]:
    hops = block.read(["src", "dst"])
    yield from scatter(hops, range_of(values(hops["src"]), shards))


def _one_each(scratch: Scratch, shard: int, pieces: Iterator[Piece]) -> Block:
    hops = gather(pieces)[""]
    starts, ends = values(hops["src"]), values(hops["dst"])
    order = sort_order(starts, np.where(starts == ends, np.iinfo(np.uint64).max, ends))
    return Block.store(scratch, hops.take(order[run_starts(starts[order])]), REDIRECT, shard)


def _fates(scratch: Scratch, block: Block) -> Block:
    hops = block.read()
    return Block.store(
        scratch, reroute.fates(values(hops["src"]), reroute.MOVED, to=values(hops["dst"])), "", block.shard
    )
