"""A change feed, brought down to the last change of each key. Those that delete nothing are then the source's rows."""

from collections.abc import Generator, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphbuilder_engine.base import Piece
from graphbuilder_engine.buckets import gather, range_of, scatter
from graphbuilder_engine.errors import GraphBuilderError
from graphbuilder_ops.sources.accounts import REJECTS, CachedRows, Read, Tally, enter, total, with_origins
from graphbuilder_ops.sources.doubts import Doubts
from graphbuilder_ops.sources.expressions import ExpressionStep
from graphbuilder_ops.sources.extractors.spooling import spool
from graphbuilder_ops.sources.keys import KeyPlan, is_number, keys_of
from graphbuilder_ops.sources.opening import OpenSource, wider
from graphbuilder_ops.sources.reading import Reader, SourceReading
from graphbuilder_ops.sources.rows import Rows
from graphbuilder_ops.sources.splits import Split, cut, divide, group_splits
from graphbuilder_ops.sources.steps import Step, shape, steps_for
from graphbuilder_ops.sources.tables.base import Input
from graphbuilder_ops.sources.tables.stored import StoredInput
from graphbuilder_ops.sources.values import ValueType, convert, plain_type
from graphbuilder_ops.spec.changing import Changes
from graphbuilder_ops.spec.sources import Reading
from graphbuilder_ops.stages.extract.lookalikes import first_lookalikes, odd_keys
from graphbuilder_ops.stages.extract.mapping import order_of
from graphbuilder_ops.stages.extract.plan import OrderPlan
from graphbuilder_ops.tables.arrays import holds, run_starts, values, whole
from graphbuilder_ops.tables.blocks import FLAGS, INPUT, ORDER, ROW, Block
from graphbuilder_ops.tables.hashing import group_pairs, hash_keys
from graphbuilder_ops.tables.runner import Context, Output

_KEY, _EXACT, _DELETES = "_key", "_exact", "_deletes"
_UPSERTS, _DELETIONS = "upserts", "deletions"  # types of blocks
_TASKS_PER_SLOT, _LEAST_PARSED_BYTES = 4, 4 << 20
_BEFORE_IMAGES = ["update_preimage", "-u"]
_DELETE_WORDS = ["d", "delete", "deleted", "-d"]
_UPSERT_WORDS = [
    *("c", "i", "r", "u", "+i", "+u", "create", "created", "insert", "inserted", "read"),
    *("update", "updated", "update_postimage", "upsert"),
]


