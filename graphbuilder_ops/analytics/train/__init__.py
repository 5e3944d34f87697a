"""A neural net's prediction of a property."""

from typing import Annotated, Any, Literal

from pydantic import Field

from graphbuilder_ops.analytics.base import Analysis, Seed
from graphbuilder_ops.spec.base import Names, Option, Text, one_or_many
from graphbuilder_ops.spec.splits import SplitShares, usual_split
from graphbuilder_ops.store.results import Result

Count = Annotated[int, Field(ge=1)]


class Train(Analysis):
    """Learn a property, and predict it for every vertex. It learns from embeddings and numeric properties."""

    label: Annotated[Text, Option(metavar="PROPERTY")]
    """The property to learn. Floats are numbers, a list is several labels, and anything else is a class."""
    task: Literal["auto", "classes", "numbers"] = "auto"
    """To learn whole numbers as numbers, or floats and decimals as classes."""
    features: Annotated[Names | None, Option(metavar="NAME")] = None
    """Numeric properties, vectors and results. By default every such property but the label, and `embed`."""
    neighbours: bool = False
    """Add the vertex's edges as inputs, so that the first layer has a row for each vertex."""
    hidden: Annotated[list[Annotated[int, Field(ge=1, le=1 << 16)]], one_or_many(int)] = Field([128])
    """The sizes of the hidden layers."""
    parallel: Literal["auto", "data", "gradients", "model"] = "auto"
    """What the tasks divide among them."""
    blocks: Count | None = None
    """How many tasks share the rows, or with `parallel: model` the largest layer. By default it follows their size."""
    split: SplitShares = Field(default_factory=usual_split)
    """The shares of the labelled vertices for training, validation and test."""
    epochs: Count = 100
    """The most epochs."""
    patience: Count = 4
    """How many epochs in a row without progress end the training."""
    batch: Count | None = None
    """The rows of a step."""
    rate: Annotated[float, Field(gt=0, le=1)] = 0.01
    """The first learning rate."""
    decay: Annotated[float, Field(ge=0, lt=1)] = 0.1
    """The weight decay."""
    seed: Seed = 0

    positional = "label"

    def reads(self) -> list[str]:
        return self.features or ["embed"]

    @staticmethod
    def describe(result: Result) -> str:
        found = result.summary
        resumed = f", {found['resumed_at']} of them from a checkpoint" * bool(found["resumed_at"])
        lines = [
            *feature_lines(found),
            f"net        {' > '.join(f'{size:,}' for size in found['sizes'])}, parallel by {found['parallel']}, "
            f"{found['epochs']} epochs{resumed}",
        ]
        for side, count in found["vertices"].items():
            scores = [
                f"{name} {value:.4f}" for name, value in found["scores"].get(side, {}).items() if value is not None
            ]
            lines.append(f"{side:<10} {', '.join([f'{count:,} vertices', *scores])}")
        return "\n".join(lines)


def feature_lines(summary: dict[str, Any]) -> list[str]:
    notes = [
        *(
            f"{count:,} vertices are newer than {name}, and get their neighbours' mean"
            for name, count in summary["placed"].items()
        ),
        *(f"{count:,} vertices lack {name}, and get its mean" for name, count in summary["missing"].items()),
        *[f"{summary['unknown']:,} vertices have no feature at all, and get no prediction"] * bool(summary["unknown"]),
    ]
    return [f"features   {', '.join(summary['features'])}", *(f"           {note}" for note in notes)]
