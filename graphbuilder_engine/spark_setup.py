"""How the Spark engine sets Spark up, and how it assigns buckets to Spark's tasks."""

import functools
import os
import re
import shutil
import sys
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from graphbuilder_engine.base import usable_cores
from graphbuilder_engine.errors import GraphBuilderError

BATCH_ROWS = "spark.sql.execution.arrow.maxRecordsPerBatch"
DEFAULT_BATCH_ROWS = 8
# The JVM only passes bytes on, and its optimizing compiler would take a core from the Python workers.
JAVA_OPTIONS = "-XX:+UseParallelGC -XX:TieredStopAtLevel=1"
# For any Spark that we start, unless the user sets them. A running session cannot change them.
START_DEFAULTS = {
    "spark.shuffle.checksum.algorithm": "CRC32",  # processors compute it, and Adler-32 takes a third of a shuffle
    "spark.shuffle.sort.bypassMergeThreshold": "1",  # or each task writes a file for each other, and then copies them
    "spark.shuffle.file.buffer": "256k",
    "spark.buffer.pageSize": "4m",  # each task zeroes a page, however little it sorts
}
LOCAL_DEFAULTS = START_DEFAULTS | {
    "spark.driver.memory": "2g",
    "spark.driver.defaultJavaOptions": JAVA_OPTIONS,
    "spark.sql.adaptive.enabled": "false",
    "spark.shuffle.compress": "false",  # nothing crosses a network
}
# A session has these while one of our jobs runs. Its plans are tiny, and fixed, and have few rows.
JOB_SETTINGS = {
    BATCH_ROWS: str(DEFAULT_BATCH_ROWS),
    "spark.sql.adaptive.enabled": "false",  # it would make each stage a job, and plan again after each
    "spark.sql.codegen.wholeStage": "false",
    "spark.sql.codegen.factoryMode": "NO_CODEGEN",
    "spark.sql.ui.explainMode": "simple",
    # A retried task names its files anew, and Spark would take that for a different result.
    "spark.sql.shuffle.orderIndependentChecksum.enabled": "false",
    "spark.sql.shuffle.orderIndependentChecksum.enableFullRetryOnMismatch": "false",
}
_GUESSED_CORES, _MOST_CORES = 32, 1024


def submitted_settings(own: Mapping[str, str]) -> dict[str, str]:
    """For a Spark that spark-submit or the environment sets up: `own`, and our defaults for what neither sets."""
    if "SPARK_REMOTE" in os.environ:
        return dict(own)
    from pyspark import SparkConf, SparkContext

    SparkContext._ensure_initialized(conf=SparkConf().setAll(list(own.items())))  # only the JVM knows what was set
    submitted = SparkConf()
    return {key: value for key, value in START_DEFAULTS.items() if not submitted.contains(key)} | dict(own)


def spark_kind(local: bool) -> str:
    return f"local Spark on {usable_cores()} cores" if local else "Spark"


def local_cores(master: str) -> int | None:
    """None for a cluster's master."""
    local = re.match(r"local(\[(\d+)?|$)", master)
    return local and (int(local[2]) if local[2] else usable_cores() if local[1] else 1)


def cluster_cores(session: Any, setting: Callable[[str], str | None]) -> int:
    """The cores that a cluster has or may grow to. A Connect client cannot count them, so it has to guess."""

    def number(key: str, default: int = 0) -> int:
        return int(setting(f"spark.{key}") or default)

    if stated := number("default.parallelism"):
        return stated
    if str(setting("spark.dynamicAllocation.enabled")).lower() == "true":
        most = number("dynamicAllocation.maxExecutors") * number("executor.cores", 1)
        return min(most, _MOST_CORES) or _GUESSED_CORES
    asked = number("cores.max") or number("executor.instances") * number("executor.cores", 1)
    if type(session).__module__ != "pyspark.sql.session":
        return asked or _GUESSED_CORES
    context = session.sparkContext
    has_executors = context._jsc.sc().getExecutorMemoryStatus().size() > 1  # the driver is among them
    return max(asked, context.defaultParallelism) if has_executors or asked else _GUESSED_CORES


def local_settings(threads: int | None = None) -> dict[str, str]:
    """For a Spark on this machine alone: nothing listens beyond loopback, or without a secret."""
    if not (os.environ.get("JAVA_HOME") or shutil.which("java")):
        raise GraphBuilderError("Spark needs Java 17 or later. Install it, or use --engine embedded.")
    os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
    os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    return {
        "spark.master": f"local[{threads or '*'}]",
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.authenticate": "true",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.log.level": "OFF",
        **LOCAL_DEFAULTS,
    }


@functools.cache
def task_keys(tasks: int) -> list[int]:
    """For each task, an int that Spark's `repartition` sends to it.

    Hashing the buckets' own numbers would leave a third of the tasks idle, and `repartitionById` needs Spark 4.1.
    """
    tried = 16 * tasks
    while len(keys := np.unique(_murmur3(np.arange(tried, dtype=np.uint32)) % tasks, return_index=True)[1]) < tasks:
        tried *= 2
    return keys.tolist()


def _murmur3(values: np.ndarray) -> np.ndarray:
    """Spark's `hash` of an int."""

    def rotated(words: np.ndarray, bits: int) -> np.ndarray:
        return words << bits | words >> 32 - bits

    state = rotated(42 ^ rotated(values * 0xCC9E2D51, 15) * 0x1B873593, 13) * 5 + 0xE6546B64 ^ 4
    for shift, factor in ((16, 0x85EBCA6B), (13, 0xC2B2AE35), (16, 1)):
        state = (state ^ state >> shift) * factor
    return state.view(np.int32)
