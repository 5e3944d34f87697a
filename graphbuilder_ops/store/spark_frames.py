"""A snapshot as Spark DataFrames."""

import functools
from typing import Any

import pyarrow as pa
from pyspark.sql import functions
from pyspark.sql.pandas.types import from_arrow_schema

from graphbuilder_engine.storage import Location
from graphbuilder_ops.store import tables
from graphbuilder_ops.store.manifest import Manifest

_PARTITION = pa.field("partition", pa.int32())


def spark_frames(spark: Any, folder: Location, manifest: Manifest) -> tuple[Any, Any]:
    def read(section: str, schemas: dict[str, pa.Schema], kinds: dict[str, Any], ours: pa.Schema) -> Any:
        frames = [spark.createDataFrame([], from_arrow_schema(ours.insert(2, pa.field("type", pa.string()))))]
        for name, columns in tables.shared_names(schemas).items():
            schema = from_arrow_schema(schemas[name])
            path = (folder / section / tables.type_folder(name)).uri.replace("s3://", "s3a://", 1)
            reader = spark.read.schema(schema).option("parquet.page.verify-checksum.enabled", "true")
            frame = reader.parquet(path) if kinds[name].files else spark.createDataFrame([], schema)
            frames.append(frame.toDF(*columns).withColumn("type", functions.lit(name)))
        return functools.reduce(lambda whole, part: whole.unionByName(part, allowMissingColumns=True), frames)

    vertex_schemas = {name: tables.vertex_schema(kind) for name, kind in manifest.vertex_types.items()}
    edge_schemas = {name: tables.edge_schema(kind).append(_PARTITION) for name, kind in manifest.edge_types.items()}
    return (
        read("vertices", vertex_schemas, manifest.vertex_types, tables.VERTEX),
        read("edges", edge_schemas, manifest.edge_types, tables.EDGE.append(_PARTITION)),
    )
