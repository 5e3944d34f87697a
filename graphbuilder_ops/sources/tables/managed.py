"""Inputs that list their own files: Delta and Iceberg tables, and other graphs. Each reader loads when it is needed."""

from graphbuilder_ops.sources.tables.base import Input
from graphbuilder_ops.sources.versions import DELTA, GRAPH, ICEBERG
from graphbuilder_ops.spec.sources import Source
from graphbuilder_ops.store.manifest import InputFile


def is_managed(file: InputFile) -> bool:
    return file.version.startswith((DELTA, ICEBERG, GRAPH))


def open_managed(file: InputFile, source: Source) -> Input:
    if file.version.startswith(GRAPH):
        from graphbuilder_ops.sources.tables.snapshot import open_snapshot

        return open_snapshot(file, source)
    if file.version.startswith(ICEBERG):
        from graphbuilder_ops.sources.tables.iceberg import IcebergInput

        return IcebergInput(file)
    from graphbuilder_ops.sources.tables.delta import DeltaInput

    return DeltaInput(file)
