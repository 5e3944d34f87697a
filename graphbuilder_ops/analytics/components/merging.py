"""Weak components of a graph whose vertices do not fit one process.

Each block finds the components of its own edges, its fragments. A vertex that several blocks mirror links their
fragments, and those links are contracted in O(log n) rounds, however long the graph's paths are.
"""

from collections.abc import Generator, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from graphbuilder_engine.base import Piece
from graphbuilder_engine.buckets import gather, scatter
from graphbuilder_engine.cuts import Cuts, block_of, spans
from graphbuilder_engine.forests import flatten, unite
from graphbuilder_engine.scratch import Scratch, Stored, joined
from graphbuilder_ops.analytics.components.sizes import Sizes, condensed, summarised
from graphbuilder_ops.analytics.programs.inputs import Input
from graphbuilder_ops.analytics.programs.layout import owner_cuts
from graphbuilder_ops.tables.arrays import values, with_column
from graphbuilder_ops.tables.blocks import FINGERPRINT, Block, total_rows
from graphbuilder_ops.tables.components import components
from graphbuilder_ops.tables.edges import EdgeFile
from graphbuilder_ops.tables.hashing import group_pairs
from graphbuilder_ops.tables.joins import Lookup, Match, aggregate, join, replaced
from graphbuilder_ops.tables.runner import Output, Runner
from linalg_ops.matrices.exchange import Mirrors, collect
from linalg_ops.matrices.grouping import grouped
from linalg_ops.matrices.renumbering import renumber

_VERTEX_BYTES, _ROW_BYTES, _WORKING_ROW_BYTES = 48, 32, 160
_SPREAD = np.uint64(0x9E3779B97F4A7C15)  # odd, so that ids stay distinct as they spread over the shards


class _Fragments(NamedTuple):
    mirrors: Mirrors
    names: Stored
    """For each mirror, the least id in its fragment."""


class _Owned(NamedTuple):
    """A row block's vertices, in groups that share their least fragment."""

    group_of: Stored
    groups: Block
    """The fragment, the least uid, the size, and as `place` the row block's first id plus the group's number."""
    links: Block


def find_by_blocks(
    space: Runner, partitions: list[list[EdgeFile]], uids: Input, count: int
) -> tuple[Input, dict[str, Any]]:
    cuts, blocks, scratch = owner_cuts(space, count, _VERTEX_BYTES), grouped(space, partitions), space.new_scratch()
    own = partial(_own, scratch, uids, cuts)
    _, owners = space.map_then(blocks, partial(_fragments, space.new_scratch(), cuts), len(cuts) - 1, own)
    groups, links = [it.groups for it in owners], [it.links for it in owners if it.links.rows]
    rows = total_rows([*groups, *links])
    is_small = space.fits_one_task(_ROW_BYTES * rows, _WORKING_ROW_BYTES * rows)
    names, sizes = space.run(partial(_name_groups, space, scratch, cuts, groups, links), is_small)

    def labels(start: int, stop: int) -> np.ndarray:
        parts = [
            named.read()[owner.group_of[max(start - first, 0) : stop - first].read()]
            for owner, named, (first, last) in zip(owners, names, spans(cuts), strict=True)
            if first < stop and start < last
        ]
        return joined(parts)

    return labels, summarised(sizes) | {"blocks": len(blocks)}


def _fragments(scratch: Scratch, cuts: Cuts, files: list[EdgeFile]) -> _Fragments:
    edges = pa.concat_tables(file.read() for file in files)
    src, dst = (values(edges[end]).astype(np.int32) for end in ("src", "dst"))
    ids = renumber(cuts[-1], src, dst)
    roots = np.arange(len(ids), dtype=np.int32)
    unite(src, dst, roots)
    flatten(roots)
    return _Fragments(Mirrors.of(scratch, ids, cuts), scratch.put(ids[roots]))


def _own(scratch: Scratch, uids: Input, cuts: Cuts, found: list[_Fragments], owner: int) -> _Owned:
    start, stop = cuts[owner : owner + 2]
    heard = list(collect(owner, [it.mirrors for it in found], [it.names for it in found]))
    places, names = (np.concatenate(arrays) for arrays in zip(*heard, (np.empty(0, np.int32),) * 2, strict=True))
    least = np.arange(start, stop, dtype=np.int32)
    np.minimum.at(least, places, names)
    apart = np.flatnonzero(names != least[places])
    src, dst, prints = (ids.astype(np.uint64) * _SPREAD for ids in (names[apart], least[places[apart]], least))
    distinct, (group_of, firsts) = group_pairs(src, dst)[1], group_pairs(prints, prints)
    own_uids = uids(start, stop)
    np.minimum.at(least_uids := own_uids[firsts], group_of, own_uids)
    groups = {
        FINGERPRINT: prints[firsts],
        "uid": least_uids,
        "size": np.bincount(group_of),
        "place": start + np.arange(len(firsts)),
    }
    tables = pa.table(groups), pa.table({"src": src[distinct], "dst": dst[distinct]})
    return _Owned(scratch.put(group_of), Block.store(scratch, tables[0], ""), Block.store(scratch, tables[1], ""))


def _name_groups(
    space: Runner, outbox: Scratch, cuts: Cuts, groups: list[Block], links: list[Block]
) -> tuple[list[Stored], list[Sizes]]:
    """For each row block, the least uid in the component of each of its groups."""
    shards = space.scratch.task_count(_ROW_BYTES * total_rows([*groups, *links]))
    groups = join(space, groups, Lookup.of_blocks(components(space, links, shards), shards), [FINGERPRINT], replaced)
    least = aggregate(space, groups, partial(_terms, "uid"), np.minimum, shards)
    sizes = aggregate(space, groups, partial(_terms, "size"), np.add, shards)
    named = join(space, groups, Lookup.of_blocks(least, shards), [FINGERPRINT], _named)

    def send_home(block: Block) -> Generator[Piece, None, None]:
        rows = block.read(["place", "uid"])
        yield from scatter(rows, block_of(values(rows["place"]), cuts))

    def in_order(_owner: int, pieces: Iterator[Piece]) -> Stored:
        return outbox.put(values(gather(pieces)[""].sort_by("place")["uid"]))

    names = space.shuffle(named, send_home, in_order, len(cuts) - 1).reduced
    return names, space.map(sizes, lambda block: condensed(values(block.read()["total"])))


def _terms(column: str, groups: pa.Table) -> tuple[np.ndarray, np.ndarray]:
    return values(groups[FINGERPRINT]), values(groups[column])


def _named(groups: pa.Table, _type: str, match: Match, _output: Output) -> pa.Table:
    return with_column(groups, "uid", match.take("total"))
