"""Scoring an analysis that makes lists, on edges that are hidden from it: the settings, and the scores as text."""

from datetime import date, datetime
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, model_validator

from graphbuilder_ops.analytics.base import Analysis
from graphbuilder_ops.spec.base import Mistake, Option, Text


def _as_text(value: Any) -> Any:
    return value.isoformat() if isinstance(value, date) else value


class HoldingOut(Analysis):
    holdout: Annotated[Text | None, BeforeValidator(_as_text), Option(metavar="SHARE|TIME")] = None
    """Only print scores, on edges that are hidden first: a share such as 0.1, or those from a time on."""
    time: Annotated[Text | None, Option(metavar="PROPERTY")] = None
    """The edges' time, for `holdout`. By default their only date or timestamp."""

    @model_validator(mode="after")
    def _share_or_time(self) -> Self:
        if self.time and not self.holdout:
            raise Mistake(("time",), "this is only for a `holdout` by time. Give one, or remove this.")
        if not (self.holdout and isinstance(limit := self.limit(), float)):
            return self
        if not (self.time or 0 < limit < 1):
            raise Mistake(
                ("holdout",), f"a share is between 0 and 1. If {self.holdout} is a time, name its property as `time`."
            )
        if self.time and (0 < limit < 1 or self.holdout.endswith("%")):
            raise Mistake(("time",), "a share is drawn at random, from all times. Remove this, or hold out by a time.")
        return self

    @property
    def is_trial(self) -> bool:
        return self.holdout is not None

    def limit(self) -> float | datetime:
        text = self.holdout or ""
        try:
            return float(text[:-1]) / 100 if text.endswith("%") else float(text)
        except ValueError:
            pass
        try:
            return datetime.fromisoformat(text)
        except ValueError:
            message = f"{text!r} is neither a share nor a time. Give one like 0.1, or like 2026-01-31."
            raise Mistake(("holdout",), message) from None


def scores_text(summary: dict[str, Any]) -> str:
    ours, plain, baseline = summary["scores"], summary["baseline_scores"], summary["baseline"]
    lines = [f"{name:<14} {value:7.4f}  {plain[name]:{len(baseline)}.4f}" for name, value in ours.items()]
    skipped = f"; {summary['skipped']:,} more are of vertices with no other edge" * bool(summary["skipped"])
    held = f"held out       {summary['held_out']:,} entries in the lists of {summary['lists']:,} vertices{skipped}"
    return "\n".join([held, f"{'':<14} {'model':>7}  {baseline}", *lines])
