"""The settings that vertex programs share."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from graphbuilder_ops.analytics.base import Iterative
from graphbuilder_ops.spec.base import Mistake, Names, Option, Text

Direction = Literal["forward", "backward", "both"]
Damping = Annotated[float, Field(ge=0, le=0.999)]
SOURCES = Option("--source", "KEY")


class FromSources(Iterative):
    sources: Annotated[Names | None, SOURCES] = None
    """The keys of the vertices to start from."""
    source_type: Annotated[Text | None, Option(metavar="TYPE")] = None
    """Their vertex type, where several types have such a key."""

    @model_validator(mode="after")
    def _type_has_sources(self) -> Self:
        if self.source_type and not self.sources:
            raise Mistake(("source_type",), "this is the type of `sources`, and there are none. Name some.")
        return self
