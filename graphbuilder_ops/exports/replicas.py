"""For formats that are laid out by partition: each vertex's line, sent to every partition that holds it."""

from collections.abc import Callable, Generator, Iterator
from functools import partial
from typing import TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphbuilder_engine.base import Piece
from graphbuilder_engine.buckets import scatter
from graphbuilder_ops.exports.base import Export
from graphbuilder_ops.store.tables import PLACEMENT
from graphbuilder_ops.tables.arrays import values, whole
from graphbuilder_ops.tables.blocks import Block
from graphbuilder_ops.tables.joins import shuffle_to_all
from graphbuilder_ops.tables.scans import stored_block

Written = TypeVar("Written")
Render = Callable[[str, pa.Table, pa.Table], pa.Array]
"""From a type, its vertices and their placement to their lines."""
BATCH_ROWS = 1 << 17


def for_each_partition(
    export: Export, render: Render, write: Callable[[int, Iterator[pa.Array]], Written]
) -> list[Written]:
    placement = [stored_block(export.graph.folder, file, PLACEMENT) for file in export.manifest.placement_files()]

    def reduce(part: int, pieces: Iterator[Piece]) -> Written:
        return write(part, (whole(piece.table["line"]) for piece in pieces))

    items = list(zip(export.vertices, placement, strict=True))
    return shuffle_to_all(
        export.runner, items, partial(_send_lines, render), reduce, export.manifest.partition.parts
    ).reduced


def _send_lines(render: Render, blocks: tuple[Block, Block]) -> Generator[Piece, None, None]:
    vertices, placement = (block.read() for block in blocks)
    for start in range(0, len(vertices), BATCH_ROWS):
        places = placement.slice(start, BATCH_ROWS)
        lines, mirrors = render(blocks[0].type, vertices.slice(start, BATCH_ROWS), places), whole(places["mirrors"])
        copies = np.append(np.arange(len(places)), values(pc.list_parent_indices(mirrors)))
        parts, order = np.append(values(places["owner"]), values(mirrors.flatten())), np.argsort(copies, kind="stable")
        for part, chosen, _ in scatter(pa.table({"row": copies[order]}), parts[order]):
            yield Piece(part, pa.table({"line": lines.take(whole(chosen["row"]))}))