class Feed(NamedTuple):
    """A source's `changes`, bound to its columns."""

    key: KeyPlan
    order: OrderPlan
    operation: str | None
    deletes: list[str] | None
    steps: list[Step]
    """Those of `select` that give these columns. `where` comes later: a row that it rules out still replaces others."""
    schema: pa.Schema
    """The columns to read, in types that hold every input's."""

    @classmethod
    def of(cls, context: Context, source: OpenSource, changes: Changes) -> "Feed":
        def column(name: str, setting: str) -> str:
            return source.resolve(context.spec, name, ("sources", source.name, "changes", setting))

        key, order = [column(name, "key") for name in changes.key], column(changes.order, "order")
        operation = changes.operation and column(changes.operation, "operation")
        source.keys.update([*key, order])
        reading = source.settings.types.get(order, Reading())
        types = dict.fromkeys(source.needed(), pa.null())
        for input in source.inputs:
            for name in types:
                own = input.schema.field(name).type if name in input.schema.names else pa.null()
                types[name] = wider(types[name], plain_type(own))
        schema = pa.schema({name: pa.string() if type == pa.null() else type for name, type in types.items()})
        steps = steps_for(source.steps, [*key, order, *filter(None, [operation])])
        if not all(isinstance(step, ExpressionStep) for step in steps):
            raise context.spec.error(
                ("sources", source.name, "changes"),
                "a change is a whole row, so its key, order and operation cannot come from `explode` or `lookup`.",
            )
        natural = source.columns[order]
        if is_number(natural) and not steps_for(steps, [order]) and types[order] == pa.string():
            natural = pa.string()  # JSON's whole numbers may be followed by others
        target = ValueType.of(reading, natural, source.settings.decimal)
        plan = KeyPlan.of(key, changes, source.columns, source.settings.types)
        return cls(plan, OrderPlan(order, target), operation, changes.delete, steps, schema)

    def changes(self, rows: Rows) -> pa.Table:
        """The rows as they were read, with what tells their key, order and kind."""
        raw = pa.table(
            [convert(rows.column(field.name), ValueType(field.type))[0] for field in self.schema], schema=self.schema
        )
        places = rows.places
        rows = shape(rows, self.steps, [*self.key.columns, self.order.column, *filter(None, [self.operation])])
        alive = np.ones(len(rows), bool)
        ours = {_KEY: keys_of(self.key, rows, alive, "empty key").text, _DELETES: self._deletes(rows, alive)}
        ours[ORDER] = order_of(self.order, rows, alive)
        rows.refuse(
            values(ours[ORDER].is_null()), alive, self.order.column, "gives no order", "Every change needs one."
        )
        # Untyped text is ordered as a double, which cannot tell large log positions apart.
        is_text = self.order.target.type == pa.string()
        ours[_EXACT] = rows.typed(self.order.column, ValueType(pa.int64()))[0] if is_text else pa.repeat(0, len(rows))
        rows.tally.settle(rows.places[deleting := alive & ours[_DELETES]], alive[deleting])
        raw = raw if len(rows) == len(raw) else raw.filter(np.isin(places, rows.places))
        table = pa.table(dict(zip(raw.column_names, raw.columns, strict=True)) | ours | {ROW: rows.places})
        return table if alive.all() else table.filter(alive)

    def keys_by_place(self, rows: Rows) -> dict[int, str]:
        """For a few rows: the keys of those that are changes."""
        changes = self.changes(rows)
        return dict(zip(changes[ROW].to_pylist(), changes[_KEY].to_pylist(), strict=True))

    def _deletes(self, rows: Rows, alive: np.ndarray) -> np.ndarray:
        if not self.operation:
            return np.zeros(len(rows), bool)
        words = pc.utf8_lower(pc.utf8_trim_whitespace(rows.checked(self.operation, ValueType(pa.string()), alive)))
        if not self.deletes:
            unknown = ~holds(pc.is_in(words, pa.array([*_UPSERT_WORDS, *_DELETE_WORDS, *_BEFORE_IMAGES])))
            remedy = "Use insert, update or delete; or list the values that delete in the source's `changes.delete`."
            rows.refuse(unknown, alive, self.operation, "is no operation", remedy)
        images = alive & holds(pc.is_in(words, pa.array(_BEFORE_IMAGES)))
        rows.tally.drop("row as it was before an update", rows.places[images])
        alive &= ~images
        return holds(pc.is_in(words, pa.array(self.deletes or _DELETE_WORDS)))


def compact(
    context: Context, source: OpenSource, feed: Feed, inputs: list[Input], held: CachedRows, names: list[str]
) -> tuple[Input, str | None]:
    """Bring `held`, the last changes in the files that were read before, up to date with `inputs`.

    Gives the rows that stand, and the first unreadable one.
    """
    earlier = [block for block in held.blocks if block.type != REJECTS]
    first_unreadable, settings = None, source.settings.changes
    assert settings
    if inputs:
        buckets = context.scratch.task_count(
            sum(input.bytes for input in inputs) + sum(input.bytes for input in earlier)
        )
        reader = Reader(
            context.scratch, {source.name: SourceReading.of(source)}, context.spec.gates.max_rejected, names
        )
        doubts = Doubts.of({f"sources.{source.name}.changes": settings}, len(feed.key.columns) > 1)
        work = _Compaction(reader, feed, buckets, doubts)
        parsed: list[tuple[Read, list[Block]]] = []
        items: list[list[Split] | Block] = []
        if any(input.holds_gil for input in inputs):
            parsed = _parse_in_processes(context, source, inputs, work)
        else:
            items += divide(context, [(source.name, input) for input in inputs])
        items += [*(block for _, blocks in parsed for block in blocks), *earlier]
        read, reduced = context.shuffle(items, work.emit, work.reduce, buckets)
        odd, keys = [odd for _, _, odd in reduced if odd], [keys for _, keys, _ in reduced]
        if found := first_lookalikes(context, odd, keys, buckets, 0):  # a deletion would miss its row
            raise GraphBuilderError(doubts.question(f"In the changes of {source.name}, the", *found[1:]))
        held.blocks = [block for block in held.blocks if block.type == REJECTS]
        first_unreadable = enter(
            held, [*(result for result, _ in parsed), *read, *(result for result, _, _ in reduced)]
        )
    account, upserts = total(held.accounts.values()), [block for block in held.blocks if block.type == _UPSERTS]
    changes = account.rows.total() - account.rejected.total() - account.dropped.total()
    deletions = sum(block.rows for block in held.blocks if block.type == _DELETIONS)
    context.report.dropped["deletion"] += deletions
    context.report.dropped["change that a later one replaces"] += (
        changes - deletions - sum(block.rows for block in upserts)
    )
    name = f"The last changes of {source.name}"
    return StoredInput(name, feed.schema, upserts, [block.bytes for block in upserts]), first_unreadable


