"""The settings of `embed`, `train`."""

from graphbuilder_ops.spec.refresh.base import RefreshJob


class Embed(RefreshJob):
    pass


class Train(RefreshJob):
    pass
