"""The two keyed operations that stages share: aggregate by key, and join by key."""

from collections.abc import Callable, Generator, Iterator, Sequence
from copy import copy
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from graphbuilder_engine.base import Piece, Result
from graphbuilder_engine.buckets import gather, range_of, scatter
from graphbuilder_engine.cache import Cached
from graphbuilder_engine.cuts import wide_count
from graphbuilder_engine.scratch import Scratch
from graphbuilder_engine.workspace import Shuffled
from graphbuilder_ops.tables.arrays import counting_up, grouped_order, run_starts, values, whole, with_column
from graphbuilder_ops.tables.blocks import FINGERPRINT, Block, total_rows
from graphbuilder_ops.tables.hashing import Index, group_pairs
from graphbuilder_ops.tables.runner import Outcome, Output, Runner
from graphbuilder_ops.tables.sums import condensed, exact_sums

_BROADCAST_TASKS = 4  # a lookup of up to this many tasks' bytes goes whole to every task
_SPILLING_TASKS = 16
SORTING_BYTES = 24  # for each edge, however narrow it is
_SHARED_TASKS = 16  # or of this many, where tasks share one copy


class Match(NamedTuple):
    """A column's keys, looked up."""

    column: str
    positions: np.ndarray
    """Rows of `table`, or -1."""
    table: pa.Table

    def take(self, name: str) -> pa.Array:
        """For keys that are all known to match."""
        return whole(self.table[name]).take(self.positions)


@dataclass
class Lookup:
    """A table with distinct 64-bit keys in its first column, which stays in the store as shards."""

    shards: dict[int, list[Callable[[], pa.Table]]]
    shard_of: Callable[[np.ndarray], np.ndarray]
    bytes: int

    def __post_init__(self) -> None:
        # On a copy, since a cycle would keep the table in memory after its last use.
        self._whole = Cached(partial(copy(self).load, sorted(self.shards)), 2 * self.bytes)

    @classmethod
    def of_blocks(cls, blocks: Sequence[Block], shards: int) -> "Lookup":
        readers: dict[int, list[Callable[[], pa.Table]]] = {}
        for block in blocks:
            readers.setdefault(block.shard, []).append(block.read)
        return cls(readers, partial(range_of, ranges=shards), sum(block.bytes for block in blocks))

    def load(self, shards: Sequence[int]) -> tuple[Index, pa.Table]:
        parts = [read() for shard in shards for read in self.shards.get(shard, [])]
        table = pa.concat_tables(parts or [next(iter(self.shards.values()))[0]().slice(0, 0)]).combine_chunks()
        return Index(values(table.column(0)).view(np.uint64)), table

    def has(self, shard: int, keys: np.ndarray) -> np.ndarray:
        """For keys that all lie in this shard."""
        return self.load([shard])[0].find(keys) >= 0 if shard in self.shards else np.zeros(len(keys), bool)

    def totals(self, shard: int, keys: np.ndarray) -> np.ndarray:
        """What `aggregate` gave for keys that all lie in this shard, or 0."""
        if shard not in self.shards:
            return np.zeros(len(keys))
        index, table = self.load([shard])
        return np.append(values(table["total"]), 0)[index.find(keys)]

    def load_all(self) -> tuple[Index, pa.Table]:
        """Each process does this once."""
        return self._whole.get()

    def can_broadcast(self, runner: Runner, tasks: float = _BROADCAST_TASKS) -> bool:
        return self.bytes <= (_SHARED_TASKS if runner.engine.shares_memory else tasks) * runner.scratch.task_bytes


Apply = Callable[[pa.Table, str, Match, Output], pa.Table]


