"""The `tasks` section: how work is divided. It never changes the graph."""

from typing import Annotated

from pydantic import Field

from graphbuilder_ops.spec.base import Model


class Tasks(Model):
    size: Annotated[int, Field(ge=64)] = 64 << 20
    """About how many bytes one task takes on."""
