"""What differs between two snapshots of a graph. Vertices are matched by uid, and edges by EDGE_ID.

Most edges stay the same, so they travel in few bytes, only to find the pairs of vertices between which something
changed. Just those pairs' edges get their identities.
"""

import os
from abc import abstractmethod
from collections import Counter
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Annotated, Any

import numpy as np
import pyarrow as pa
from pydantic import BeforeValidator

from graphbuilder_engine.base import Piece
from graphbuilder_engine.buckets import gather, range_of, scatter
from graphbuilder_engine.scratch import Scratch
from graphbuilder_ops.exports.base import Export, Format
from graphbuilder_ops.exports.blocks import DST_UID, EDGE_ID, SRC_UID, lean_edges
from graphbuilder_ops.exports.digests import digests, row_digests
from graphbuilder_ops.exports.unchanged import new_ids, without_shared
from graphbuilder_ops.spec.base import Text
from graphbuilder_ops.store.erasures import Unseen
from graphbuilder_ops.store.holdings import Held
from graphbuilder_ops.tables.arrays import values, whole, with_column
from graphbuilder_ops.tables.blocks import Block
from graphbuilder_ops.tables.hashing import group_pairs, hash_keys, hash_pairs
from graphbuilder_ops.tables.runner import Output, Runner

PREVIOUS = "previous"
_PAIR = "\x1fpair"
_OLD, _NEW = "-", "+"  # a piece's tag is its side and then its type
_SHOWN = {SRC_UID: "src", DST_UID: "dst"}
_Sided = tuple[str, Block]
_Identity = Callable[[pa.Table], tuple[np.ndarray, np.ndarray]]


@dataclass
class Difference:
    """Of the vertices or of the edges. `removed` and `outdated` rows have the old snapshot's ids and columns."""

    added: list[Block] = field(default_factory=list)
    removed: list[Block] = field(default_factory=list)
    changed: list[Block] = field(default_factory=list)
    outdated: list[Block] = field(default_factory=list)
    """The changed rows as they were, row for row."""
    columns: Counter[tuple[str, str]] = field(default_factory=Counter)
    """For each (type, column), in how many of the changed rows it differs."""


@dataclass
class Delta:
    old: Export
    new: Export
    unseen: Unseen = field(default_factory=lambda: Unseen.of([]))
    """What `erase` took from `old` after the database got it. Its removed vertices must go first, with their edges."""
    needs_edge_ids: bool = True
    """If not, `edges` is quicker, and equal edges may have other numbers in EDGE_ID than they have in the snapshot."""

    @classmethod
    def since(cls, held: Held, new: Export) -> "Delta":
        return cls(new.of(held.graph, held.results), new, held.unseen)

    @cached_property
    def vertices(self) -> Difference:
        same_results = [result.uri for result in self.old.results.values()] == [
            result.uri for result in self.new.results.values()
        ]
        if self.old.graph.folder == self.new.graph.folder and same_results and not self.unseen.changed:
            return Difference()
        ids = None if self.unseen.changed else self._new_ids
        old, new = without_shared(self.new.runner, self.old.vertices, self.new.vertices, ids, ("id", "id"))
        return _compare(self.new.runner, old, new, _uid, {"id", "uid"}, self.unseen.changed)

    @cached_property
    def edges(self) -> Difference:
        """Only an edge with a key can change: any other is identified by its values."""
        sides = zip((self.old, self.new), self.touched if self.needs_edge_ids else self.unmatched, strict=True)
        old, new = (side.only([], edges).edges(identified=True) for side, edges in sides)
        return _compare(self.new.runner, old, new, _edge_id, {"src", "dst", EDGE_ID})

    @cached_property
    def touched(self) -> tuple[list[Block], list[Block]]:
        """The old and the new edges of each type and pair of vertices whose edges are not the same in both."""
        return self._of_touched_pairs(None)

    @cached_property
    def unmatched(self) -> tuple[list[Block], list[Block]]:
        """As `touched`, but quicker, and perhaps without some edges that both snapshots have."""
        return self.touched if self._new_ids is None else self._of_touched_pairs(self._new_ids)

    def _of_touched_pairs(self, ids: np.ndarray | None) -> tuple[list[Block], list[Block]]:
        if self.old.graph.folder == self.new.graph.folder:
            return [], []
        old, new = lean_edges(self.old.graph), lean_edges(self.new.graph)
        old, new = without_shared(self.new.runner, old, new, ids, ("src", "dst"))
        items = _sided(self.old.only([], old).edges("uid"), self.new.only([], new).edges("uid"))
        runner, buckets = self.new.runner, _buckets(self.new.runner, items)
        found = runner.shuffle(items, partial(_by_pair, buckets), partial(_touched, runner.scratch), buckets).reduced
        return [block for old, _ in found for block in old], [block for _, new in found for block in new]

    @cached_property
    def _new_ids(self) -> np.ndarray | None:
        return new_ids(self.old, self.new)


def _as_id_or_folder(given: Any) -> Any:
    return (
        int(given)
        if isinstance(given, str) and given.isdecimal()
        else os.fspath(given)
        if isinstance(given, os.PathLike)
        else given
    )


class DeltaFormat(Format):
    since: Annotated[int | Text | None, BeforeValidator(_as_id_or_folder)] = None
    """Write only what changed since this snapshot, or since the export in this folder. In a spec, `previous`."""

    @abstractmethod
    def write_delta(self, delta: Delta) -> str:
        """As `write`."""


