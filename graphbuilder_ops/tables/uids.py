"""The ledger that records every uid, and following vertices from one snapshot to another by their uids.

A snapshot's ledger has one entry for each key that the graph has ever had. A vertex with one key is its own entry.
All others are in `retired/`, as digests: the keys that have left, and each member of a vertex that has several. Such
a vertex shows one of its members' uids, so that uid is both among the vertices and in `retired/`.
"""

import re
import secrets
from collections.abc import Callable, Generator, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from graphbuilder_engine.base import Piece
from graphbuilder_engine.buckets import gather, scatter
from graphbuilder_engine.scratch import Scratch
from graphbuilder_engine.storage import Location
from graphbuilder_ops.store import tables
from graphbuilder_ops.store.graph import Graph
from graphbuilder_ops.store.manifest import DataFile
from graphbuilder_ops.store.members import member_keys, members_column
from graphbuilder_ops.store.results import KEYS, Result
from graphbuilder_ops.tables.arrays import conform, values, whole, with_column
from graphbuilder_ops.tables.blocks import Block
from graphbuilder_ops.tables.hashing import Index, group_pairs
from graphbuilder_ops.tables.runner import Outcome, Output, Runner
from graphbuilder_ops.tables.scans import stored_block, stored_vertices
from graphbuilder_ops.tables.sql import query

Reader = Callable[[], pa.Table]
DIGEST_BYTES = 16
RETIRED = pa.schema({"type": pa.string(), "digest": pa.binary(DIGEST_BYTES), "uid": pa.int64()})
_PLAIN_RETIRED = pa.schema({"type": pa.string(), "key": pa.string(), "uid": pa.int64()})  # format version 1
_SALTED_PATH = re.compile("retired/salt=([0-9a-f]+)/")
_TODAY = "\0"  # the tag of today's vertices; other rows are tagged with their type


def new_salt() -> str:
    return secrets.token_hex(DIGEST_BYTES)


def key_digests(keys: pa.Array | pa.ChunkedArray, type: str, salt: str) -> pa.Array:
    """The first 128 bits of the SHA-256 of "SALT:TYPE:KEY", where TYPE is in hex and so holds no colon."""
    prefix = f"{salt}:{type.encode().hex()}:"
    sql = f"SELECT unhex(sha256(? || key)[:{2 * DIGEST_BYTES}]) FROM rows"
    return whole(query(sql, pa.table({"key": keys}), [prefix])[0]).cast(RETIRED.field("digest").type)


def digest_words(digests: pa.Array | pa.ChunkedArray) -> tuple[np.ndarray, np.ndarray]:
    """Each digest as two 64-bit numbers, for the hash tables."""
    array = whole(digests)
    words = np.frombuffer(array.buffers()[1] or b"", "<u8", 2 * len(array), array.offset * DIGEST_BYTES)
    return words[::2].copy(), words[1::2].copy()


def retired_rows(entries: pa.Table, type: str, salt: str) -> pa.Table:
    """Rows of RETIRED for a table of `key` and `uid`."""
    return pa.table([pa.repeat(type, len(entries)), key_digests(entries["key"], type, salt), entries["uid"]], RETIRED)


class LedgerFile(NamedTuple):
    """A file of vertices or of retired keys."""

    block: Block
    salt: str | None = None
    """None if it holds the keys themselves."""
    members: str | None = None

    def keys(self) -> tuple[str, pa.Table]:
        """The type of a file without a salt, and its entries as `key` and `uid`."""
        rows = self.block.read()
        if self.members:
            rows = rows.filter(member_keys(rows, self.members)[1] == 1)
        return self.block.type or rows["type"][0].as_py(), rows.select(["key", "uid"])


def salt_of(file: DataFile) -> str | None:
    """That of a file in `retired/`. A file of format version 1 has plain keys, and none."""
    found = _SALTED_PATH.match(file.path)
    return found[1] if found else None


def ledger_salts(*graphs: Graph) -> list[str]:
    """The salts in use, or a new one. New entries take the first. Only joining two ledgers gives several."""
    salts = {salt_of(file) for graph in graphs for file in graph.manifest.retired}
    return sorted(filter(None, salts)) or [new_salt()]


def has_plain_keys(graph: Graph) -> bool:
    return not all(map(salt_of, graph.manifest.retired))


def _vertex_entries(graph: Graph) -> list[LedgerFile]:
    members = {type: members_column(kind.properties) for type, kind in graph.manifest.vertex_types.items()}
    return [
        LedgerFile(block.only(filter(None, ["key", "uid", members[block.type]])), None, members[block.type])
        for block in stored_vertices(graph)
    ]


