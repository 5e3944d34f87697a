"""Permanent uids: today's keys meet the ledger, first its plain keys and then its digests."""

from collections.abc import Generator, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import accumulate
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphbuilder_engine.base import Piece
from graphbuilder_engine.buckets import gather, range_of, scatter
from graphbuilder_engine.scratch import Scratch
from graphbuilder_ops.stages.compress.stage import first_ids
from graphbuilder_ops.stages.draft import Draft, Uids
from graphbuilder_ops.store.graph import Graph
from graphbuilder_ops.store.members import member_keys, members_column
from graphbuilder_ops.tables.arrays import values, whole
from graphbuilder_ops.tables.blocks import Block, total_rows
from graphbuilder_ops.tables.hashing import Index, group_pairs, hash_keys
from graphbuilder_ops.tables.joins import shuffle_to_all
from graphbuilder_ops.tables.runner import Context, Outcome, Output
from graphbuilder_ops.tables.uids import (
    DIGEST_BYTES,
    LedgerFile,
    digest_words,
    key_digests,
    ledger_files,
    ledger_salts,
    new_salt,
    retired_rows,
)

_SOUGHT = "?"  # tags the digests of today's keys; retired rows are tagged with their salt


class _Keys(NamedTuple):
    """The keys that a block of vertices stands for, and their uids as far as they are known."""

    vertices: Block
    members: str | None
    new: int
    """How many have no uid yet."""
    known: Block | None = None

    def read(self) -> tuple[pa.Array, np.ndarray]:
        return member_keys(self.vertices.read([self.members or "key"]), self.members)

    def uids(self) -> np.ndarray:
        return _uids(self.known, self.new)

    def knowing(self, scratch: Scratch, uids: np.ndarray) -> "_Keys":
        return self._replace(new=int(np.count_nonzero(uids < 0)), known=_stored(scratch, uids))


def assign_uids(context: Context, draft: Draft, ledger: Graph | None) -> Uids:
    """Keep the uid of every key in the ledger, and count on from its last for the new ones, in the order of `id`."""
    keys, retired = _todays_keys(context, draft), list[Block]()
    salts = ledger_salts(ledger) if ledger else [new_salt()]
    if ledger:
        files = ledger_files(ledger)
        retired = [file.block.model_copy(update={"type": file.salt}) for file in files if file.salt]
        if (growth := draft.growth) and growth.folder == ledger.folder.uri:
            found = zip(keys, growth.new_vertices, growth.uids, strict=True)
            keys = [own._replace(new=new, known=known) for own, new, known in found]
        else:
            retired += _match_keys(context, draft, keys, [file for file in files if not file.salt], salts[0])
        retired = _match_digests(context, draft.shards, keys, retired) if retired else []
    *first_new, next_uid = accumulate((own.new for own in keys), initial=ledger.manifest.next_uid if ledger else 0)
    known = [own.known for own in keys]
    resolved = [index for index, own in enumerate(keys) if own.members]
    items = [(keys[index], first_new[index]) for index in resolved]
    for index, (shown, members) in zip(
        resolved, context.map(items, partial(_show_oldest, context.scratch, salts[0])), strict=True
    ):
        known[index], retired = shown, retired + members
    return Uids(ledger=ledger.id if ledger else 0, known=known, first_new=first_new, next_uid=next_uid, retired=retired)


def read_uids(known: Block | None, first_new: int, rows: int) -> np.ndarray:
    """The uids of a block of vertices, from its entries in `Uids`."""
    return _numbered(_uids(known, rows), first_new)


def read_ids_and_uids(draft: Draft, index: int) -> pa.Table:
    assert draft.uids
    start, stop = first_ids(draft.vertices)[index : index + 2]
    uids = read_uids(draft.uids.known[index], draft.uids.first_new[index], stop - start)
    return pa.table({"id": np.arange(start, stop), "uid": uids})


def _stored(scratch: Scratch, uids: np.ndarray) -> Block:
    return Block.store(scratch, pa.table({"uid": uids}), "")


def _uids(known: Block | None, count: int) -> np.ndarray:
    return values(known.read()["uid"]).copy() if known else np.full(count, -1)


def _numbered(uids: np.ndarray, first_new: int) -> np.ndarray:
    new = uids < 0
    uids[new] = first_new + np.arange(np.count_nonzero(new))
    return uids


def _todays_keys(context: Context, draft: Draft) -> list[_Keys]:
    keys = [
        _Keys(block, members_column(draft.vertex_types[block.type].properties), block.rows) for block in draft.vertices
    ]
    counts = iter(context.map([own for own in keys if own.members], lambda own: len(own.read()[0])))
    return [own._replace(new=next(counts)) if own.members else own for own in keys]


def _match_keys(context: Context, draft: Draft, keys: list[_Keys], files: list[LedgerFile], salt: str) -> list[Block]:
    """Most vertices stay, and need no digest. Updates `keys`, and gives the entries that no vertex has as its key."""
    emit = partial(_by_fingerprint, draft.salt, draft.shards)
    matcher, leaving = _KeyMatcher(context.scratch, keys, draft.salt, salt), []
    for found, outcome in context.shuffle(files, emit, matcher, draft.shards).reduced:
        leaving += outcome.blocks
        for index, own in found.items():
            keys[index] = own
    return leaving


