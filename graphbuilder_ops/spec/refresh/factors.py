"""The settings of `recommend`, `topics`."""

from typing import Annotated

from pydantic import Field

from graphbuilder_ops.spec.refresh.base import RefreshJob

Strength = Annotated[float, Field(ge=1e-6, le=1e6)]


class Recommend(RefreshJob):
    """Each user's best unseen items, by alternating least squares on one edge type, from users to items."""

    top: Annotated[int, Field(ge=1, le=1000)] = 10
    """How many items each user gets."""
    implicit: bool | None = None
    """Whether weights are amounts of use, not ratings. By default only if all are equal."""
    rank: Annotated[int, Field(ge=1, le=1024)] = 32
    """How many factors."""
    iterations: Annotated[int, Field(ge=1)] = 10
    regularization: Strength = 0.1
    alpha: Strength = 1.0
    """An implicit edge counts 1 + alpha * |weight| times as much as a missing one."""
    seed: Annotated[int, Field(ge=0)] = 0


class Topics(RefreshJob):
    """LDA on one edge type, from documents to words. It reads `count` where tabulation has replaced the weight."""

    topics: Annotated[int, Field(ge=1, le=4096)]
    words: Annotated[int, Field(ge=1, le=1000)] = 30
    """How many of each topic's words the summary lists."""
    iterations: Annotated[int, Field(ge=1)] = 500
    """Sweeps over all words."""
    alpha: Strength | None = None
    """The prior count of each topic in a document. By default each topic learns its own."""
    beta: Strength = 0.01
    """The prior count of each word in a topic."""
    sync_every: Annotated[int, Field(ge=1)] = 5
    """Sweeps that a task makes before the tasks share their counts."""
    seed: Annotated[int, Field(ge=0)] = 0
