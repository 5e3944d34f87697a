"""Reading the sources that others look up, and meeting one that is too big to send to every task."""

from collections.abc import Generator, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import pyarrow as pa

from graphbuilder_engine.base import Piece
from graphbuilder_engine.buckets import gather, range_of, scatter
from graphbuilder_engine.scratch import Scratch
from graphbuilder_engine.version import digest
from graphbuilder_ops.sources.accounts import REJECTS, Read, Tally
from graphbuilder_ops.sources.doubts import Doubts
from graphbuilder_ops.sources.items import item_fields
from graphbuilder_ops.sources.keys import KeyPlan, keys_of
from graphbuilder_ops.sources.lookup import CHECK, ODD, TAKEN, TWIN, LookupStep, LookupTable
from graphbuilder_ops.sources.opening import Fields, OpenSource, open_source
from graphbuilder_ops.sources.reading import Reader, SourceReading
from graphbuilder_ops.sources.rows import Rows
from graphbuilder_ops.sources.splits import Split, divide
from graphbuilder_ops.sources.steps import needed_by
from graphbuilder_ops.sources.tables.base import Input
from graphbuilder_ops.sources.tables.stored import StoredInput
from graphbuilder_ops.sources.values import ValueType, as_text
from graphbuilder_ops.spec.base import KeyPath
from graphbuilder_ops.spec.reshaping import SourceLookup
from graphbuilder_ops.spec.sources import Reading
from graphbuilder_ops.stages.extract.intake import Intake
from graphbuilder_ops.stages.extract.vertices import Collision, salts
from graphbuilder_ops.store.manifest import InputFile
from graphbuilder_ops.tables.arrays import run_starts, sort_order, values, whole
from graphbuilder_ops.tables.blocks import FINGERPRINT, ROW, Block
from graphbuilder_ops.tables.hashing import Index, hash_keys, hash_pairs
from graphbuilder_ops.tables.joins import Lookup, shuffle_to_all
from graphbuilder_ops.tables.runner import Context

_BROADCAST_TASKS = 4  # a table of up to this many tasks' bytes goes whole to every task
_ASKER = "_asker"  # the number of the block that has the key


@dataclass
class Opener:
    """Opens sources, once it has read those that they look up."""

    context: Context
    files: dict[str, list[InputFile]]
    stack: ExitStack
    sample: dict[str, int] | None
    looked_up: dict[str, tuple[OpenSource, Intake]] = field(default_factory=dict)
    """The sources that only lookups read. A source's rows are counted once, however often they are read."""

    def open(self, name: str, fields: Fields | None, context: Context | None = None) -> OpenSource:
        lookups = enumerate(self.context.spec.sources[name].lookup)
        tables = [self._table(lookup, ("sources", name, "lookup", index)) for index, lookup in lookups]
        files = self.files.get(name, [])
        return open_source(context or self.context, name, files, self.stack, fields, tables, item_fields)

    def _table(self, lookup: SourceLookup, path: KeyPath) -> LookupTable:
        name, context = lookup.from_, self.context
        is_counted = name not in context.spec.mapped_sources() and name not in self.looked_up
        if not is_counted:
            context = Context(context.engine, context.scratch, context.spec, context.as_of)
        source = self.open(name, None, context)
        on = [source.resolve(context.spec, column, (*path, "on")) for column in lookup.on.values()]
        take = {new: source.resolve(context.spec, own, (*path, "take"), False) for new, own in lookup.take.items()}
        source.keys.update(on)
        intake = Intake(context, {name: source}, self.files, self.sample, None)
        inputs, reading = meet_big_lookups(context, source, intake)
        selected = source.settings.select
        stated = {column: reading for column, reading in source.settings.types.items() if column not in selected}
        types = {
            new: ValueType.of(stated.get(own, Reading()), source.columns[own], source.settings.decimal)
            for new, own in take.items()
        }
        # JSON's values stay the text that they are read as, so that no digit is lost before their type is known.
        as_read = any(input.sparse for input in source.inputs)
        targets = {
            new: (own, ValueType(pa.string()) if as_read and own not in (*stated, *selected) else types[new])
            for new, own in take.items()
        }
        reader = Reader(context.scratch, {name: reading}, context.spec.gates.max_rejected, intake.names)
        splits = divide(context, [(name, input) for input in inputs])
        count = context.scratch.task_count(sum(input.bytes for input in inputs))
        is_alone = len(context.spec.sources[str(path[1])].lookup) == 1
        doubts = Doubts.of({".".join(map(str, path[:-1] if is_alone else path)): lookup}, len(on) > 1)
        for salt in salts():
            emit = _TableRows(reader, KeyPlan.of(on, lookup, source.columns, stated), doubts, targets, salt, count)
            try:
                read, shards = context.shuffle(splits, emit, partial(_one_row_a_key, context.scratch), count)
                break
            except Collision:
                continue
        intake.enter(read)
        intake.require_fields(source)
        if is_counted:
            self.looked_up[name] = source, intake
        return LookupTable(
            source=name,
            shards=Lookup.of_blocks([block for block, _ in shards], count),
            salt=salt,
            doubts=doubts,
            schema=pa.schema({new: target.type for new, (_, target) in targets.items()}),
            types={new: target.type for new, target in types.items()},
            inputs=intake.names,
            digest=digest([repr(targets), sum(total for _, total in shards) % 2**64]),
        )