def join(runner: Runner, blocks: list[Block], lookup: Lookup, columns: Sequence[str], apply: Apply) -> list[Block]:
    """Look up each of the columns in turn, and let `apply` rewrite the rows with what was found.

    A big lookup is met shard by shard. Rows stream past a shard, so a hub takes no more memory than any other key.
    """
    if not blocks or not lookup.shards:
        return blocks
    if lookup.can_broadcast(runner):
        return runner.rewrite(blocks, partial(_join_whole, lookup, columns, apply))
    for column in columns:
        emit, reduce = partial(_to_shards, lookup, column), partial(_join_shard, runner.scratch, lookup, column, apply)
        _, outcomes = runner.shuffle(blocks, emit, reduce, max(lookup.shards) + 1)
        blocks = runner.collect(outcomes)
    return blocks


def replaced(rows: pa.Table, _type: str, match: Match, _output: Output) -> pa.Table:
    """For `join`: the keys that were found give way to the lookup's second column."""
    if not len(found := np.flatnonzero(match.positions >= 0)):
        return rows
    keys = values(rows[match.column]).copy()
    keys[found] = values(match.table.column(1))[match.positions[found]]
    return with_column(rows, match.column, keys)


def by_shard(runner: Runner, blocks: list[Block], shards: int) -> list[Block]:
    """The rows in one block for each shard of FINGERPRINT that has any."""
    emit, reduce = partial(_emit_by_shard, shards), partial(_store_shard, runner.scratch)
    return runner.shuffle(blocks, emit, reduce, shards).reduced


def _emit_by_shard(shards: int, block: Block) -> Generator[Piece, None, None]:
    rows = block.read()
    yield from scatter(rows, range_of(values(rows[FINGERPRINT]), shards))


def _store_shard(scratch: Scratch, shard: int, pieces: Iterator[Piece]) -> Block:
    return Block.store(scratch, gather(pieces)[""], "", shard)


def _keys(table: pa.Table, column: str) -> np.ndarray:
    return values(table[column]).view(np.uint64)


def _join_whole(
    lookup: Lookup, columns: Sequence[str], apply: Apply, table: pa.Table, type: str, output: Output
) -> pa.Table:
    index, rows = lookup.load_all()
    for column in columns:
        table = apply(table, type, Match(column, index.find(_keys(table, column)), rows), output)
    return table


def _to_shards(lookup: Lookup, column: str, block: Block) -> Generator[Piece, None, None]:
    table = block.read()
    yield from scatter(table, lookup.shard_of(_keys(table, column)), block.type)


def _join_shard(
    scratch: Scratch, lookup: Lookup, column: str, apply: Apply, shard: int, pieces: Iterator[Piece]
) -> Outcome:
    output, (index, rows) = Output(scratch), lookup.load([shard])
    for _, table, type in pieces:
        output.add(type, apply(table, type, Match(column, index.find(_keys(table, column)), rows), output))
    return output.finish()


def fold_by_key(keys: np.ndarray, numbers: np.ndarray, fold: np.ufunc, is_final: bool) -> pa.Table:
    """FINGERPRINT and `total`, with one row for each distinct key. Sums are exact, so a partial one may take a few."""
    groups, firsts = group_pairs(keys, keys)
    if fold is np.add and not (np.array_equal(numbers, np.rint(numbers)) and np.abs(numbers).sum() < 2**53):
        sizes, numbers = np.bincount(groups), numbers[grouped_order(groups)]
        if is_final:
            return pa.table({FINGERPRINT: keys[firsts], "total": exact_sums(numbers, sizes)})
        terms, counts = condensed(numbers, sizes)
        parts = terms[counting_up(sizes) < counts.repeat(sizes)]
        return pa.table({FINGERPRINT: keys[firsts].repeat(counts), "total": parts})
    totals = numbers[firsts] if fold.identity is None else np.full(len(firsts), fold.identity, np.float64)
    with np.errstate(all="ignore"):  # an overflow is reported where the totals are used
        fold.at(totals, groups, numbers)
    return pa.table({FINGERPRINT: keys[firsts], "total": totals})


Terms = Callable[[pa.Table], tuple[np.ndarray, np.ndarray]]


