"""Running a source's extractor over its records. The rows that it gives are stored, and become sources themselves."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from graphbuilder_engine.storage import Location
from graphbuilder_ops.spec.sources import Reading, Source
from graphbuilder_ops.stages.arrays import values
from graphbuilder_ops.stages.draft import PLACE_BITS, ROW, Block, Context, Output
from graphbuilder_ops.stages.extract.extractors.base import REDIRECTS, Extractor, Records
from graphbuilder_ops.stages.extract.extractors.choose import choose_extractor
from graphbuilder_ops.stages.extract.extractors.spooling import spool
from graphbuilder_ops.stages.extract.readers.base import Batch, Input, Part
from graphbuilder_ops.stages.extract.readers.sample import sampled
from graphbuilder_ops.stages.extract.reading import Extracted, Reader, SourceReading
from graphbuilder_ops.stages.extract.rows import Refusals, Rows
from graphbuilder_ops.stages.extract.shaping import shape
from graphbuilder_ops.stages.extract.shares import Share, cut, deal, number_inputs
from graphbuilder_ops.stages.extract.sources import OpenSource, role_source, wider
from graphbuilder_ops.stages.extract.values import Target, plain_type

_TASKS_PER_SLOT = 6  # so that the slots finish at about the same time
_MOST_SAMPLED = 1000
_ENCODED_ROW_BYTES = 32


class _Stored(NamedTuple):
    block: Block
    """Its type is its role."""
    schema: pa.Schema
    type: str | None
    """The vertex or edge type, where the extractor gives it."""


class ExtractedInput(Input):
    """The rows of one role. Their places are those of the records."""

    encoded = True

    def __init__(self, name: str, names: list[str], schema: pa.Schema, stored: list[_Stored]) -> None:
        self.name, self._names, self._blocks = name, names, [it.block for it in stored]
        types = dict(zip(schema.names, schema.types, strict=True))
        self.columns_by_type: dict[str | None, set[str]] = defaultdict(set)
        for type, own in {(it.type, it.schema): None for it in stored}:
            self.columns_by_type[type].update(own.names)
            for column in (column for column in own if column.name not in (*schema.names, ROW)):
                types[column.name] = wider(types.get(column.name, pa.null()), plain_type(column.type))
        self.schema = pa.schema(types)
        # The size of encoded rows depends on how they were batched, which must not change the number of shards.
        self._sizes = [
            it.block.rows * _ENCODED_ROW_BYTES if any(map(pa.types.is_dictionary, it.schema.types)) else it.block.bytes
            for it in stored
        ]
        self.bytes = sum(self._sizes)

    @property
    def names(self) -> list[str]:
        return self._names

    def parts(self, part_bytes: int, probed: list[Any]) -> list[Part]:
        return [Part(size, block) for size, block in zip(self._sizes, self._blocks, strict=True)]

    def read(self, part: Part, columns: list[str]) -> Iterator[Batch]:
        table = part.where.read()
        found = {name: table[name] if name in table.column_names else pa.nulls(len(table)) for name in columns}
        yield Batch(pa.table(found), values(table[ROW]))


@dataclass
class Ran:
    sources: dict[str, OpenSource] = field(default_factory=dict)
    """One for each role."""
    results: list[Extracted] = field(default_factory=list)
    """The accounts of reading the records."""
    cut_short: bool = False


def run_extractor(context: Context, records: OpenSource, sample: int | None) -> Ran:
    extractor = choose_extractor(context.spec, records)
    records.require_columns()
    heads = sampled(records.inputs, min(sample, _MOST_SAMPLED)) if sample else []
    inputs = [(records.name, input) for input in heads or records.inputs]
    part_bytes = _part_bytes(context, extractor, sum(input.bytes for _, input in inputs))
    shares, spooled = cut(context, inputs, part_bytes), list[Block]()
    if not heads:
        shares, spooled = spool(context, shares, list(records.needed()), part_bytes)
    reader = Reader(
        context.scratch, {records.name: SourceReading.of(records, [])}, context.spec.gates.max_rejected, 0, 0
    )
    names, _ = number_inputs([input for _, input in inputs])
    task = _Task(reader, extractor, _targets(records, extractor), names)
    in_python = extractor.holds_gil or any(input.holds_gil for input in records.inputs)
    engine = context.engine
    done = (engine.map_python if in_python and not heads else engine.map)(deal(shares, part_bytes), task)
    for uri in {uri for block in spooled for uri in block.columns.values()}:  # they are as big as the input
        Location(uri).delete()
    ran = Ran(results=[result for result, _ in done], cut_short=any(head.cut_short for head in heads))
    context.collect(result.outcome for result in ran.results)
    for role, schema in extractor.schemas.items():
        stored = [it for _, own in done for it in own if it.block.type == role]
        input = ExtractedInput(f"What {records.settings.extract} gives for {role}", names, schema, stored)
        columns = dict(zip(input.schema.names, input.schema.types, strict=True))
        name = role_source(records.name, role)
        ran.sources[name] = OpenSource(name, Source(), [input], columns, [], dict(columns))
        if role == REDIRECTS:  # no mapping of the spec's reads them
            ran.sources[name].mapped = dict.fromkeys(columns, True)
    return ran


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
    inputs: list[str]

    def __call__(self, shares: list[Share]) -> tuple[Extracted, list[_Stored]]:
        output, stored = Output(self.reader.scratch), []
        refusals, result = Refusals(output, self.reader.max_rejected), Extracted(output.outcome, set())
        for table in self._batches(shares, refusals, result):
            records = Records(table.drop_columns(ROW), values(table[ROW]), self.inputs, output.outcome.dropped)
            for role, rows, owners in self.extractor(records):
                if len(rows):
                    block = output.scratch.put(rows.append_column(ROW, pa.array(records.places[owners])), role)
                    type = rows["type"][0].as_py() if "type" in rows.column_names else None
                    stored.append(_Stored(block, rows.schema, type))
        output.finish()
        return replace(result, unreadable=refusals.unreadable, first_unreadable=refusals.first), stored

    def _batches(self, shares: list[Share], refusals: Refusals, result: Extracted) -> Iterator[pa.Table]:
        """The records with their ROW, in batches of about the size that the extractor likes."""
        held: list[pa.Table] = []
        for share in shares:
            source = self.reader.sources[share.source]
            for rows in self.reader.rows(share, refusals, result):
                held.append(self._typed(shape(rows, source.steps, source.mapped), share.number))
                if sum(table.nbytes for table in held) >= self.extractor.batch_bytes:
                    yield pa.concat_tables(held)
                    held.clear()
        if any(held):
            yield pa.concat_tables(held)

    def _typed(self, rows: Rows, input_number: int) -> pa.Table:
        alive = np.ones(len(rows), bool)
        columns = {name: rows.checked(name, target, alive) for name, target in self.targets.items()}
        table = pa.table(columns | {ROW: rows.places + (input_number << PLACE_BITS)})
        return table if alive.all() else table.filter(alive)
