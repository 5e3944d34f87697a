"""The first half of the extraction's shuffle: sending vertices to their shards, from new inputs and from the cache."""

from collections import defaultdict
from collections.abc import Generator, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from graphbuilder_engine.base import Piece
from graphbuilder_engine.buckets import range_of, scatter
from graphbuilder_ops.sources.accounts import REJECTS, Read
from graphbuilder_ops.sources.reading import Reader
from graphbuilder_ops.sources.splits import Split
from graphbuilder_ops.stages.draft import DECLARED, ExtractionCache
from graphbuilder_ops.stages.extract.mapping import Mapper, Tag
from graphbuilder_ops.stages.extract.plan import MappingPlan
from graphbuilder_ops.tables import hashing
from graphbuilder_ops.tables.arrays import values, whole
from graphbuilder_ops.tables.blocks import FINGERPRINT, FLAGS, INPUT, Block
from graphbuilder_ops.tables.joins import Lookup, endpoints
from graphbuilder_ops.tables.merging import thin_vertices
from graphbuilder_ops.tables.runner import Context

_CODEBOOK_TASKS, _ALL_CODEBOOKS_TASKS = 4, 32  # in tasks' bytes: for one task, and for all tasks of one process


class Declared(NamedTuple):
    """Rows that a `vertices` entry gave earlier."""

    block: Block


class Mentioned(NamedTuple):
    """Earlier vertices, for the keys that kept edges name. Edges themselves hold only fingerprints."""

    block: Block
    reached: dict[int, Lookup] | None
    """For each set of flags, the vertices that edges still give it. None if no edge has gone."""


def kept_vertices(
    context: Context, cache: ExtractionCache, kept: list[Block], has_lost: bool
) -> list[Declared | Mentioned]:
    by_flags = defaultdict(list)
    for block in (block for block in kept if block.type != REJECTS):
        by_flags[Tag.parse(block.type).flags].append(block)
    declared = [Declared(block) for block in by_flags.pop(DECLARED, [])]
    reached = {flags: endpoints(context, own, cache.shards) for flags, own in by_flags.items()} if has_lost else None
    return [*declared, *(Mentioned(block, reached) for block in cache.vertices if by_flags)]


def codebook_bytes(context: Context) -> int:
    """A task that can remember all keys sends each only once."""
    share = _ALL_CODEBOOKS_TASKS // context.engine.slots if context.engine.shares_memory else 0
    return max(share, _CODEBOOK_TASKS) * context.scratch.task_bytes


@dataclass(frozen=True)
class Sender:
    reader: Reader
    mappings: dict[str, list[MappingPlan]]
    shards: int
    salt: int
    rules: dict[str, dict[str, str]]
    """For merging, by entry."""
    memory: int

    def __call__(self, item: list[Split] | Declared | Mentioned) -> Generator[Piece, None, Read]:
        tally = self.reader.new_tally()
        if isinstance(item, Declared):
            yield from map(self._thinned, self._declared(item.block))
        elif isinstance(item, Mentioned):
            yield from self._mentioned(*item)
        else:
            mapper = Mapper(tally, self.salt, self.shards, self.memory)
            for source, rows in self.reader.joined(item, tally):
                if accepted := [mapper.map(mapping, rows) for mapping in self.mappings[source]]:
                    tally.settle(rows.places, np.logical_or.reduce(accepted))
                yield from map(self._thinned, mapper.pieces())
            yield from map(self._thinned, mapper.pieces(final=True))
        return tally.finish()

    def _thinned(self, piece: Piece) -> Piece:
        if piece.table.num_columns == 1:
            return piece
        return piece._replace(table=thin_vertices(piece.table, self.rules[Tag.parse(piece.tag).entry]))

    def _declared(self, block: Block) -> Iterator[Piece]:
        rows = block.read([name for name in block.columns if name != INPUT])
        return scatter(rows, range_of(hashing.hash_keys(whole(rows["key"]), self.salt)[0], self.shards), block.type)

    def _mentioned(self, block: Block, reached: dict[int, Lookup] | None) -> Iterator[Piece]:
        vertices = block.read([FINGERPRINT, "key", FLAGS])
        prints, own = values(vertices[FINGERPRINT]), values(vertices[FLAGS])
        if reached is None:
            given = own & ~np.uint8(DECLARED)
            chosen = {
                flags: (given == flags) & (own != DECLARED) for flags in np.flatnonzero(np.bincount(given)).tolist()
            }
        else:
            chosen = {flags: lookup.has(block.shard, prints) for flags, lookup in reached.items()}
        for flags, mask in chosen.items():
            keys = vertices.select(["key"]).filter(mask)
            yield from scatter(keys, range_of(prints[mask], self.shards), str(Tag(block.type, "", flags)))
