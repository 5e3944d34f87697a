"""What every `refresh` job takes."""

import re
from typing import Annotated

from pydantic import AfterValidator, Field

from graphbuilder_ops.spec.base import Model, Names, Text

UNWEIGHTED = "none"


def _check_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}", name):
        raise ValueError(f"{name!r} cannot name a result. Use up to 64 letters, digits, '_', '.' and '-'.")
    return name


class RefreshJob(Model):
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

    def reads(self) -> list[str]:
        """The names of the results that it may read."""
        return []
