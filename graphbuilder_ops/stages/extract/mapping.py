"""Turning a batch of rows into vertices and edges."""

import json
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphbuilder_engine.base import Piece
from graphbuilder_engine.buckets import range_of, scatter
from graphbuilder_engine.errors import GraphBuilderError
from graphbuilder_ops.sources.accounts import REJECTS, Tally, with_origins
from graphbuilder_ops.sources.keys import is_filled, keys_of, refuse_empty
from graphbuilder_ops.sources.rows import Rows
from graphbuilder_ops.sources.values import TIMESTAMP, ValueType
from graphbuilder_ops.stages.draft import DECLARED
from graphbuilder_ops.stages.extract.plan import EntryPlan, MappingPlan, OrderPlan, TypePlan
from graphbuilder_ops.tables import hashing
from graphbuilder_ops.tables.arrays import holds, sorted_edges, values
from graphbuilder_ops.tables.blocks import ENDS, ORDER, PLACE_BITS, ROW, Codes
from graphbuilder_ops.tables.merging import PREFERENCE

MAX_TYPES = 1000
_TEXT = ValueType(pa.string())
_KEPT = -1  # in place of flags
_DECODING_BYTES = 8  # that an edge grows by when its codes are read as fingerprints


class Tag(NamedTuple):
    """What a piece of vertices is, or a block of mapped rows.

    A vertex that only an edge names has no `entry`. A block of edges has the flags that they give their ends.
    """

    type: str
    entry: str
    flags: int

    def __str__(self) -> str:
        return json.dumps(self)

    @classmethod
    def parse(cls, text: str) -> "Tag":
        return cls(*json.loads(text))


class Mapped(NamedTuple):
    """The vertices or the edges that a batch of rows gives."""

    keys: list[pa.Array]
    types: list[str | pa.Array]
    """Those of the vertices, or of each end."""
    edge_types: str | pa.Array | None
    columns: dict[str, pa.Array]
    places: np.ndarray
    accepted: np.ndarray
    """Which of the batch's rows were not rejected."""


def map_rows(plan: MappingPlan, rows: Rows) -> Mapped:
    alive = np.ones(len(rows), bool)
    keys = [keys_of(key, rows, alive, "empty endpoint" if plan.ends else "empty key") for key, _ in plan.holders]
    types = [_types(type, rows, alive) for _, type in plan.holders]
    columns = {"key": keys_of(plan.key, rows, alive, "empty key").text} if plan.ends and plan.key else {}
    edge_types = _types(plan.type, rows, alive) if plan.ends else None
    columns |= _values(plan, rows, alive)
    if plan.entry.placed:
        columns[ROW] = pa.array(rows.places)
    parents, picks = _expand(alive, [key.counts for key in keys])
    return Mapped(
        keys=[_taken(key.text, pick) for key, pick in zip(keys, picks, strict=True)],
        types=[named if isinstance(named, str) else _taken(named, parents) for named in types],
        edge_types=_taken(edge_types, parents) if isinstance(edge_types, pa.Array) else edge_types,
        columns={name: _taken(column, parents) for name, column in columns.items()},
        places=_taken(rows.places, parents),
        accepted=np.logical_or.reduce([alive, *(key.listless for key in keys if key.listless is not None)]),
    )


