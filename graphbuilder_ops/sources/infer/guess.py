"""Guessing which tables hold vertices and which hold edges, and what their columns point at."""

import re
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, NamedTuple

import pyarrow.compute as pc

from graphbuilder_ops.sources.infer.profile import SAMPLE_ROWS, SampledColumn, SampledTable
from graphbuilder_ops.sources.tables.csv_layout import names_endpoints
from graphbuilder_ops.store.tables import free_name

_WEIGHT_NAME = re.compile(r"(?i)weight|rating|score|count|amount|quantity|strength")
_TYPE_NAME = re.compile(r"(?i)[~:](label|type)")
_MOSTLY = 0.8


class Guess(NamedTuple):
    reason: str
    mapping: dict[str, Any]


@dataclass
class _VertexTable:
    type: str
    table: SampledTable
    key: SampledColumn


@dataclass
class Guesser:
    tables: list[SampledTable]
    vertices: dict[str, list[Guess]] = field(default_factory=dict)
    edges: dict[str, list[Guess]] = field(default_factory=dict)
    unused: list[str] = field(default_factory=list)
    _listed: list[_VertexTable] = field(default_factory=list)

    def run(self) -> None:
        keyed = [(table, key) for table in self.tables if (key := _key_of(table)) and not _endpoint_pair(table)]
        # A table named after its key names the type; one like links.csv, with the same keys, only adds properties.
        for table, key in sorted(keyed, key=lambda pair: _type_name(pair[0].name) != _id_stem(pair[1].name)):
            same = next((name for name in self._listed if _is_same_key(key, name)), None)
            name = _id_stem(key.name) or _type_name(table.name)
            self._listed.append(_VertexTable(same.type if same else free_name(name, self._types()), table, key))
        for listed in self._listed:
            self._map_vertices(listed)
        for table in self.tables:
            if all(listed.table is not table for listed in self._listed) and not self._map_edges(table):
                self.unused.append(table.name)

    def _types(self) -> list[str]:
        return [listed.type for listed in self._listed]

    def _referenced(self, column: SampledColumn, is_endpoint: bool = False) -> str | None:
        """The listed type whose keys the column holds. Small numbers match any keys, so they need a telling name."""
        scored = []
        for listed in self._listed:
            if column is listed.key or not len(column.distinct):
                continue
            split = pc.mean(pc.is_in(column.distinct, listed.key.distinct)).as_py()
            named = listed.type in (_id_stem(column.name), _type_name(column.name))
            partly_read = listed.table.rows >= SAMPLE_ROWS or len(listed.table.paths) > 1
            plausible = named or is_endpoint or not column.is_number or _is_role(column.name)
            if (split >= _MOSTLY and plausible) or (named and column.is_id and (split or partly_read)):
                scored.append((named, split, listed.type))
        return max(scored)[2] if scored else None

    def _map_vertices(self, listed: _VertexTable) -> None:
        table, rest, own = listed.table, [], {"type": listed.type, "key": listed.key.name}
        for column in (column for column in table.columns if column is not listed.key):
            target = (
                None if column.is_unique and len(column.distinct) > 1 and column.is_number else self._referenced(column)
            )
            if not target and not column.holds_several:
                rest.append(column)
                continue
            type = target or free_name(_type_name(column.name), self._types())
            reason = f"{column.name} " + ("holds keys of " + type if target else "holds several values in each row")
            split = {"split": column.reading["split"]} if "split" in column.reading else {}
            mapping = {"from": table.name, "source": own, "target": {"type": type, "key": column.name, **split}}
            self._add_edges(f"HAS_{_id_stem(column.name) or _type_name(column.name)}", reason, mapping)
        mapping = {"from": table.name, **_type_from(rest), "key": listed.key.name, **_properties(rest)}
        reason = f"{listed.key.name} is different in each row of {table.name}"
        self.vertices.setdefault(listed.type, []).append(Guess(reason, mapping))

    def _map_edges(self, table: SampledTable) -> bool:
        if pair := _endpoint_pair(table):
            types = [self._referenced(column, is_endpoint=True) for column in pair]
            ends = [
                (column, type or next(filter(None, types), "Vertex")) for column, type in zip(pair, types, strict=True)
            ]
        else:
            found = [
                (column, self._referenced(column) or (column.is_id and _id_stem(column.name)))
                for column in table.columns
            ]
            ends = [(column, type) for column, type in found if type and not column.holds_several][:2]
            spare = [
                column for column in table.columns if not column.is_number and all(column is not end for end, _ in ends)
            ]
            ends += [(column, _type_name(column.name)) for column in (spare if ends else table.columns)][
                : 2 - len(ends)
            ]
            if len(ends) == 2 and not any(type for _, type in found) and _overlap(ends[0][0], ends[1][0]):
                ends = [(column, "Vertex") for column, _ in ends]
        if len(ends) < 2:
            return False
        ends.sort(key=lambda end: table.columns.index(end[0]) * (pair is None))
        rest = [column for column in table.columns if all(column is not end for end, _ in ends)]
        mapping = {"from": table.name, **_type_from(rest)}
        mapping |= {
            side: {"type": type, "key": column.name}
            for side, (column, type) in zip(("source", "target"), ends, strict=True)
        }
        if weight := next(
            (column for column in rest if _WEIGHT_NAME.fullmatch(column.name) and column.is_number and column.is_full),
            None,
        ):
            mapping["weight"], rest = weight.name, [column for column in rest if column is not weight]
        reason = f"each row of {table.name} joins {ends[0][0].name} to {ends[1][0].name}"
        self._add_edges(table.name, reason, mapping | _properties(rest))
        return True

    def _add_edges(self, name: str, reason: str, mapping: dict[str, Any]) -> None:
        self.edges[free_name(name.upper(), [*self.edges, *self._types()])] = [Guess(reason, mapping)]