def _sided(old: list[Block], new: list[Block]) -> list[_Sided]:
    return [*((_OLD, block) for block in old), *((_NEW, block) for block in new)]


def _buckets(runner: Runner, items: list[_Sided]) -> int:
    return runner.scratch.task_count(sum(block.bytes for _, block in items))


def _sides(pieces: Iterator[Piece]) -> Iterator[tuple[str, pa.Table, pa.Table]]:
    """Each type's old and new rows."""
    tables = gather(pieces)
    for type in sorted({tag[1:] for tag in tables}):
        none = tables.get(_OLD + type, tables.get(_NEW + type, pa.table({}))).slice(0, 0)
        yield type, tables.pop(_OLD + type, none), tables.pop(_NEW + type, none)


def _by_pair(buckets: int, item: _Sided) -> Generator[Piece, None, None]:
    side, block = item
    edges = block.read()
    pairs = hash_pairs(*(values(edges[end]).view(np.uint64) for end in (SRC_UID, DST_UID)))
    edges = with_column(edges.drop_columns([SRC_UID, DST_UID]), _PAIR, pairs)
    for end in ("src", "dst"):
        edges = with_column(edges, end, values(edges[end]).astype(np.int32))
    yield from scatter(edges, range_of(pairs, buckets), side + block.type)


def _touched(scratch: Scratch, _bucket: int, pieces: Iterator[Piece]) -> list[list[Block]]:
    """A pair's edges are the same in both snapshots if their digests have the same sum."""
    outputs = Output(scratch), Output(scratch)
    for type, *sides in _sides(pieces):
        pairs = np.concatenate([values(edges[_PAIR]) for edges in sides])
        groups, firsts = group_pairs(pairs, pairs)
        own_groups, sums = np.split(groups, [len(sides[0])]), np.zeros((2, len(firsts)), np.uint64)
        for edges, own, total in zip(sides, own_groups, sums, strict=True):
            np.add.at(total, own, row_digests(edges.drop_columns(["src", "dst", _PAIR]), values(edges[_PAIR])))
        differs = sums[0] != sums[1]
        for edges, own, output in zip(sides, own_groups, outputs, strict=True):
            output.add(type, _as_stored(edges.filter(differs[own])))
    return [output.finish().blocks for output in outputs]


def _as_stored(edges: pa.Table) -> pa.Table:
    for end in ("src", "dst"):
        edges = with_column(edges, end, edges[end].cast(pa.int64()))
    if "weight" not in edges.column_names:
        edges = edges.add_column(2, "weight", pa.repeat(1.0, len(edges)))
    return edges.drop_columns(_PAIR)


def _uid(vertices: pa.Table) -> tuple[np.ndarray, np.ndarray]:
    uids = values(vertices["uid"]).view(np.uint64)
    return uids, np.zeros_like(uids)


def _edge_id(edges: pa.Table) -> tuple[np.ndarray, np.ndarray]:
    return hash_keys(whole(edges[EDGE_ID]), 0)


def _compare(
    runner: Runner,
    old: list[Block],
    new: list[Block],
    identity: _Identity,
    ignored: set[str],
    stale: Sequence[int] = (),
) -> Difference:
    """The vertices whose uids are `stale` count as changed in every column."""
    if not (items := _sided(old, new)):
        return Difference()
    buckets, total = _buckets(runner, items), Difference()
    emit, reduce = partial(_by_identity, identity, buckets), partial(_match, runner.scratch, identity, ignored, stale)
    for found in runner.shuffle(items, emit, reduce, buckets).reduced:
        total = Difference(**{name: own + getattr(found, name) for name, own in vars(total).items()})
    return total


def _by_identity(identity: _Identity, buckets: int, item: _Sided) -> Generator[Piece, None, None]:
    side, block = item
    rows = block.read()
    yield from scatter(rows, range_of(hash_pairs(*identity(rows)), buckets), side + block.type)


def _match(
    scratch: Scratch,
    identity: _Identity,
    ignored: set[str],
    stale: Sequence[int],
    _bucket: int,
    pieces: Iterator[Piece],
) -> Difference:
    found = Difference()
    for type, old, new in _sides(pieces):
        # The old rows are distinct and come first, so a new row's group is the number of its old row.
        groups = group_pairs(*map(np.concatenate, zip(identity(old), identity(new), strict=True)))[0][len(old) :]
        new_rows = np.flatnonzero(groups < len(old))
        old_rows, differs = groups[new_rows], np.zeros(len(new_rows), bool)
        is_stale = np.isin(values(new["uid"])[new_rows], stale) if stale else False
        for name in sorted({*old.column_names, *new.column_names} - ignored):
            unequal = (_column_digests(old, name)[old_rows] != _column_digests(new, name)[new_rows]) | is_stale
            found.columns[type, _SHOWN.get(name, name)] = int(np.count_nonzero(unequal))
            differs |= unequal
        is_gone = np.ones(len(old), bool)
        is_gone[old_rows] = False
        for held, rows in (
            (found.added, new.filter(groups >= len(old))),
            (found.removed, old.filter(is_gone)),
            (found.changed, new.take(new_rows[differs])),
            (found.outdated, old.take(old_rows[differs])),
        ):
            if len(rows):
                held.append(Block.store(scratch, rows, type))
    return found


def _column_digests(rows: pa.Table, name: str) -> np.ndarray:
    """A column that one snapshot lacks is null there."""
    return digests(rows[name]) if name in rows.column_names else np.zeros(len(rows), np.uint64)
