"""The job as a Spark user writes it today: clean, number the vertices, translate, 2D hash cut.

usage: build_spark_sql.py EDGES_FOLDER OUT_FOLDER [REMOTE]   (without REMOTE: needs Java)
"""

import os
import sys

from pyspark.sql import SparkSession, Window
from pyspark.sql import functions as F

source, out = sys.argv[1:3]
builder = SparkSession.builder
if len(sys.argv) > 3:
    builder = builder.remote(sys.argv[3])
elif "PYSPARK_GATEWAY_PORT" not in os.environ:  # under spark-submit, the command has the settings
    builder = (
        builder.master("local[*]")
        .config("spark.driver.memory", "8g")
        .config("spark.sql.shuffle.partitions", 8)
        .config("spark.ui.enabled", "false")
    )
spark = builder.getOrCreate()

raw = spark.read.parquet(source).where("src <> dst")
keys = raw.select(F.explode(F.array("src", "dst")).alias("key")).distinct()
keys.withColumn("id", F.row_number().over(Window.orderBy("key")) - 1).write.mode("overwrite").parquet(f"{out}/vertices")
ids = spark.read.parquet(f"{out}/vertices")
edges = (
    raw.join(ids.toDF("src", "s"), "src")
    .join(ids.toDF("dst", "d"), "dst")
    .groupBy("s", "d")
    .count()
    .withColumn("part", F.pmod(F.xxhash64("s"), F.lit(4)) * 8 + F.pmod(F.xxhash64("d"), F.lit(8)))
)
edges.repartition("part").write.mode("overwrite").partitionBy("part").parquet(f"{out}/edges")
print(ids.count(), spark.read.parquet(f"{out}/edges").count())
