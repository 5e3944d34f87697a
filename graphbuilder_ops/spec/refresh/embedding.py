"""The settings of `embed`, `train`."""

from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from graphbuilder_ops.spec.base import Mistake, Names, Text, one_or_many
from graphbuilder_ops.spec.refresh.base import RefreshJob

Count = Annotated[int, Field(ge=1)]


def _check_split(shares: list[float]) -> list[float]:
    if len(shares) != 3 or min(shares) < 0 or sum(shares) > 1 + 1e-9:
        raise ValueError(
            "give three shares for training, validation and test that add up to at most 1, like [0.8, 0.1, 0.1]."
        )
    return shares


def usual_split() -> list[float]:
    return [0.8, 0.1, 0.1]


Split = Annotated[list[Annotated[float, Field(allow_inf_nan=False)]], AfterValidator(_check_split)]


class Embed(RefreshJob):
    """A vector for each vertex, which stays comparable from one refresh to the next."""

    dim: Annotated[int, Field(ge=1, le=2048)] = 128
    method: Literal["propagated", "spectral"] = "propagated"
    directed: bool = False
    """Give half of each vector to the edges that leave the vertex, and half to those that arrive."""
    length: Annotated[float, Field(ge=1e-6, le=1e6)] = 2**0.5
    """Of each vector."""
    regularization: Annotated[float, Field(ge=0, le=1e6)] = 0.5
    """What is added to each degree, as a share of the degrees' geometric mean."""
    rounds: Count = 10
    """For `propagated`: the rounds of a cold run, of two passes each, and the most that a warm run takes."""
    tolerance: Annotated[float, Field(gt=0, lt=1)] = 1e-3
    """For `spectral`: the residual that an eigenvector may have."""
    warm: bool = True
    """Start from the last result of this name."""
    align: bool = True
    """Rotate the vectors onto those of the last result of this name."""
    seed: Annotated[int, Field(ge=0)] = 0

    @model_validator(mode="after")
    def _halves(self) -> Self:
        if self.directed and self.dim % 2:
            raise Mistake(("dim",), f"a directed vector has two halves, but dim is {self.dim}. Give an even number.")
        return self


class Train(RefreshJob):
    """A neural net's prediction of a property, for each vertex."""

    label: Text
    """The property to learn. Floats are numbers, a list is several labels, and anything else is a class."""
    task: Literal["auto", "classes", "numbers"] = "auto"
    """To learn whole numbers as numbers, or floats as classes."""
    features: Names | None = None
    """Numeric properties, vectors and results. By default every such property but the label, and `embed`."""
    neighbours: bool = False
    """Add the vertex's edges as inputs, so that the first layer has a row for each vertex."""
    hidden: Annotated[list[Annotated[int, Field(ge=1, le=1 << 16)]], one_or_many(int)] = Field(
        default_factory=lambda: [128]
    )
    """The sizes of the hidden layers."""
    parallel: Literal["auto", "data", "gradients", "model"] = "auto"
    blocks: Count | None = None
    """How many tasks share the rows, or with `parallel: model` the largest layer. By default it follows their size."""
    split: Split = Field(default_factory=usual_split)
    """The shares of the labelled vertices for training, validation and test."""
    epochs: Count = 100
    """At most."""
    patience: Count = 4
    """How many epochs in a row without progress end the training."""
    batch: Count | None = None
    rate: Annotated[float, Field(gt=0, le=1)] = 0.01
    decay: Annotated[float, Field(ge=0, lt=1)] = 0.1
    seed: Annotated[int, Field(ge=0)] = 0

    def reads(self) -> list[str]:
        return self.features or ["embed"]
