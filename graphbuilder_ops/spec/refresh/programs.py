"""The settings of `components`, `paths`, `propagate`, `rank`."""

from graphbuilder_ops.spec.refresh.base import RefreshJob


class Components(RefreshJob):
    pass


class Paths(RefreshJob):
    pass


class Propagate(RefreshJob):
    pass


class Rank(RefreshJob):
    pass
