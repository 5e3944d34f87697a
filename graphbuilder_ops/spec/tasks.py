"""The `tasks` section: how work is divided and run. It never changes the graph."""

import re
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field

from graphbuilder_engine.errors import suggest
from graphbuilder_engine.settings import DEFAULTS, EngineSettings
from graphbuilder_ops.spec.base import Mistake, Model, Text

_SWITCH, _SIZE, _COUNT = "true|false", r"[1-9]\d{0,6}[kmg]", r"[1-9]\d{0,5}"
# A closed list, since a manifest shows these and a profile sets them: none can hold a secret or name code.
SPARK_VALUES = {
    "spark.driver.defaultJavaOptions": r"( ?-XX:(\+Use(Parallel|Serial|G1)GC|TieredStopAtLevel=[14]))*",
    "spark.driver.memory": _SIZE,
    "spark.executor.cores": _COUNT,
    "spark.executor.memory": _SIZE,
    "spark.io.compression.codec": "lz4|snappy|zstd",
    "spark.memory.fraction": r"0\.\d{1,2}",
    "spark.reducer.maxSizeInFlight": _SIZE,
    "spark.shuffle.compress": _SWITCH,
    "spark.shuffle.file.buffer": _SIZE,
    "spark.sql.adaptive.enabled": _SWITCH,
    "spark.sql.codegen.wholeStage": _SWITCH,
    "spark.sql.execution.arrow.maxRecordsPerBatch": _COUNT,
}


def quantity(text: str) -> float | None:
    """The number in a text like 200, 0.6, -1 or 128m."""
    found = re.fullmatch(r"(-?\d{1,18}(?:\.\d+)?)([kmgt]?)b?", text.lower())
    return float(found[1]) * 1024 ** " kmgt".index(found[2] or " ") if found else None


def _bytes(value: Any) -> Any:
    return int(size) if isinstance(value, str) and (size := quantity(value)) is not None else value


BYTES = BeforeValidator(_bytes, json_schema_input_type=int | str)


def _check_spark(settings: dict[str, str]) -> dict[str, str]:
    for key, value in settings.items():
        if key not in SPARK_VALUES:
            raise Mistake((key,), f"this is not one of the Spark settings for speed. {suggest(key, SPARK_VALUES)}")
        if not re.fullmatch(SPARK_VALUES[key], value):
            raise Mistake((key,), f"the value must match {SPARK_VALUES[key]}")
    return settings


class Tasks(Model):
    size: Annotated[int, Field(ge=64), BYTES] = 64 << 20
    """About how many bytes a task works on at a time, which is one block: a number, or like 64m."""
    threads: Annotated[int, Field(ge=1, le=4096)] | None = None
    """How many tasks run at once, embedded or on a Spark that GraphBuilder starts. One for each core by default."""
    shuffle_memory: Annotated[int, Field(ge=0), BYTES] = DEFAULTS.shuffle_memory
    """The bytes of a shuffle that the embedded engine holds before it spills to disk."""
    per_core: Annotated[int, Field(ge=1)] | None = None
    """The most Spark tasks in a stage, for each core. By default 1, or on a cluster enough for four blocks a task."""
    spark: Annotated[dict[str, str], AfterValidator(_check_spark)] = Field(default_factory=dict)
    """Spark's settings for memory, compression and batches."""
    profile: Text | None = None
    """Where `tune` keeps what it found, and builds look for it: beside the spec by default, or `none`."""

    def for_engine(self) -> EngineSettings:
        return EngineSettings(self.threads, self.shuffle_memory, self.per_core, self.spark)
