"""Strong components: by a search in one task, or by rounds of colouring."""

import dataclasses
import itertools
from collections.abc import Generator, Iterator
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from graphbuilder_engine.base import Piece
from graphbuilder_engine.buckets import scatter as to_buckets
from graphbuilder_engine.buckets import spread
from graphbuilder_engine.cuts import Cuts, spans
from graphbuilder_ops.analytics.components import Components
from graphbuilder_ops.analytics.components.depth_first import strong_components
from graphbuilder_ops.analytics.components.sizes import Sizes, condensed, summarised
from graphbuilder_ops.analytics.job import AnalysisJob
from graphbuilder_ops.analytics.programs.inputs import Input, column_input, stored_input
from graphbuilder_ops.analytics.programs.layout import Layout, can_be_whole, lay_out
from graphbuilder_ops.analytics.programs.program import Program
from graphbuilder_ops.analytics.programs.steps import run
from linalg_ops import Workspace

_CLOSED, _NONE = -(2**63) + 1, 2**63 - 1  # labels that are never sent; a closed vertex takes none either
_PATIENCE = 64  # steps of colouring, after which the graph is so deep that one task will be done sooner


def start(vertex: Any, step: Any) -> bool:
    return _CLOSED < vertex.label < _NONE


def scatter(vertex: Any) -> int:
    return vertex.label


def gather(label: int, weight: float) -> int:
    return label


def apply(vertex: Any, total: int, step: Any) -> bool:
    lower = total < vertex.label
    vertex.label = min(total, vertex.label)
    return lower


_FORWARD = Program(
    state={"label": int},
    combine=min,
    zero=_NONE,
    newest=True,
    start=start,
    scatter=scatter,
    gather=gather,
    apply=apply,
)
_BACKWARD = dataclasses.replace(_FORWARD, direction="backward")


def find(job: AnalysisJob, settings: Components) -> tuple[Input, dict[str, Any]]:
    """One search takes a pass over the edges. Colouring takes many, but a cluster shares each of them out."""
    space, uids, can_search = job.space, column_input(job.graph, "uid"), can_be_whole(job, settings, _FORWARD)
    layout, found = lay_out(job, settings, _FORWARD, edges_on_disk=can_search and space.engine.shares_memory), None
    if not layout.is_whole:
        most_steps = _PATIENCE if can_search else None
        found = _strong_by_colours(job, settings, layout, stored_input(space, layout.cuts, uids), most_steps)
    if not found:
        layout = layout if layout.is_whole else lay_out(job, settings, _FORWARD, edges_on_disk=True)
        found = stored_input(space, layout.cuts, partial(_strong_in_one_task, layout, uids)), {}
    return found[0], found[1] | _sizes(space, found[0], layout.cuts)


def _strong_in_one_task(layout: Layout, uids: Input, start: int, stop: int) -> np.ndarray:
    labels = uids(start, stop)
    for block in layout.blocks:
        assert block.by_source
        offsets, targets, _ = block.by_source.read()
        found = strong_components(offsets, targets)
        least = np.full(len(labels) + 1, _NONE)
        np.minimum.at(least, found, labels)
        labels = least[found]
    return labels


def _strong_by_colours(
    job: AnalysisJob, settings: Components, forward: Layout, uids: Input, most_steps: int | None
) -> tuple[Input, dict[str, Any]] | None:
    """In each round a vertex takes as its colour the least uid that reaches it. Those that reach their colour's vertex
    in turn are a component, and are closed. Rounds alternate in direction, so that sinks go as soon as sources do.

    None if `most_steps` are not enough.
    """
    space, cuts, steps = job.space, forward.cuts, 0
    ways = [(_FORWARD, forward), (_BACKWARD, lay_out(job, settings, _BACKWARD))]
    labels = stored_input(space, cuts, lambda start, stop: np.full(stop - start, _NONE))

    def flood(program: Program, layout: Layout, first: Input, variant: object) -> Input | None:
        nonlocal steps
        left = None if most_steps is None else most_steps - steps
        finished = run(job, settings, program, layout, inputs={"label": first}, steps=left, variant=variant)
        steps += finished.progress.steps
        return finished.field("label") if finished.is_at_rest else None

    for number in itertools.count():
        if not space.fold(spans(cuts), partial(_count_open, labels)):
            break
        there, back = ways[:: -1 if number % 2 else 1]
        colours = flood(*there, partial(_own, labels, uids), (number, "out"))
        reached = colours and flood(*back, partial(_roots, uids, colours), (number, "home"))
        if not (colours and reached):
            return None
        labels = stored_input(space, cuts, partial(_closed, labels, colours, reached))
    return labels, {"rounds": number, "steps": steps}


def _count_open(labels: Input, span: tuple[int, int]) -> int:
    return int((labels(*span) == _NONE).sum())


def _own(labels: Input, uids: Input, *span: int) -> np.ndarray:
    return np.where(labels(*span) == _NONE, uids(*span), _CLOSED)


def _roots(uids: Input, colours: Input, *span: int) -> np.ndarray:
    """Negated, so that the greatest wins: of the colours that a vertex reaches, none is greater than its own."""
    colour = colours(*span)
    return np.select([colour == _CLOSED, colour == uids(*span)], [_CLOSED, -colour], _NONE)


def _closed(labels: Input, colours: Input, reached: Input, *span: int) -> np.ndarray:
    colour = colours(*span)
    return np.where((colour != _CLOSED) & (reached(*span) == -colour), colour, labels(*span))


def _sizes(space: Workspace, labels: Input, cuts: Cuts) -> dict[str, Any]:
    buckets = len(cuts) - 1

    def emit(span: tuple[int, int]) -> Generator[Piece, None, None]:
        label, size = np.unique(labels(*span), return_counts=True)
        yield from to_buckets({"label": label, "size": size}, spread(label, buckets))

    def add_up(_bucket: int, pieces: Iterator[Piece]) -> Sizes:
        table = pa.concat_tables(piece.table for piece in pieces)
        sizes = table.group_by("label", use_threads=False).aggregate([("size", "sum")])["size_sum"].to_numpy()
        return condensed(sizes)

    return summarised(space.shuffle(spans(cuts), emit, add_up, buckets).reduced)
