"""Dividing inputs among tasks."""

import math
from collections import defaultdict
from operator import call
from typing import NamedTuple

from graphbuilder_ops.sources.tables.base import Input, InputPart
from graphbuilder_ops.tables.runner import Context

# Tasks stream their input, and a longer one sends fewer keys twice, so they are much longer than other stages' tasks.
# On a cluster, where a task may be lost, there is a limit.
_LONGER = 32
_SHORTER = 16


class Split(NamedTuple):
    source: str
    input: Input
    part: InputPart


def divide(context: Context, inputs: list[tuple[str, Input]]) -> list[list[Split]]:
    """Tasks of about equal size, each a run of parts in input order."""
    total, task_bytes = sum(input.bytes for _, input in inputs), context.scratch.task_bytes
    slots = context.engine.slots
    waves = 1 if context.engine.shares_memory else math.ceil(total / (slots * _LONGER * task_bytes))
    count = min(waves * slots, max(1, total * _SHORTER // task_bytes))
    part_bytes = max(1, math.ceil(total / max(count, 1)))
    return group_splits(cut(context, inputs, part_bytes), part_bytes)


def number_inputs(inputs: list[Input]) -> list[str]:
    """Give each input its number, and return the names of all their files."""
    names: list[str] = []
    for input in inputs:
        input.number = len(names)
        names += input.names
    return names


def cut(context: Context, inputs: list[tuple[str, Input]], part_bytes: int) -> list[Split]:
    probes = [input.probes(part_bytes) for _, input in inputs]
    probed = iter(context.map([probe for own in probes for probe in own], call))
    return [
        Split(source, input, part)
        for (source, input), own in zip(inputs, probes, strict=True)
        if input.schema.names or input.sparse
        for part in input.parts(part_bytes, [next(probed) for _ in own])
    ]


def group_splits(splits: list[Split], part_bytes: int) -> list[list[Split]]:
    tasks, done = defaultdict(list), 0
    for split in splits:
        tasks[(done + split.part.bytes // 2) // part_bytes].append(split)
        done += split.part.bytes
    return list(tasks.values())
