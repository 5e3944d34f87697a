"""Connected components of links between fingerprints.

Links that fit one task meet in a union-find. More are first contracted: in each round every vertex takes the name of
its least neighbour in a new random order, which leaves a constant share of the vertices, however long the chains are.
"""

from functools import partial

import numpy as np
import pyarrow as pa

from graphbuilder_engine.buckets import range_of, scatter
from graphbuilder_engine.forests import flatten, unite
from graphbuilder_engine.scratch import Scratch
from graphbuilder_ops.tables.arrays import values, with_column
from graphbuilder_ops.tables.blocks import FINGERPRINT, Block, total_rows
from graphbuilder_ops.tables.hashing import group_pairs, secret
from graphbuilder_ops.tables.joins import Lookup, Match, aggregate, by_shard, join, replaced
from graphbuilder_ops.tables.runner import Output, Runner

LABEL = "label"
_LINK_BYTES, _WORKING_BYTES = 16, 80


def components(runner: Runner, links: list[Block], shards: int) -> list[Block]:
    """FINGERPRINT and LABEL for each end of a link, in a block for each shard. A component's vertices share a label."""
    rounds = list[list[Block]]()
    while not runner.fits_one_task(total_rows(links) * _LINK_BYTES, total_rows(links) * _WORKING_BYTES):
        factor = int(secret("contraction", len(rounds))[0]) | 1  # odd, so that multiplying by it can be undone
        least = aggregate(runner, links, partial(_least_end, factor), np.minimum, shards)
        rounds.append(runner.map(least, partial(_as_labels, runner.scratch, pow(factor, -1, 2**64))))
        links = join(runner, links, Lookup.of_blocks(rounds[-1], shards), ["src", "dst"], _contracted)
    labels = runner.map([links], partial(_united, runner.scratch, shards))[0] if total_rows(links) else []
    for names in reversed(rounds):
        labels = by_shard(runner, join(runner, names, Lookup.of_blocks(labels, shards), [LABEL], replaced), shards)
    return labels


def _least_end(factor: int, links: pa.Table) -> tuple[np.ndarray, np.ndarray]:
    src, dst = values(links["src"]), values(links["dst"])
    return np.concatenate([src, dst]), np.tile(np.minimum(src * np.uint64(factor), dst * np.uint64(factor)), 2)


def _as_labels(scratch: Scratch, inverse: int, least: Block) -> Block:
    rows = least.read()
    labels = pa.table({FINGERPRINT: rows[FINGERPRINT], LABEL: values(rows["total"]) * np.uint64(inverse)})
    return Block.store(scratch, labels, "", least.shard)


def _contracted(links: pa.Table, _type: str, match: Match, _output: Output) -> pa.Table:
    links = with_column(links, match.column, match.take(LABEL))
    if match.column == "src":
        return links
    src, dst = values(links["src"]), values(links["dst"])
    firsts = group_pairs(np.minimum(src, dst), np.maximum(src, dst))[1]
    return links.take(firsts[src[firsts] != dst[firsts]])


def _united(scratch: Scratch, shards: int, links: list[Block]) -> list[Block]:
    ends = np.concatenate([values(block.read([end])[end]) for end in ("src", "dst") for block in links])
    numbers, firsts = group_pairs(ends, ends)
    prints, roots = ends[firsts], np.arange(len(firsts), dtype=np.int32)
    unite(numbers[: len(ends) // 2], numbers[len(ends) // 2 :], roots)
    flatten(roots)
    pieces = scatter({FINGERPRINT: prints, LABEL: prints[roots]}, range_of(prints, shards))
    return [Block.store(scratch, piece.table, "", piece.bucket) for piece in pieces]
