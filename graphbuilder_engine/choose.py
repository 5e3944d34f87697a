"""From the `--engine` setting to an engine."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

from graphbuilder_engine.base import Engine
from graphbuilder_engine.embedded import EmbeddedEngine
from graphbuilder_engine.errors import GraphBuilderError, suggest
from graphbuilder_engine.settings import DEFAULTS, EngineSettings


@contextmanager
def open_engine(choice: Any = "embedded", settings: EngineSettings = DEFAULTS) -> Iterator[Engine]:
    """`choice` is "embedded", "spark", "sc://host:port", a SparkSession, or an Engine, which stays open."""
    if isinstance(choice, Engine):
        yield choice
        return
    with closing(_start(choice, settings)) as engine:
        yield engine


def engine_kind(choice: Any) -> str | None:
    """What settings that were tuned on this engine hold for. None for an Engine, which has its settings."""
    return None if isinstance(choice, Engine) else _start(choice, DEFAULTS).kind


def _start(choice: Any, settings: EngineSettings) -> Engine:
    if choice == "embedded":
        return EmbeddedEngine(settings.threads, settings.shuffle_memory)
    from graphbuilder_engine.spark import SparkEngine

    if hasattr(type(choice), "conf"):
        return SparkEngine(choice, settings=settings)
    if choice == "spark" or str(choice).startswith("sc://"):
        return SparkEngine(remote=None if choice == "spark" else choice, settings=settings)
    raise GraphBuilderError(
        f"There is no engine {choice!r}. {suggest(str(choice), ['embedded', 'spark', 'sc://HOST:PORT'])}"
    )
