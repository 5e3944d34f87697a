"""The `retain` section: what `gc` keeps at the end of a night."""

from typing import Annotated

from pydantic import Field

from graphbuilder_ops.spec.base import Model, Text

Span = Annotated[float, Field(ge=0, lt=1e6)]


class Retain(Model):
    keep: Annotated[int, Field(ge=1, lt=1e6)] | None = None
    """Keep the last so many snapshots."""
    days: Span | None = None
    """Keep the snapshots of the last so many days. With neither limit, all snapshots stay."""
    grace_hours: Span = 24
    """How long a killed job's files stay."""
    schedule: Text | None = None
    """A cron expression or a preset. Without it, `gc` ends every night."""
