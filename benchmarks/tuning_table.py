"""Time a step of PageRank in Spark SQL at every point of a grid of settings, in one warm session.

usage: python benchmarks/tuning_table.py FOLDER [--passes N] [--seconds N]
It adds to tuning_table.csv, and goes on where an earlier run stopped. tuning_replay.py reads the table.
"""

import argparse
import csv
import itertools
import math
import random
import time
from pathlib import Path

import make_edges
from measure import HERE

TABLE = HERE / "tuning_table.csv"
EDGES, WARM_UP_RUNS = 300_000, 30
# Settings that a running session can change. Spark's stock value comes last.
GRID = {
    "spark.sql.shuffle.partitions": ["1", "2", "4", "8", "16", "50", "200"],
    "spark.sql.adaptive.enabled": ["false", "true"],
    "spark.sql.autoBroadcastJoinThreshold": ["-1", "10m"],
    "spark.sql.files.maxPartitionBytes": ["256k", "128m"],
    "spark.sql.join.preferSortMergeJoin": ["false", "true"],
    "spark.sql.inMemoryColumnarStorage.compressed": ["false", "true"],
}


def start_spark():
    from pyspark.sql import SparkSession

    from graphbuilder_engine.spark_setup import local_settings

    stock = {
        key: value for key, value in local_settings().items() if not key.startswith(("spark.sql", "spark.shuffle"))
    }
    return SparkSession.builder.config(map=stock).getOrCreate()


def top_pages(spark, source: Path) -> list[str]:
    """A step of PageRank as a Spark user writes it: clean the links, cache them, join and add up."""
    from pyspark.sql import functions as F

    links = spark.read.parquet(str(source)).where("src <> dst").distinct().cache()
    shares = links.groupBy("src").agg((1 / F.count("*")).alias("share"))
    received = links.join(shares, "src").groupBy(F.col("dst").alias("src"))
    ranks = received.agg(F.expr("0.15 + 0.85 * sum(share)").alias("rank")).join(shares, "src")
    top = [row.src for row in ranks.orderBy(F.desc("rank")).limit(10).collect()]
    links.unpersist(blocking=True)
    return top


def timed(spark, source: Path, values: tuple[str, ...]) -> tuple[float, list[str]]:
    for key, value in zip(GRID, values, strict=True):
        spark.conf.set(key, value)
    started = time.perf_counter()
    top = top_pages(spark, source)
    return time.perf_counter() - started, top


def schedule(passes: int) -> list[tuple[str, ...]]:
    """Each pass has an order of its own, so that drift in the machine favours no setting.

    The points with 200 partitions are far from the best and slow to measure, so only the first pass has them.
    """
    grid = list(itertools.product(*GRID.values()))
    orders = [random.Random(seed).sample(grid, len(grid)) for seed in range(passes)]
    return [values for seed, order in enumerate(orders) for values in order if not seed or values[0] != "200"]


def extend_table(spark, source: Path, passes: int, seconds: float) -> None:
    deadline = time.monotonic() + seconds
    if not TABLE.exists():
        TABLE.write_text(",".join([*GRID, "seconds"]) + "\n")
    done, answers = len(TABLE.read_text().splitlines()) - 1, set()
    with TABLE.open("a", buffering=1) as file:
        for values in itertools.takewhile(lambda _: time.monotonic() < deadline, schedule(passes)[done:]):
            took, top = timed(spark, source, values)
            answers.add(tuple(top))
            assert len(answers) == 1, f"{values} changed the result"
            csv.writer(file, lineterminator="\n").writerow([*values, f"{took:.3f}"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--passes", type=int, default=2)
    parser.add_argument("--seconds", type=float, default=math.inf)
    options = parser.parse_args()
    source = options.folder / f"edges-{EDGES}"
    if not source.exists():
        make_edges.main(source, EDGES, seed=0)
    spark = start_spark()
    for values in schedule(2)[-WARM_UP_RUNS:]:
        timed(spark, source, values)
    extend_table(spark, source, options.passes, options.seconds)


if __name__ == "__main__":
    main()
