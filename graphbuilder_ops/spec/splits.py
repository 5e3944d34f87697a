"""The shares of a split into training, validation and test, for `train` and the GNN exports."""

from typing import Annotated

from pydantic import AfterValidator, Field

from graphbuilder_ops.spec.base import Option


def _check_split(shares: list[float]) -> list[float]:
    if len(shares) != 3 or min(shares) < 0 or sum(shares) > 1 + 1e-9:
        raise ValueError(
            "give three shares for training, validation and test that add up to at most 1, like [0.8, 0.1, 0.1]."
        )
    return shares


def usual_split() -> list[float]:
    return [0.8, 0.1, 0.1]


SplitShares = Annotated[
    list[Annotated[float, Field(allow_inf_nan=False)]], AfterValidator(_check_split), Option(count=3)
]
