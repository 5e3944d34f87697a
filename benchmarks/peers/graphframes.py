"""GraphFrames' PageRank and components of a snapshot, through its Scala classes. Its tables are cached beforehand."""

import tempfile
import time

from pyspark.sql import DataFrame, SparkSession

SETTINGS = {
    "spark.serializer": "org.apache.spark.serializer.KryoSerializer",
    "spark.sql.shuffle.partitions": "4",
    "spark.memory.fraction": "0.8",
    "spark.executor.defaultJavaOptions": "-XX:+UseParallelGC",
}


def run(spark: SparkSession, snapshot: str, job: str, iterations: int) -> dict:
    """The seconds, and as `values` the greatest rank or the number of components."""
    vertices = spark.read.parquet(f"{snapshot}/vertices").selectExpr("bigint(id) id").cache()
    edges = spark.read.parquet(f"{snapshot}/edges").selectExpr("bigint(src) src", "bigint(dst) dst").cache()
    count, _ = vertices.count(), edges.count()
    graph = spark._jvm.org.graphframes.GraphFrame.apply(vertices._jdf, edges._jdf)
    with tempfile.TemporaryDirectory() as checkpoints:
        spark.sparkContext.setCheckpointDir(checkpoints)
        started = time.perf_counter()
        if job == "rank":
            found = graph.pageRank().maxIter(iterations).resetProbability(0.15).run().vertices()
        else:
            found = graph.connectedComponents().run()
        answer = f"max(pagerank) / {count}" if job == "rank" else "count(DISTINCT component)"
        value = DataFrame(found, spark).selectExpr(answer).first()[0]
        return {"seconds": time.perf_counter() - started, "values": [value]}
