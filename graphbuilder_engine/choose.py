"""From the `--engine` setting to an engine."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

from graphbuilder_engine.base import Engine
from graphbuilder_engine.embedded import EmbeddedEngine
from graphbuilder_engine.errors import GraphBuilderError, suggest


@contextmanager
def open_engine(choice: Any = "embedded") -> Iterator[Engine]:
    """`choice` is "embedded", "spark", "sc://host:port", a SparkSession, or an Engine, which stays open."""
    if isinstance(choice, Engine):
        yield choice
        return
    with closing(_start(choice)) as engine:
        yield engine


def _start(choice: Any) -> Engine:
    if choice == "embedded":
        return EmbeddedEngine()
    from graphbuilder_engine.spark import SparkEngine

    if not isinstance(choice, str):
        return SparkEngine(choice)
    if choice == "spark" or choice.startswith("sc://"):
        return SparkEngine(remote=None if choice == "spark" else choice)
    raise GraphBuilderError(
        f"There is no engine {choice!r}. {suggest(choice, ['embedded', 'spark', 'sc://HOST:PORT'])}"
    )
