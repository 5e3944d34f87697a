"""A vector for each vertex."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from graphbuilder_ops.analytics.base import Analysis, Seed, Warm
from graphbuilder_ops.reports import Panel, Subject
from graphbuilder_ops.spec.base import Mistake
from graphbuilder_ops.store.results import Result


def frame_of(result: Result) -> int:
    """The id of the first in a line of aligned results. Vectors can be compared only within one."""
    return result.summary.get("frame") or result.id


class Embed(Analysis):
    """Give each vertex a vector. Vectors stay comparable from one refresh to the next."""

    dim: Annotated[int, Field(ge=1, le=2048)] = 128
    """How many numbers a vector has."""
    method: Literal["propagated", "spectral"] = "propagated"
    """How the vectors are found."""
    directed: bool = False
    """Give half of each vector to the edges that leave the vertex, and half to those that arrive."""
    length: Annotated[float, Field(ge=1e-6, le=1e6)] = 2**0.5
    """The length of each vector."""
    regularization: Annotated[float, Field(ge=0, le=1e6)] | None = None
    """What is added to each degree, as a share of their geometric mean. By default 0.5, or up to 5 if edges are few."""
    rounds: Annotated[int, Field(ge=1)] = 10
    """For `propagated`: the rounds of a cold run, of two passes each, and the most that a warm run takes."""
    tolerance: Annotated[float, Field(gt=0, lt=1)] = 1e-3
    """For `spectral`: the residual that an eigenvector may have."""
    warm: Warm = True
    align: bool = True
    """Rotate the vectors onto those of the last result of this name."""
    seed: Seed = 0

    positional = "dim"
    panel_title = "Map of the embeddings"

    @model_validator(mode="after")
    def _halves(self) -> Self:
        if self.directed and self.dim % 2:
            raise Mistake(("dim",), f"a directed vector has two halves, but dim is {self.dim}. Give an even number.")
        return self

    @staticmethod
    def describe(result: Result) -> str:
        found, vertices = result.summary, sum(file.rows for file in result.manifest.files)
        zeros = f"; {found['without_edges']:,} are zeros, for want of an edge" * bool(found["without_edges"])
        warm, moved = (
            ", from the last result" * bool(found["warm_start"]),
            "not measured: these vectors are not aligned with any earlier ones",
        )
        if drift := found["drift"]:
            moved = (
                f"median cosine {drift['median_cosine']:.4f} to the last vectors; "
                f"{drift['moved']:,} of {drift['compared']:,} are below 0.9"
            )
        return (
            f"vectors    {vertices:,} of {found['dim']} numbers{zeros}\n"
            f"method     {found['method']}, {found['passes']} passes{warm}\n"
            f"drift      {moved}"
        )

    @staticmethod
    def panel(subject: Subject, result: Result) -> Panel:
        from graphbuilder_ops.analytics.embed.picture import vector_map

        return vector_map(subject, result)
