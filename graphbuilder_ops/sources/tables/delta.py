"""A Delta table, read by its own library at the version that the run froze."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import unquote

import pyarrow as pa

from graphbuilder_engine.errors import GraphBuilderError, import_extra
from graphbuilder_engine.storage import Location
from graphbuilder_engine.storage.s3_access import account
from graphbuilder_engine.version import digest
from graphbuilder_ops.sources.tables.base import BATCH_ROWS
from graphbuilder_ops.sources.tables.lake import LakeInput, unreadable
from graphbuilder_ops.sources.versions import DELTA
from graphbuilder_ops.store.manifest import InputFile


@contextmanager
def _table(uri: str, version: int | None = None) -> Iterator[Any]:
    deltalake = import_extra("deltalake", "delta")
    options = None if (place := Location(uri)).is_local else account().delta_options(place.bucket)
    try:
        yield deltalake.DeltaTable(uri, version=version, storage_options=options)
    except OSError as error:
        raise GraphBuilderError(f"{uri} cannot be read: {error}") from None
    except deltalake.exceptions.DeltaError as error:
        raise GraphBuilderError(
            f"{uri} cannot be read as a Delta table: {error}. Name it as a `table`, on Spark."
        ) from None


def describe_table(folder: Location) -> InputFile:
    with _table(folder.uri) as table:
        size = sum(table.get_add_actions().column("size_bytes").to_pylist())
        return InputFile(uri=folder.uri, bytes=size, version=f"{DELTA}{table.metadata().id}:{table.version()}")


class DeltaInput(LakeInput):
    def __init__(self, file: InputFile) -> None:
        self._version = int(file.version.rpartition(":")[2])
        with _table(file.uri, self._version) as table:
            dataset, added = table.to_pyarrow_dataset(), pa.table(table.get_add_actions())
            schema, table_id = dataset.schema.remove_metadata(), table.metadata().id
            values = {fragment.path: str(fragment.partition_expression) for fragment in dataset.get_fragments()}
        columns = (added[name].to_pylist() for name in ("path", "size_bytes", "modification_time"))
        # The log spells a path as a URI, and the dataset does not.
        facts = {spelt: own for path, *own in zip(*columns, strict=True) for spelt in (unquote(path), path)}
        self._paths, shared = sorted(values), digest([table_id, str(schema)])
        members = [
            InputFile(
                uri=f"{file.uri}/{path}", bytes=facts[path][0], version=digest([shared, facts[path], values[path]])
            )
            for path in self._paths
        ]
        super().__init__(file.uri, schema, members)

    def read_files(self, indexes: list[int], columns: list[str]) -> Iterator[Iterator[pa.RecordBatch]]:
        with _table(self.name, self._version) as table:
            dataset = table.to_pyarrow_dataset()
        fragments = {fragment.path: fragment for fragment in dataset.get_fragments()}

        def batches(index: int) -> Iterator[pa.RecordBatch]:
            try:
                fragment = fragments[self._paths[index]]
                yield from fragment.to_batches(dataset.schema, columns, batch_size=BATCH_ROWS, use_threads=False)
            except (OSError, pa.ArrowException) as error:
                raise GraphBuilderError(unreadable(self.members[index].uri, error)) from None

        return map(batches, indexes)
