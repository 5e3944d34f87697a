"""Binding the spec's mappings to the columns of its sources."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import pyarrow as pa

from graphbuilder_ops.sources.infer.edge_list import with_named_columns
from graphbuilder_ops.sources.keys import KeyPlan
from graphbuilder_ops.sources.opening import Mapping, OpenSource, role_source, structural_columns
from graphbuilder_ops.sources.values import ValueType, is_list
from graphbuilder_ops.spec.base import KeyPath
from graphbuilder_ops.spec.mappings import ALL_COLUMNS, EdgeMapping, Endpoint, Key, Property, TypeColumn, VertexMapping
from graphbuilder_ops.spec.model import Spec, stated
from graphbuilder_ops.spec.spelling import Spelling
from graphbuilder_ops.stages.draft import CREATED, UNASKED
from graphbuilder_ops.store.tables import free_name
from graphbuilder_ops.tables.blocks import FINGERPRINT, FLAGS, ORDER, ROW
from graphbuilder_ops.tables.merging import COLLECTED, PREFERENCE, preference

_INTERNAL = (FINGERPRINT, FLAGS, ORDER, PREFERENCE, ROW)
_TEXT = pa.string()


@dataclass(frozen=True)
class TypePlan:
    name: str
    """The type, unless `column` gives it. An alias for an endpoint that may be one of several types."""
    column: str | None = None


@dataclass(frozen=True)
class PropertyPlan:
    name: str
    column: str
    target: ValueType


@dataclass(frozen=True)
class OrderPlan:
    column: str
    target: ValueType


@dataclass
class EntryPlan:
    """What all mappings of one entry in `vertices` or `edges` share."""

    name: str
    properties: pa.Schema = field(default_factory=lambda: pa.schema([]))
    order: pa.DataType | None = None
    weighted: bool = False
    keyed: bool = False
    placed: bool = False
    """Whether rows carry ROW."""
    mention_flags: int = 0
    endpoints: list[tuple[str, str]] = field(default_factory=list)


@dataclass
class MappingPlan:
    entry: EntryPlan
    type: TypePlan
    key: KeyPlan | None
    properties: list[PropertyPlan]
    order: OrderPlan | None
    ends: list[tuple[KeyPlan, TypePlan]] = field(default_factory=list)
    """Source and target. A mapping of vertices has none."""
    weight: str | None = None
    default_weight: float | None = None
    decimal: str = "."
    preference: int | None = None

    @property
    def holders(self) -> list[tuple[KeyPlan, TypePlan]]:
        """What gives its vertices: each end, or its own key."""
        return self.ends or [(self.key or KeyPlan([]), self.type)]


@dataclass
class Plan:
    mappings: dict[str, list[MappingPlan]]
    """By source."""
    vertex_entries: dict[str, EntryPlan] = field(default_factory=dict)
    edge_entries: dict[str, EntryPlan] = field(default_factory=dict)
    aliases: dict[str, list[str]] = field(default_factory=dict)
    """The types, or entries with types from data, that each alias stands for."""


def make_plan(spec: Spec, sources: dict[str, OpenSource]) -> Plan:
    planner = _Planner(spec, sources)
    for name, vertex_mappings in spec.vertices.items():
        planner.plan.vertex_entries[name] = planner.entry(("vertices", name), vertex_mappings)
    for name, edge_mappings in spec.edges.items():
        planner.plan.edge_entries[name] = planner.entry(("edges", name), edge_mappings)
    return planner.plan


class _Planner:
    def __init__(self, spec: Spec, sources: dict[str, OpenSource]) -> None:
        self.spec, self.sources, self.plan = spec, sources, Plan({name: [] for name in sources})

    def entry(self, path: KeyPath, mappings: Sequence[Mapping]) -> EntryPlan:
        entry, is_edge = EntryPlan(str(path[1])), path[0] == "edges"
        entry.keyed = is_edge and bool(stated(mappings, "key"))
        ours = ["id", "uid", "type", "key"]
        if is_edge:
            tabulated = bool(self.spec.tabulations(entry.name))
            ours = ["src", "dst", "type", "weight", "partition", *["key"] * entry.keyed, *["count"] * tabulated]
        plans = []
        for index, mapping in enumerate(mappings):
            for name in mapping.from_:
                source = self.sources.get(role_source(name, str(path[0])), self.sources[name])
                plan = self._mapping(entry, (*path, index), mapping, stated(mappings, "merge"), source)
                plan.preference = preference(stated(mappings, "merge"), name)
                self.plan.mappings[source.name].append(plan)
                plans.append(plan)
        self._settle_properties(entry, path, plans, stated(mappings, "merge"), [*ours, *_INTERNAL])
        entry.weighted = any(plan.weight for plan in plans)
        entry.placed = bool(entry.properties.names or entry.weighted or entry.keyed)
        if is_edge:
            dangling = self.spec.policies(entry.name).dangling
            entry.mention_flags = {None: CREATED | UNASKED, "create": CREATED}.get(dangling, 0)
            aliased = any(type.name in self.plan.aliases for plan in plans for _, type in plan.ends)
            entry.placed |= aliased or not entry.mention_flags
            entry.endpoints = sorted({(plan.ends[0][1].name, plan.ends[1][1].name) for plan in plans})
        return entry

    def _mapping(
        self, entry: EntryPlan, path: KeyPath, mapping: Mapping, merge: object, source: OpenSource
    ) -> MappingPlan:
        if isinstance(mapping, EdgeMapping) and self.spec.as_ == "edges":
            mapping = with_named_columns(mapping, list(source.columns))
        type = self._type(mapping.type, entry.name, path, source)
        plan = MappingPlan(entry, type, None, [], None, decimal=source.settings.decimal)
        if isinstance(mapping, VertexMapping):
            plan.key = self._key(mapping, path, source)
        else:
            self._edge_parts(plan, path, mapping, source)
        used = [source.resolve(self.spec, column, path, required=False) for column in structural_columns(mapping)]
        used.append(plan.weight or "")
        plan.properties = self._properties(path, mapping, source, used)
        if column := getattr(merge, "latest", None):
            plan.order = self._order(column, plan, path, source)
            if entry.order not in (None, plan.order.target.type):
                raise self.spec.error(
                    (*path, "merge", "latest"), f"{column!r} needs one type in all sources. State it."
                )
            entry.order = plan.order.target.type
        return plan

    def _edge_parts(self, plan: MappingPlan, path: KeyPath, mapping: EdgeMapping, source: OpenSource) -> None:
        for side, endpoint in mapping.endpoints.items():
            plan.ends.append(
                (self._key(endpoint, (*path, side), source), self._end_type(endpoint, (*path, side), source))
            )
        if mapping.key:
            columns = [source.resolve(self.spec, column, (*path, "key")) for column in mapping.key]
            plan.key = KeyPlan.of(columns, Spelling(), source.columns, source.settings.types)
            if any(key.split or key.is_list for key, _ in plan.ends):
                raise self.spec.error((*path, "key"), "a row that splits into several edges cannot give them one key.")
        if mapping.weight:
            plan.weight = source.resolve(
                self.spec, mapping.weight.column, (*path, "weight"), mapping.weight.default is None
            )
            plan.default_weight = mapping.weight.default

    def _key(self, key: Key, path: KeyPath, source: OpenSource) -> KeyPlan:
        columns = [source.resolve(self.spec, column, (*path, "key")) for column in key.key]
        source.keys.update(columns)
        reading = source.settings.types.get(columns[0])
        listed = is_list(source.columns[columns[0]]) or bool(reading and (reading.type or "").startswith("list"))
        split = key.split or (reading.split if reading and len(columns) == 1 else None)
        plan = KeyPlan.of(columns, key, source.columns, source.settings.types)
        return replace(plan, split=split, is_list=listed and len(columns) == 1)

    def _type(self, type: TypeColumn | None, name: str, path: KeyPath, source: OpenSource) -> TypePlan:
        return TypePlan(name, source.resolve(self.spec, type.column, (*path, "type")) if type else None)

    def _end_type(self, endpoint: Endpoint, path: KeyPath, source: OpenSource) -> TypePlan:
        if isinstance(endpoint.type, TypeColumn):
            return self._type(endpoint.type, "", path, source)
        names = sorted(set(endpoint.type))
        if len(names) == 1 and not stated(self.spec.vertices.get(names[0], []), "type"):
            return TypePlan(names[0])
        alias = "\0" + " or ".join(names)
        self.plan.aliases[alias] = names
        return TypePlan(alias)

    def _properties(self, path: KeyPath, mapping: Mapping, source: OpenSource, used: list[str]) -> list[PropertyPlan]:
        plans = []
        for name, property in mapping.properties.items():
            column = property.column or name
            elsewhere = any(column in self.sources[other].columns for other in mapping.from_)
            if name != ALL_COLUMNS and (column in source.columns or not elsewhere):
                column = source.resolve(self.spec, column, (*path, "properties", name), required=False)
                plans.append(PropertyPlan(name, column, self._target(property, column, source)))
        if ALL_COLUMNS in mapping.properties:
            taken = {*used, *source.shaped.objects, *(plan.column for plan in plans), *mapping.properties}
            for column in [column for column in source.columns if column not in taken]:
                source.resolve(self.spec, column, path, required=False)
                plans.append(
                    PropertyPlan(column, column, self._target(mapping.properties[ALL_COLUMNS], column, source))
                )
        return plans

    @staticmethod
    def _target(property: Property, column: str, source: OpenSource) -> ValueType:
        listed = None if column in source.settings.select else source.settings.types.get(column)
        says_more = property.format or property.zone or property.split
        reading = listed if listed and property.type in (None, listed.type) and not says_more else property
        return ValueType.of(reading, source.columns[column], source.settings.decimal)

    def _order(self, name: str, plan: MappingPlan, path: KeyPath, source: OpenSource) -> OrderPlan:
        for property in plan.properties:
            if name in (property.name, property.column):
                return OrderPlan(source.resolve(self.spec, property.column, path), property.target)
        column = source.resolve(self.spec, name, (*path, "merge", "latest"))
        return OrderPlan(column, self._target(Property(), column, source))

    def _settle_properties(
        self, entry: EntryPlan, path: KeyPath, plans: list[MappingPlan], merge: object, ours: list[str]
    ) -> None:
        """One name and one type for each property. Text that one mapping leaves untyped takes another's type."""
        targets: dict[str, ValueType] = {}
        for property in (property for plan in plans for property in plan.properties):
            known = targets.setdefault(property.name, property.target)
            if known.type == _TEXT:
                targets[property.name] = property.target
            elif property.target.type not in (known.type, _TEXT):
                raise self.spec.error(
                    path, f"{property.name!r} is both {known.name} and {property.target.name}. State one type for it."
                )
        collected = getattr(merge, "collect", None) or []
        for name in set(collected) - targets.keys():
            raise self.spec.error(
                (*path, "merge", "collect"), f"there is no property {name!r}. Use one of: {', '.join(targets)}."
            )
        stored: dict[str, str] = {}
        for name in sorted(targets, key=lambda name: free_name(name, ours) != name):
            stored[name] = free_name(name, [*ours, *stored.values()])
        fields = []
        for name, target in targets.items():
            as_list = name in collected and not pa.types.is_list(target.type)
            type, metadata = pa.list_(target.type) if as_list else target.type, COLLECTED if name in collected else None
            fields.append(pa.field(stored[name], type, metadata=metadata))
        entry.properties = pa.schema(fields)
        for plan in plans:
            plan.properties = [
                PropertyPlan(
                    stored[field.name],
                    field.column,
                    field.target if field.target.type != _TEXT else targets[field.name],
                )
                for field in plan.properties
            ]
