"""A space of settings, each with a few values."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Literal, Self

from graphbuilder_ops.spec.tasks import quantity

Settings = dict[str, str]
"""Only those that differ from the defaults."""
Resource = Literal["cpu", "memory", "disk", "shuffle"]
Point = tuple[int, ...]
"""For each knob, the index of its value."""


@dataclass(frozen=True)
class Knob:
    key: str
    values: tuple[str, ...]
    default: str
    acts_on: Resource | None = None
    """None for a knob that divides or plans the work, which may matter whatever the bottleneck is."""

    @classmethod
    def of(cls, key: str, values: Iterable[object], default: object, acts_on: Resource | None = None) -> Self:
        """The default is one of the values, and amounts are in order."""
        texts = list({quantity(str(value)) or str(value): str(value) for value in [*values, default]}.values())
        if None not in map(quantity, texts):
            texts.sort(key=lambda text: quantity(text) or 0)
        return cls(key, tuple(texts), str(default), acts_on)

    @property
    def is_ordered(self) -> bool:
        return None not in map(quantity, self.values)

    def at_most(self, limit: float) -> Self:
        kept = (value for value in self.values if value == self.default or (quantity(value) or 0) <= limit)
        return replace(self, values=tuple(kept))


@dataclass(frozen=True)
class Space:
    knobs: tuple[Knob, ...]

    @property
    def size(self) -> int:
        return math.prod(len(knob.values) for knob in self.knobs)

    def settings(self, point: Iterable[int]) -> Settings:
        chosen = ((knob, knob.values[index]) for knob, index in zip(self.knobs, point, strict=True))
        return {knob.key: value for knob, value in chosen if value != knob.default}

    def point(self, settings: Mapping[str, str]) -> Point:
        """A value that the space lacks counts as the default."""
        chosen = ((knob, settings.get(knob.key)) for knob in self.knobs)
        return tuple(knob.values.index(value if value in knob.values else knob.default) for knob, value in chosen)
