"""From the `--engine` setting to an engine."""

import importlib
import os
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from typing import Any

from graphbuilder_engine.base import Engine
from graphbuilder_engine.embedded import EmbeddedEngine
from graphbuilder_engine.errors import GraphBuilderError, import_extra, suggest
from graphbuilder_engine.settings import DEFAULTS, EngineSettings


@contextmanager
def open_engine(choice: Any = "embedded", settings: EngineSettings = DEFAULTS) -> Iterator[Engine]:
    """`choice` is "embedded", "spark", "sc://host:port", a SparkSession, or an Engine, which stays open."""
    if isinstance(choice, Engine):
        yield choice
        return
    if choice == "spark":
        _require_whole_pyspark()
        start_spark_for_yarn(settings)
    with closing(_start(choice, settings)) as engine:
        yield engine


def start_spark_for_yarn(settings: EngineSettings = DEFAULTS) -> None:
    """In YARN's cluster mode a driver fails unless it starts Spark, even with no job to run, and it can start only one.

    So there Spark starts at once, and stays until the process ends.
    """
    if "SPARK_YARN_STAGING_DIR" in os.environ:  # Spark sets it in the application master's container
        from graphbuilder_engine.spark_setup import submitted_settings

        builder = import_extra("pyspark.sql", "spark").SparkSession.builder
        builder.config(map=submitted_settings(settings.spark)).getOrCreate()


def _require_whole_pyspark() -> None:
    """Airflow's Spark provider brings pyspark-client, which writes into pyspark's folder. Java's side is pyspark's."""
    from importlib.metadata import PackageNotFoundError, version

    with suppress(PackageNotFoundError):
        full, client = version("pyspark"), version("pyspark-client")
        if full != client and _imported_pyspark() != full:
            raise GraphBuilderError(
                f"pyspark-client {client} has overwritten files of pyspark {full}. Both must be of one version: "
                f"pip install --force-reinstall --no-deps pyspark=={client}"
            )


def _imported_pyspark() -> str | None:
    """Its version. A mixture of two may not import at all."""
    with suppress(ImportError):
        return importlib.import_module("pyspark").__version__
    return None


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
    if str(choice).startswith(("spark://", "k8s://", "yarn")):
        raise GraphBuilderError(
            f"{choice} is a Spark master. Start the job with `spark-submit --master {choice}`, and use --engine spark."
        )
    raise GraphBuilderError(
        f"There is no engine {choice!r}. {suggest(str(choice), ['embedded', 'spark', 'sc://HOST:PORT'])}"
    )