def ledger_files(graph: Graph) -> list[LedgerFile]:
    """The files that hold the uid of every key that the graph has had."""
    return _vertex_entries(graph) + [
        LedgerFile(stored_block(graph.folder, file, RETIRED if salt_of(file) else _PLAIN_RETIRED), salt_of(file))
        for file in graph.manifest.retired
    ]


def write_retired(snapshot: Location, block: Block) -> DataFile:
    """A block of RETIRED rows, which has their salt in place of a type."""
    return tables.write_data_file(snapshot, f"retired/salt={block.type}", conform(block.read(), RETIRED))


def retire(runner: Runner, old: Graph, ledger: Graph | Sequence[Graph], folder: Location) -> list[DataFile]:
    """Write the `retired` files for a snapshot with the vertices of `old`, so that it knows every uid that `ledger`
    knows. Where several ledgers have one uid, the first counts."""
    ledgers = [ledger] if isinstance(ledger, Graph) else ledger
    items = [(True, file) for file in _vertex_entries(old)]
    items += [(False, file) for graph in ledgers for file in ledger_files(graph)]
    buckets = runner.scratch.task_count(sum(file.block.bytes for _, file in items))
    emit, reduce = partial(_entries_by_uid, buckets), partial(_not_kept, runner.scratch, ledger_salts(*ledgers)[0])
    blocks = runner.collect(runner.shuffle(items, emit, reduce, buckets).reduced)
    return runner.map(blocks, partial(write_retired, folder))


def _entries_by_uid(buckets: int, item: tuple[bool, LedgerFile]) -> Generator[Piece, None, None]:
    is_kept, file = item
    tag, rows = (file.salt, file.block.read()) if file.salt else file.keys()
    if is_kept:
        tag, rows = _TODAY, rows.select(["uid"])
    yield from scatter(rows, values(rows["uid"]) % buckets, tag)


def _not_kept(scratch: Scratch, salt: str, _bucket: int, pieces: Iterator[Piece]) -> Outcome:
    output, held = Output(scratch), list(pieces)  # the kept vertices come first
    uids = np.concatenate([values(piece.table["uid"]) for piece in held]).view(np.uint64)
    is_first, start = np.zeros(len(uids), bool), 0
    is_first[group_pairs(uids, uids)[1]] = True
    for _, rows, tag in held:
        firsts, start = rows.filter(is_first[start : start + len(rows)]), start + len(rows)
        if "digest" in rows.column_names:
            output.add(tag, firsts)
        elif tag != _TODAY and len(firsts):
            output.add(salt, retired_rows(firsts, tag, salt))
    return output.finish()


def ids_and_uids(graph: Graph) -> list[Reader]:
    return [partial(block.read, KEYS.names) for block in stored_vertices(graph)]


def result_blocks(runner: Runner, graph: Graph, result: Result, columns: list[str]) -> list[Block]:
    """`id`, `uid` and these columns of a result, for those of the snapshot's vertices that it knows."""
    schema = pa.schema([*KEYS, *((name, pa.null()) for name in columns)])
    rows = [stored_block(result.folder, file, schema) for file in result.manifest.files]
    return rows if result.snapshot == graph.id else match_by_uid(runner, ids_and_uids(graph), rows, "id")


def match_by_uid(runner: Runner, today: Sequence[Reader], earlier: Sequence[Block], id_column: str) -> list[Block]:
    """The `earlier` rows whose uid is among today's, with today's id in `id_column`."""
    buckets = runner.scratch.task_count(sum(block.bytes for block in earlier))
    emit, reduce = partial(_by_uid, buckets), partial(_match, runner.scratch, id_column)
    return runner.collect(runner.shuffle([*today, *earlier], emit, reduce, buckets).reduced)


def _by_uid(buckets: int, item: Reader | Block) -> Generator[Piece, None, None]:
    tag, rows = (item.type, item.read()) if isinstance(item, Block) else (_TODAY, item())
    yield from scatter(rows, values(rows["uid"]) % buckets, tag)


def _match(scratch: Scratch, id_column: str, _bucket: int, pieces: Iterator[Piece]) -> Outcome:
    output, sides = Output(scratch), gather(pieces)
    today = sides.pop(_TODAY, KEYS.empty_table())
    index = Index(values(today["uid"]).view(np.uint64))
    for type, rows in sides.items():
        found = index.find(values(rows["uid"]).view(np.uint64))
        output.add(type, with_column(rows.filter(found >= 0), id_column, today["id"].take(found[found >= 0])))
    return output.finish()
