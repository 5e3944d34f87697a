"""Waiting for input: for its markers, or for its files to change. A sensor holds no slot meanwhile."""

from typing import Any

from airflow.sdk import Asset, BaseSensorOperator, Context

from graphbuilder_airflow.base import run_time
from graphbuilder_airflow.connections import aws_variables, environment
from graphbuilder_airflow.failures import explained_failure
from graphbuilder_airflow.form import require_known_conf, with_form
from graphbuilder_airflow.links import SnapshotsLink
from graphbuilder_ops.spec.load import SpecLike, load_spec


class MarkerSensor(BaseSensorOperator):
    """Waits until each source with a `wait_for` has its marker, for the run's date.

    :param use_form: Check the run's conf first, so that a mistake in it does not show only after the wait.
    """

    template_fields = ("spec", "aws_conn_id")
    operator_extra_links = (SnapshotsLink(),)

    def __init__(
        self,
        *,
        spec: SpecLike,
        aws_conn_id: str | None = None,
        use_form: bool = False,
        mode: str = "reschedule",
        **kwargs: Any,
    ) -> None:
        super().__init__(mode=mode, **kwargs)
        self.spec = spec
        self.aws_conn_id = aws_conn_id
        self.use_form = use_form

    def poke(self, context: Context) -> bool:
        from graphbuilder_ops.sources.arrival import awaited, on_date

        with explained_failure(self.log), environment(aws_variables(self.aws_conn_id)):
            spec = load_spec(self.spec)
            if self.use_form:
                require_known_conf(context)
                with_form(spec, context["params"])
            missing = awaited(on_date(spec, run_time(context)))
        for source, place in missing.items():
            self.log.info("Source %s waits for %s.", source, place)
        if not missing:
            self.log.info("Every source has its marker.")
        return not missing


class NewFilesSensor(BaseSensorOperator):
    """Waits until the spec's files are other than at the asset's last event, and have stopped changing.

    It then gives the asset an event.
    """

    template_fields = ("spec", "aws_conn_id")

    def __init__(self, *, spec: SpecLike, asset: Asset, aws_conn_id: str | None = None, **kwargs: Any) -> None:
        super().__init__(**{"mode": "reschedule", "inlets": [asset], "outlets": [asset], **kwargs})
        self.spec = spec
        self.asset = asset
        self.aws_conn_id = aws_conn_id

    def poke(self, context: Context) -> bool:
        from graphbuilder_ops.jobs.building.watch import settled_inputs

        with explained_failure(self.log, always_retries=True), environment(aws_variables(self.aws_conn_id)):
            listing = settled_inputs(load_spec(self.spec))
        if listing is None:
            self.log.info("The input files are missing, or are still changing.")
            return False
        last = context["inlet_events"][self.asset].ascending(False).limit(1)
        if any(event.extra == {"listing": listing} for event in last):
            self.log.info("The input files have not changed.")
            return False
        self.log.info("The input files have changed, so a build starts.")
        context["outlet_events"][self.asset].extra = {"listing": listing}
        return True
