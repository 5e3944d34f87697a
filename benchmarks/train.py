"""The multilayer perceptron beside MLlib's, and the memory of a model-parallel task.

usage: train.py compare ROWS CLUSTERS ITERATIONS...    seconds to the accuracy that MLlib has after so many iterations
       train.py memory VERTICES BLOCKS...              a first layer with a row for each vertex
The rows have ten classes, each of CLUSTERS Gaussian clusters.
Install libopenblas0 first, so that Spark gets its native BLAS.
"""

import sys
import tempfile
import time
import tracemalloc

import numpy as np
import pyarrow as pa
import scipy.sparse
from peers.svd_mllib import SETTINGS
from pyspark.ml.classification import MultilayerPerceptronClassifier
from pyspark.ml.functions import array_to_vector
from pyspark.sql import SparkSession
from sklearn.datasets import make_classification
from sklearn.preprocessing import scale

import linalg_ops as la
from graphbuilder_engine.embedded import EmbeddedEngine
from graphbuilder_engine.spark_setup import local_settings
from linalg_ops.formats.vectors import as_lists

SIZES = [64, 64, 10]
TEST_ROWS = 20_000


def ours(space: la.Workspace, learned: tuple, test: tuple, wanted: float) -> str:
    """The first of ever longer runs, each from the start, that is at least as accurate."""
    x, y = (la.RowMatrix.from_numpy(space, it) for it in (learned[0], learned[1][:, None]))
    for epochs in (1, 2, 3, 4, 6, 8, 12, 16, 24, 32):
        started = time.perf_counter()
        net = la.train(la.MLP.random(space, SIZES), x, y, epochs=epochs).net
        seconds = time.perf_counter() - started
        accuracy = np.mean(net.predict(la.RowMatrix.from_numpy(space, test[0])).to_numpy().argmax(axis=1) == test[1])
        if accuracy >= wanted:
            break
    return f"{epochs:>3} epochs      {seconds:6.2f} s  accuracy {accuracy:.4f}"


def compare(rows: int, clusters: int, *iterations: int) -> None:
    """Times leave out start-up and loading: MLlib's rows are cached, and both have run once before."""
    x, y = make_classification(
        rows + TEST_ROWS, SIZES[0], n_informative=24, n_classes=SIZES[-1], n_clusters_per_class=clusters, random_state=0
    )
    x = scale(x)
    learned, test = (x[:rows], y[:rows]), (x[rows:], y[rows:])
    spark = SparkSession.builder.config(map=local_settings() | SETTINGS | {"spark.driver.memory": "4g"}).getOrCreate()

    def frame(x: np.ndarray, y: np.ndarray):
        table = spark.createDataFrame(pa.table({"x": as_lists(x).cast(pa.list_(pa.float64())), "label": y}))
        cached = (
            table.repartition(spark.sparkContext.defaultParallelism)
            .select(array_to_vector("x").alias("features"), "label")
            .cache()
        )
        cached.count()
        return cached

    frames = frame(*learned), frame(*test)
    MultilayerPerceptronClassifier(layers=SIZES, maxIter=10).fit(frames[1])
    with la.Workspace(spark) as on_spark, la.Workspace() as embedded:
        for space in (on_spark, embedded):
            ours(space, test, test, 0)
        for count in iterations:
            started = time.perf_counter()
            model = MultilayerPerceptronClassifier(layers=SIZES, maxIter=count, seed=0).fit(frames[0])
            seconds = time.perf_counter() - started
            accuracy = model.transform(frames[1]).where("prediction = label").count() / TEST_ROWS
            print(f"MLlib     {count:>3} iterations  {seconds:6.2f} s  accuracy {accuracy:.4f}", flush=True)
            print(f"Spark     {ours(on_spark, learned, test, accuracy)}", flush=True)
            print(f"embedded  {ours(embedded, learned, test, accuracy)}", flush=True)


def memory(vertices: int, *counts: int) -> None:
    """One task runs at a time, and all blocks are in files. A task also maps the block that it reads."""
    x = scipy.sparse.random_array((1024, vertices), density=20 / vertices, rng=0)
    for blocks in counts:
        with tempfile.TemporaryDirectory() as folder, la.Workspace(EmbeddedEngine(1), folder, memory=0) as space:
            rows = la.RowMatrix.from_scipy(space, x), la.RowMatrix.from_numpy(space, np.arange(1024)[:, None] % 10)
            tracemalloc.start()
            net = la.MLP.random(space, [vertices, *SIZES[1:]], blocks=blocks)
            la.train(net, *rows, parallel="model", batch=1024, epochs=1).net.predict(rows[0]).persist()
            allocated, mapped = tracemalloc.get_traced_memory()[1], net.layers[0].blocks[0].nbytes
            tracemalloc.stop()
        print(f"{blocks:>3} blocks  {allocated / 1e6:6.0f} MB allocated  {mapped / 1e6:6.0f} MB mapped", flush=True)


if __name__ == "__main__":
    {"compare": compare, "memory": memory}[sys.argv[1]](*map(int, sys.argv[2:]))