@dataclass(frozen=True)
class _TableRows:
    reader: Reader
    key: KeyPlan
    doubts: Doubts
    targets: dict[str, tuple[str, ValueType]]
    salt: int
    shards: int

    def __call__(self, splits: list[Split]) -> Generator[Piece, None, Read]:
        tally = self.reader.new_tally()
        for rows in (rows for split in splits for rows in self.reader.shaped(split, tally)):
            alive = np.ones(len(rows), bool)
            keys = keys_of(self.key, rows, alive, "empty key").text
            taken = {TAKEN + new: rows.checked(own, target, alive) for new, (own, target) in self.targets.items()}
            tally.settle(rows.places, alive)
            table = pa.table({ROW: rows.places, **taken})
            table, keys = (table, keys) if alive.all() else (table.filter(alive), keys.filter(alive))
            odd, plain = self.doubts.odd(keys)
            yield from self._pieces(table, keys, pa.nulls(len(keys), pa.string()))
            yield from self._pieces(table.take(odd), plain, keys.take(odd))
        return tally.finish()

    def _pieces(self, table: pa.Table, keys: pa.Array, odd: pa.Array) -> Iterator[Piece]:
        prints, checks = hash_keys(keys, self.salt)
        columns = {FINGERPRINT: prints, CHECK: checks, ODD: odd} | {name: table[name] for name in table.column_names}
        return scatter(columns, range_of(prints, self.shards))


def _one_row_a_key(scratch: Scratch, shard: int, pieces: Iterator[Piece]) -> tuple[Block, int]:
    """The shard, and a sum of hashes that no order of its rows changes."""
    rows = gather(pieces)[""]
    is_odd = values(rows[ODD].is_valid())
    order = sort_order(values(rows[FINGERPRINT]), values(rows[ROW]) | is_odd.astype(np.int64) << 62)  # odd ones last
    starts, checks = run_starts(values(rows[FINGERPRINT])[order]), values(rows[CHECK])[order]
    sizes = np.diff(starts, append=len(rows))
    if (checks != checks[starts].repeat(sizes)).any():
        raise Collision
    seconds = order[starts + (sizes > 1)]
    twins = np.where((sizes > 1) & ~is_odd[seconds], values(rows[ROW])[seconds], -1)
    table = rows.take(order[starts]).append_column(TWIN, pa.array(twins))
    hashes = hash_pairs(checks[starts], (twins >= 0) + 2 * is_odd[order[starts]])
    for column in (whole(table[name]) for name in table.column_names if name.startswith(TAKEN)):
        hashes = hash_pairs(hash_pairs(hashes, _value_hashes(column)), values(column.is_null()))
    return Block.store(scratch, table, "", shard), int(hashes.sum())


def _value_hashes(column: pa.Array) -> np.ndarray:
    if pa.types.is_integer(column.type):
        return values(column.fill_null(0))
    if pa.types.is_floating(column.type):
        return values(column.fill_null(0)).astype(np.float64).view(np.uint64)
    if pa.types.is_binary(column.type) or pa.types.is_fixed_size_binary(column.type):
        return hash_keys(column.cast(pa.binary()).fill_null(b""), 0)[0]
    return hash_keys(as_text(column).fill_null(""), 0)[0]


