"""The `airflow` section: how a spec's DAGs run. It never changes the graph."""

from datetime import date
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from graphbuilder_ops.spec.base import Mistake, Model, Text

MOST_TRIALS = 1000


class TuningBudget(Model):
    trials: Annotated[int, Field(ge=1, le=MOST_TRIALS)] | None = None
    """The most trials. 30 unless `minutes` is given."""
    minutes: Annotated[float, Field(gt=0, le=7 * 24 * 60)] | None = None
    """About how long all the runs may take."""
    sample: Annotated[int, Field(ge=1)] | None = None
    """Trials read only so many rows of each source."""


class Tuning(TuningBudget):
    schedule: Text | None = None
    """Without it, the DAG runs when it is triggered."""


class Scheduling(Model):
    spark_conn_id: Text | None = None
    """A Spark or Spark Connect connection. Without one, tasks run embedded."""
    aws_conn_id: Text | None = None
    """An AWS connection for S3. Without one, the environment's credentials hold."""
    spark_conf: dict[Text, str] = Field(default_factory=dict)
    """Settings for spark-submit. They are on its command line, so put no secret here."""
    tasks: Literal["stages", "one"] = "stages"
    """A task for each stage, or one for the whole build."""
    start: date | None = None
    """The first date to schedule."""
    catchup: bool = False
    """Whether to build every scheduled date since `start` that has no run."""
    watch_minutes: Annotated[float, Field(gt=0, le=24 * 60)] | None = None
    """Look at the input files this often, and build when they have changed."""
    retries: Annotated[int, Field(ge=0)] | None = None
    """2 by default."""
    wait_hours: Annotated[float, Field(gt=0, le=24 * 366)] = 12
    """How long a run waits for its sources' markers."""
    tune: Tuning | None = None
    """Adds a DAG that tunes the build. `{}` will do."""

    @model_validator(mode="after")
    def _catchup_needs_start(self) -> Self:
        if self.catchup and not self.start:
            raise Mistake(("catchup",), "catching up needs a first date. Add `start: 2025-03-31`.")
        return self
