"""An Iceberg table, read by PyIceberg from the metadata file that the run froze."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import pyarrow as pa

from graphbuilder_engine.errors import GraphBuilderError, import_extra
from graphbuilder_engine.storage import Location, resolve
from graphbuilder_engine.version import digest
from graphbuilder_ops.sources.tables.lake import LakeInput, unreadable
from graphbuilder_ops.sources.versions import ICEBERG
from graphbuilder_ops.store.manifest import InputFile

_VERSION = re.compile(r"v?(\d+)(-.*)?(\.gz)?\.metadata\.json(\.gz)?")
_NAME_MAPPING = "schema.name-mapping.default"


def _files() -> Any:
    """PyIceberg's access to files, through our own, so that one set of S3 settings holds for all."""
    io = import_extra("pyiceberg.io.pyarrow", "iceberg").PyArrowFileIO()
    local = io.fs_by_scheme("file", None)
    io.fs_by_scheme = lambda scheme, bucket: (
        local if scheme == "file" else Location(resolve(f"{scheme}://{bucket}")).filesystem
    )
    return io


@contextmanager
def _explained(uri: str) -> Iterator[None]:
    try:
        yield
    except GraphBuilderError:
        raise
    except Exception as error:  # PyIceberg's errors share no class
        if "equality deletes" in str(error):
            raise GraphBuilderError(
                f"{uri} has equality deletes, which PyIceberg cannot apply. Compact the table (Spark's "
                "rewrite_data_files), or name it as a source's `table` without `catalog`, on Spark."
            ) from None
        raise GraphBuilderError(f"{uri} cannot be read as an Iceberg table: {str(error)[:300]}") from None


def _table(uri: str) -> Any:
    io = _files()
    from pyiceberg.catalog.noop import NoopCatalog
    from pyiceberg.serializers import FromInputFile
    from pyiceberg.table import StaticTable

    return StaticTable(("frozen",), FromInputFile.table_metadata(io.new_input(uri)), uri, io, NoopCatalog("frozen"))


def describe_iceberg(place: Location) -> InputFile:
    """`place` is a metadata file, or the folder of them."""
    file = place if _VERSION.fullmatch(place.name) or place.info().is_file else _last_version(place)
    with _explained(file.uri):
        table = _table(file.uri)
        snapshot = table.current_snapshot()
        size = snapshot and snapshot.summary and snapshot.summary["total-files-size"]
        version = f"{ICEBERG}{table.metadata.table_uuid}:{snapshot.snapshot_id if snapshot else 0}"
        return InputFile(uri=file.uri, bytes=int(size or 0), version=version)


def _last_version(folder: Location) -> Location:
    """A table without a catalog commits by renaming a file to vN.metadata.json, so its last file is current.

    With a catalog the file is written first, and only the catalog knows whether its commit then succeeded.
    """
    versions = [(int(found[1]), file) for file, _ in folder.children() if (found := _VERSION.fullmatch(file.name))]
    numbers = sorted(number for number, _ in versions)
    if not numbers or numbers.count(numbers[-1]) > 1 or not all(file.name.startswith("v") for _, file in versions):
        newest = f", such as {max(versions)[1]}" if versions else ""
        raise GraphBuilderError(
            f"{folder} does not tell which of its metadata files is the table's current one. Name the table by the "
            f"source's `catalog` and `table`, or give one version's file as the path{newest}."
        )
    return max(versions)[1]


def describe_catalog_table(catalog: str, name: str) -> InputFile:
    catalogs = import_extra("pyiceberg.catalog", "iceberg")
    try:
        uri = catalogs.load_catalog(catalog).load_table(name).metadata_location
    except Exception as error:  # each kind of catalog has its own
        raise GraphBuilderError(
            f"the Iceberg catalog {catalog!r} does not give the table {name}: {error}. Check the name, and the "
            f"catalog's settings in ~/.pyiceberg.yaml or PYICEBERG_CATALOG__{catalog.upper()}__URI."
        ) from None
    return describe_iceberg(Location(resolve(_plain(uri))))


def _plain(uri: str) -> str:
    return re.sub(r"^file:/+", "/", uri)


class IcebergInput(LakeInput):
    def __init__(self, file: InputFile) -> None:
        with _explained(file.uri):
            table = _table(file.uri)
            self._tasks = sorted(table.scan().plan_files(), key=lambda task: task.file.file_path)
            schema = table.schema().as_arrow()
        # Tasks need none of the table's history, and its properties may hold credentials.
        mapping = {name: value for name, value in table.properties.items() if name == _NAME_MAPPING}
        slim = {"properties": mapping, "snapshots": [], "snapshot_log": [], "metadata_log": []}
        self._metadata = table.metadata.model_copy(update=slim)
        shared = digest([str(table.metadata.table_uuid), table.schema().model_dump_json(), mapping])
        members = [
            InputFile(
                uri=_plain(task.file.file_path),
                bytes=task.file.file_size_in_bytes,
                version=digest([shared, sorted(deletes.file_path for deletes in task.delete_files)]),
            )
            for task in self._tasks
        ]
        super().__init__(file.uri, pa.schema(field.remove_metadata() for field in schema), members)

    def read_files(self, indexes: list[int], columns: list[str]) -> Iterator[Iterator[pa.RecordBatch]]:
        return (self._batches(index, columns) for index in indexes)

    def _batches(self, index: int, columns: list[str]) -> Iterator[pa.RecordBatch]:
        io, tasks = _files(), [self._tasks[index]]
        from pyiceberg.expressions import AlwaysTrue
        from pyiceberg.io.pyarrow import ArrowScan, _read_all_delete_files
        from pyiceberg.schema import Schema

        wanted = Schema(*(field for field in self._metadata.schema().fields if field.name in columns))
        try:
            # The public `to_record_batches` holds a whole data file in memory.
            scan = ArrowScan(self._metadata, io, wanted, AlwaysTrue())
            yield from scan._record_batches_from_scan_tasks_and_deletes(tasks, _read_all_delete_files(io, tasks))
        except (OSError, ValueError, pa.ArrowException) as error:
            raise GraphBuilderError(unreadable(self.members[index].uri, error)) from None
