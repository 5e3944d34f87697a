"""The settings of `report`."""

from graphbuilder_ops.spec.base import Names
from graphbuilder_ops.spec.refresh.base import RefreshJob


class Report(RefreshJob):
    """One HTML file about a snapshot and its results. `edges` and `weight` choose the hubs' neighbours."""

    without: Names | None = None
    """Panels to leave out."""
