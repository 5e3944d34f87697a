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
    number: int
    input: Input
    part: Part


def divide(context: Context, inputs: list[tuple[str, Input]]) -> list[list[Share]]:
    """Tasks of about equal size, each a run of parts in input order."""
    total, task_bytes = sum(input.bytes for _, input in inputs), context.scratch.task_bytes
    slots = context.engine.slots
    count = min(math.ceil(total / (slots * _LONGER * task_bytes)) * slots, max(1, total * _SHORTER // task_bytes))
    part_bytes = max(1, math.ceil(total / max(count, 1)))
    return deal(cut(context, inputs, part_bytes), part_bytes)


def number_inputs(inputs: list[Input]) -> tuple[list[str], list[int]]:
    """The names of all their files, and the number of each input's first. Inputs may share one list of names."""
    lists, names, firsts = [input.names for input in inputs], list[str](), dict[int, int]()
    for own in lists:
        if id(own) not in firsts:
            firsts[id(own)] = len(names)
            names += own
    return names, [firsts[id(own)] for own in lists]


def cut(context: Context, inputs: list[tuple[str, Input]], part_bytes: int) -> list[Share]:
    _, numbers = number_inputs([input for _, input in inputs])
    probes = [input.probes(part_bytes) for _, input in inputs]
    probed = iter(context.engine.map([probe for own in probes for probe in own], call))
    return [
        Share(source, number, input, part)
        for number, (source, input), own in zip(numbers, inputs, probes, strict=True)
        if input.schema.names or input.sparse
        for part in input.parts(part_bytes, [next(probed) for _ in own])
    ]


def deal(shares: list[Share], part_bytes: int) -> list[list[Share]]:
    tasks, done = defaultdict(list), 0
    for share in shares:
        tasks[(done + share.part.bytes // 2) // part_bytes].append(share)
        done += share.part.bytes
    return list(tasks.values())
