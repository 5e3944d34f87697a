"""Leaving edges in the partitions that the parent snapshot gave them, and placing only the new ones."""

from collections import defaultdict
from collections.abc import Generator, Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from graphbuilder_engine.base import Piece
from graphbuilder_engine.buckets import scatter
from graphbuilder_engine.jit.kernel import I16, I32, I64, MutI16, kernel
from graphbuilder_engine.scratch import Scratch
from graphbuilder_ops.spec.partition import Partition
from graphbuilder_ops.stages.draft import Draft
from graphbuilder_ops.stages.partition.new_ids import NewIds, SourceRanges, survey
from graphbuilder_ops.stages.partition.search import most_edges
from graphbuilder_ops.stages.partition.sticky_placing import place_loose
from graphbuilder_ops.store.graph import Graph
from graphbuilder_ops.tables.arrays import sorted_edges, values, with_column
from graphbuilder_ops.tables.blocks import ROW, Block, total_rows
from graphbuilder_ops.tables.hashing import hash_pairs
from graphbuilder_ops.tables.joins import edge_buckets
from graphbuilder_ops.tables.runner import Context
from graphbuilder_ops.tables.scans import stored_edges

_OLD = "\0"  # starts the tag of the parent's edges
_LEAST_HUB = 1 << 20  # edges
_SHED = 3  # times its excess that a partition offers to others, so that there is a choice of cheap edges to move


class _Matched(NamedTuple):
    placed: list[Block]
    loose: list[Block]
    """Edges that have no partition yet."""
    loads: np.ndarray


def keep_cut(context: Context, draft: Draft, parent: Graph) -> Draft | None:
    """The draft with every edge in a partition. None, and a note of the reason, if the graph is to be cut anew."""
    if reason := _keep(context, draft, parent):
        context.report.notes.cut_anew = reason
        return None
    return draft


