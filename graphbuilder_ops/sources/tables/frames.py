"""Frames given in Python, and Spark's catalog tables. They are first saved as Parquet, where tasks can reach them."""

from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from graphbuilder_engine.base import Engine
from graphbuilder_engine.errors import GraphBuilderError
from graphbuilder_engine.storage import Location
from graphbuilder_ops.sources.tables.base import BATCH_ROWS, Input
from graphbuilder_ops.sources.tables.parquet import ParquetInput
from graphbuilder_ops.sources.versions import file_version
from graphbuilder_ops.spec.sources import Source
from graphbuilder_ops.store.manifest import InputFile
from graphbuilder_ops.store.parquet import storable


def is_spark_frame(frame: Any) -> bool:
    return hasattr(frame, "mapInArrow")


def frame_table(name: str, frame: Any) -> pa.Table:
    """A pandas index with names gives columns: the first ones if it has several levels, as a list of edges has."""
    try:
        if levels := [level for level in getattr(getattr(frame, "index", None), "names", []) if level is not None]:
            own, levels = list(frame.columns), [level for level in levels if level not in frame.columns]
            frame = frame.reset_index(levels)[[*levels, *own] if len(levels) > 1 else [*own, *levels]].reset_index(
                drop=True
            )
        return pa.table(frame)
    except (TypeError, ValueError, OverflowError, pa.ArrowException) as error:
        raise GraphBuilderError(
            f"source {name} must be a path, a networkx graph, or a Spark, Arrow or pandas frame whose columns "
            f"each hold one type: {error}"
        ) from None


def open_frame(name: str, source: Source, engine: Engine, folder: Location) -> list[Input]:
    if source.table or is_spark_frame(source.frame):
        engine.save_table(source.table or source.frame, folder)
    else:
        table = storable(frame_table(name, source.frame))
        with (folder / "frame.parquet").create() as sink:
            pq.write_table(table, sink, row_group_size=4 * BATCH_ROWS, compression="none", use_dictionary=False)
    files = folder.files()
    inputs: list[Input] = []
    for index, file in enumerate(files, 1):
        size, version = file_version(file)
        label = f"source {name}" + (f", part {index}" if len(files) > 1 else "")
        inputs.append(ParquetInput(InputFile(uri=file.uri, bytes=size, version=version), label))
    return inputs