def _key_of(table: SampledTable) -> SampledColumn | None:
    """The first column, or else one named as an id, that no two rows share."""
    unique = [column for column in table.columns if column.is_unique and column.is_full]
    first = table.columns[0]
    if first in unique and (first.is_id or first.reading.get("type") in ("string", "long", None)):
        return first
    own = ("", _type_name(table.name))
    return next((column for column in unique if column.is_id and _id_stem(column.name) in own), None)


def _endpoint_pair(table: SampledTable) -> tuple[SampledColumn, SampledColumn] | None:
    """Neighbouring columns named like source and target; or the first two of a bare edge list."""
    for one, other in pairwise(table.columns):
        if names_endpoints([one.name, other.name]) and not re.fullmatch(r"(?i)[~:]?id", one.name):
            return one, other
    bare = table.columns[0].name == "column1" and len(table.columns) in (2, 3)
    return (table.columns[0], table.columns[1]) if bare and _overlap(*table.columns[:2]) else None


def _overlap(one: SampledColumn, other: SampledColumn) -> bool:
    return bool(pc.any(pc.is_in(one.distinct, other.distinct)).as_py())


def _is_same_key(key: SampledColumn, listed: _VertexTable) -> bool:
    return bool(_id_stem(key.name)) and _id_stem(key.name) == listed.type and _overlap(key, listed.key)


def _is_role(name: str) -> bool:
    return bool(re.match(r"(?i)parent|manager|owner|author|reports_?to|reply_?to", name))


def _id_stem(name: str) -> str:
    """movieId and movie_id give Movie; id and title give nothing."""
    named = re.fullmatch(r"(.+?)(?:[_ ](?i:id|key|code)|Id|ID|Key)", name)
    return _type_name(named[1]) if named else ""


def _type_name(name: str) -> str:
    """order_items gives OrderItem."""
    singular = re.sub(
        r"(?<![sui])s$", "", re.sub(r"(?<=(or|it|tr|an|ar|og))ies$", "y", re.sub(r"(?<=ss)es$", "", name))
    )
    singular = {"people": "person"}.get(singular, singular)
    return "".join(word[0].upper() + word[1:] for word in re.findall(r"[^\W_]+", singular)) or "Vertex"


def _type_from(columns: list[SampledColumn]) -> dict[str, Any]:
    """Takes the column out of the list."""
    for column in columns:
        if _TYPE_NAME.fullmatch(column.name) and column.is_full:
            columns.remove(column)
            return {"type": {"column": column.name}}
    return {}


def _properties(columns: list[SampledColumn]) -> dict[str, Any]:
    readings = {
        column.name: column.reading["type"] if list(column.reading) == ["type"] else column.reading
        for column in columns
    }
    return {"properties": readings} if readings else {}
