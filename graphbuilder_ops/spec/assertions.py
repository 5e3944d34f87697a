"""The gates that every vertex or edge must pass: on a property's values, and on an edge type's degrees."""

from datetime import date
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_validator

from graphbuilder_ops.spec.base import Mistake, Model, Text


def _as_text(value: Any) -> Any:
    return str(value).lower() if isinstance(value, bool) else value.isoformat() if isinstance(value, date) else value


# Text until the property's type is known, and then read as its values were.
Value = Annotated[str, BeforeValidator(_as_text, json_schema_input_type=str | float | bool)]


class PropertyGate(Model):
    not_null: bool = False
    """Every vertex, or edge, of the type has a value."""
    unique: bool = False
    """No two vertices, or edges, of the type have one value."""
    min: Value | None = None
    """The least value."""
    max: Value | None = None
    """The greatest value."""
    one_of: Annotated[list[Value], Field(min_length=1)] | None = None
    """The only values that are allowed."""


class DegreeRange(Model):
    min: Annotated[int, Field(ge=0)] = 0
    """The fewest edges that a vertex may have."""
    max: Annotated[int, Field(ge=0)] | None = None
    """The most edges that a vertex may have."""

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if self.max is not None and self.max < self.min:
            raise Mistake(("max",), f"no degree is at least {self.min} and at most {self.max}.")
        return self


def _exactly(value: Any) -> Any:
    return {"min": value, "max": value} if isinstance(value, int | str) else value


PropertyGates = dict[Text, dict[Text, PropertyGate]]
DegreeGates = dict[
    Text, dict[Text, Annotated[DegreeRange, BeforeValidator(_exactly, json_schema_input_type=int | DegreeRange)]]
]
