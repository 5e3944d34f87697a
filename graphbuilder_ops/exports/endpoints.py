"""Giving edges the uids and keys of their endpoints."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from graphbuilder_engine.cache import Cached
from graphbuilder_ops.store.graph import Graph
from graphbuilder_ops.store.tables import VERTEX
from graphbuilder_ops.tables.arrays import whole, with_column
from graphbuilder_ops.tables.blocks import Block
from graphbuilder_ops.tables.hashing import Index
from graphbuilder_ops.tables.joins import Lookup, Match, join
from graphbuilder_ops.tables.runner import Output, Runner
from graphbuilder_ops.tables.scans import stored_vertices

_LIKELY_BYTES = {"uid": 8, "key": 48}
_SHARED_TASKS = 8  # one process holds columns of up to this many tasks' bytes, once for all its threads


def end_column(end: str, column: str) -> str:
    """It is named like no property."""
    return f"\x1f{end} {column}"


@dataclass
class VertexColumns:
    """A snapshot's uids and keys, by id."""

    graph: Graph
    runner: Runner
    _held: dict[str, pa.Array] = field(default_factory=dict)

    def shared(self, columns: Sequence[str]) -> dict[str, pa.Array] | None:
        """The whole columns, if all tasks run in this process and there is room."""
        runner = self.runner
        if not runner.engine.shares_memory or self._bytes(columns) > _SHARED_TASKS * runner.scratch.task_bytes:
            return None
        if missing := [name for name in columns if name not in self._held]:
            self._held |= _joined(runner.map(stored_vertices(self.graph), lambda block: block.read(missing)), missing)
        return {name: self._held[name] for name in columns}

    def added_to(self, edges: list[Block], columns: Sequence[str]) -> list[Block]:
        """A worker reads all the vertices only if they are less than its share of the edges."""
        missing = [name for name in columns if any(end_column("src", name) not in block.columns for block in edges)]
        if not missing:
            return edges
        held, vertices = self.shared(missing), stored_vertices(self.graph)
        if held or self._bytes(missing) <= self.runner.scratch.task_bytes // 2:
            find = held.copy if held else Cached(partial(_read_all, vertices, missing), self._bytes(missing)).get
            return [_WithEnds(**dict(block), find=find) for block in edges]
        ends = np.cumsum([block.rows for block in vertices], dtype=np.int64)
        lookup = _ByIdRange(
            shards={shard: [partial(block.read, ["id", *missing])] for shard, block in enumerate(vertices)},
            shard_of=lambda ids: np.searchsorted(ends, ids.view(np.int64), "right"),
            bytes=sys.maxsize,  # so that it is met shard by shard
        )
        return join(self.runner, edges, lookup, ["src", "dst"], partial(_add_endpoint, missing))

    def _bytes(self, columns: Sequence[str]) -> int:
        return self.graph.manifest.statistics.vertices * sum(_LIKELY_BYTES[name] for name in columns)


def _read_all(vertices: list[Block], columns: list[str]) -> dict[str, pa.Array]:
    return _joined([block.read(columns) for block in vertices], columns)


def _joined(parts: list[pa.Table], columns: list[str]) -> dict[str, pa.Array]:
    wide = pa.schema((name, pa.large_string() if name == "key" else pa.int64()) for name in columns)
    table = pa.concat_tables([part.cast(wide) for part in parts] or [wide.empty_table()])
    return {name: whole(table[name]) for name in columns}


class _WithEnds(Block):
    """It looks up its endpoints when it is read, so the edges are not written once more."""

    find: Any

    def read(
        self, columns: list[str] | None = None, restore_repeats: bool = True, rows: np.ndarray | None = None
    ) -> pa.Table:
        edges, vertices = super().read(None, restore_repeats, rows), self.find()
        for end in ("src", "dst"):
            for name, column in vertices.items():
                if end_column(end, name) not in self.columns:
                    found = column.take(whole(edges[end])).cast(VERTEX.field(name).type)
                    edges = edges.append_column(end_column(end, name), found)
        return edges.select(columns) if columns else edges


class _IdRange(Index):
    def __init__(self, first: int) -> None:
        self._first = first

    def find(self, wanted: np.ndarray) -> np.ndarray:
        return wanted.view(np.int64) - self._first


class _ByIdRange(Lookup):
    """A shard is a range of ids, so finding one takes no hash table."""

    def load(self, shards: Sequence[int]) -> tuple[Index, pa.Table]:
        table = pa.concat_tables(read() for shard in shards for read in self.shards[shard]).combine_chunks()
        return _IdRange(table["id"][0].as_py()), table


def _add_endpoint(columns: list[str], edges: pa.Table, _type: str, match: Match, _output: Output) -> pa.Table:
    for column in columns:
        edges = with_column(edges, end_column(match.column, column), match.take(column))
    return edges
