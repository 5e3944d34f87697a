"""The settings of vertex programs: `rank`, `components`, `paths`, `propagate`, and users' own."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from graphbuilder_ops.spec.base import Mistake, Names, Text
from graphbuilder_ops.spec.refresh.base import RefreshJob

Direction = Literal["forward", "backward", "both"]
Damping = Annotated[float, Field(ge=0, le=0.999)]


class ProgramJob(RefreshJob):
    checkpoint_seconds: Annotated[float, Field(ge=0)] = 120
    """How often the state is saved, so that a failed or killed job goes on from there."""


class SourcedJob(ProgramJob):
    sources: Names | None = None
    """The keys of the vertices to start from."""
    source_type: Text | None = None
    """Their vertex type, where several types have such a key."""

    @model_validator(mode="after")
    def _type_has_sources(self) -> Self:
        if self.source_type and not self.sources:
            raise Mistake(("source_type",), "this is the type of `sources`, and there are none. Name some.")
        return self


class Rank(SourcedJob):
    """PageRank. With `sources` or `restart` it is personalised."""

    damping: Damping = 0.85
    tolerance: Annotated[float, Field(ge=1e-15, lt=1)] = 1e-8
    """Stop once an iteration changes the ranks by less than this in all."""
    iterations: Annotated[int, Field(ge=0)] | None = None
    """Run exactly so many, from 1/n."""
    restart: Text | None = None
    """A numeric vertex property, in proportion to which the walk restarts."""
    warm: bool = True
    """Start from the last result of this name."""

    @model_validator(mode="after")
    def _one_restart(self) -> Self:
        if self.restart and self.sources:
            raise Mistake(("restart",), "`sources` already says where the walk restarts. Give only one of them.")
        return self


class Components(ProgramJob):
    """Connected components. They take no notice of weights."""

    strong: bool = False
    """Whether a component's vertices must reach each other along the edges' direction."""


class Paths(SourcedJob):
    """Each vertex's distance from the nearest of the `sources`. With `weight: none` it counts edges."""

    sources: Names
    direction: Direction = "forward"
    """`backward` gives the distance to the sources, and `both` ignores the edges' direction."""


class Propagate(ProgramJob):
    """CoEM: spreads the seeds' types over a noun-context graph."""

    damping: Damping = 0.85
    """The share of its contexts' evidence that a phrase takes on."""
    tolerance: Annotated[float, Field(ge=1e-12, lt=1)] = 1e-4
    """A vertex rests once its evidence grows by less than this share."""
    words: bool = True
    """Also spread types through the words that phrases, or contexts, have in common."""


class OwnProgram(SourcedJob):
    """A user's program."""

    steps: Annotated[int, Field(ge=0)] | None = None
    """Stop after so many steps, finished or not."""
    max_steps: Annotated[int, Field(ge=1)] = 10_000
    """Without `steps`: fail, and commit nothing, if it has not finished after so many."""
    parameters: dict[str, float] = Field(default_factory=dict)
    """In place of the program's defaults."""
