"""Reading a task's splits of the inputs."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from graphbuilder_engine.base import stop_if_cancelled
from graphbuilder_engine.scratch import Scratch
from graphbuilder_ops.sources.accounts import Tally
from graphbuilder_ops.sources.opening import OpenSource, path_columns
from graphbuilder_ops.sources.rows import Rows
from graphbuilder_ops.sources.splits import Split
from graphbuilder_ops.sources.steps import Step, shape
from graphbuilder_ops.sources.tables.base import Input
from graphbuilder_ops.sources.values import plain
from graphbuilder_ops.sources.versions import require_unchanged
from graphbuilder_ops.sources.window import TimeFilter
from graphbuilder_ops.tables.arrays import whole
from graphbuilder_ops.tables.blocks import PLACE_BITS
from graphbuilder_ops.tables.runner import Output

_SMALL_BYTES = 1 << 16


class SourceReading(NamedTuple):
    needed: list[str]
    steps: list[Step]
    mapped: list[str]
    window: TimeFilter | None

    @classmethod
    def of(cls, source: OpenSource) -> "SourceReading":
        return cls(list(source.needed()), source.steps, list(source.mapped), source.window)

    def shaped(self, rows: Rows) -> Rows:
        shaped = shape(rows, self.steps, self.mapped)
        return self.window.apply(shaped) if self.window else shaped


@dataclass(frozen=True)
class Reader:
    scratch: Scratch
    sources: dict[str, SourceReading]
    max_rejected: float
    inputs: list[str]

    def new_tally(self) -> Tally:
        return Tally(Output(self.scratch), self.max_rejected, self.inputs)

    def shaped(self, split: Split, tally: Tally) -> Iterator[Rows]:
        """The rows that `where` and the window leave, with the columns that mappings read."""
        source = self.sources[split.source]
        for rows in self.rows(split, tally):
            if len(kept := source.shaped(rows)):
                yield kept

    def joined(self, splits: list[Split], tally: Tally) -> Iterator[tuple[str, Rows]]:
        """As `shaped`, with each batch's source. Small batches are joined, as each costs the same to shape and map."""
        for name, own in groupby(splits, lambda split: split.source):
            for rows in _joined(rows for split in own for rows in self.rows(split, tally)):
                if len(kept := self.sources[name].shaped(rows)):
                    yield name, kept

    def rows(self, split: Split, tally: Tally) -> Iterator[Rows]:
        input, needed, constants = split.input, self.sources[split.source].needed, path_columns(split.input)
        stored, first = stored_columns(input, needed), input.number << PLACE_BITS
        for batch in input.read(split.part, stored):
            stop_if_cancelled()
            places, malformed = (
                batch.places + first,
                [malformed._replace(places=malformed.places + first) for malformed in batch.malformed],
            )
            for own in (places, *(bad.places for bad in malformed)) if input.counted else ():
                for account, rows in tally.splits(own):
                    account.rows[split.source] += rows.stop - rows.start
            if batch.provisional is not None and len(batch.provisional):
                for account, _ in tally.splits(batch.provisional + first):
                    account.until = account.since
            if batch.skipped:
                tally.accounts[input.number].rows[split.source] += batch.skipped.total()
                tally.accounts[input.number].dropped += batch.skipped
                tally.accounts[input.number].passed_over += batch.skipped.total()
            for bad in malformed:
                tally.malformed(bad)
            if not (size := len(places)):
                continue
            if input.sparse:
                filled = [*constants, *(name for name in stored if batch.table[name].null_count < size)]
                tally.accounts[input.number].filled.update(filled)
            columns = {
                name: (whole if input.encoded else _plain)(batch.table[name])
                if name in stored
                else pa.repeat(pa.scalar(constants.get(name), pa.string()), size)
                for name in needed
            }
            yield Rows(pa.table(columns or {"": pa.nulls(size)}), places, input.name, tally)
        if input.file:
            require_unchanged(input.file)


def stored_columns(input: Input, needed: list[str]) -> list[str]:
    """Those of the needed columns to ask the input for; one at least."""
    constants, present = path_columns(input), set(input.schema.names)
    stored = [name for name in needed if name in present or (input.sparse and name not in constants)]
    return stored or input.schema.names[:1]


def _joined(batches: Iterable[Rows]) -> Iterator[Rows]:
    held, size = list[Rows](), 0
    for rows in batches:
        if held and (rows.table.schema != held[0].table.schema or rows.table.nbytes >= _SMALL_BYTES):
            yield _as_one(held)
            held, size = [], 0
        held.append(rows)
        size += rows.table.nbytes + rows.places.nbytes
        if size >= _SMALL_BYTES:
            yield _as_one(held)
            held, size = [], 0
    if held:
        yield _as_one(held)


def _as_one(batches: list[Rows]) -> Rows:
    first, last = batches[0], batches[-1]
    if first is last:
        return first
    table = pa.concat_tables(rows.table for rows in batches).combine_chunks()
    name = first.file if first.file == last.file else f"{first.file} to {last.file}"
    return Rows(table, np.concatenate([rows.places for rows in batches]), name, first.tally)


def _plain(column: pa.ChunkedArray) -> pa.Array:
    return whole(column) if column.type == pa.string() else plain(whole(column))
