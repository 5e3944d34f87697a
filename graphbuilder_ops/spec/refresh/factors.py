"""The settings of `recommend`, `topics`."""

from graphbuilder_ops.spec.refresh.base import RefreshJob


class Recommend(RefreshJob):
    pass


class Topics(RefreshJob):
    pass
