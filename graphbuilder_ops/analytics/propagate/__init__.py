"""The types of phrases, by CoEM."""

from typing import Annotated

from pydantic import Field

from graphbuilder_ops.analytics.base import Iterative
from graphbuilder_ops.analytics.programs.settings import Damping
from graphbuilder_ops.store.results import Result


class Propagate(Iterative):
    """Give each phrase a type, from a few seeds. The types spread over a noun-context graph."""

    damping: Damping = 0.85
    """The share of its contexts' evidence that a phrase takes on."""
    tolerance: Annotated[float, Field(ge=1e-12, lt=1)] = 1e-4
    """A vertex rests once its evidence grows by less than this share."""
    words: bool = True
    """Also spread types through the words that phrases, or contexts, have in common."""

    @staticmethod
    def describe(result: Result) -> str:
        return "\n".join(f"{label:<13} {count:>10,} phrases" for label, count in result.summary["phrases"].items())
