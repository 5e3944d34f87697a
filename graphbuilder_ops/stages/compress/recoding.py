"""Ids for edges that are stored as codes. Only what the codes stand for is translated, and no edge is read."""

from collections.abc import Generator, Iterator
from functools import partial

import numpy as np
import pyarrow as pa

from graphbuilder_engine.base import Piece
from graphbuilder_engine.buckets import gather, scatter
from graphbuilder_engine.scratch import Scratch
from graphbuilder_ops.tables.arrays import values
from graphbuilder_ops.tables.blocks import FINGERPRINT, Block, Codes
from graphbuilder_ops.tables.hashing import Index
from graphbuilder_ops.tables.joins import Lookup
from graphbuilder_ops.tables.runner import Runner

_BROADCAST_TASKS = 0.25  # past this, reading the whole dictionary costs a worker more than its share of two shuffles


def recode(runner: Runner, books: list[Codes], dictionary: Lookup) -> list[Codes]:
    """For each book of fingerprints, one of ids. A vertex that has gone gets any id, as no edge has its code."""
    if not books:
        return []
    if dictionary.can_broadcast(runner, _BROADCAST_TASKS):
        return runner.map(books, partial(_recode_whole, runner.scratch, dictionary))
    ask, answer = partial(_ask, dictionary), partial(_answer, runner.scratch, dictionary)
    answers = runner.shuffle(list(enumerate(books)), ask, answer, max(dictionary.shards) + 1).reduced
    return runner.shuffle(answers, _reply, partial(_assemble, runner.scratch), len(books)).reduced


def _ids(index: Index, dictionary: pa.Table, prints: np.ndarray) -> np.ndarray:
    return values(dictionary["id"])[index.find(prints)] if len(dictionary) else np.zeros(len(prints), np.int32)


def _recode_whole(scratch: Scratch, dictionary: Lookup, book: Codes) -> Codes:
    return Codes.store(scratch, _ids(*dictionary.load_all(), book.read()))


def _ask(dictionary: Lookup, item: tuple[int, Codes]) -> Generator[Piece, None, None]:
    prints = item[1].read()
    asked = {FINGERPRINT: prints, "code": np.arange(len(prints), dtype=np.int32)}
    shards = np.minimum(dictionary.shard_of(prints), max(dictionary.shards))
    yield from scatter(asked | {"book": np.full(len(prints), item[0], np.int32)}, shards)


def _answer(scratch: Scratch, dictionary: Lookup, shard: int, pieces: Iterator[Piece]) -> Block:
    asked = gather(pieces)[""]
    ids = _ids(*dictionary.load([shard]), values(asked[FINGERPRINT]))
    return Block.store(scratch, asked.drop_columns(FINGERPRINT).append_column("id", pa.array(ids)), "")


def _reply(answers: Block) -> Generator[Piece, None, None]:
    rows = answers.read()
    yield from scatter(rows.drop_columns("book"), values(rows["book"]))


def _assemble(scratch: Scratch, _book: int, pieces: Iterator[Piece]) -> Codes:
    rows = gather(pieces)[""]
    ids = np.empty(len(rows), np.int32)
    ids[values(rows["code"])] = values(rows["id"])
    return Codes.store(scratch, ids)