def _parse_in_processes(
    context: Context, source: OpenSource, inputs: list[Input], work: "_Compaction"
) -> list[tuple[Read, list[Block]]]:
    """A shuffle's tasks may be threads, on which parsers in Python would take turns."""
    share = sum(input.bytes for input in inputs) // (_TASKS_PER_SLOT * context.engine.slots)
    part_bytes = min(max(share, _LEAST_PARSED_BYTES), context.scratch.task_bytes)
    splits = cut(context, [(source.name, input) for input in inputs], part_bytes)
    splits, spooled = spool(context, splits, work.feed.schema.names, part_bytes)
    parsed = context.map(group_splits(splits, part_bytes), work.store, holds_gil=True)
    for file in {file for block in spooled for file in block.files()}:
        file.delete()
    return parsed


def last_changes(context: Context, held: CachedRows, keys: list[str]) -> dict[str, tuple[int, bool]]:
    """For a few keys of a compacted feed: the place of the last change, and whether that deletes."""

    def find(block: Block) -> list[dict]:
        return block.read([_KEY, ROW, _DELETES]).filter(pc.field(_KEY).isin(pa.array(keys, pa.string()))).to_pylist()

    found = context.map([block for block in held.blocks if block.type != REJECTS], find)
    return {row[_KEY]: (row[ROW], row[_DELETES]) for rows in found for row in rows}


@dataclass(frozen=True)
class _Compaction:
    reader: Reader
    feed: Feed
    buckets: int
    doubts: Doubts

    def emit(self, item: list[Split] | Block) -> Generator[Piece, None, Read]:
        tally = self.reader.new_tally()
        for changes in self._changes(item, tally):
            yield from scatter(changes, range_of(hash_keys(whole(changes[_KEY]), 0)[0], self.buckets))
        return tally.finish()

    def store(self, splits: list[Split]) -> tuple[Read, list[Block]]:
        tally, output = self.reader.new_tally(), Output(self.reader.scratch)
        for changes in self._changes(splits, tally):
            output.add("", with_origins(changes, values(changes[ROW])))
        return tally.finish(), output.finish().blocks

    def _changes(self, item: list[Split] | Block, tally: Tally) -> Iterator[pa.Table]:
        if isinstance(item, Block):
            yield item.read().drop_columns(INPUT)
        for split in [] if isinstance(item, Block) else item:
            yield from (_last(self.feed.changes(rows)) for rows in self.reader.rows(split, tally))

    def reduce(self, bucket: int, pieces: Iterator[Piece]) -> tuple[Read, Block, Block | None]:
        """The last changes, their keys, and those among the keys that have a plainer spelling."""
        tally, changes = self.reader.new_tally(), _last(gather(pieces)[""]).sort_by(ROW)
        for type, chosen in ((_DELETIONS, changes[_DELETES]), (_UPSERTS, pc.invert(changes[_DELETES]))):
            own = changes.filter(chosen)
            tally.output.add(type, with_origins(own, values(own[ROW])))
        keys, scratch = pa.table({"key": changes[_KEY], FLAGS: np.zeros(len(changes), np.uint8)}), self.reader.scratch
        odd = odd_keys(self.doubts, keys)
        return tally.finish(), Block.store(scratch, keys, "", bucket), Block.store(scratch, odd, "") if odd else None


def _last(changes: pa.Table) -> pa.Table:
    groups, firsts = group_pairs(*hash_keys(whole(changes[_KEY]), 0))
    if len(firsts) == len(changes):
        return changes
    ranked = changes.select([ORDER, _EXACT, ROW]).add_column(0, "group", pa.array(groups))
    order = values(pc.sort_indices(ranked, [(name, "descending") for name in ranked.column_names]))
    return changes.take(order[run_starts(groups[order])])
