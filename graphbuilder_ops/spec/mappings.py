"""The `vertices` and `edges` sections: how rows become a graph."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from graphbuilder_ops.spec.base import Mistake, Model, Names, Text, short_for
from graphbuilder_ops.spec.sources import Reading
from graphbuilder_ops.spec.spelling import Spelling

ALL_COLUMNS = "*"


class Property(Reading):
    column: Text | None = None
    """The column to read, if it is not named as the property is."""


def _as_properties(value: Any) -> Any:
    if isinstance(value, str):
        value = [ALL_COLUMNS if value == "all" else value]
    if isinstance(value, list) and all(isinstance(name, str) for name in value):
        return {name: {} for name in value}
    return value


_ShortProperty = Annotated[Property, short_for("type", Property, str | None)]
Properties = Annotated[
    dict[Text, _ShortProperty],
    BeforeValidator(_as_properties, json_schema_input_type=str | list[str] | dict[str, _ShortProperty]),
]


class TypeColumn(Model):
    column: Text
    """The column that holds each row's type."""


class Key(Spelling):
    key: Names
    """The column, or the columns, that identify a vertex."""
    split: Text | None = None
    """The separator between several keys in one field."""

    @model_validator(mode="after")
    def _split_one_column(self) -> Self:
        if self.split and len(self.key) > 1:
            raise Mistake(("split",), "`split` needs a key of one column.")
        return self


class Endpoint(Key):
    type: Names | TypeColumn
    """A vertex type; a list of the types that it may be; or {column: NAME}."""


class Weight(Model):
    column: Text
    """The column that holds the weight."""
    default: Annotated[float, Field(allow_inf_nan=False)] | None = None
    """The weight of rows that have none. Without it such a row is an error."""


class VertexMerge(Model):
    """What to do when rows of one vertex or edge disagree."""

    latest: Text | None = None
    """An order column: each property takes its latest value that is not null."""
    collect: Names | None = None
    """Properties whose values are all kept, as a list."""
    prefer: Names | None = None
    """An order of sources: each property takes its value from the first that has one. Then `latest` decides."""


class EdgeMerge(VertexMerge):
    weight: Literal["sum", "max", "min", "mean", "count", "latest"] | None = None
    """How the weights of merged rows are combined."""

    @model_validator(mode="after")
    def _latest_needs_order(self) -> Self:
        if self.weight == "latest" and not self.latest:
            raise Mistake(("weight",), "the latest weight needs an order column. Add `latest: COLUMN`.")
        return self


class Mapping(Model):
    from_: Names = Field(alias="from")
    """The source, or the sources, to read."""
    type: TypeColumn | None = None
    """Take the type from a column instead of from this entry's name."""
    properties: Properties = Field(default_factory=dict)
    """{name: type}, a list of columns, or `all` for every column that the mapping does not otherwise use."""


class VertexMapping(Mapping, Key):
    merge: VertexMerge | None = None
    """What to do when the rows of one vertex disagree."""
    caption: Text | None = None
    """The property that commands and pages show for a vertex. A column that is not a property yet becomes one."""
    labels: Names | None = None
    """Further labels, beside the type's name, that its vertices get in Neo4j and Neptune, and as classes in RDF."""

    @model_validator(mode="after")
    def _keep_caption(self) -> Self:
        if self.caption and self.caption not in self.properties and [self.caption] != self.key:
            self.properties[self.caption] = Property()
        return self


class Policies(Model):
    self_loops: Literal["keep", "drop"] | None = None
    """keep by default."""
    duplicates: Literal["keep", "merge"] | None = None
    """keep by default. With merge, weights add up."""
    dangling: Literal["create", "drop", "fail"] | None = None
    """For an endpoint that its type's source does not list. create by default."""
    direction: Literal["directed", "undirected"] | None = None
    """directed by default. An undirected edge is stored once."""


class EdgeMapping(Mapping, Policies):
    source: Endpoint
    """The vertex at which an edge starts."""
    target: Endpoint
    """The vertex at which it ends."""
    key: Names | None = None
    """Columns that identify an edge. Rows with one key are one edge."""
    weight: Annotated[Weight, short_for("column", Weight)] | None = None
    """The column that holds the edge's weight."""
    merge: EdgeMerge | None = None
    """How the rows of one edge are merged."""

    @property
    def endpoints(self) -> dict[str, Endpoint]:
        return {"source": self.source, "target": self.target}
