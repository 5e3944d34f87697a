"""Reading a task's splits of the inputs."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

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


def _plain(column: pa.ChunkedArray) -> pa.Array:
    return plain(whole(column))
