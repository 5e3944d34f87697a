"""The account of what became of each input file's rows. It is kept for each file, as files are reused one by one."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphbuilder_engine.errors import GraphBuilderError
from graphbuilder_ops.sources.tables.base import Malformed
from graphbuilder_ops.store.manifest import Record
from graphbuilder_ops.store.tables import REJECTED
from graphbuilder_ops.tables.blocks import INPUT, PLACE_BITS, Block, describe_row
from graphbuilder_ops.tables.runner import Output

REJECTS = ""  # the type of a block of rejected rows
EMPTY_LIST, FILTERED = "empty list", "filtered by where"
ALWAYS = 1 << 62  # microseconds


@dataclass
class Account:
    """What became of one input's rows."""

    identity: str | None = None
    """All that its rows depend on beside the spec; None if that is not known."""
    rows: Counter[str] = field(default_factory=Counter)
    """By source."""
    dropped: Counter[str] = field(default_factory=Counter)
    rejected: Counter[str] = field(default_factory=Counter)
    unreadable: int = 0
    declared: int = 0
    passed_over: int = 0
    """Lines that are counted, but are no rows, such as a repeated header."""
    accepted: int = 0
    refused: int = 0
    """Of the rows that reached the mappings, those that some mapping took, and those that all rejected."""
    unmatched: Counter[str] = field(default_factory=Counter)
    """By lookup."""
    filled: set[str] = field(default_factory=set)
    """Of a sparse input, the columns that had a value."""
    since: int = -ALWAYS
    until: int = ALWAYS
    """For any `as_of` between these times, the window keeps the same rows."""

    def add(self, other: "Account") -> None:
        for name in ("rows", "dropped", "rejected", "unmatched"):
            if counts := getattr(other, name):  # most are empty, and there is an account for each file
                getattr(self, name).update(counts)
        self.filled |= other.filled
        self.accepted, self.refused = self.accepted + other.accepted, self.refused + other.refused
        self.passed_over += other.passed_over
        self.unreadable, self.declared = self.unreadable + other.unreadable, self.declared + other.declared
        self.since, self.until = max(self.since, other.since), min(self.until, other.until)

    @property
    def is_refused(self) -> bool:
        """Whether all its rows were rejected, or all that the spec's filters left."""
        rejected = self.rejected.total()
        return not self.accepted and bool(self.refused or rejected >= max(1, self.rows.total() - self.passed_over))


class CachedRows(Record):
    """Rows that know their input, and the inputs' accounts by number."""

    accounts: dict[int, Account]
    blocks: list[Block]


class Read(NamedTuple):
    """What a task gives for its split of the inputs."""

    accounts: dict[int, Account]
    blocks: list[Block]
    first_unreadable: str | None


@dataclass
class Tally:
    """One task's accounts. It stops the task as soon as that alone breaks `gates.max_rejected`.

    A place is as in ROW: the input's number in `inputs`, and the line.
    """

    output: Output
    limit: float
    inputs: list[str]
    accounts: dict[int, Account] = field(default_factory=lambda: defaultdict(Account))
    unreadable: int = 0
    first_unreadable: str | None = None

    def splits(self, places: np.ndarray) -> Iterator[tuple[Account, slice]]:
        """Each run of places from one input, with that input's account."""
        start = 0
        for number, stop in zip(*(run.tolist() for run in _runs(places)), strict=True):
            yield self.accounts[number], slice(start, stop)
            start = stop

    def drop(self, reason: str, places: np.ndarray) -> None:
        for account, rows in self.splits(places):
            account.dropped[reason] += rows.stop - rows.start

    def settle(self, places: np.ndarray, accepted: np.ndarray) -> None:
        for account, rows in self.splits(places):
            count = int(np.count_nonzero(accepted[rows]))
            account.accepted += count
            account.refused += rows.stop - rows.start - count

    def empty(self, reason: str, places: np.ndarray, detail: str) -> None:
        self._reject(reason, places, pa.repeat(detail, len(places)))

    def malformed(self, rows: Malformed) -> None:
        self.unreadable += len(rows.places)
        for account, own in self.splits(rows.places):
            account.unreadable += own.stop - own.start
        where = describe_row(self.inputs, int(rows.places[0]))
        self.first_unreadable = self.first_unreadable or f"{where}: {rows.reason}: {rows.details[0]}. {rows.remedy}"
        if not 0 < self.limit < 1 and self.unreadable > self.limit:
            raise too_many_rejected(self.first_unreadable, self.limit)
        self._reject(rows.reason, rows.places, rows.details)

    def _reject(self, reason: str, places: np.ndarray, details: pa.Array) -> None:
        for account, rows in self.splits(places):
            account.rejected[reason] += rows.stop - rows.start
        numbers, ends = _runs(places)
        files = pa.array([self.inputs[number] for number in numbers.tolist()])
        columns = [
            files.take(np.arange(len(ends)).repeat(np.diff(ends, prepend=0))),
            places & ((1 << PLACE_BITS) - 1),
            pa.repeat(reason, len(places)),
            details,
        ]
        self.output.add(REJECTS, with_origins(pa.table(columns, schema=REJECTED), places))

    def finish(self) -> Read:
        return Read(dict(self.accounts), self.output.finish().blocks, self.first_unreadable)


def with_origins(table: pa.Table, places: np.ndarray) -> pa.Table:
    """The rows with INPUT, which costs nothing where they all come from one file."""
    numbers, ends = _runs(places)
    return table.append_column(INPUT, pa.RunEndEncodedArray.from_arrays(ends, numbers))


def origins(table: pa.Table) -> np.ndarray:
    return pc.run_end_decode(table[INPUT]).to_numpy()


def _runs(places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The input of each run of places from one input, and where the run ends."""
    if len(places) and places.min() >> PLACE_BITS == places.max() >> PLACE_BITS:
        return places[:1] >> PLACE_BITS, np.array([len(places)])
    numbers = places >> PLACE_BITS
    ends = np.flatnonzero(np.diff(numbers, append=-1)) + 1
    return numbers[ends - 1], ends


def enter(holdings: CachedRows, results: Iterable[Read]) -> str | None:
    """Add what tasks have read, and give the first unreadable row among it."""
    first = None
    for result in results:
        holdings.blocks += result.blocks
        first = first or result.first_unreadable
        for number, account in result.accounts.items():
            holdings.accounts[number].add(account)
    return first


def total(accounts: Iterable[Account]) -> Account:
    result = Account()
    for account in accounts:
        result.add(account)
    return result


def too_many_rejected(first: str, limit: float) -> GraphBuilderError:
    if not limit:
        return GraphBuilderError(f"{first} To set such rows aside instead, allow some with `gates.max_rejected`.")
    return GraphBuilderError(f"More rows are unreadable than gates.max_rejected ({limit:g}) allows. For one, {first}")
