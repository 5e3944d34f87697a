"""The settings under `transform` that derive vertices and edges from others: `resolve` and `project`."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from graphbuilder_ops.spec.base import Mistake, Model, Names, Text, one_or_many, short_for


class Pairs(Model):
    from_: Text = Field(alias="from")
    """The source whose rows each name two vertices that are one."""
    left: Names | None = None
    """The columns with the first one's key. By default the key's columns with _l, or unique_id_l, as Splink writes."""
    right: Names | None = None
    """The columns with the second one's key. By default the same with _r."""
    min_probability: Annotated[float, Field(ge=0, le=1)] | None = None
    """The least `match_probability` that joins two vertices. 0.5 by default, if the source has that column."""

    @model_validator(mode="after")
    def _both_sides(self) -> Self:
        if len(self.left or []) != len(self.right or []):
            raise Mistake(("left" if self.left else "right",), "`left` and `right` need as many columns each.")
        return self


class Resolve(Model):
    match: Annotated[list[Names], one_or_many(str | list[str])] = Field(default_factory=list)
    """Vertices are one if they share any of these properties. The properties of an inner list must all be equal."""
    pairs: Annotated[Pairs, short_for("from", Pairs)] | None = None
    """A source whose rows each name two vertices that are one."""
    max_shared: Annotated[int, Field(ge=2)] = 100
    """A value that more vertices than this have, such as a placeholder, matches nothing."""

    @model_validator(mode="after")
    def _has_a_rule(self) -> Self:
        if not self.match and not self.pairs:
            raise Mistake((), "say what makes two vertices one: `match: [PROPERTY]` or `pairs: SOURCE`.")
        if not self.match and "max_shared" in self.model_fields_set:
            raise Mistake(("max_shared",), "`max_shared` limits the values of `match`, and there is none. Remove it.")
        return self


class Projection(Model):
    edges: Names
    """The edge types that lead to the shared neighbours."""
    via: Literal["source", "target"] = "target"
    """The end of those edges at which the shared neighbour is."""
    max_degree: Annotated[int, Field(ge=2)] | None = None
    """A neighbour of more vertices than this joins none of them."""
    min_weight: Annotated[int, Field(ge=1)] = 1
    """The least number of neighbours that two vertices must share."""
    max_pairs: Annotated[int, Field(ge=0)] = 100_000_000
    """The build fails, before it writes any, if the neighbours would give more pairs than this."""
