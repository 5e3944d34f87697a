"""The first rows of a source, for `check` and `init`."""

from collections.abc import Iterator
from typing import Any

from graphbuilder_ops.sources.tables.base import Batch, Input, InputPart, View

_MOST_INPUTS = 50


class Head(View):
    def __init__(self, input: Input, rows: int) -> None:
        super().__init__(input)
        self._rows, self.cut_short = rows, False
        self.bytes = min(input.bytes, rows * 100)

    def parts(self, part_bytes: int, probed: list[Any]) -> list[InputPart]:
        return [InputPart(self.bytes)]

    def read(self, part: InputPart, columns: list[str]) -> Iterator[Batch]:
        left = self._rows
        for own in self.input.parts(self.input.bytes, []):
            for batch in self.input.read(own, columns):
                batch.table, batch.places = batch.table.slice(0, left), batch.places[:left]
                yield batch
                if (left := left - len(batch.places) - sum(len(bad.places) for bad in batch.malformed)) <= 0:
                    self.cut_short = True
                    return


def sampled(inputs: list[Input], rows: int) -> list[Head]:
    """The first rows of the first inputs, `rows` at most in all."""
    chosen = inputs[:_MOST_INPUTS]
    heads = [Head(input, -(-rows // len(chosen))) for input in chosen]
    if len(chosen) < len(inputs):
        heads[-1].cut_short = True
    return heads