def meet_big_lookups(context: Context, source: OpenSource, intake: Intake) -> tuple[list[Input], SourceReading]:
    """What is left to read of a source and how, once its rows have met each table that a task cannot hold.

    Only keys and taken columns are shuffled. The rows wait in blocks, so they keep their order, and a hub is asked for
    once in each block.
    """
    inputs, reading = intake.inputs(source), SourceReading.of(source)
    for step in source.steps:
        if not isinstance(step, LookupStep) or step.table.shards.bytes <= _BROADCAST_TASKS * context.scratch.task_bytes:
            continue
        at = next(index for index, other in enumerate(reading.steps) if other is step)
        after = list(needed_by(reading.steps[at + 1 :], source.mapped))
        before = reading._replace(steps=reading.steps[:at], mapped=list(needed_by(reading.steps[at:], source.mapped)))
        limit = context.spec.gates.max_rejected
        reader = Reader(context.scratch, {source.name: before._replace(window=None)}, limit, intake.names)
        splits = divide(context, [(source.name, input) for input in inputs])
        waiting = _entered(intake, context.map(splits, partial(_wait, reader)))
        meeting = _Meeting(reader, step, after, waiting)
        answers = context.shuffle(range(len(waiting)), meeting.ask, meeting.answer, max(step.table.shards.shards) + 1)
        met = shuffle_to_all(context, answers.reduced, _to_askers, meeting.join, len(waiting))
        blocks = _entered(intake, met.reduced)
        schema = pa.schema(dict.fromkeys(after, pa.null()))
        inputs = [StoredInput(f"The rows of {source.name}", schema, blocks, [block.bytes for block in blocks])]
        reading = reading._replace(needed=after, steps=reading.steps[at + 1 :])
    return inputs, reading


def _entered(intake: Intake, results: list[Read]) -> list[Block]:
    """The blocks of rows. The accounts and the rejected rows go to the intake."""
    rejects = [[block for block in result.blocks if block.type == REJECTS] for result in results]
    intake.enter([result._replace(blocks=own) for result, own in zip(results, rejects, strict=True)])
    return [block for result in results for block in result.blocks if block.type != REJECTS]


def _wait(reader: Reader, splits: list[Split]) -> Read:
    tally, schemas = reader.new_tally(), dict[pa.Schema, int]()
    for rows in (rows for split in splits for rows in reader.shaped(split, tally)):
        table = rows.table.append_column(ROW, pa.array(rows.places))
        tally.output.add(f"rows {schemas.setdefault(table.schema, len(schemas))}", table)  # files may differ in types
    return tally.finish()


@dataclass(frozen=True)
class _Meeting:
    reader: Reader
    step: LookupStep
    wanted: list[str]
    waiting: list[Block]

    def _rows(self, number: int, tally: Tally, columns: list[str] | None = None) -> Rows:
        table = self.waiting[number].read(columns)
        return Rows(table.drop_columns(ROW).combine_chunks(), values(table[ROW]), "", tally)

    def ask(self, number: int) -> Generator[Piece, None, None]:
        keys = self.step.asked(self._rows(number, self.reader.new_tally(), [*self.step.reads, ROW]))
        shards = self.step.table.shards.shard_of(values(keys[FINGERPRINT]))
        held = np.isin(shards, list(self.step.table.shards.shards))
        yield from scatter(keys.filter(held), shards[held], str(number))

    def answer(self, shard: int, pieces: Iterator[Piece]) -> list[Block]:
        (index, table), output = self.step.table.shards.load([shard]), self.reader.new_tally().output
        for _, keys, number in pieces:
            found = index.find(values(keys[FINGERPRINT]))
            rows = table.take(found[found >= 0])
            output.add("answers", rows.append_column(_ASKER, pa.array(np.full(len(rows), int(number), np.int32))))
        return output.finish().blocks

    def join(self, number: int, pieces: Iterator[Piece]) -> Read:
        tally, table = self.reader.new_tally(), gather(pieces).get("")
        held = None if table is None else (Index(values(table[FINGERPRINT])), table)
        rows = self.step.joined(self._rows(number, tally), self.wanted, held)
        tally.output.add("rows", rows.table.append_column(ROW, pa.array(rows.places)))
        return tally.finish()


def _to_askers(answers: list[Block]) -> Generator[Piece, None, None]:
    for table in (block.read() for block in answers):
        yield from scatter(table.drop_columns(_ASKER), values(table[_ASKER]))