def aggregate(runner: Runner, blocks: list[Block], terms: Terms, fold: np.ufunc, shards: int) -> list[Block]:
    """Fold the (key, number) pairs that `terms` gives for each block, into a block for each shard that has keys."""
    emit, reduce = partial(_emit_totals, terms, fold, shards), partial(_reduce_totals, runner.scratch, fold)
    return runner.shuffle(blocks, emit, reduce, shards).reduced


def _emit_totals(terms: Terms, fold: np.ufunc, shards: int, block: Block) -> Generator[Piece, None, None]:
    totals = fold_by_key(*terms(block.read()), fold, is_final=False)
    yield from scatter(totals, range_of(values(totals[FINGERPRINT]), shards))


def _reduce_totals(scratch: Scratch, fold: np.ufunc, shard: int, pieces: Iterator[Piece]) -> Block:
    parts = gather(pieces)[""]
    totals = fold_by_key(values(parts[FINGERPRINT]), values(parts["total"]), fold, is_final=True)
    return Block.store(scratch, totals, "", shard)


def count_ends(runner: Runner, edges: list[Block], columns: list[str], shards: int) -> Lookup:
    """How often each fingerprint is in these columns. Read it with `totals`."""
    ends = [block.only(columns) for block in edges]
    return Lookup.of_blocks(aggregate(runner, ends, _each_once, np.add, shards), shards)


def _each_once(columns: pa.Table) -> tuple[np.ndarray, np.ndarray]:
    keys = np.concatenate([values(column) for column in columns.columns])
    return keys, np.ones(len(keys))


def endpoints(runner: Runner, edges: list[Block], shards: int) -> Lookup:
    """The fingerprints at which any of the edges ends."""
    ends = [block.only(["src", "dst"]) for block in edges]
    return Lookup.of_blocks(aggregate(runner, ends, _ends, np.add, shards), shards)


def _ends(edges: pa.Table) -> tuple[np.ndarray, np.ndarray]:
    sources = values(edges["src"])
    ends = np.concatenate([sources[run_starts(sources)], values(edges["dst"])])
    return ends, np.ones(len(ends))


def shuffle_to_all(
    runner: Runner,
    items: Sequence[Any],
    emit: Callable[[Any], Generator[Piece, None, Any]],
    reduce: Callable[[int, Iterator[Piece]], Result],
    buckets: int,
) -> Shuffled[Any, Result]:
    """A shuffle whose `reduce` runs for every bucket, even one that got no piece."""

    def emit_or_wake(item: Any) -> Generator[Piece, None, Any]:
        if item is not None:
            return (yield from emit(item))
        yield from (Piece(bucket, pa.table({})) for bucket in range(buckets))
        return None

    def reduce_rows(bucket: int, pieces: Iterator[Piece]) -> Result:
        return reduce(bucket, (piece for piece in pieces if piece.table.num_columns))

    if not buckets:
        return Shuffled([], [])
    emitted, reduced = runner.shuffle([*items, None], emit_or_wake, reduce_rows, buckets)
    return Shuffled(emitted[:-1], reduced)


def edge_row_bytes(blocks: Sequence[Block]) -> int:
    """Rounded to words, as blocks' own sizes vary a little."""
    return 8 * round(sum(block.bytes for block in blocks) / 8 / max(total_rows(blocks), 1))


def edge_buckets(runner: Runner, blocks: Sequence[Block]) -> int:
    """Buckets for a shuffle of edges."""
    rows = total_rows(blocks)
    size = rows * edge_row_bytes(blocks)
    return max(runner.scratch.task_count(size), wide_count(rows * SORTING_BYTES, runner.scratch.task_bytes))


def is_worth_packing(runner: Runner, blocks: Sequence[Block]) -> bool:
    """Whether a shuffle of these blocks is large enough to spill."""
    return sum(block.bytes for block in blocks) > _SPILLING_TASKS * runner.scratch.task_bytes
