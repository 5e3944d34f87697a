"""A file's version, which changes whenever its content may have."""

import os

from pyarrow import fs

from graphbuilder_engine.errors import GraphBuilderError
from graphbuilder_engine.storage import Location
from graphbuilder_engine.storage.s3 import ObjectInfo, head
from graphbuilder_ops.store.manifest import InputFile

DELTA, ICEBERG, GRAPH = "delta:", "iceberg:", "graph:"  # how the version of a whole table or graph starts


def file_version(file: Location, listed: fs.FileInfo | None = None) -> tuple[int, str]:
    """`listed` is what a listing has just said of it."""
    if file.is_local:
        status = os.stat(file.path)  # noqa: PTH116
        return status.st_size, f"{status.st_mtime_ns}-{status.st_ctime_ns}"
    found = listed if isinstance(listed, ObjectInfo) else head(file.path)
    return found.size, found.etag


def require_unchanged(file: InputFile) -> None:
    """S3 has checked that with each request, as a reader opens the file by its version."""
    if (place := Location(file.uri)).is_local and file_version(place) != (file.bytes, file.version):
        raise GraphBuilderError(f"{file.uri} changed during the build. Start a new build once it is complete.")
