"""The gates on properties and on degrees. What they find names its rows, and fails the build with the other gates."""

from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphbuilder_engine.base import Piece
from graphbuilder_engine.buckets import gather, range_of, scatter
from graphbuilder_engine.errors import suggest
from graphbuilder_ops.sources.values import ValueType, convert
from graphbuilder_ops.spec.assertions import DegreeRange, PropertyGate
from graphbuilder_ops.spec.base import KeyPath
from graphbuilder_ops.stages.draft import Draft
from graphbuilder_ops.stages.transform.duplicates import name_vertices
from graphbuilder_ops.stages.transform.property_values import Combinations, item_type, items_of, read_properties
from graphbuilder_ops.store.members import member_keys, members_column
from graphbuilder_ops.store.tables import type_name
from graphbuilder_ops.tables.arrays import holds, values
from graphbuilder_ops.tables.blocks import FINGERPRINT, ROW, Block, describe_row, total_rows
from graphbuilder_ops.tables.hashing import group_pairs
from graphbuilder_ops.tables.joins import Lookup, count_ends
from graphbuilder_ops.tables.runner import Context

_EXAMPLES = 6
_VALUE_BYTES = 48
_ENDS = {"source": "src", "target": "dst"}


class _Offences(NamedTuple):
    total: int
    examples: list[tuple[Block, int, str]]
    """A row of a block, and what it has."""


Test = Callable[[pa.Array], pa.Array]


def violations(context: Context, draft: Draft) -> list[str]:
    checker, gates = _Checker(context, draft), context.spec.gates
    found = [
        message
        for type, by_property in gates.properties.items()
        for name, gate in by_property.items()
        for message in checker.property(type, name, gate)
    ]
    found += [
        checker.degree(type, end, allowed) for type, by_end in gates.degrees.items() for end, allowed in by_end.items()
    ]
    return list(filter(None, found))


