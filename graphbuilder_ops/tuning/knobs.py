"""The declared spaces. No setting here changes what a job computes.

Memory is never tuned down, as an input that fits today may not tomorrow.
"""

import difflib
from collections.abc import Iterable, Mapping, Sequence

import psutil

from graphbuilder_engine.base import usable_cores
from graphbuilder_engine.errors import GraphBuilderError, suggest
from graphbuilder_engine.spark_setup import BATCH_ROWS, DEFAULT_BATCH_ROWS, JOB_SETTINGS, local_cores
from graphbuilder_ops.spec.tasks import Tasks, quantity
from graphbuilder_ops.tuning.space import Knob, Resource

_SWITCH = ("false", "true")
_PARALLEL_GC, _QUICK_JIT = "-XX:+UseParallelGC", "-XX:TieredStopAtLevel=1"
_JAVA_OPTIONS = (_PARALLEL_GC, _QUICK_JIT, f"{_PARALLEL_GC} {_QUICK_JIT}")
_TASK_SIZE = Knob.of("tasks.size", ("8m", "16m", "32m", "128m", "256m"), f"{Tasks().size >> 20}m")
GROWS_WITH_INPUT = ("tasks.size", "tasks.threads", BATCH_ROWS)
"""More of these takes more memory, but only on a big input: a sample cannot show that it fits."""


def embedded_knobs() -> list[Knob]:
    held = Knob.of("tasks.shuffle_memory", ("2g", "4g", "8g", "16g"), f"{Tasks().shuffle_memory >> 30}g", "memory")
    return [_TASK_SIZE, _threads(), held.at_most(psutil.virtual_memory().total / 4)]


def spark_build_knobs(conf: Mapping[str, str], *, starts_spark: bool, owns_master: bool) -> list[Knob]:
    """For our own build. `conf` is what Spark ran with."""
    knobs = [
        _TASK_SIZE,
        Knob.of("tasks.per_core", (1, 2, 4), 1 if _is_local(conf) else "as needed"),
        Knob.of(BATCH_ROWS, (2, 32, 128), DEFAULT_BATCH_ROWS),
    ]
    return knobs + [_threads()] * owns_master + (_shared_knobs({**JOB_SETTINGS, **conf}) if starts_spark else [])


def command_knobs(conf: Mapping[str, str]) -> list[Knob]:
    cores = local_cores(conf.get("spark.master", ""))
    partitions = [cores * factor for factor in (1, 2, 4, 16)] if cores else [32, 64, 400, 1000, 2000]
    fewer_cores = [f"local[{cores // 2}]"] if cores and cores > 2 else []
    return [
        *_stock(conf, "spark.sql.shuffle.partitions", [*partitions, 200], 200),
        *_stock(conf, "spark.sql.files.maxPartitionBytes", ("8m", "32m", "512m"), "128m"),
        *_stock(conf, "spark.sql.autoBroadcastJoinThreshold", (-1, "64m", "256m"), "10m"),
        *_stock(conf, "spark.sql.join.preferSortMergeJoin", _SWITCH, "true"),
        *_stock(conf, "spark.sql.parquet.columnarReaderBatchSize", (1024, 16384), 4096, "memory"),
        *_stock(conf, "spark.sql.inMemoryColumnarStorage.compressed", _SWITCH, "true", "memory"),
        *_stock(conf, "spark.shuffle.spill.compress", _SWITCH, "true", "disk"),
        *([Knob.of("spark.master", fewer_cores, conf["spark.master"], "memory")] if fewer_cores else []),
        *_shared_knobs(conf),
    ]


def adjusted(
    knobs: list[Knob], conf: Mapping[str, str], vary: Mapping[str, Sequence[str]], keep: Iterable[str]
) -> list[Knob]:
    """With the user's own values for some keys, and without those that are to stay as they are."""
    by_key = {knob.key: knob for knob in knobs}
    for key, values in vary.items():
        stated = conf.get(key, "")
        default = by_key[key].default if key in by_key else stated if _is_plain(stated, values) else "as it is"
        by_key[key] = Knob.of(key, values, default)
    # A space leaves out what does not apply, so a key that it lacks is a mistake only if it nearly matches.
    for key in set(keep) - by_key.keys():
        if difflib.get_close_matches(key, by_key.keys() - set(keep), cutoff=0.9) or "." not in key:
            raise GraphBuilderError(f"--keep {key}: no such setting is tuned. {suggest(key, by_key)}")
    return [knob for key, knob in by_key.items() if key not in keep and len(knob.values) > 1]


def _shared_knobs(conf: Mapping[str, str]) -> list[Knob]:
    knobs = [
        *_stock(conf, "spark.sql.adaptive.enabled", _SWITCH, "true"),
        *_stock(conf, "spark.sql.codegen.wholeStage", _SWITCH, "true", "cpu"),
        *_stock(conf, "spark.memory.fraction", (0.8,), 0.6, "memory"),
        *_stock(conf, "spark.shuffle.compress", _SWITCH, "true", "shuffle"),
        *_stock(conf, "spark.io.compression.codec", ("snappy", "zstd"), "lz4", "shuffle"),
        *_stock(conf, "spark.shuffle.file.buffer", ("256k", "1m"), "32k", "disk"),
    ]
    if _is_local(conf):
        memory = [size.at_most(psutil.virtual_memory().total / 2) for size in _more_memory(conf, "spark.driver.memory")]
        return [*knobs, *memory, *_stock(conf, "spark.driver.defaultJavaOptions", _JAVA_OPTIONS, "", "cpu")]
    cores = int(quantity(conf.get("spark.executor.cores", "")) or 0)  # if unset, it depends on the cluster manager
    return [
        *knobs,
        *_more_memory(conf, "spark.executor.memory"),
        *_stock(conf, "spark.reducer.maxSizeInFlight", ("96m", "192m"), "48m", "shuffle"),
        *([Knob.of("spark.executor.cores", (max(1, cores // 2), 2 * cores), cores)] if cores else []),
    ]


def _stock(
    conf: Mapping[str, str], key: str, values: Sequence[object], stock: object, acts_on: Resource | None = None
) -> list[Knob]:
    """Starts from the job's own value. One that is not plain is left alone, and so never reaches the journal."""
    own = conf.get(key, str(stock))
    return [Knob.of(key, [*values, stock], own, acts_on)] if _is_plain(own, [*values, stock]) else []


def _more_memory(conf: Mapping[str, str], key: str) -> list[Knob]:
    own = conf.get(key, "1g")
    megabytes = int(own) if own.isdigit() else int(quantity(own) or 0) >> 20
    return _stock(conf, key, [f"{megabytes * factor}m" for factor in (2, 4)], own, "memory") if megabytes else []


def _threads() -> Knob:
    cores = usable_cores()
    return Knob.of("tasks.threads", (max(1, cores // 2), cores + (cores + 1) // 2, 2 * cores), cores)


def _is_plain(value: str, known: Sequence[object]) -> bool:
    return quantity(value) is not None or value in (*_SWITCH, *known)


def _is_local(conf: Mapping[str, str]) -> bool:
    return bool(local_cores(conf.get("spark.master", "")))