def _keep(context: Context, draft: Draft, parent: Graph) -> str | None:
    spec, manifest, edges = context.spec, parent.manifest, total_rows(draft.all_edges)
    notes, before, parts = manifest.stages["partition"].notes, manifest.statistics.edges, spec.partition.parts
    given = Partition.model_validate(manifest.spec.get("partition", {})), manifest.spec.get("seed", 0)
    if given != (spec.partition, spec.seed) or manifest.partition.parts != parts:
        return "the partition settings have changed"
    too_much = f"over {spec.incremental.max_turnover:.0%} of the edges have come or gone since the last cut"
    if (
        not (before and edges)
        or notes.turnover_since_cut + abs(edges - before) / before > spec.incremental.max_turnover
    ):
        return too_much
    most_matched = max(spec.partition.max_task_edges // 4, _LEAST_HUB)
    if draft.growth:  # the parent's edges all stay, and `draft.edges` are the new ones
        new_ids = NewIds([draft.growth.new_ids])
        matched = [_Matched([], draft.edges, np.array(manifest.partition.edges))]
    elif any(hub.out_degree > most_matched for hub in manifest.statistics.hubs):
        return f"over {most_matched:,} edges leave one vertex, which is too many to match in a task"
    else:
        new_ids, matched = _match_edges(context, draft, parent)
    kept = int(sum(match.loads.sum() for match in matched))
    turnover = notes.turnover_since_cut + (before + edges - 2 * kept) / before
    if turnover > spec.incremental.max_turnover:
        return too_much
    # Hashing promises no balance, so a cut may stay as uneven as it was.
    hashed = manifest.partition.method in ("random", "grid")
    limit = max(most_edges(edges, parts), int(hashed * manifest.partition.balance * edges / parts))
    limit = max(limit, *manifest.partition.edges) if draft.growth else limit
    matched = _without_excess(context, matched, limit)
    loose, loads = (
        [block for match in matched for block in match.loose],
        np.sum([match.loads for match in matched], axis=0),
    )
    if np.max(loads) > limit:
        return "too many edges would have to move"
    placed, factor = place_loose(
        context, spec.partition, parent, new_ids, total_rows(draft.vertices), loads, limit, loose
    )
    fresh = notes.replication_factor_when_cut or manifest.partition.replication_factor
    if factor > fresh * (1 + spec.incremental.max_drift):
        return f"the replication factor would be {factor:.3f}, and was {fresh:.3f} when last cut"
    draft.edges = [*(block for match in matched for block in match.placed), *placed]
    own = context.report.notes
    own.method, own.replication_factor_when_cut, own.turnover_since_cut = manifest.partition.method, fresh, turnover
    own.edges_that_kept_their_partition = int(np.sum(loads))
    return None


def _match_edges(context: Context, draft: Draft, parent: Graph) -> tuple[NewIds, list[_Matched]]:
    buckets = edge_buckets(context, draft.edges)
    new_ids, ranges = survey(context, draft, parent, buckets)
    work = _Matching(context.scratch, new_ids, ranges, context.spec.partition.parts)
    old = new_ids.prepare(context, stored_edges(parent))
    items = [*((_OLD, block) for block in old), *(("", block) for block in draft.edges)]
    return new_ids, context.shuffle(items, work.emit, work.reduce, buckets).reduced


@dataclass(frozen=True)
class _Matching:
    """Brings each edge together with the parent's edges of its type and endpoints."""

    scratch: Scratch
    new_ids: NewIds
    ranges: SourceRanges
    parts: int

    def emit(self, item: tuple[str, Block]) -> Generator[Piece, None, None]:
        side, block = item
        edges = self.new_ids.edges(block) if side == _OLD else block.read()
        yield from scatter(edges, self.ranges.buckets[values(edges["src"]) >> self.ranges.shift], side + block.type)

    def reduce(self, _bucket: int, pieces: Iterator[Piece]) -> _Matched:
        held, result = defaultdict(list), _Matched([], [], np.zeros(self.parts, np.int64))
        for _, table, tag in pieces:
            held[tag].append(table)
        for type in [tag for tag in held if not tag.startswith(_OLD)]:
            edges = sorted_edges(pa.concat_tables(held.pop(type)).combine_chunks(), ROW)
            src, dst, assigned = values(edges["src"]), values(edges["dst"]), np.full(len(edges), -1, np.int16)
            starts = np.append(0, np.cumsum(np.bincount(src - src[0])))
            for old in (batch for table in held.pop(_OLD + type, []) for batch in table.to_batches()):
                old_src, old_dst, old_parts = map(values, old.columns)
                _match(int(src[0]), starts, dst, old_src, old_dst, old_parts, assigned)
            _divide(self.scratch, edges, type, assigned, result)
        return result


def _divide(scratch: Scratch, edges: pa.Table, type: str, assigned: np.ndarray, into: _Matched) -> None:
    edges, stays = with_column(edges, "partition", assigned), assigned >= 0
    into.loads[:] += np.bincount(assigned + 1, minlength=len(into.loads) + 1)[1:]
    for blocks, chosen in ((into.placed, stays), (into.loose, ~stays)):
        if chosen.any():
            blocks.append(Block.store(scratch, edges if chosen.all() else edges.filter(chosen), type))


def _without_excess(context: Context, matched: list[_Matched], limit: int) -> list[_Matched]:
    """When edges go, the mean load falls, and a partition that was full must give some of its own up."""
    loads = np.sum([match.loads for match in matched], axis=0)
    if loads.max() <= limit:
        return matched
    shares = np.where(loads > limit, (_SHED * (loads - limit) + 8) / np.maximum(loads, 1), 0)
    return context.map(matched, partial(_shed, context.scratch, shares))


def _shed(scratch: Scratch, shares: np.ndarray, matched: _Matched) -> _Matched:
    result = _Matched([], list(matched.loose), np.zeros_like(matched.loads))
    for block in matched.placed:
        edges = block.read()
        assigned, draws = values(edges["partition"]), hash_pairs(values(edges["src"]), values(edges["dst"]), "shed")
        _divide(
            scratch, edges, block.type, np.where(draws < shares[assigned] * 2.0**64, np.int16(-1), assigned), result
        )
    return result


@kernel
def _match(first: int, starts: I64, dst: I32, old_src: I32, old_dst: I32, old_parts: I16, assigned: MutI16) -> None:
    """Each old edge gives its partition to the first of today's with its ends that has none yet."""
    for old in range(len(old_src)):
        source, target = old_src[old] - first, old_dst[old]
        if 0 <= source < len(starts) - 1:
            at, end = starts[source], starts[source + 1]
            size = end - at
            while size > 0:
                half = size >> 1
                passed = (dst[at + half] < target) | ((dst[at + half] == target) & (assigned[at + half] >= 0))
                at, size = at + passed * (size - half), half
            if at < end and dst[at] == target:
                assigned[at] = old_parts[old]
