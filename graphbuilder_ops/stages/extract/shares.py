"""Dividing inputs among tasks."""

import math
from collections import defaultdict
from operator import call
from typing import NamedTuple

from graphbuilder_ops.stages.draft import Context
from graphbuilder_ops.stages.extract.readers.base import Input, Part

# Tasks stream their input, and a longer one sends fewer keys twice, so they are much longer than other stages' tasks.
_LONGER = 32
_SHORTER = 16


class Share(NamedTuple):
    source: str
    input: Input
    part: Part


def divide(context: Context, inputs: list[tuple[str, Input]]) -> list[list[Share]]:
    """Tasks of about equal size, each a run of parts in input order."""
    total, task_bytes = sum(input.bytes for _, input in inputs), context.scratch.task_bytes
    slots = context.engine.slots
    count = min(math.ceil(total / (slots * _LONGER * task_bytes)) * slots, max(1, total * _SHORTER // task_bytes))
    part_bytes = max(1, math.ceil(total / max(count, 1)))
    return deal(cut(context, inputs, part_bytes), part_bytes)


def number_inputs(inputs: list[Input]) -> list[str]:
    """Give each input its number, and return the names of all their files."""
    names: list[str] = []
    for input in inputs:
        input.number = len(names)
        names += input.names
    return names


def cut(context: Context, inputs: list[tuple[str, Input]], part_bytes: int) -> list[Share]:
    probes = [input.probes(part_bytes) for _, input in inputs]
    probed = iter(context.engine.map([probe for own in probes for probe in own], call))
    return [
        Share(source, input, part)
        for (source, input), own in zip(inputs, probes, strict=True)
        if input.schema.names or input.sparse
        for part in input.parts(part_bytes, [next(probed) for _ in own])
    ]


def deal(shares: list[Share], part_bytes: int) -> list[list[Share]]:
    tasks, done = defaultdict(list), 0
    for share in shares:
        tasks[(done + share.part.bytes // 2) // part_bytes].append(share)
        done += share.part.bytes
    return list(tasks.values())
