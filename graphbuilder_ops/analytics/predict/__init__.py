"""A kept net's predictions for today's vertices."""

from typing import Annotated, Self

from pydantic import model_validator

from graphbuilder_ops.analytics.base import Analysis
from graphbuilder_ops.analytics.train import feature_lines
from graphbuilder_ops.reports import Panel, Subject, table
from graphbuilder_ops.spec.base import Mistake, Option, Text
from graphbuilder_ops.store.graph import Graph
from graphbuilder_ops.store.results import Result


class Predict(Analysis):
    """Apply the net that `train` kept to this snapshot's vertices."""

    model: Annotated[Text, Option(metavar="NAME")] = "train"
    """The result of `train` that has the net."""

    positional = "model"

    @model_validator(mode="after")
    def _edges_are_the_model_s(self) -> Self:
        if self.edges or self.weight != "weight":
            raise Mistake(("edges" if self.edges else "weight",), "the model has its own. Give this to `train`.")
        return self

    def reads(self) -> list[str]:
        return [self.model, "embed"]

    def inputs(self, graph: Graph) -> list[str]:
        features = model.summary.get("inputs", []) if (model := graph.find_result(self.model)) else []
        return [self.model, *(feature["result"] for feature in features if "result" in feature)]

    @staticmethod
    def describe(result: Result) -> str:
        found = result.summary
        head = f"predicted  {found['label']} for {found['vertices']:,} vertices, by the net of snapshot {found['from']}"
        counts = ", ".join(f"{name} {count:,}" for name, count in found["largest"])
        return "\n".join([head, *feature_lines(found), *[f"commonest  {counts}"] * bool(counts)])

    @staticmethod
    def panel(subject: Subject, result: Result) -> Panel:
        found = result.summary
        note = f"{found['label']} for {found['vertices']:,} vertices, by the net of snapshot {found['from']}."
        return Panel(
            "Predictions", table(("Class", "Vertices"), found["largest"], bars=True) if found["largest"] else "", note
        )