def _by_fingerprint(salt: int, shards: int, file: LedgerFile) -> Generator[Piece, None, None]:
    type, entries = file.keys()
    yield from scatter(entries, range_of(hash_keys(whole(entries["key"]), salt)[0], shards), type)


@dataclass(frozen=True)
class _KeyMatcher:
    scratch: Scratch
    keys: list[_Keys]
    fingerprint_salt: int
    salt: str

    def __call__(self, shard: int, pieces: Iterator[Piece]) -> tuple[dict[int, _Keys], Outcome]:
        found, output = {}, Output(self.scratch)
        places = {own.vertices.type: index for index, own in enumerate(self.keys) if own.vertices.shard == shard}
        for type, entries in gather(pieces).items():
            if type in places:
                own = self.keys[places[type]]
                present, wanted, uids = own.read()[0], whole(entries["key"]), own.uids()
                hashes = (hash_keys(keys, self.fingerprint_salt)[0] for keys in (present, wanted))
                rows = Index(next(hashes)).find(next(hashes))
                # No collision check has seen the ledger's keys, so compare the keys themselves.
                same = (rows >= 0) & values(pc.equal(present.take(np.maximum(rows, 0)), wanted))
                uids[rows[same]] = values(entries["uid"])[same]
                found[places[type]], entries = own.knowing(self.scratch, uids), entries.filter(~same)
            if len(entries):
                output.add(self.salt, retired_rows(entries, type, self.salt))
        return found, output.finish()


def _match_digests(context: Context, shards: int, keys: list[_Keys], retired: list[Block]) -> list[Block]:
    """Look for the keys without a uid among the retired ones. Updates `keys`, and gives those that stay retired."""
    buckets = max(shards, total_rows(retired) * 2 * DIGEST_BYTES // context.scratch.task_bytes)
    emit = partial(_by_digest, buckets, sorted({block.type for block in retired}))
    items = [*retired, *((index, own) for index, own in enumerate(keys) if own.new)]
    reduced = context.shuffle(items, emit, partial(_recognise, context.scratch), buckets).reduced
    if returning := [block for found, _ in reduced for block in found]:
        keys[:] = shuffle_to_all(context, returning, _home, partial(_restore, context.scratch, keys), len(keys)).reduced
    return [block for _, outcome in reduced for block in outcome.blocks]


def _by_digest(buckets: int, salts: list[str], item: Block | tuple[int, _Keys]) -> Generator[Piece, None, None]:
    def sent(rows: pa.Table, tag: str) -> Iterator[Piece]:
        return scatter(rows, range_of(digest_words(rows["digest"])[0], buckets), tag)

    if isinstance(item, Block):
        yield from sent(item.read(), item.type)
        return
    index, own = item
    rows = np.flatnonzero(own.uids() < 0).astype(np.int32)
    unknown, homes = own.read()[0].take(rows), np.full(len(rows), index, np.int32)
    for salt in salts:
        digests = key_digests(unknown, own.vertices.type, salt)
        yield from sent(pa.table({"digest": digests, "block": homes, "row": rows}), _SOUGHT)


def _recognise(scratch: Scratch, _bucket: int, pieces: Iterator[Piece]) -> tuple[list[Block], Outcome]:
    output, found, by_salt = Output(scratch), [], gather(pieces)
    sought = by_salt.pop(_SOUGHT, None)
    for salt, entries in by_salt.items():
        if sought is not None:
            # Today's digests are distinct and come first, so an entry's group is the number of its row among them.
            both = pa.chunked_array([whole(sought["digest"]), whole(entries["digest"])])
            rows = group_pairs(*digest_words(both))[0][len(sought) :]
            if (back := rows < len(sought)).any():
                homes = sought.drop_columns("digest").take(rows[back])
                found.append(Block.store(scratch, homes.append_column("uid", entries["uid"].filter(back)), ""))
                entries = entries.filter(~back)
        output.add(salt, entries.sort_by("uid"))  # so that the same ledger gives the same files
    return found, output.finish()


def _home(found: Block) -> Generator[Piece, None, None]:
    rows = found.read()
    yield from scatter(rows.drop_columns("block"), values(rows["block"]))


def _restore(scratch: Scratch, keys: list[_Keys], index: int, pieces: Iterator[Piece]) -> _Keys:
    own = keys[index]
    if (found := gather(pieces).get("")) is None:
        return own
    uids = own.uids()
    uids[values(found["row"])] = values(found["uid"])
    return own.knowing(scratch, uids)


def _show_oldest(scratch: Scratch, salt: str, item: tuple[_Keys, int]) -> tuple[Block, list[Block]]:
    """The uids of resolved vertices, and the entries of those members that share a vertex."""
    (own, first_new), output = item, Output(scratch)
    (keys, sizes), uids = own.read(), _numbered(own.uids(), first_new)
    sharing = pa.table({"key": keys, "uid": uids}).filter((sizes > 1).repeat(sizes))
    if len(sharing):
        output.add(salt, retired_rows(sharing, own.vertices.type, salt))
    return _stored(scratch, np.minimum.reduceat(uids, np.cumsum(sizes) - sizes)), output.finish().blocks
