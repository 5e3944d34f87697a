"""A story or a page that was fetched twice counts once: its files are read as a change feed, so the last one stands."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphbuilder_ops.sources.tables.base import Batch, Input, InputPart, View
from graphbuilder_ops.spec.changing import Changes
from graphbuilder_ops.spec.sources import Source
from graphbuilder_ops.tables.blocks import PLACE_BITS

EDITION_KEY, EDITION_TIME = "edition_key", "edition_time"
EDITION = pa.schema({EDITION_KEY: pa.string(), EDITION_TIME: pa.int64()})


def last_editions(source: Source, inputs: list[Input]) -> tuple[Source, list[Input]]:
    """The settings and the inputs that give each story, or crawled page, once."""

    def has_editions(input: Input) -> bool:
        return input.schema.names[-2:] == EDITION.names

    if source.changes or not any(map(has_editions, inputs)):
        return source, inputs
    once = source.model_copy(update={"changes": Changes(key=[EDITION_KEY], order=EDITION_TIME)})
    return once, [input if has_editions(input) or not input.schema.names else _OnlyEditions(input) for input in inputs]


class _OnlyEditions(View):
    """Other files beside feeds or crawls. Each of their records is the only edition of itself."""

    def __init__(self, input: Input) -> None:
        super().__init__(input)
        self.schema = pa.schema([*input.schema, *EDITION])

    @property
    def natural_schema(self) -> pa.Schema:
        return pa.schema([*self.input.natural_schema, *EDITION])

    def surroundings(self) -> str:
        return self.input.surroundings()

    def without(self, reused: np.ndarray) -> Input | None:
        self.input.number = self.number
        return (left := self.input.without(reused)) and _OnlyEditions(left)

    def probes(self, part_bytes: int) -> list[Callable[[], Any]]:
        return self.input.probes(part_bytes)

    def parts(self, part_bytes: int, probed: list[Any]) -> list[InputPart]:
        return self.input.parts(part_bytes, probed)

    def read(self, part: InputPart, columns: list[str]) -> Iterator[Batch]:
        own, names = [name for name in columns if name not in EDITION.names], pa.array(self.names)
        for batch in self.input.read(part, own or self.input.schema.names[:1]):
            lines = pa.array(batch.places & ((1 << PLACE_BITS) - 1)).cast(pa.string())
            keys = pc.binary_join_element_wise(names.take(batch.places >> PLACE_BITS), lines, ":")
            table = batch.table.append_column(EDITION_KEY, keys).append_column(EDITION_TIME, pa.repeat(0, len(keys)))
            yield replace(batch, table=table.select(columns))
