"""The `refresh` section: jobs that keep a graph's results fresh."""

import re
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from graphbuilder_ops.spec.base import Model, Names, Text

UNWEIGHTED = "none"


def _check_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}", name):
        raise ValueError(f"{name!r} cannot name a result. Use up to 64 letters, digits, '_', '.' and '-'.")
    return name


class RefreshJob(Model):
    """What every job takes."""

    schedule: Text | None = None
    """For Airflow. Without it, the job runs whenever a new snapshot appears."""
    name: Annotated[str, AfterValidator(_check_name)] | None = None
    """The result's name. The job's by default."""
    edges: Names | None = None
    """The edge types to use. All by default."""
    weight: Text = "weight"
    """The edges' weight, a numeric property of theirs, or `none` to count each edge as 1."""
    scratch: Text | None = None
    """A folder or s3:// prefix for working data, which all workers see. By default it is beside the graph."""
    memory: Annotated[int, Field(ge=0)] = 1 << 30
    """Bytes of working data that one process may keep. With 0, all of it is distributed."""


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


class Refresh(Model):
    """A field for each job, whose model is a RefreshJob."""

    svd: Svd | None = None

    def jobs(self) -> dict[str, RefreshJob]:
        return {name: job for name, job in self if job is not None}
