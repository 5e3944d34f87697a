"""One shard's vertices: each key once, with its rows merged, and the aliases that stand for them."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from graphbuilder_engine.base import Piece
from graphbuilder_engine.buckets import gather
from graphbuilder_engine.errors import GraphBuilderError
from graphbuilder_engine.scratch import Scratch
from graphbuilder_ops.stages.draft import DECLARED
from graphbuilder_ops.stages.extract.lookalikes import Spellings, odd_keys
from graphbuilder_ops.stages.extract.mapping import Tag
from graphbuilder_ops.stages.transform import reroute
from graphbuilder_ops.tables import hashing
from graphbuilder_ops.tables.arrays import sort_order, values, whole
from graphbuilder_ops.tables.blocks import FINGERPRINT, FLAGS, ORDER, ROW, Block
from graphbuilder_ops.tables.merging import PREFERENCE, Conflict, merge_groups

_SALTS = 8


class Collision(Exception):
    """Two keys have one fingerprint."""


def salts(first: int = 0) -> Iterator[int]:
    """Those to try in turn, until one gives no collision."""
    yield from range(first, _SALTS)
    raise GraphBuilderError(f"Two keys had one fingerprint under each of {_SALTS} salts. Please report this.")


@dataclass
class Shard:
    blocks: list[Block] = field(default_factory=list)
    aliases: list[Block] = field(default_factory=list)
    mentions: list[Block] = field(default_factory=list)
    """The keys of aliases, as `blocks` has those of types."""
    odd: list[Block] = field(default_factory=list)
    """The keys that have a plainer spelling."""
    entries: set[tuple[str, str]] = field(default_factory=set)
    """(vertex type, an entry that declares it)"""
    flags: Counter[tuple[str, int]] = field(default_factory=Counter)
    """How many vertices of each type have each set of flags."""
    examples: dict[tuple[str, bool], str] = field(default_factory=dict)
    """A key of each type that is declared, and one that is not."""


@dataclass(frozen=True)
class ShardMerger:
    scratch: Scratch
    salt: int
    rules: dict[str, dict[str, str]]
    """By entry."""
    aliases: dict[str, list[str]]
    inputs: list[str]
    spellings: Spellings

    def __call__(self, shard: int, pieces: Iterator[Piece]) -> Shard:
        result, by_type = Shard(), defaultdict(list)
        for text, table in gather(pieces).items():
            tag = Tag.parse(text)
            by_type[tag.type].append((tag, table))
            if tag.entry:
                result.entries.add((tag.type, tag.entry))
        merged = {type: self._merge(type, by_type.pop(type)) for type in list(by_type)}
        prints = np.sort(np.concatenate([values(table[FINGERPRINT]) for table in merged.values()]))
        if (prints[1:] == prints[:-1]).any():
            raise Collision
        for type, table in merged.items():
            if type in self.aliases:
                result.aliases.append(
                    Block.store(self.scratch, self._resolve(type, table, merged, result.entries), "", shard)
                )
                result.mentions.append(Block.store(self.scratch, table, type, shard))
                continue
            result.blocks.append(Block.store(self.scratch, table, type, shard))
            if (doubts := self.spellings.doubts(type)) and (odd := odd_keys(doubts, table)):
                result.odd.append(Block.store(self.scratch, odd, type, shard))
            flags = values(table[FLAGS])
            for flag, count in enumerate(np.bincount(flags).tolist()):
                if count:
                    result.flags[type, flag] = count
                    result.examples[type, bool(flag & DECLARED)] = table["key"][int((flags == flag).argmax())].as_py()
        return result

    def _merge(self, type: str, parts: list[tuple[Tag, pa.Table]]) -> pa.Table:
        parts.sort(key=lambda part: not part[0].entry)  # declared rows first, so that they get the first groups
        keys = whole(pa.chunked_array([whole(table["key"]) for _, table in parts]))
        prints, checks = hashing.fingerprints(keys, type, self.salt)
        groups, firsts = hashing.group_pairs(prints, checks)
        flags, start = np.zeros(len(firsts), np.uint8), 0
        for tag, table in parts:
            flags[groups[start : start + len(table)]] |= tag.flags
            start += len(table)
        order = sort_order(prints[firsts])
        rows = firsts[order]
        columns = {FINGERPRINT: prints[rows], "key": keys.take(rows), FLAGS: flags[order]}
        tag, declared = parts[0]
        if declared.num_columns > 1:
            try:
                declared = merge_groups(
                    declared, groups[: len(declared)], firsts[firsts < len(declared)], self.rules[tag.entry]
                )
            except Conflict as conflict:
                raise conflict.explained(f"{type} {conflict.first['key']!r}", self.inputs) from None
            properties = declared.drop_columns(list({"key", ROW, ORDER, PREFERENCE} & {*declared.column_names}))
            properties = properties.take(pa.array(order, mask=order >= len(declared)))
            columns |= dict(zip(properties.column_names, properties.columns, strict=True))
        return pa.table(columns)

    def _resolve(
        self, alias: str, mentions: pa.Table, merged: dict[str, pa.Table], entries: set[tuple[str, str]]
    ) -> pa.Table:
        """The fates of an alias's keys: each moves to the one declared vertex that has it."""
        prints, keys = values(mentions[FINGERPRINT]), whole(mentions["key"])
        candidates = sorted({type for type, entry in entries if {type, entry} & set(self.aliases[alias])})
        to, matched = prints.copy(), np.full(len(prints), -1)
        for number, type in enumerate(candidates):
            vertices = merged[type].filter(values(merged[type][FLAGS]) & DECLARED > 0)
            wanted, _ = hashing.fingerprints(keys, type, self.salt)
            rows = hashing.Index(values(vertices[FINGERPRINT])).find(wanted)
            found = rows >= 0
            if not whole(vertices["key"]).take(rows[found]).equals(keys.filter(found)):
                raise Collision
            if (twice := found & (matched >= 0)).any():
                row = int(twice.argmax())
                raise GraphBuilderError(
                    f"The endpoint {keys[row].as_py()!r} is ambiguous: both {candidates[matched[row]]} and {type} "
                    "have that key. Take the endpoint's type from a column, or name fewer types."
                )
            to[found], matched[found] = wanted[found], number
        found = matched >= 0
        missing = reroute.fates(prints[~found], reroute.UNMATCHED, reroute.labelled(alias[1:], keys.filter(~found)))
        return pa.concat_tables([reroute.fates(prints[found], reroute.MOVED, to=to[found]), missing])
