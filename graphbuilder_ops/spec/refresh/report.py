"""The settings of `report`."""

from graphbuilder_ops.spec.refresh.base import RefreshJob


class Report(RefreshJob):
    pass
