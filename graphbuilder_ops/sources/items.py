"""Finding the fields of the JSON objects in an exploded list."""

from collections import defaultdict
from collections.abc import Iterable
from functools import partial

import pyarrow as pa

from graphbuilder_engine.version import digest
from graphbuilder_ops.sources.explode import Explode, ItemFields, survey_items
from graphbuilder_ops.sources.opening import Fields
from graphbuilder_ops.sources.reading import Reader, SourceReading
from graphbuilder_ops.sources.splits import Split, divide, number_inputs
from graphbuilder_ops.sources.steps import Step, needed_by, steps_for
from graphbuilder_ops.sources.tables.base import Input
from graphbuilder_ops.sources.tables.sample import sampled
from graphbuilder_ops.tables.runner import Context

_SAMPLED_FILES, _SAMPLED_ROWS = 8, 40_000


def item_fields(context: Context, inputs: list[Input], fields: Fields | None, steps: list[Step]) -> ItemFields:
    """From the first rows of the last files. With `fields`, from every row, in one pass over each file for good."""
    assert isinstance(steps[-1], Explode)
    column, inputs = steps[-1].column, [input for input in inputs if input.schema.names]
    steps = steps_for(steps, [column])
    reading = SourceReading(list(needed_by(steps, {column: True})), steps, [column], None)
    survey = partial(_survey, Reader(context.scratch, {"": reading}, 0.5, number_inputs(inputs)), column)
    if not fields:
        heads = sampled(inputs[-_SAMPLED_FILES:], _SAMPLED_ROWS) if inputs else []
        splits = [[Split("", head, part) for part in head.parts(0, [])] for head in heads]
        return _merged(own for found in context.map(splits, survey) for _, own in found)
    names = {input.number: digest([repr(steps), input.file.model_dump_json()]) for input in inputs if input.file}
    new = [("", input) for input in inputs if names.get(input.number) not in fields.earlier]
    read = [pair for found in context.map(divide(context, new), survey) for pair in found]
    for number, name in names.items():
        fields.found[name] = _merged([fields.earlier.get(name, {}), *(own for at, own in read if at == number)])
    return _merged([*(fields.found[name] for name in names.values()), *(own for _, own in read)])


def _survey(reader: Reader, column: str, splits: list[Split]) -> list[tuple[int, ItemFields]]:
    """Rows that cannot be read are reported when they are read in earnest."""
    tally, found = reader.new_tally(), []
    for split in splits:
        batches = (rows.column(column) for rows in reader.shaped(split, tally))
        texts = (items for items in batches if items.type == pa.string())
        found.append((split.input.number, _merged(survey_items(column, items) for items in texts)))
    return found


def _merged(parts: Iterable[ItemFields]) -> ItemFields:
    merged: ItemFields = defaultdict(set)
    for part in parts:
        for name, kinds in part.items():
            merged[name] |= kinds
    return dict(merged)