@dataclass
class Mapper:
    """One task's mappings. Its rows go to its output, and their keys become pieces for their shards.

    Edges are stored with the codes that this task gives to keys, which are far shorter than fingerprints.
    """

    tally: Tally
    salt: int
    shards: int
    memory: int
    """The bytes that a codebook may take. A full one is closed, and keys are then sent again."""
    _books: dict[tuple[str, int], hashing.Codebook] = field(default_factory=dict)
    _held: dict[Tag, list[tuple[pa.Table, np.ndarray]]] = field(default_factory=lambda: defaultdict(list))
    _held_bytes: int = 0

    def map(self, plan: MappingPlan, rows: Rows) -> np.ndarray:
        """Gives the rows that it did not reject."""
        texts, types, edge_types, columns, places, accepted = map_rows(plan, rows)
        if not len(texts[0]):
            return accepted
        if any(book.is_full(len(texts) * len(places)) for book in self._books.values()):
            self._close_books()
        if edge_types is None:
            self._declare(texts[0], types[0], plan.entry.name, columns, places)
            return accepted
        flags = plan.entry.mention_flags
        src, dst = (self._send(text, type, "", flags, {}) for text, type in zip(texts, types, strict=True))
        edges = pa.table({"src": src, "dst": dst, **columns})
        if not columns and isinstance(edge_types, str) and places.min() >> PLACE_BITS == places.max() >> PLACE_BITS:
            edges = sorted_edges(edges, ROW)  # their order means nothing, and sorted they pack into fewer bits
        for type, chosen in _by_type(edge_types):
            self._keep(Tag(type, plan.entry.name, flags), edges, places, chosen)
        return accepted

    def _declare(self, keys: pa.Array, types: str | pa.Array, entry: str, columns: dict, places: np.ndarray) -> None:
        for account, rows in self.tally.splits(places):
            account.declared += rows.stop - rows.start
        codes = self._send(keys, types, entry, DECLARED, columns)
        table = pa.table({"key": keys.cast(pa.string()), **columns})
        if not columns:  # once for each input, since any of them may be the one that stays
            pairs = places >> PLACE_BITS << 32 | codes
            hashes = hashing.hash_pairs(pairs, pairs), hashing.hash_pairs(pairs, pairs, "check")
            _, new = self._book(entry, _KEPT).encode(*hashes)
            table, places, types = table.take(new), places[new], types if isinstance(types, str) else types.take(new)
        for type, chosen in _by_type(types):
            self._keep(Tag(type, entry, DECLARED), table, places, chosen)

    def _keep(self, tag: Tag, table: pa.Table, places: np.ndarray, chosen: np.ndarray | None) -> None:
        table = with_origins(_taken(table, chosen), _taken(places, chosen))
        self.tally.output.add(str(tag), table, 0 if tag.flags == DECLARED else _DECODING_BYTES * len(table))

    def _book(self, entry: str, flags: int) -> hashing.Codebook:
        if (entry, flags) not in self._books:
            self._books[entry, flags] = hashing.Codebook(self.memory)
        return self._books[entry, flags]

    def _close_books(self) -> None:
        """Store what the codes so far stand for, and tell the blocks of edges that have them."""
        output = self.tally.output
        codes = {
            flags: Codes.store(output.scratch, book.close())
            for (entry, flags), book in self._books.items()
            if not entry
        }
        self._books.clear()
        for block in output.finish().blocks:
            if block.type != REJECTS and not block.codes and (own := codes.get(Tag.parse(block.type).flags)):
                block.codes, block.bytes = dict.fromkeys(ENDS, own), block.bytes + _DECODING_BYTES * block.rows

    def _send(self, keys: pa.Array, types: str | pa.Array, entry: str, flags: int, columns: dict) -> np.ndarray:
        """Hold the vertices for their shards. A bare key is sent once, and only bare keys get the codes returned."""
        if pa.types.is_dictionary(keys.type):
            if columns or not isinstance(types, str):
                return self._send(keys.dictionary_decode(), types, entry, flags, columns)
            picks, used = values(keys.indices), np.zeros(len(keys.dictionary), bool)
            used[picks] = True
            codes = np.empty(len(used), np.int32)
            codes[used] = self._send(keys.dictionary.filter(used), types, entry, flags, {})
            return codes.take(picks)
        prints, checks = hashing.hash_keys(keys, self.salt)
        table, codes = pa.table({"key": keys, **columns}), np.empty(len(keys), np.int32)
        for type, chosen in _by_type(types):
            rows = slice(None) if chosen is None else chosen
            print_tag, check_tag = hashing.type_tags(type, self.salt)
            prints[rows] ^= print_tag
            checks[rows] ^= check_tag
            if not columns:
                codes[rows], new = self._book(entry, flags).encode(prints[rows], checks[rows])
                chosen = rows = new if chosen is None else chosen[new]
            held = _taken(table, chosen)
            self._held[Tag(type, entry, flags)].append((held, prints[rows]))
            self._held_bytes += held.nbytes
        return codes

    def pieces(self, final: bool = False) -> Iterator[Piece]:
        """The held vertices, once they are many."""
        if final:
            self._close_books()
        if final or self._held_bytes >= self.tally.output.scratch.task_bytes // 4:
            for tag, held in self._held.items():
                table, prints = pa.concat_tables(part for part, _ in held), np.concatenate([part for _, part in held])
                yield from scatter(table.combine_chunks(), range_of(prints, self.shards), str(tag))
            self._held.clear()
            self._held_bytes = 0


def _taken(data: Any, rows: np.ndarray | None) -> Any:
    return data if rows is None else data.take(rows)


def _by_type(types: str | pa.Array) -> Iterator[tuple[str, np.ndarray | None]]:
    """Each type with its rows; None for all."""
    if isinstance(types, str):
        yield types, None
        return
    encoded = types.dictionary_encode()
    for code, rows, _ in scatter(pa.table({"row": np.arange(len(types))}), values(encoded.indices)):
        yield encoded.dictionary[code].as_py(), values(rows["row"])


