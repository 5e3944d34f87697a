"""The graph between stages, and the means that a stage has to work on it."""

import hashlib
import json
import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from pydantic import Field

from graphbuilder_engine.base import Engine
from graphbuilder_engine.storage import Location, unique_name
from graphbuilder_ops.spec.model import Spec
from graphbuilder_ops.store.manifest import EdgeType, Record, StageReport, VertexType
from graphbuilder_ops.store.tables import REJECTED, read_parquet

# Columns that exist only between stages.
FINGERPRINT = "_fp"  # of a vertex's type and key; until `compress`, edges hold these in src and dst
ROW = "_row"  # the input's number and the place in it: for messages, and an order that no task count changes
ORDER = "_order"  # the value of a merge's `latest` column
FLAGS = "_flags"
INPUT = "_input"  # the input's number, in what is kept for the next extraction
PLACE_BITS = 40

DECLARED = 1  # a vertex's flags: a `vertices` entry lists it,
CREATED = 2  # an edge that may create it ends there,
UNASKED = 4  # and does so only by default.

ALWAYS = 1 << 62  # microseconds
_SMALL_JOB_TASKS = 16


class Block(Record):
    """Rows of one vertex or edge type, in scratch files or a snapshot's. A step writes only the columns it changes."""

    columns: dict[str, str]
    """The URI of the file that holds each."""
    type: str
    rows: int
    bytes: int
    shard: int = 0
    key_bytes: int = 0

    def read(self, columns: list[str] | None = None) -> pa.Table:
        names = columns or list(self.columns)
        uris = {self.columns[name] for name in names}
        files = {uri: _read(Location(uri), [name for name in names if self.columns[name] == uri]) for uri in uris}
        return pa.table({name: files[self.columns[name]][name] for name in names})

    def only(self, columns: Iterable[str]) -> "Block":
        return self.model_copy(update={"columns": {name: self.columns[name] for name in columns}})


def _read(file: Location, columns: list[str]) -> pa.Table:
    return read_parquet(file, columns) if file.name.endswith(".parquet") else file.read_table(columns)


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
    filled: set[str] = field(default_factory=set)
    """Of a sparse input, the columns that had a value."""
    since: int = -ALWAYS
    until: int = ALWAYS
    """For any `as_of` between these times, the window keeps the same rows."""

    def add(self, other: "Account") -> None:
        self.rows.update(other.rows)
        self.dropped.update(other.dropped)
        self.rejected.update(other.rejected)
        self.filled |= other.filled
        self.unreadable, self.declared = self.unreadable + other.unreadable, self.declared + other.declared
        self.since, self.until = max(self.since, other.since), min(self.until, other.until)


class Holdings(Record):
    """Rows that know their input, and the inputs' accounts by number."""

    accounts: dict[int, Account]
    blocks: list[Block]


class Stock(Record):
    """What an extraction keeps, so that the next reads only what has changed. No step across files has touched it."""

    settings: str = ""
    """A digest of the code, and of the spec but for its paths."""
    plan: str
    """A digest of the mappings as they were bound to the columns."""
    salt: int
    shards: int
    mapped: Holdings
    """Edges, declared vertices and rejected rows."""
    vertices: list[Block]
    """Every key that those name."""
    feeds: dict[str, Holdings]
    fields: dict[str, dict[str, set[str]]]
    """Those of each JSON Lines file that took a pass to know."""

    def blocks(self) -> list[Block]:
        return [*self.vertices, *(block for it in (self.mapped, *self.feeds.values()) for block in it.blocks)]


class Draft(Record):
    vertex_types: dict[str, VertexType]
    edge_types: dict[str, EdgeType]
    edge_entries: dict[str, str]
    """For each edge type, its entry in the spec."""
    vertices: list[Block]
    """One block for each type and shard, sorted by fingerprint. A shard is a range of fingerprints."""
    edges: list[Block]
    shards: int
    salt: int
    inputs: list[str]
    """Names of the inputs, by their number in ROW."""
    undeclared: dict[str, int]
    """For each type that has a source, how many of its vertices only edges name."""
    rejects: list[Block] = Field(default_factory=list)
    reports: dict[str, StageReport] = Field(default_factory=dict)
    uids: "Uids | None" = None
    stock: Stock | None = None
    """Only straight after the extraction."""

    @property
    def rows(self) -> int:
        return total_rows([*self.vertices, *self.edges])

    def files(self) -> set[Location]:
        uids = [*filter(None, self.uids.known), *self.uids.retired] if self.uids else []
        blocks = [*self.vertices, *self.edges, *self.rejects, *uids, *(self.stock.blocks() if self.stock else [])]
        return {Location(uri) for block in blocks for uri in block.columns.values()}


class Uids(Record):
    ledger: int
    """The snapshot whose ledger they extend, or 0."""
    known: list[Block | None]
    """For each block of vertices, the uids that the ledger has; -1 for a new vertex. None if all are new."""
    first_new: list[int]
    next_uid: int
    retired: list[Block]


