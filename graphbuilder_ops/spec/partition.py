"""The `partition` section."""

from typing import Annotated, Literal

from pydantic import Field

from graphbuilder_ops.spec.base import Model


class Partition(Model):
    parts: Annotated[int, Field(ge=1, le=4096)] = 8
    method: Literal["auto", "random", "grid", "oblivious", "greedy"] = "auto"
    max_task_edges: Annotated[int, Field(ge=1)] = 20_000_000
    """The most edges that one task cuts. It is fixed, so that the cut does not depend on the machine."""
    loaders: Annotated[int, Field(ge=1, le=4096)] = 2
    """The least number of independent loaders for `oblivious`."""