@dataclass
class _Checker:
    context: Context
    draft: Draft

    def property(self, type: str, name: str, gate: PropertyGate) -> Iterator[str | None]:
        path = ("gates", "properties", type, name)
        what, blocks, field = self._holders(type, name, path)
        if gate.not_null:
            found = self.context.map(blocks, partial(_nulls, field))
            yield self._message((*path, "not_null"), f"{what} have no {name}", found)
        for setting, fault, test in self._tests(field, gate, path):
            found = self.context.map(blocks, partial(_failing, field, test))
            yield self._message((*path, setting), f"{what} have a value of {name} that is {fault}", found)
        if gate.unique:
            buckets = self.context.scratch.task_count(total_rows(blocks) * _VALUE_BYTES)
            emit, reduce = partial(_by_value, field, buckets), partial(_repeated, blocks, field)
            found = self.context.shuffle(list(enumerate(blocks)), emit, reduce, buckets).reduced
            yield self._message((*path, "unique"), f"{what} share their {name} with another", found)

    def _holders(self, type: str, name: str, path: KeyPath) -> tuple[str, list[Block], pa.Field]:
        draft, key, choices = self.draft, pa.field("key", pa.string()), []
        if type in draft.vertex_types:
            choices.append((f"{type} vertices", draft.vertices, [key, *draft.vertex_types[type].properties]))
        if kind := draft.edge_types.get(type):
            own = [*[key] * kind.keyed, *[pa.field("weight", pa.float64())] * kind.weighted, *kind.properties]
            choices.append((f"{type} edges", draft.edges, own))
        if not choices:
            remedy = suggest(type, [*draft.vertex_types, *draft.edge_types])
            raise self.context.spec.error(path[:-1], f"the graph has no type {type!r}. {remedy}")
        for what, blocks, fields in choices:
            for field in (field for field in fields if field.name == name):
                return what, [block for block in blocks if block.type == type], field
        names = [field.name for *_, fields in choices for field in fields]
        raise self.context.spec.error(path, f"{type} has no property {name!r}. {suggest(name, names)}")

    def _tests(self, field: pa.Field, gate: PropertyGate, path: KeyPath) -> Iterator[tuple[str, str, Test]]:
        type, error = item_type(field.type), self.context.spec.error

        def typed(setting: str, texts: list[str]) -> pa.Array:
            converted, _ = convert(pa.array(texts), ValueType(type))
            if converted.null_count:
                text = texts[converted.is_null().index(True).as_py()]
                raise error((*path, setting), f"{text!r} is no {type_name(type)}, which {field.name!r} is.")
            return converted

        if pa.types.is_nested(type) and gate.model_fields_set - {"not_null"}:
            raise error(path, f"{field.name!r} is a {type_name(field.type)}, so only `not_null` applies to it.")
        for setting, fault, compare in (("min", "below", "greater_equal"), ("max", "above", "less_equal")):
            if (limit := getattr(gate, setting)) is None:
                continue
            if type == pa.string():
                raise error((*path, setting), f"{field.name!r} is text, where 10 is below 9. Give the property a type.")
            yield setting, f"{fault} {limit}", partial(_compared, compare, typed(setting, [limit]))
        if gate.one_of:
            yield "one_of", "not listed", partial(_among, typed("one_of", gate.one_of))

    def degree(self, type: str, end: str, allowed: DegreeRange) -> str | None:
        draft, path = self.draft, ("gates", "degrees", type, end)
        types, columns = self._counted(type, end, path)
        edges = [block for block in draft.edges if block.type == type]
        degrees = count_ends(self.context, edges, columns, draft.shards)
        blocks = [block for block in draft.vertices if block.type in types]
        found = self.context.map(blocks, partial(_of_wrong_degree, degrees, allowed))
        wanted = f"at least {allowed.min}" if allowed.max is None else f"{allowed.min} to {allowed.max}"
        wanted = f"exactly {allowed.min}" if allowed.min == allowed.max else wanted
        return self._message(path, f"{' or '.join(sorted(types))} vertices do not have {wanted} {type} edge(s)", found)

    def _counted(self, type: str, end: str, path: KeyPath) -> tuple[set[str], list[str]]:
        """The vertex types that a gate on degrees is for, and the ends of an edge that count."""
        draft, error = self.draft, self.context.spec.error
        if type not in draft.edge_types:
            raise error(path[:-1], f"the graph has no edge type {type!r}. {suggest(type, draft.edge_types)}")
        if end in draft.vertex_types:
            return {end}, list(_ENDS.values())
        if end not in _ENDS:
            raise error(path, f"the graph has no vertex type {end!r}. {suggest(end, [*draft.vertex_types, *_ENDS])}")
        if not draft.edge_types[type].directed or not (types := draft.end_types(type, _ENDS[end])):
            raise error(path, f"{type} is undirected, or the type of its {end} is not fixed. Name the vertex type.")
        return types, [_ENDS[end]]

    def _message(self, path: KeyPath, fault: str, found: list[_Offences]) -> str | None:
        if not (total := sum(own.total for own in found)):
            return None
        examples = [example for own in found for example in own.examples][:_EXAMPLES]
        lines = [f"  {self._name(block, row)}{f' has {held}' * bool(held)}" for block, row, held in examples]
        such = ", such as" * (total > len(lines))
        return "\n".join([f"{self.context.spec.origin.point_at(path)}: {total:,} {fault}{such}:", *lines])

    def _name(self, block: Block, row: int) -> str:
        """Like "orders.csv:7: Order '12'"."""
        draft = self.draft
        if FINGERPRINT in block.columns:
            members = members_column(draft.vertex_types[block.type].properties)
            vertex = block.read(list(filter(None, ["key", members]))).slice(row, 1)
            declared = [own for own in draft.declared if own.type == block.type and ROW in own.columns]
            found = self.context.map(declared, partial(_places, member_keys(vertex, members)[0].to_pylist()))
            name, places = f"{block.type} {vertex['key'][0].as_py()!r}", sorted(at for own in found for at in own)
            name += " (only edges name it)" * bool(declared and not places)
        else:
            [edge] = block.read([name for name in ("src", "dst", ROW) if name in block.columns])[row:][:1].to_pylist()
            name = " -> ".join(name_vertices(draft, edge["src"], edge["dst"]))
            places = [edge[ROW]] if ROW in edge else []
        return f"{', '.join(describe_row(draft.inputs, at) for at in places[:3])}: " * bool(places) + name


