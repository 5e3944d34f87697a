"""Sharing out a part that is too big for one task and cannot be cut, such as a gzip file: it is unpacked first."""

from collections import Counter
from collections.abc import Iterator
from functools import partial
from typing import Any

from graphbuilder_engine.base import stop_if_cancelled
from graphbuilder_ops.stages.arrays import values, with_column
from graphbuilder_ops.stages.draft import ROW, Block, Context, Scratch
from graphbuilder_ops.stages.extract.documents.base import DocumentInput
from graphbuilder_ops.stages.extract.readers.base import Batch, Part, View
from graphbuilder_ops.stages.extract.reading import stored_columns
from graphbuilder_ops.stages.extract.shares import Share

_UNFAIR = 1.25  # times a slot's share of the work


class _Spooled(View):
    def parts(self, part_bytes: int, probed: list[Any]) -> list[Part]:
        raise NotImplementedError

    def read(self, part: Part, columns: list[str]) -> Iterator[Batch]:
        block, accounts = part.where
        table = block.read()
        parsed = self.input.parse(table, columns) if isinstance(self.input, DocumentInput) else table.select(columns)
        yield Batch(parsed, values(table[ROW]), *accounts)


def spool(context: Context, shares: list[Share], needed: list[str], part_bytes: int) -> tuple[list[Share], list[Block]]:
    """The shares with the big ones in pieces, and the blocks that hold those."""
    limit = max(2 * part_bytes, _UNFAIR * sum(share.part.bytes for share in shares) / context.engine.slots)
    big = [share for share in shares if share.part.bytes > limit]
    unpacked = context.engine.map(big, partial(_unpack, context.scratch, needed, part_bytes))
    pieces, result = iter(unpacked), []
    for share in shares:
        if share.part.bytes > limit:
            input = _Spooled(share.input)
            result += [share._replace(input=input, part=part) for part in next(pieces)]
        else:
            result.append(share)
    return result, [part.where[0] for parts in unpacked for part in parts]


def _unpack(scratch: Scratch, needed: list[str], part_bytes: int, share: Share) -> list[Part]:
    input, parts = share.input, []
    if isinstance(input, DocumentInput):
        batches = input.unpack(share.part)
    else:
        batches = input.read(share.part, stored_columns(input, needed))
    for batch in batches:
        stop_if_cancelled()
        table, accounts = with_column(batch.table, ROW, batch.places), (batch.malformed, batch.skipped)
        step = max(1, len(table) * part_bytes // max(table.nbytes, 1))
        for start in range(0, max(len(table), 1), step):
            block = scratch.put(table.slice(start, step), "")
            parts.append(Part(block.bytes, (block, accounts)))
            accounts = [], Counter()
    return parts
