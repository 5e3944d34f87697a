"""The `refresh` section: jobs that keep a graph's results fresh."""

from graphbuilder_ops.spec.base import Model, Text


class RefreshJob(Model):
    """What every job takes."""

    schedule: Text | None = None
    """For Airflow. Without it, the job runs whenever a new snapshot appears."""


class Refresh(Model):
    """A field for each job, whose model is a RefreshJob."""

    def jobs(self) -> dict[str, RefreshJob]:
        return {name: job for name, job in self if job is not None}