def _places(keys: list[str], declared: Block) -> list[int]:
    rows = declared.read(["key", ROW])
    return sorted(rows[ROW].filter(pc.is_in(rows["key"], pa.array(keys)))[:_EXAMPLES].to_pylist())


def _shown(value: pa.Scalar) -> str:
    return (repr(value.as_py()) if value.type == pa.string() else str(value.as_py()))[:80]


def _nulls(field: pa.Field, block: Block) -> _Offences:
    rows = np.flatnonzero(values(read_properties(block, [field])[0].is_null()))
    return _Offences(len(rows), [(block, row, "") for row in rows[:_EXAMPLES].tolist()])


def _compared(function: str, limit: pa.Array, items: pa.Array) -> pa.Array:
    return pc.call_function(function, [items, limit[0]])


def _among(allowed: pa.Array, items: pa.Array) -> pa.Array:
    return pc.is_in(items, allowed)


def _failing(field: pa.Field, test: Test, block: Block) -> _Offences:
    items, parents = items_of(read_properties(block, [field])[0])
    bad = np.flatnonzero(values(items.is_valid()) & ~holds(test(items)))
    rows, firsts = np.unique(parents[bad], return_index=True)
    return _Offences(len(rows), [(block, int(parents[at]), _shown(items[at])) for at in bad[firsts[:_EXAMPLES]]])


def _by_value(field: pa.Field, buckets: int, item: tuple[int, Block]) -> Generator[Piece, None, None]:
    """One row for each value, with its first and last holder, so that a value which all rows have fills no task."""
    found = Combinations.of(read_properties(item[1], [field]))
    groups, firsts = group_pairs(found.hashes, found.checks)
    counts, lasts = np.bincount(groups), firsts.copy()
    lasts[groups] = np.arange(len(groups))
    columns = {"hash": found.hashes[firsts], "check": found.checks[firsts], "count": counts}
    columns |= {"block": np.full(len(firsts), item[0]), "first": found.rows[firsts], "last": found.rows[lasts]}
    yield from scatter(columns, range_of(columns["hash"], buckets))


def _repeated(blocks: list[Block], field: pa.Field, _bucket: int, pieces: Iterator[Piece]) -> _Offences:
    rows = gather(pieces)[""]
    groups, _ = group_pairs(values(rows["hash"]), values(rows["check"]))
    counts, examples = np.bincount(groups, values(rows["count"])), []
    for group in np.flatnonzero(counts > 1)[: _EXAMPLES // 2]:
        holders = rows.filter(groups == group)[:2].to_pylist()
        for number, row in sorted({(own["block"], own[end]) for own in holders for end in ("first", "last")})[:2]:
            examples.append((blocks[number], row, _shown(read_properties(blocks[number], [field])[0][row])))
    return _Offences(int(counts[counts > 1].sum()), examples)


def _of_wrong_degree(degrees: Lookup, allowed: DegreeRange, block: Block) -> _Offences:
    degree = degrees.totals(block.shard, values(block.read([FINGERPRINT])[0]))
    rows = np.flatnonzero((degree < allowed.min) | (degree > (np.inf if allowed.max is None else allowed.max)))
    return _Offences(len(rows), [(block, row, f"{degree[row]:,.0f}") for row in rows[:_EXAMPLES].tolist()])
