"""Long texts that many rows share cross a shuffle as numbers. Their list goes to every task."""

from collections import defaultdict
from dataclasses import dataclass, field
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from graphbuilder_engine.scratch import Scratch
from graphbuilder_ops.tables.arrays import whole, with_column
from graphbuilder_ops.tables.blocks import Block
from graphbuilder_ops.tables.repeats import LONG_BYTES
from graphbuilder_ops.tables.runner import Outcome, Output, Runner

_MOST_BYTES = 8 << 20
_BLOCKS_IN_A_TASK = 64
Texts = dict[str, pa.Array]
"""The distinct values of each column that has few."""


@dataclass(frozen=True)
class SharedTexts:
    by_type: dict[str, Texts] = field(default_factory=dict)

    def restore(self, type: str, table: pa.Table) -> pa.Table:
        for name, texts in self.by_type.get(type, {}).items():
            if name in table.column_names:
                table = with_column(table, name, texts.take(table[name]))
        return table


def number_texts(runner: Runner, blocks: list[Block]) -> tuple[list[Block], SharedTexts]:
    """The blocks with numbers in place of such texts. Only types with long rows are looked at."""
    by_type, shared, numbered = defaultdict(list), SharedTexts(), list[Block]()
    for block in blocks:
        by_type[block.type].append(block)
    for type, own in by_type.items():
        if len(own) > 1 and sum(block.bytes - LONG_BYTES * block.rows for block in own) > 0:
            runs = [own[start : start + _BLOCKS_IN_A_TASK] for start in range(0, len(own), _BLOCKS_IN_A_TASK)]
            first, *others = runner.map(runs, _few_texts)
            for found in others:
                first = _joined(first, found)
            if any(texts.nbytes >= LONG_BYTES * len(texts) > 0 for texts in first.values()):
                shared.by_type[type] = first
                own = runner.collect(runner.map(runs, partial(_numbered, runner.scratch, first)))
        numbered += own
    return (numbered if shared.by_type else blocks), shared


def _few_texts(blocks: list[Block]) -> Texts:
    found: Texts | None = None
    for block in blocks:
        table, own = block.read(restore_repeats=False), Texts()
        for name in table.column_names if found is None else found.keys() & table.column_names:
            if pa.types.is_dictionary(table[name].type):
                own[name] = whole(table[name]).dictionary
            elif table[name].type in (pa.string(), pa.binary()):
                own[name] = table[name].unique().drop_null()
        if not (found := _joined(own if found is None else found, own)):
            break
    return found or {}


def _joined(one: Texts, other: Texts) -> Texts:
    both = {name: pa.concat_arrays([one[name], other[name]]).unique() for name in one if name in other}
    return {name: texts for name, texts in both.items() if texts.nbytes <= _MOST_BYTES}


def _numbered(scratch: Scratch, texts: Texts, blocks: list[Block]) -> Outcome:
    output = Output(scratch)
    for block in blocks:
        table = block.read(restore_repeats=False)
        for name, own in texts.items():
            column = whole(table[name])
            if pa.types.is_dictionary(column.type):
                numbers = pc.index_in(column.dictionary, own).take(column.indices)
            else:
                numbers = pc.index_in(column, own)
            table = with_column(table, name, numbers)
        others = [name for name in table.column_names if pa.types.is_dictionary(table[name].type)]
        for name in others:
            table = with_column(table, name, block.read([name])[name])
        output.add(block.type, table)
    return output.finish()
