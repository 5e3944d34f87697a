"""GraphX's PageRank. Prints, as JSON, the seconds of the computation, without start-up and loading.

usage: rank_graphx.py EDGE_LIST_FOLDER ITERATIONS WARM_UP_ITERATIONS [RANKS_FOLDER]
"""

import json
import sys
import time

from pyspark.sql import SparkSession

SETTINGS = {
    "spark.driver.memory": "5g",
    "spark.driver.extraJavaOptions": "-XX:+UseParallelGC",
    "spark.memory.fraction": "0.8",
    "spark.serializer": "org.apache.spark.serializer.KryoSerializer",
    "spark.shuffle.compress": "false",
    "spark.hadoop.fs.local.block.size": str(1 << 34),  # so that the edges get one partition for each core
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
    "spark.log.level": "ERROR",
}


def main(edges: str, iterations: str, warm_up: str, out: str | None = None) -> None:
    context = SparkSession.builder.master("local[*]").config(map=SETTINGS).getOrCreate().sparkContext
    spark = context._jvm.org.apache.spark
    memory, whole = spark.storage.StorageLevel.MEMORY_ONLY(), context._jvm.scala.reflect.ClassTag.Int()
    graph = spark.graphx.GraphLoader.edgeListFile(
        context._jsc.sc(), edges, False, context.defaultParallelism, memory, memory
    )
    graph.vertices().count()

    def ranks(count: str):
        found = spark.graphx.lib.PageRank.run(graph, int(count), 0.15, whole, whole)
        found.vertices().count()
        return found

    if int(warm_up):  # for the JVM's compiler
        ranks(warm_up).unpersist(True)
    started = time.perf_counter()
    found = ranks(iterations)
    print(json.dumps({"seconds": time.perf_counter() - started}), flush=True)
    if out:
        found.vertices().saveAsTextFile(out)


if __name__ == "__main__":
    main(*sys.argv[1:])
