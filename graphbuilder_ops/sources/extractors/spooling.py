"""Sharing out a part that is too big for one task and cannot be cut, such as a gzip file: it is unpacked first."""

from collections import Counter
from collections.abc import Iterator
from functools import partial
from typing import Any

from graphbuilder_engine.base import stop_if_cancelled
from graphbuilder_engine.scratch import Scratch
from graphbuilder_ops.sources.documents.base import DocumentInput
from graphbuilder_ops.sources.reading import stored_columns
from graphbuilder_ops.sources.splits import Split
from graphbuilder_ops.sources.tables.base import Batch, InputPart, View
from graphbuilder_ops.tables.arrays import values, with_column
from graphbuilder_ops.tables.blocks import ROW, Block
from graphbuilder_ops.tables.runner import Context

_UNFAIR = 1.25  # times a slot's share of the work


class _Spooled(View):
    def parts(self, part_bytes: int, probed: list[Any]) -> list[InputPart]:
        raise NotImplementedError

    def read(self, part: InputPart, columns: list[str]) -> Iterator[Batch]:
        block, accounts = part.where
        table = block.read()
        if isinstance(self.input, DocumentInput):
            yield self.input.parsed(Batch(table, values(table[ROW]), *accounts), columns)
        else:
            yield Batch(table.select(columns), values(table[ROW]), *accounts)


def spool(context: Context, splits: list[Split], needed: list[str], part_bytes: int) -> tuple[list[Split], list[Block]]:
    """The splits with the big ones in pieces, and the blocks that hold those."""
    limit = max(2 * part_bytes, _UNFAIR * sum(split.part.bytes for split in splits) / context.engine.slots)
    big = [split for split in splits if split.part.bytes > limit]
    unpacked = context.map(big, partial(_unpack, context.scratch, needed, part_bytes))
    pieces, result = iter(unpacked), []
    for split in splits:
        if split.part.bytes > limit:
            input = _Spooled(split.input)
            result += [split._replace(input=input, part=part) for part in next(pieces)]
        else:
            result.append(split)
    return result, [part.where[0] for parts in unpacked for part in parts]


def _unpack(scratch: Scratch, needed: list[str], part_bytes: int, split: Split) -> list[InputPart]:
    input, parts = split.input, []
    if isinstance(input, DocumentInput):
        batches = input.unpack(split.part)
    else:
        batches = input.read(split.part, stored_columns(input, needed))
    for batch in batches:
        stop_if_cancelled()
        table, accounts = with_column(batch.table, ROW, batch.places), (batch.malformed, batch.skipped)
        step = max(1, len(table) * part_bytes // max(table.nbytes, 1))
        for start in range(0, max(len(table), 1), step):
            block = Block.store(scratch, table.slice(start, step), "")
            parts.append(InputPart(block.bytes, (block, accounts)))
            accounts = [], Counter()
    return parts
