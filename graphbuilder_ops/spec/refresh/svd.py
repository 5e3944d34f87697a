"""The settings of `svd`."""

from typing import Annotated, Literal

from pydantic import Field

from graphbuilder_ops.spec.refresh.base import RefreshJob


class Svd(RefreshJob):
    """The largest singular values and vectors of the adjacency matrix, or of one edge type's biadjacency matrix."""

    rank: Annotated[int, Field(ge=1)]
    method: Literal["auto", "gramian", "tsqr", "lanczos", "arpack", "randomized"] = "auto"
    tolerance: Annotated[float, Field(gt=0, lt=1)] = 1e-8
    """The residual that a value may have, relative to it."""
    layout: Literal["grid", "cut"] = "grid"
    """`cut` uses the snapshot's partitions as the matrix's blocks."""
    warm: bool = True
    """Start from the last result of this name."""
    max_passes: Annotated[int, Field(ge=3)] = 2000
    seed: Annotated[int, Field(ge=0)] = 0
