"""The `partition` section."""

from typing import Annotated, Literal

from pydantic import Field

from graphbuilder_ops.spec.base import Model

Method = Literal["random", "grid", "oblivious", "greedy", "auto", "best"]


class Partition(Model):
    parts: Annotated[int, Field(ge=1, le=4096)] = 8
    """How many partitions, from 1 to 4,096."""
    method: Method = "auto"
    """How the edges are cut."""
    passes: Annotated[int, Field(ge=1, le=10_000)] | None = None
    """The effort of `auto` and `best`: how often each edge is placed anew. `auto` takes 4 to 11, and `best` 256."""
    max_task_edges: Annotated[int, Field(ge=1)] = 20_000_000
    """The most edges that one task holds. It is fixed, so that the cut does not depend on the machine."""
    max_task_vertices: Annotated[int, Field(ge=1)] = 50_000_000
    """The most vertices that one task keeps state for. With more, they are spread over more tasks."""
    loaders: Annotated[int, Field(ge=1, le=4096)] = 2
    """The least number of independent loaders for `oblivious`."""
