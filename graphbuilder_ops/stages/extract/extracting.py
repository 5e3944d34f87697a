"""Running a source's extractor over its records. The rows that it gives are stored, and become sources themselves."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from graphbuilder_ops.sources.accounts import Read, Tally
from graphbuilder_ops.sources.extractors.base import REDIRECTS, Extractor, Records
from graphbuilder_ops.sources.extractors.choose import choose_extractor
from graphbuilder_ops.sources.extractors.spooling import spool
from graphbuilder_ops.sources.opening import OpenSource, role_source, wider
from graphbuilder_ops.sources.reading import Reader, SourceReading
from graphbuilder_ops.sources.rows import Rows
from graphbuilder_ops.sources.shaping import Shaped
from graphbuilder_ops.sources.splits import Split, cut, group_splits
from graphbuilder_ops.sources.tables.stored import StoredInput
from graphbuilder_ops.sources.values import ValueType, plain_type
from graphbuilder_ops.spec.sources import Reading, Source
from graphbuilder_ops.stages.extract.intake import Intake, shared_folder
from graphbuilder_ops.tables.arrays import values
from graphbuilder_ops.tables.blocks import ROW, Block
from graphbuilder_ops.tables.runner import Context

_TASKS_PER_SLOT = 6  # so that the slots finish at about the same time
_ENCODED_ROW_BYTES = 32


class _StoredRows(NamedTuple):
    block: Block
    """Its type is its role."""
    schema: pa.Schema
    type: str | None
    """The vertex or edge type, where the extractor gives it."""


class ExtractedInput(StoredInput):
    """The rows of one role."""

    encoded = True

    def __init__(self, name: str, schema: pa.Schema, stored: list[_StoredRows]) -> None:
        types = dict(zip(schema.names, schema.types, strict=True))
        self.columns_by_type: dict[str | None, set[str]] = defaultdict(set)
        for type, own in {(stored_rows.type, stored_rows.schema): None for stored_rows in stored}:
            self.columns_by_type[type].update(own.names)
            for column in (column for column in own if column.name not in (*schema.names, ROW)):
                types[column.name] = wider(types.get(column.name, pa.null()), plain_type(column.type))
        # The size of encoded rows depends on how they were batched, which must not change the number of shards.
        sizes = [
            stored_rows.block.rows * _ENCODED_ROW_BYTES
            if any(map(pa.types.is_dictionary, stored_rows.schema.types))
            else stored_rows.block.bytes
            for stored_rows in stored
        ]
        super().__init__(name, pa.schema(types), [stored_rows.block for stored_rows in stored], sizes)


def run_extractor(context: Context, records: OpenSource, intake: Intake) -> dict[str, OpenSource]:
    """A source for each role."""
    extractor = choose_extractor(context.spec, records)
    inputs = intake.inputs(records)
    part_bytes = _part_bytes(context, extractor, sum(input.bytes for input in inputs))
    splits, spooled = cut(context, [(records.name, input) for input in inputs], part_bytes), list[Block]()
    if not intake.is_sample:
        splits, spooled = spool(context, splits, list(records.needed()), part_bytes)
    limit = context.spec.gates.max_rejected
    reader = Reader(context.scratch, {records.name: SourceReading.of(records)}, limit, intake.names)
    task = _ExtractorTask(reader, extractor, _targets(records, extractor), shared_folder(records))
    in_python = (extractor.holds_gil or any(input.holds_gil for input in inputs)) and not intake.is_sample
    done = context.map(group_splits(splits, part_bytes), task, holds_gil=in_python)
    for file in {file for block in spooled for file in block.files()}:  # they are as big as the input
        file.delete()
    intake.enter([result for result, _ in done])
    sources = {}
    for role, schema in extractor.schemas.items():
        stored = [result for _, own in done for result in own if result.block.type == role]
        input = ExtractedInput(f"What {records.settings.extract} gives for {role}", schema, stored)
        columns = dict(zip(input.schema.names, input.schema.types, strict=True))
        name = role_source(records.name, role)
        sources[name] = OpenSource(name, Source(), [input], Shaped(columns, {}))
        if role == REDIRECTS:  # no mapping of the spec's reads them
            sources[name].mapped = dict.fromkeys(columns, True)
    return sources


def _part_bytes(context: Context, extractor: Extractor, total: int) -> int:
    slots, most = context.engine.slots, context.scratch.task_bytes
    rounds = max(math.ceil(total / (slots * most)), min(_TASKS_PER_SLOT, total // (slots * extractor.least_task_bytes)))
    return max(math.ceil(total / (slots * max(rounds, 1))), min(extractor.least_task_bytes, most))


def _targets(records: OpenSource, extractor: Extractor) -> dict[str, ValueType]:
    source = records.settings
    return {
        name: ValueType(type)
        if type
        else ValueType.of(source.types.get(name, Reading()), records.columns[name], source.decimal)
        for name, type in extractor.reads.items()
    }


@dataclass(frozen=True)
class _ExtractorTask:
    reader: Reader
    extractor: Extractor
    targets: dict[str, ValueType]
    folder: str

    def __call__(self, splits: list[Split]) -> tuple[Read, list[_StoredRows]]:
        tally, stored = self.reader.new_tally(), []
        for table in self._batches(splits, tally):
            records = Records(table.drop_columns(ROW), values(table[ROW]), tally, self.folder)
            for role, rows, owners in self.extractor(records):
                if len(rows):
                    block = Block.store(
                        self.reader.scratch, rows.append_column(ROW, pa.array(records.places[owners])), role
                    )
                    type = rows["type"][0].as_py() if "type" in rows.column_names else None
                    stored.append(_StoredRows(block, rows.schema, type))
        return tally.finish(), stored

    def _batches(self, splits: list[Split], tally: Tally) -> Iterator[pa.Table]:
        """The records with their ROW, in batches of about the size that the extractor likes."""
        held: list[pa.Table] = []
        for split in splits:
            for rows in self.reader.shaped(split, tally):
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