def total_rows(blocks: Iterable[Block]) -> int:
    return sum(block.rows for block in blocks)


def digest(data: Any) -> str:
    return hashlib.sha256(json.dumps(data).encode()).hexdigest()[:24]


def describe_row(inputs: list[str], row: int) -> str:
    return f"{inputs[row >> PLACE_BITS]}:{row & ((1 << PLACE_BITS) - 1)}"


@dataclass
class Outcome:
    """What a task returns."""

    blocks: list[Block] = field(default_factory=list)
    rejects: list[Block] = field(default_factory=list)
    rejected: Counter[str] = field(default_factory=Counter)
    dropped: Counter[str] = field(default_factory=Counter)


@dataclass(frozen=True)
class Scratch:
    folder: Location
    task_bytes: int

    def put(self, table: pa.Table, type: str, shard: int = 0) -> Block:
        file = self.folder / f"{unique_name()}.arrow"
        file.write_table(table)
        key_bytes = table["key"].nbytes if "key" in table.column_names else 0
        columns = dict.fromkeys(table.column_names, file.uri)
        return Block(columns=columns, type=type, rows=len(table), bytes=table.nbytes, shard=shard, key_bytes=key_bytes)

    def amend(self, block: Block, changed: pa.Table, size: int) -> Block:
        """The block with some columns replaced or added, and now of `size` bytes."""
        columns = block.columns | self.put(changed, block.type).columns if changed.num_columns else block.columns
        return block.model_copy(update={"columns": columns, "bytes": size})

    def task_count(self, size: int) -> int:
        """Buckets for `size` bytes. It depends on the data and the spec alone, never on the machine."""
        return max(math.ceil(size / self.task_bytes), min(_SMALL_JOB_TASKS, size * 16 // self.task_bytes), 1)


class Output:
    """Gathers a task's rows into blocks of bounded size, and accounts for the rows that it leaves out."""

    def __init__(self, scratch: Scratch) -> None:
        self.scratch, self.outcome = scratch, Outcome()
        self._held: dict[str | None, list[pa.Table]] = defaultdict(list)  # rejected rows are under None
        self._held_bytes = 0

    def add(self, type: str | None, table: pa.Table) -> None:
        if len(table):
            self._held[type].append(table)
            self._held_bytes += table.nbytes
        if self._held_bytes >= self.scratch.task_bytes // 2:
            self.finish()

    def reject(self, reason: str, files: pa.Array, places: np.ndarray, details: pa.Array) -> None:
        self.outcome.rejected[reason] += len(places)
        self.add(None, pa.table([files, places, pa.repeat(reason, len(places)), details], schema=REJECTED))

    def keep(self, table: pa.Table, mask: np.ndarray, reason: str) -> pa.Table:
        """The rows in `mask`. The others are counted as dropped."""
        if not (dropped := len(table) - int(np.count_nonzero(mask))):
            return table
        self.outcome.dropped[reason] += dropped
        return table.filter(mask)

    def finish(self) -> Outcome:
        for type, tables in self._held.items():
            blocks = self.outcome.rejects if type is None else self.outcome.blocks
            blocks.append(self.scratch.put(pa.concat_tables(tables), type or ""))
        self._held.clear()
        self._held_bytes = 0
        return self.outcome


Rewrite = Callable[[pa.Table, str, Output], pa.Table]


@dataclass
class Runner:
    """Runs tasks on blocks and adds up their accounts. It stays on the driver: tasks get `scratch`."""

    engine: Engine
    scratch: Scratch
    report: StageReport = field(default_factory=StageReport)
    rejects: list[Block] = field(default_factory=list)

    def collect(self, outcomes: Iterable[Outcome]) -> list[Block]:
        blocks = []
        for outcome in outcomes:
            blocks += outcome.blocks
            self.rejects += outcome.rejects
            self.report.rejected += outcome.rejected
            self.report.dropped += outcome.dropped
        return blocks

    def rewrite(self, blocks: list[Block], function: Rewrite) -> list[Block]:
        """Pass each block through `function`, which may drop rows and change or add columns."""
        return self.collect(self.engine.map(blocks, partial(_rewrite, self.scratch, function)))


@dataclass(kw_only=True)
class Context(Runner):
    """One stage's run."""

    spec: Spec
    as_of: int = 0
    """In microseconds."""


def _rewrite(scratch: Scratch, function: Rewrite, block: Block) -> Outcome:
    output, before = Output(scratch), block.read()
    after = function(before, block.type, output)
    same = [name for name in block.columns if _memory(before[name]) == _memory(after[name])]
    if same:
        output.outcome.blocks.append(scratch.amend(block, after.drop_columns(same), after.nbytes))
    else:
        output.add(block.type, after)
    return output.finish()


def _memory(column: pa.ChunkedArray) -> list[tuple[int, int, list[int]]]:
    return [(it.offset, len(it), [buffer.address for buffer in it.buffers() if buffer]) for it in column.chunks]
