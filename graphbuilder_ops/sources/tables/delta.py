"""A Delta table, read by its own library at the version that the run froze."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from graphbuilder_engine.errors import GraphBuilderError, import_extra
from graphbuilder_engine.storage import Location
from graphbuilder_ops.sources.tables.base import BATCH_ROWS, Batch, Input, InputPart, numbered
from graphbuilder_ops.store.manifest import InputFile

VERSION_PREFIX = "delta:"
_LIKELY_RATIO = 3


@contextmanager
def _table(uri: str, version: int | None = None) -> Iterator[Any]:
    deltalake = import_extra("deltalake", "delta")
    try:
        yield deltalake.DeltaTable(uri, version=version)
    except deltalake.exceptions.DeltaError as error:
        raise GraphBuilderError(
            f"{uri} cannot be read as a Delta table: {error}. Name it as a `table`, on Spark."
        ) from None


def describe_table(folder: Location) -> InputFile:
    with _table(folder.uri) as table:
        size = sum(table.get_add_actions().column("size_bytes").to_pylist())
        return InputFile(uri=folder.uri, bytes=size, version=f"{VERSION_PREFIX}{table.metadata().id}:{table.version()}")


class DeltaInput(Input):
    def __init__(self, file: InputFile) -> None:
        self.name, self.bytes = file.uri, file.bytes * _LIKELY_RATIO
        self._version = int(file.version.rpartition(":")[2])
        with _table(self.name, self._version) as table:
            dataset = table.to_pyarrow_dataset()
            self.schema = dataset.schema.remove_metadata()
            self._files = sorted((fragment.path, fragment.count_rows()) for fragment in dataset.get_fragments())

    def parts(self, part_bytes: int, probed: list[Any]) -> list[InputPart]:
        """Runs of files, since each part reads the table's log anew."""
        total, first_row, rows = sum(rows for _, rows in self._files), 1, 0
        parts, paths = [], list[str]()
        for index, (path, file_rows) in enumerate(self._files, 1):
            paths, rows = [*paths, path], rows + file_rows
            if (size := self.bytes * rows // max(total, 1)) >= part_bytes or index == len(self._files):
                parts.append(InputPart(size, (paths, first_row)))
                paths, first_row, rows = [], first_row + rows, 0
        return parts

    def read(self, part: InputPart, columns: list[str]) -> Iterator[Batch]:
        paths, first_row = part.where
        with _table(self.name, self._version) as table:
            dataset = table.to_pyarrow_dataset()
            fragments = {fragment.path: fragment for fragment in dataset.get_fragments()}
            settings = {"schema": dataset.schema, "columns": columns, "batch_size": BATCH_ROWS, "use_threads": False}
            yield from numbered(
                (batch for path in paths for batch in fragments[path].to_batches(**settings)), first_row
            )
