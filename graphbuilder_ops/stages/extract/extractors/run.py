"""Running a source's extractor over its records. The rows that it gives are stored, and become sources themselves."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from graphbuilder_engine.storage import Location
from graphbuilder_ops.spec.sources import Reading, Source
from graphbuilder_ops.stages.arrays import values
from graphbuilder_ops.stages.draft import ROW, Block, Context
from graphbuilder_ops.stages.extract.accounts import Read, Tally
from graphbuilder_ops.stages.extract.extractors.base import REDIRECTS, Extractor, Records
from graphbuilder_ops.stages.extract.extractors.choose import choose_extractor
from graphbuilder_ops.stages.extract.extractors.spooling import spool
from graphbuilder_ops.stages.extract.intake import Intake, shared_folder
from graphbuilder_ops.stages.extract.readers.stored import StoredInput
from graphbuilder_ops.stages.extract.reading import Reader, SourceReading
from graphbuilder_ops.stages.extract.rows import Rows
from graphbuilder_ops.stages.extract.shares import Share, cut, deal
from graphbuilder_ops.stages.extract.sources import OpenSource, role_source, wider
from graphbuilder_ops.stages.extract.values import Target, plain_type

_TASKS_PER_SLOT = 6  # so that the slots finish at about the same time
_ENCODED_ROW_BYTES = 32


class _Stored(NamedTuple):
    block: Block
    """Its type is its role."""
    schema: pa.Schema
    type: str | None
    """The vertex or edge type, where the extractor gives it."""


class ExtractedInput(StoredInput):
    """The rows of one role."""

    encoded = True

    def __init__(self, name: str, schema: pa.Schema, stored: list[_Stored]) -> None:
        types = dict(zip(schema.names, schema.types, strict=True))
        self.columns_by_type: dict[str | None, set[str]] = defaultdict(set)
        for type, own in {(it.type, it.schema): None for it in stored}:
            self.columns_by_type[type].update(own.names)
            for column in (column for column in own if column.name not in (*schema.names, ROW)):
                types[column.name] = wider(types.get(column.name, pa.null()), plain_type(column.type))
        # The size of encoded rows depends on how they were batched, which must not change the number of shards.
        sizes = [
            it.block.rows * _ENCODED_ROW_BYTES if any(map(pa.types.is_dictionary, it.schema.types)) else it.block.bytes
            for it in stored
        ]
        super().__init__(name, pa.schema(types), [it.block for it in stored], sizes)


def run_extractor(context: Context, records: OpenSource, intake: Intake) -> dict[str, OpenSource]:
    """A source for each role."""
    extractor = choose_extractor(context.spec, records)
    inputs = intake.inputs(records)
    part_bytes = _part_bytes(context, extractor, sum(input.bytes for input in inputs))
    shares, spooled = cut(context, [(records.name, input) for input in inputs], part_bytes), list[Block]()
    if not intake.is_sample:
        shares, spooled = spool(context, shares, list(records.needed()), part_bytes)
    limit = context.spec.gates.max_rejected
    reader = Reader(context.scratch, {records.name: SourceReading.of(records)}, limit, intake.names)
    task = _Task(reader, extractor, _targets(records, extractor), shared_folder(records))
    in_python = (extractor.holds_gil or any(input.holds_gil for input in inputs)) and not intake.is_sample
    done = (context.engine.map_python if in_python else context.engine.map)(deal(shares, part_bytes), task)
    for uri in {uri for block in spooled for uri in block.columns.values()}:  # they are as big as the input
        Location(uri).delete()
    intake.enter([result for result, _ in done])
    sources = {}
    for role, schema in extractor.schemas.items():
        stored = [it for _, own in done for it in own if it.block.type == role]
        input = ExtractedInput(f"What {records.settings.extract} gives for {role}", schema, stored)
        columns = dict(zip(input.schema.names, input.schema.types, strict=True))
        name = role_source(records.name, role)
        sources[name] = OpenSource(name, Source(), [input], columns, [], dict(columns))
        if role == REDIRECTS:  # no mapping of the spec's reads them
            sources[name].mapped = dict.fromkeys(columns, True)
    return sources


def _part_bytes(context: Context, extractor: Extractor, total: int) -> int:
    slots, most = context.engine.slots, context.scratch.task_bytes
    rounds = max(math.ceil(total / (slots * most)), min(_TASKS_PER_SLOT, total // (slots * extractor.least_task_bytes)))
    return max(math.ceil(total / (slots * max(rounds, 1))), min(extractor.least_task_bytes, most))


def _targets(records: OpenSource, extractor: Extractor) -> dict[str, Target]:
    source = records.settings
    return {
        name: Target(type)
        if type
        else Target.of(source.types.get(name, Reading()), records.columns[name], source.decimal)
        for name, type in extractor.reads.items()
    }


@dataclass(frozen=True)
class _Task:
    reader: Reader
    extractor: Extractor
    targets: dict[str, Target]
    folder: str

    def __call__(self, shares: list[Share]) -> tuple[Read, list[_Stored]]:
        tally, stored = self.reader.new_tally(), []
        for table in self._batches(shares, tally):
            records = Records(table.drop_columns(ROW), values(table[ROW]), tally, self.folder)
            for role, rows, owners in self.extractor(records):
                if len(rows):
                    block = self.reader.scratch.put(rows.append_column(ROW, pa.array(records.places[owners])), role)
                    type = rows["type"][0].as_py() if "type" in rows.column_names else None
                    stored.append(_Stored(block, rows.schema, type))
        return tally.finish(), stored

    def _batches(self, shares: list[Share], tally: Tally) -> Iterator[pa.Table]:
        """The records with their ROW, in batches of about the size that the extractor likes."""
        held: list[pa.Table] = []
        for share in shares:
            for rows in self.reader.shaped(share, tally):
                held.append(self._typed(rows))
                if sum(table.nbytes for table in held) >= self.extractor.batch_bytes:
                    yield pa.concat_tables(held)
                    held.clear()
        if any(held):
            yield pa.concat_tables(held)

    def _typed(self, rows: Rows) -> pa.Table:
        alive = np.ones(len(rows), bool)
        columns = {name: rows.checked(name, target, alive) for name, target in self.targets.items()}
        table = pa.table(columns | {ROW: rows.places})
        return table if alive.all() else table.filter(alive)
