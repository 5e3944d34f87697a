"""Reading a task's share of the inputs."""

from collections import Counter
from collections.abc import Generator, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import pyarrow as pa

from graphbuilder_engine.base import Piece, stop_if_cancelled
from graphbuilder_ops.stages.arrays import whole
from graphbuilder_ops.stages.draft import Outcome, Output, Scratch
from graphbuilder_ops.stages.extract.listing import require_unchanged
from graphbuilder_ops.stages.extract.mapping import Mapper
from graphbuilder_ops.stages.extract.plan import MappingPlan
from graphbuilder_ops.stages.extract.readers.base import Input
from graphbuilder_ops.stages.extract.rows import Refusals, Rows
from graphbuilder_ops.stages.extract.shaping import Step, shape
from graphbuilder_ops.stages.extract.shares import Share
from graphbuilder_ops.stages.extract.sources import OpenSource, path_columns
from graphbuilder_ops.stages.extract.values import plain


@dataclass
class Extracted:
    outcome: Outcome
    edge_entries: set[tuple[str, str]]
    rows: Counter[str] = field(default_factory=Counter)
    """By source."""
    declared_rows: int = 0
    unreadable: int = 0
    first_unreadable: str | None = None
    filled: dict[str, set[str]] = field(default_factory=dict)
    """For each sparse input with rows, the columns that had a value."""


class SourceReading(NamedTuple):
    needed: list[str]
    steps: list[Step]
    mapped: list[str]
    mappings: list[MappingPlan]

    @classmethod
    def of(cls, source: OpenSource, mappings: list[MappingPlan]) -> "SourceReading":
        return cls(list(source.needed()), source.steps, list(source.mapped), mappings)


@dataclass(frozen=True)
class Reader:
    scratch: Scratch
    sources: dict[str, SourceReading]
    max_rejected: float
    shards: int
    salt: int

    def __call__(self, shares: list[Share]) -> Generator[Piece, None, Extracted]:
        output = Output(self.scratch)
        mapper, refusals = Mapper(output, self.salt, self.shards), Refusals(output, self.max_rejected)
        result = Extracted(output.outcome, mapper.edge_entries)
        for share in shares:
            source = self.sources[share.source]
            for rows in self.rows(share, refusals, result):
                shaped = shape(rows, source.steps, source.mapped)
                for mapping in source.mappings if len(shaped) else []:
                    mapper.map(mapping, shaped, share.number)
                yield from mapper.pieces()
        yield from mapper.pieces(final=True)
        output.finish()
        result.declared_rows = mapper.declared_rows
        result.unreadable, result.first_unreadable = refusals.unreadable, refusals.first
        return result

    def rows(self, share: Share, refusals: Refusals, result: Extracted) -> Iterator[Rows]:
        input, needed, constants = share.input, self.sources[share.source].needed, path_columns(share.input)
        stored, refusals.members[input.name] = stored_columns(input, needed), input.names
        for batch in input.read(share.part, stored):
            stop_if_cancelled()
            size = len(batch.places)
            result.rows[share.source] += size + sum(len(bad.places) for bad in batch.malformed) + batch.skipped.total()
            refusals.output.outcome.dropped += batch.skipped
            for bad in batch.malformed:
                refusals.malformed(input.name, bad)
            if not size:
                continue
            if input.sparse:
                filled = result.filled.setdefault(input.name, set(constants))
                filled.update(name for name in stored if batch.table[name].null_count < size)
            columns = {
                name: (whole if input.encoded else _plain)(batch.table[name])
                if name in stored
                else pa.repeat(pa.scalar(constants.get(name), pa.string()), size)
                for name in needed
            }
            yield Rows(pa.table(columns or {"": pa.nulls(size)}), batch.places, input.name, refusals)
        if input.file:
            require_unchanged(input.file)


def stored_columns(input: Input, needed: list[str]) -> list[str]:
    """Those of the needed columns to ask the input for; one at least."""
    constants, present = path_columns(input), set(input.schema.names)
    stored = [name for name in needed if name in present or (input.sparse and name not in constants)]
    return stored or input.schema.names[:1]


def _plain(column: pa.ChunkedArray) -> pa.Array:
    return plain(whole(column))
