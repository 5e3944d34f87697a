"""Following vertices from one snapshot to another by their uids, and the ledger that records every uid."""

from collections.abc import Callable, Generator, Iterator, Sequence
from functools import partial

import numpy as np
import pyarrow as pa

from graphbuilder_engine.base import Piece
from graphbuilder_engine.buckets import gather, scatter
from graphbuilder_engine.scratch import Scratch
from graphbuilder_engine.storage import Location
from graphbuilder_ops.store import tables
from graphbuilder_ops.store.graph import Graph
from graphbuilder_ops.store.manifest import DataFile
from graphbuilder_ops.store.results import KEYS, Result
from graphbuilder_ops.tables.arrays import conform, values, with_column
from graphbuilder_ops.tables.blocks import Block
from graphbuilder_ops.tables.hashing import Index
from graphbuilder_ops.tables.runner import Outcome, Output, Runner
from graphbuilder_ops.tables.scans import stored_block, stored_vertices

Reader = Callable[[], pa.Table]
_TODAY = "\0"  # the tag of today's vertices; other rows are tagged with their type


def ledger_blocks(graph: Graph) -> list[Block]:
    """The key and uid of every vertex that the graph has had. Read them with `typed_rows`."""
    retired = [stored_block(graph.folder, file, tables.RETIRED) for file in graph.manifest.retired]
    return [block.only(["key", "uid"]) for block in stored_vertices(graph)] + retired


def typed_rows(block: Block) -> tuple[str, pa.Table]:
    """A file of retired keys holds one type, which only its rows name."""
    rows = block.read()
    if block.type or list(block.columns) != tables.RETIRED.names:
        return block.type, rows
    return rows["type"][0].as_py(), rows.drop_columns("type")


def write_retired(snapshot: Location, block: Block) -> DataFile:
    rows = with_column(block.read(), "type", pa.repeat(block.type, block.rows))
    return tables.write_data_file(snapshot, "retired", conform(rows, tables.RETIRED))


def ids_and_uids(graph: Graph) -> list[Reader]:
    return [partial(block.read, KEYS.names) for block in stored_vertices(graph)]


def result_blocks(runner: Runner, graph: Graph, result: Result, columns: list[str]) -> list[Block]:
    """`id`, `uid` and these columns of a result, for those of the snapshot's vertices that it knows."""
    schema = pa.schema([*KEYS, *((name, pa.null()) for name in columns)])
    rows = [stored_block(result.folder, file, schema) for file in result.manifest.files]
    return rows if result.snapshot == graph.id else match_by_uid(runner, ids_and_uids(graph), rows, "id")


def match_by_uid(
    runner: Runner, today: Sequence[Reader], earlier: Sequence[Block], id_column: str | None
) -> list[Block]:
    """The `earlier` rows whose uid is among today's, with today's id in `id_column`. With None, the other rows."""
    buckets = runner.scratch.task_count(sum(block.bytes for block in earlier))
    emit, reduce = partial(_by_uid, buckets), partial(_match, runner.scratch, id_column)
    return runner.collect(runner.shuffle([*today, *earlier], emit, reduce, buckets).reduced)


def _by_uid(buckets: int, item: Reader | Block) -> Generator[Piece, None, None]:
    tag, rows = typed_rows(item) if isinstance(item, Block) else (_TODAY, item())
    yield from scatter(rows, values(rows["uid"]) % buckets, tag)


def _match(scratch: Scratch, id_column: str | None, _bucket: int, pieces: Iterator[Piece]) -> Outcome:
    output, sides = Output(scratch), gather(pieces)
    today = sides.pop(_TODAY, KEYS.empty_table())
    index = Index(values(today["uid"]).view(np.uint64))
    for type, rows in sides.items():
        found = index.find(values(rows["uid"]).view(np.uint64))
        if id_column:
            output.add(type, with_column(rows.filter(found >= 0), id_column, today["id"].take(found[found >= 0])))
        else:
            output.add(type, rows.filter(found < 0))
    return output.finish()


def retire(runner: Runner, old: Graph, ledger: Graph, folder: Location) -> list[DataFile]:
    """Write the keys of the ledger that the old snapshot lacks."""
    return runner.map(
        match_by_uid(runner, ids_and_uids(old), ledger_blocks(ledger), None), partial(write_retired, folder)
    )
