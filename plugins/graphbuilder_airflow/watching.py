"""Starting a build when its input files change."""

from typing import Any

from airflow.sdk import Asset, BaseSensorOperator, Context

from graphbuilder_airflow.connections import aws_variables, environment
from graphbuilder_ops.spec.load import SpecLike, load_spec


class NewFilesSensor(BaseSensorOperator):
    """Waits until the spec's files are other than at the asset's last event, and have stopped changing.

    It then gives the asset an event. It holds no slot meanwhile.
    """

    template_fields = ("spec", "aws_conn_id")

    def __init__(self, *, spec: SpecLike, asset: Asset, aws_conn_id: str | None = None, **kwargs: Any) -> None:
        super().__init__(**{"mode": "reschedule", "inlets": [asset], "outlets": [asset], **kwargs})
        self.spec = spec
        self.asset = asset
        self.aws_conn_id = aws_conn_id

    def poke(self, context: Context) -> bool:
        from graphbuilder_ops.jobs.building.watch import settled_inputs

        with environment(aws_variables(self.aws_conn_id)):
            listing = settled_inputs(load_spec(self.spec))
        last = context["inlet_events"][self.asset].ascending(False).limit(1)
        if listing is None or any(event.extra == {"listing": listing} for event in last):
            return False
        context["outlet_events"][self.asset].extra = {"listing": listing}
        return True
