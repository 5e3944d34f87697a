"""CSV for Neo4j's importer with Spark's own writer: join each edge's endpoints to their uids, and write.

usage: neo4j_csv_spark.py SNAPSHOT_FOLDER OUT_FOLDER
"""

import sys

from pyspark.sql import SparkSession

snapshot, out = sys.argv[1:3]
settings = {"spark.driver.memory": "8g", "spark.sql.shuffle.partitions": 8, "spark.ui.enabled": "false"}
spark = SparkSession.builder.master("local[*]").config(map=settings).getOrCreate()
vertices, edges = (spark.read.parquet(f"{snapshot}/{name}") for name in ("vertices", "edges"))
uids = vertices.select("id", "uid")
joined = edges.join(uids.toDF("src", "start"), "src").join(uids.toDF("dst", "end"), "dst")
vertices.select("uid", "key").write.csv(f"{out}/nodes", escape='"')
joined.select("start", "end", "weight").write.csv(f"{out}/relationships", escape='"')
