"""tomotopy's LDA, and Spark ML's LDA and ALS, for benchmarks/factors.py. Each yields a function that fits."""

import os
import tempfile
from contextlib import contextmanager

import numpy as np

from graphbuilder_engine.spark_setup import local_settings


def spark():
    from pyspark.sql import SparkSession

    settings = local_settings() | {"spark.driver.memory": "4g", "spark.sql.shuffle.partitions": os.cpu_count()}
    settings["spark.driver.extraJavaOptions"] = "-Xss16m"  # ALS's lineage is deep
    return SparkSession.builder.config(map=settings).getOrCreate()


@contextmanager
def tomotopy_lda(counts, topics, top):
    """With its own defaults, which also learn alpha, on all cores."""
    import tomotopy

    corpus, rng = tomotopy.utils.Corpus(), np.random.default_rng(0)
    for row in range(counts.shape[0]):
        own = slice(*counts.indptr[row : row + 2])
        corpus.add_doc(list(map(str, rng.permutation(counts.indices[own].repeat(counts.data[own].astype(int))))))

    def fit(seed, iterations=500):
        model = tomotopy.LDAModel(k=topics, seed=seed, corpus=corpus)
        model.train(iterations, workers=os.cpu_count())
        return lambda: [[int(word) for word, _ in model.get_topic_words(topic, top)] for topic in range(topics)]

    yield fit


@contextmanager
def spark_lda(counts, topics, top, optimizer):
    from pyspark.ml.clustering import LDA
    from pyspark.ml.linalg import SparseVector

    spans = (slice(*counts.indptr[row : row + 2]) for row in range(counts.shape[0]))
    rows = [(SparseVector(counts.shape[1], counts.indices[own], counts.data[own]),) for own in spans]
    frame = spark().createDataFrame(rows, ["features"]).cache()

    def fit(**settings):
        model = LDA(k=topics, optimizer=optimizer, **settings).fit(frame)
        return lambda: [row.termIndices for row in model.describeTopics(top).collect()]

    with tempfile.TemporaryDirectory() as checkpoints:  # without them, EM slows down as its lineage grows
        spark().sparkContext.setCheckpointDir(checkpoints)
        fit(maxIter=3)
        yield fit


@contextmanager
def spark_als(file, top):
    """At our rank, and with a block for each core, which is faster here than its default of ten."""
    from pyspark.ml.recommendation import ALS

    frame, blocks = spark().read.parquet(file).repartition(os.cpu_count()).cache(), os.cpu_count()

    def fit(**settings):
        model = ALS(rank=32, numUserBlocks=blocks, numItemBlocks=blocks, **settings).fit(frame)
        model.recommendForAllUsers(top).selectExpr("user as id", "recommendations.item").cache().count()
        return lambda: [it.toPandas().set_index("id")["features"] for it in (model.userFactors, model.itemFactors)]

    fit(maxIter=1)
    yield fit
