"""The operator that tunes a build."""

from collections.abc import Mapping
from contextlib import nullcontext
from typing import Any

from airflow.sdk import Context

from graphbuilder_airflow.account import Place
from graphbuilder_airflow.base import JobOperator, run_time
from graphbuilder_airflow.bundles import load_deployed
from graphbuilder_airflow.connections import database_variables, environment
from graphbuilder_airflow.form import form_budget
from graphbuilder_ops.spec.load import SpecLike


class TuneOperator(JobOperator):
    """Tunes the spec's build on this operator's engine, and returns the URIs of any profile and of the plot.

    :param budget: `trials`, `minutes` and `sample`.
    :param use_form: Let the run's params replace them, as `tuning_form` defines them.
    """

    template_fields = (*JobOperator.template_fields, "spec")

    def __init__(self, *, spec: SpecLike, budget: Mapping[str, Any] | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.spec = spec
        self.budget = budget

    def work(self, context: Context) -> list[str]:
        from graphbuilder_ops.jobs.tuning.trial import Submitter
        from graphbuilder_ops.jobs.tuning.tune import tune
        from graphbuilder_ops.sources.arrival import on_date

        spec, engine = load_deployed(self.spec), self.engine()
        budget = {**(self.budget or {}), **(form_budget(context["params"]) if self.use_form else {})}
        with environment(database_variables(spec)), nullcontext() if isinstance(engine, str) else engine.environment():
            tuned = tune(
                spec,
                engine if isinstance(engine, str) else Submitter(engine.kind, engine.command),
                as_of=run_time(context),
                keep=list(self.spark_conf or ()),
                on_run=lambda journal: self.log.info("%s", journal.last_run()),
                **budget,
            )
        self.say(tuned.summary())
        self.account.sources_of = on_date(spec, run_time(context))
        self.account.outputs = [Place(uri) for uri in filter(None, [tuned.profile, tuned.plot])]
        return [place.uri for place in self.account.outputs]
