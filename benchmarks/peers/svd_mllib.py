"""MLlib's SVD. Prints, as JSON, the values and the seconds of the computation, without start-up and loading.

usage: svd_mllib.py entries|rows PARQUET_FOLDER RANK
Install libopenblas0 and libarpack2 first, so that Spark gets its native libraries.
"""

import json
import sys
import time

from pyspark.ml.functions import array_to_vector
from pyspark.mllib.linalg.distributed import CoordinateMatrix, RowMatrix
from pyspark.mllib.util import MLUtils
from pyspark.sql import SparkSession

kind, folder, rank = sys.argv[1], sys.argv[2], int(sys.argv[3])
settings = {
    "spark.driver.memory": "12g",
    "spark.driver.maxResultSize": "0",
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
    "spark.log.level": "ERROR",
}
spark = SparkSession.builder.master("local[*]").config(map=settings).getOrCreate()
table = spark.read.parquet(folder)
if kind == "entries":
    rows = CoordinateMatrix(table.repartition(spark.sparkContext.defaultParallelism)).toRowMatrix()
else:
    rows = RowMatrix(MLUtils.convertVectorColumnsFromML(table.select(array_to_vector("vector").alias("vector"))))
# Cache the JVM's rows: uncached, MLlib is 13 times slower, which would flatter us.
rows._java_matrix_wrapper._java_model.rows().cache().count()
print("loaded", file=sys.stderr, flush=True)
started = time.perf_counter()
values = rows.computeSVD(rank).s.toArray()
print(json.dumps({"seconds": time.perf_counter() - started, "values": values.tolist()}))
