"""Which reader a file gets."""

from graphbuilder_engine.errors import GraphBuilderError
from graphbuilder_ops.registry import TABLE_FORMATS
from graphbuilder_ops.sources.tables.base import Input
from graphbuilder_ops.sources.tables.managed import is_managed, open_managed
from graphbuilder_ops.sources.tables.text import COMPRESSIONS
from graphbuilder_ops.spec.sources import Source
from graphbuilder_ops.store.manifest import InputFile

_FORMATS = {
    **dict.fromkeys(("csv", "dat"), "csv"),
    **dict.fromkeys(("tsv", "tab", "txt", "edges"), "tsv"),
    **dict.fromkeys(("jsonl", "ndjson", "json"), "jsonl"),
    **dict.fromkeys(("parquet", "pq"), "parquet"),
}


def extension_of(uri: str) -> tuple[str, str | None]:
    """A file's extension, and the compression that a further one names."""
    *_, inner, outer = ["", "", *uri.rpartition("/")[2].lower().split(".")[1:]]
    return (inner, COMPRESSIONS[outer]) if outer in COMPRESSIONS else (outer, None)


def format_of(uri: str) -> tuple[str | None, str | None]:
    extension, compression = extension_of(uri)
    return _FORMATS.get(extension), compression


def open_file(file: InputFile, source: Source, wanted: set[str]) -> Input:
    if is_managed(file):
        return open_managed(file, source)
    named, compression = format_of(file.uri)
    if source.format == "delta":
        raise GraphBuilderError(f"{file.uri} is not in a Delta table. Give the folder that holds _delta_log.")
    if format := source.format or named:
        return TABLE_FORMATS.load(format).open(file, compression, source.for_file(file.uri), wanted)
    raise GraphBuilderError(
        f"{file.uri}: its extension names no format. Set the source's `format` to csv, tsv, jsonl or parquet "
        "(for documents: text, lines, html, warc, feed or mediawiki), "
        "or narrow the path with a glob such as *.csv. Save a spreadsheet as CSV first."
    )
