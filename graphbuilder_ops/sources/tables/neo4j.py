"""The CSV of `neo4j-admin database import`, whose header gives each column's role and type."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from graphbuilder_engine.errors import GraphBuilderError
from graphbuilder_ops.sources.tables.base import Batch, InputPart
from graphbuilder_ops.sources.tables.csv import CsvInput
from graphbuilder_ops.sources.tables.csv_layout import CsvLayout
from graphbuilder_ops.store.tables import free_name
from graphbuilder_ops.tables.arrays import whole

_FIELD = re.compile(r"(?P<name>.*?)(?::(?P<kind>[A-Za-z_]+)(?P<list>\[\])?(?:\((?P<space>[^)]*)\))?(?:\{.*\})?)?", re.S)
_ROLES = {"id": "id", "start_id": "source", "end_id": "target", "label": "label", "type": "type"}
_TYPES = {
    **dict.fromkeys(("byte", "short", "int", "long"), pa.int64()),
    **dict.fromkeys(("float", "double"), pa.float64()),
    **dict.fromkeys(("datetime", "localdatetime"), pa.timestamp("us")),
    "boolean": pa.bool_(),
    "date": pa.date32(),
}
_ITEM_SEPARATOR = "[;\x1f]"  # Neo4j's default, and the one of our export


class HeaderField(NamedTuple):
    name: str
    kind: str
    """A role such as start_id, or a type such as int."""
    is_list: bool
    space: str

    @classmethod
    def parse(cls, text: str) -> "HeaderField":
        parts = _FIELD.fullmatch(text.strip())
        assert parts
        return cls(parts["name"], (parts["kind"] or "string").lower(), bool(parts["list"]), parts["space"] or "")


def is_neo4j_header(fields: list[str]) -> bool:
    kinds = {HeaderField.parse(field).kind for field in fields}
    return {"start_id", "end_id"} <= kinds or any(re.search(r":ID(\(|\{|$)", field) for field in fields)


class Neo4jInput(CsvInput):
    """Columns lose their annotations. Those without a name are `id`, `label`, `source`, `target` and `type`."""

    roles: dict[str, list[str]]
    """The columns that have each role."""
    spaces: dict[str, str]
    """The id space of each role, or nothing for the global one."""

    def use(self, layout: CsvLayout) -> None:
        if layout.names and not is_neo4j_header(layout.names):
            raise GraphBuilderError(
                f"{self.name} has no column :ID, nor :START_ID and :END_ID. If its header is in another file, list "
                "that file's names in the source's `columns`, and set `header: false`."
            )
        fields = [HeaderField.parse(name) for name in layout.names]
        names, self.roles, self.spaces, self._types = list[str](), {}, {}, dict[str, pa.DataType]()
        for field in fields:
            role = _ROLES.get(field.kind)
            name = free_name(field.name, names) if field.name else ""
            names.append(name := name or free_name(role or "column", [*names, *(other.name for other in fields)]))
            if role:
                self.roles.setdefault(role, []).append(name)
                self.spaces[role] = field.space
            if field.kind != "ignore":
                type = _TYPES.get(field.kind, pa.string())
                self._types[name] = pa.list_(type) if field.is_list else type
        self._other_labels = free_name("other_labels", names)
        if "label" in self.roles:
            self._types[self._other_labels] = pa.list_(pa.string())
        super().use(replace(layout, names=names))
        self.schema = pa.schema(
            {
                name: pa.list_(pa.string()) if pa.types.is_list(type) else pa.string()
                for name, type in self._types.items()
            }
        )

    @property
    def natural_schema(self) -> pa.Schema:
        return pa.schema(self._types)

    def read(self, part: InputPart, columns: list[str]) -> Iterator[Batch]:
        label = self.roles.get("label", [""])[0]
        stored = [label if name == self._other_labels else name for name in columns]
        for batch in super().read(part, stored):
            found = {}
            for name, own in zip(columns, stored, strict=True):
                column = whole(batch.table[own])
                if name == label:
                    column = pc.replace_substring_regex(column, f"(?s){_ITEM_SEPARATOR}.*", "")
                elif name == self._other_labels:
                    column = pc.extract_regex(column, f"{_ITEM_SEPARATOR}(?P<others>.+)").flatten()[0]
                is_list = pa.types.is_list(self._types[name])
                found[name] = pc.split_pattern_regex(column, _ITEM_SEPARATOR) if is_list else column
            batch.table = pa.table(found)
            yield batch
