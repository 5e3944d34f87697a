"""MLlib's SVD. Prints, as JSON, the values and the seconds of the computation, without start-up and loading.

usage: svd_mllib.py entries|rows PARQUET_FOLDER RANK
Install libopenblas0 and libarpack2 first, so that Spark gets its native libraries.
"""

import json
import sys
import tempfile
import time

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import scipy.sparse
from pyspark.ml.functions import array_to_vector
from pyspark.mllib.linalg import VectorUDT
from pyspark.mllib.linalg.distributed import RowMatrix
from pyspark.mllib.util import MLUtils
from pyspark.sql import SparkSession
from pyspark.sql.types import StructType

SETTINGS = {
    "spark.driver.memory": "14g",
    "spark.memory.fraction": "0.8",  # so that the tall matrix is cached whole
    "spark.driver.maxResultSize": "0",
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
    "spark.log.level": "ERROR",
}


def sparse_rows(spark: SparkSession, folder: str, staging: str):
    """The rows that CoordinateMatrix.toRowMatrix() would give, a partition for each core, in a fraction of its time."""
    rows, cols, values = (column.to_numpy() for column in pq.read_table(folder).columns)
    matrix = scipy.sparse.csr_array((values, (rows.astype(np.int32), cols.astype(np.int32))))
    filled = np.flatnonzero(np.diff(matrix.indptr))
    for index, chosen in enumerate(np.array_split(filled, spark.sparkContext.defaultParallelism)):
        part = matrix[chosen]
        fields = {
            "type": pa.array(np.zeros(len(chosen), np.int8)),
            "size": pa.array(np.full(len(chosen), matrix.shape[1], np.int32)),
            "indices": pa.ListArray.from_arrays(part.indptr, part.indices),
            "values": pa.ListArray.from_arrays(part.indptr, part.data),
        }
        vectors = pa.StructArray.from_arrays(list(fields.values()), list(fields))
        pq.write_table(pa.table({"vector": vectors}), f"{staging}/{index}.parquet")
    spark.conf.set("spark.sql.files.maxPartitionBytes", "64g")
    spark.conf.set("spark.sql.files.openCostInBytes", "64g")
    return spark.read.schema(StructType().add("vector", VectorUDT())).parquet(staging)


def dense_rows(spark: SparkSession, folder: str):
    table = spark.read.parquet(folder).select(array_to_vector("vector").alias("vector"))
    return MLUtils.convertVectorColumnsFromML(table)


def solve(spark: SparkSession, kind: str, folder: str, rank: int) -> dict:
    with tempfile.TemporaryDirectory() as staging:
        matrix = RowMatrix(sparse_rows(spark, folder, staging) if kind == "entries" else dense_rows(spark, folder))
        # Cache the JVM's rows: uncached, MLlib is 13 times slower, which would flatter us.
        rows = matrix._java_matrix_wrapper._java_model.rows().cache()
        rows.count()
        cached = sum(it.numCachedPartitions() for it in spark.sparkContext._jsc.sc().getRDDStorageInfo())
        print(f"MLlib holds {cached} of {rows.getNumPartitions()} partitions in memory", file=sys.stderr, flush=True)
        started = time.perf_counter()
        values = matrix.computeSVD(rank).s.toArray()
        return {"seconds": time.perf_counter() - started, "values": values.tolist()}


if __name__ == "__main__":
    session = SparkSession.builder.master("local[*]").config(map=SETTINGS).getOrCreate()
    print(json.dumps(solve(session, sys.argv[1], sys.argv[2], int(sys.argv[3]))))
