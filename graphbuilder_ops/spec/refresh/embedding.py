"""The settings of `embed`, `train`."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from graphbuilder_ops.spec.base import Mistake
from graphbuilder_ops.spec.refresh.base import RefreshJob

Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]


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
    rounds: Annotated[int, Field(ge=1)] = 10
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
    pass