def _types(plan: TypePlan, rows: Rows, alive: np.ndarray) -> str | pa.Array:
    if not plan.column:
        return plan.name
    names = rows.checked(plan.column, _TEXT, alive)
    refuse_empty(rows, is_filled(names), alive, "empty type", [plan.column])
    too_long = holds(pc.greater(pc.binary_length(names), 80))
    rows.refuse(too_long, alive, plan.column, "is too long for a type", "A type's name has at most 80 bytes.")
    if pc.count_distinct(names).as_py() > MAX_TYPES:
        raise GraphBuilderError(f"{rows.file}: {plan.column} gives over {MAX_TYPES} types. Make it a property instead.")
    return names


def _expand(alive: np.ndarray, counts: list[np.ndarray | None]) -> tuple[np.ndarray | None, list[np.ndarray | None]]:
    """Each living row once for every combination of its keys: the rows, and the key to take from each list."""
    if all(count is None for count in counts):
        rows = None if alive.all() else np.flatnonzero(alive)
        return rows, [rows] * len(counts)
    sizes = alive.astype(np.int64)
    for count in counts:
        sizes *= 1 if count is None else count
    parents = np.arange(len(alive)).repeat(sizes)
    turn = np.arange(len(parents)) - (np.cumsum(sizes) - sizes)[parents]
    picks: list[np.ndarray | None] = []
    for index, count in enumerate(counts):
        if count is None:
            picks.append(parents)
            continue
        within = turn
        if any(later is not None for later in counts[index + 1 :]):
            turn, within = np.divmod(turn, count[parents])
        picks.append((np.cumsum(count) - count)[parents] + within)
    return parents, picks


def _values(plan: MappingPlan, rows: Rows, alive: np.ndarray) -> dict[str, pa.Array]:
    """The weight, the properties and the order, as the mapping's entry has them."""
    entry: EntryPlan = plan.entry
    columns = {"weight": _weights(plan, rows, alive)} if entry.weighted else {}
    found = {}
    for property in plan.properties:
        column = rows.checked(property.column, property.target, alive)
        if entry.properties.field(property.name).type != column.type:  # collected, so a list from the start
            column = pa.ListArray.from_arrays(np.arange(len(column) + 1, dtype=np.int32), column, mask=column.is_null())
        found[property.name] = column
    columns |= {field.name: found.get(field.name, pa.nulls(len(rows), field.type)) for field in entry.properties}
    if plan.order and (entry.properties.names or entry.weighted or entry.keyed):
        columns[ORDER] = order_of(plan.order, rows, alive)
    if plan.preference is not None and (entry.properties.names or entry.weighted or entry.keyed):
        columns[PREFERENCE] = pa.array(np.full(len(rows), plan.preference, np.int16))
    return columns


def _weights(plan: MappingPlan, rows: Rows, alive: np.ndarray) -> pa.Array:
    if not plan.weight:
        return pa.repeat(1.0, len(rows))
    weights = rows.checked(plan.weight, ValueType(pa.float64(), decimal=plan.decimal), alive)
    if plan.default_weight is not None:
        weights = weights.fill_null(plan.default_weight)
    remedy = f"Give rows without a weight a default: `weight: {{column: {plan.weight}, default: 1}}`."
    rows.refuse(
        ~holds(pc.is_finite(weights)), alive, plan.weight, "is no weight, which must be a finite number", remedy
    )
    return weights


def order_of(plan: OrderPlan, rows: Rows, alive: np.ndarray) -> pa.Array:
    """Untyped text is put in order as the number or the time that it spells: as text, 9 would come after 10."""
    if plan.target.type != pa.string():
        return rows.checked(plan.column, plan.target, alive)
    text = rows.column(plan.column)
    not_numbers: np.ndarray | None
    # Arrow is slow to refuse a value, so dates are not tried as numbers.
    if text.type == pa.string() and pc.all(pc.match_substring_regex(text, r"^\d{4}-")).as_py():
        numbers, not_numbers = pa.nulls(len(text), pa.float64()), holds(text.is_valid())
    else:
        numbers, not_numbers = rows.typed(plan.column, ValueType(pa.float64(), decimal=plan.target.decimal))
    if not_numbers is None:
        return numbers
    times, not_times = rows.typed(plan.column, ValueType(TIMESTAMP))
    remedy = "State its type and format in the source's `types`."
    neither = None if not_times is None else not_numbers & not_times
    rows.refuse(neither, alive, plan.column, "is neither a number nor an ISO 8601 time, so it gives no order", remedy)
    return pc.coalesce(numbers, pc.divide(times.cast(pa.int64()).cast(pa.float64(), safe=False), 1e6))
