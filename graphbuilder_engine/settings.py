"""The settings that tuning and the spec give an engine."""

from collections.abc import Mapping
from typing import NamedTuple


class EngineSettings(NamedTuple):
    """How an engine works. None of it changes a result, and each engine takes what applies to it."""

    threads: int | None = None
    shuffle_memory: int = 1 << 30
    tasks_per_core: int | None = None
    spark: Mapping[str, str] = {}


DEFAULTS = EngineSettings()
