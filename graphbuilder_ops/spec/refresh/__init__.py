"""The `refresh` section: jobs that keep a graph's results fresh."""

from graphbuilder_ops.spec.base import Model
from graphbuilder_ops.spec.refresh.base import RefreshJob
from graphbuilder_ops.spec.refresh.embedding import Embed, Train
from graphbuilder_ops.spec.refresh.factors import Recommend, Topics
from graphbuilder_ops.spec.refresh.programs import Components, Paths, Propagate, Rank
from graphbuilder_ops.spec.refresh.report import Report
from graphbuilder_ops.spec.refresh.svd import Svd


class Refresh(Model):
    """A field for each job. Each comes after those whose results it may read."""

    svd: Svd | None = None
    embed: Embed | None = None
    train: Train | None = None
    rank: Rank | None = None
    components: Components | None = None
    paths: Paths | None = None
    propagate: Propagate | None = None
    topics: Topics | None = None
    recommend: Recommend | None = None
    report: Report | None = None

    def jobs(self) -> dict[str, RefreshJob]:
        return {name: job for name, job in self if job is not None}
