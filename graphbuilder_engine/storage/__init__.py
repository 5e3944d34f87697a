"""Files in a local folder or on S3: the only thing that tasks share."""

from graphbuilder_engine.storage.behind import writing_behind
from graphbuilder_engine.storage.location import (
    S3,
    DamagedFileError,
    Location,
    delete_files,
    mapped_copy,
    resolve,
    unique_name,
)
from graphbuilder_engine.storage.s3_access import reading_s3_with

__all__ = [
    "S3",
    "DamagedFileError",
    "Location",
    "delete_files",
    "mapped_copy",
    "reading_s3_with",
    "resolve",
    "unique_name",
    "writing_behind",
]
