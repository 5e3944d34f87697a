"""Which reader a file gets."""

import codecs
import re

from graphbuilder_engine.errors import GraphBuilderError
from graphbuilder_ops.registry import TABLE_FORMATS
from graphbuilder_ops.sources.tables.base import Input
from graphbuilder_ops.sources.tables.managed import is_managed, open_managed
from graphbuilder_ops.sources.tables.text import COMPRESSIONS, Span, WholeText
from graphbuilder_ops.spec.sources import Source
from graphbuilder_ops.store.manifest import InputFile

_FORMATS = {
    **dict.fromkeys(("csv", "dat"), "csv"),
    **dict.fromkeys(("tsv", "tab", "txt", "edges", "edgelist", "el", "ncol"), "tsv"),
    **dict.fromkeys(("jsonl", "ndjson", "json"), "jsonl"),
    **dict.fromkeys(("parquet", "pq"), "parquet"),
    **dict.fromkeys(("xlsx", "xlsm", "xlsb", "xls", "ods"), "excel"),
    **{name: name for name in ("graphml", "gexf", "gml", "pajek", "konect")},
    "net": "pajek",
    "mtx": "matrix-market",
}
_SIGNATURES = {
    "matrix-market": rb"(?i)%+MatrixMarket\s",
    "konect": rb"%\s*(sym|asym|bip)\s+[\w-]+\s*\n",
    "pajek": rb"(?i)(\s*[%#][^\n]*\n)*\s*\*(vertices\s+\d|network\b)",
    "networkx": rb"(#[^\n]*\n)*[^\n{\"]+[ \t,][^\n{\"]+[ \t,]\{('\w[^\n]*)?\}\r?(\n|$)",
    "graphml": rb"(?s)\s*(<[?!].*?)?<graphml\b",
    "gexf": rb"(?s)\s*(<[?!].*?)?<gexf\b",
}
GRAPH_FORMATS = {*_SIGNATURES, "gml", "node-link"}
_HEAD_BYTES = 1 << 16


def extension_of(uri: str) -> tuple[str, str | None]:
    """A file's extension, and the compression that a further one names."""
    *_, inner, outer = ["", "", *uri.rpartition("/")[2].lower().split(".")[1:]]
    return (inner, COMPRESSIONS[outer]) if outer in COMPRESSIONS else (outer, None)


def format_of(uri: str) -> tuple[str | None, str | None]:
    extension, compression = extension_of(uri)
    return _FORMATS.get(extension), compression


def signed_format(head: bytes) -> str | None:
    """The graph format that a file's first bytes announce."""
    return next((format for format, signature in _SIGNATURES.items() if re.match(signature, head[:4096])), None)


def holds_graph(file: InputFile, source: Source) -> bool:
    """Whether it is in a format that has vertices as well as edges."""
    return not is_managed(file) and _format(file, source) in GRAPH_FORMATS


def _format(file: InputFile, source: Source) -> str | None:
    (extension, compression), named = extension_of(file.uri), format_of(file.uri)[0]
    if source.format or (named and extension not in ("json", "net")):
        return source.format or named
    with WholeText(file, compression, source.for_file(file.uri).encoding).opened(Span()) as read:
        head = read(_HEAD_BYTES).to_pybytes().removeprefix(codecs.BOM_UTF8)
    if extension == "net":  # also a usual name for a plain list
        return named if re.search(rb"(^|[\r\n])[ \t]*\*[A-Za-z]", head) else "tsv"
    if not named:
        return signed_format(head)
    return "node-link" if not source.explode and _is_node_link(head) else named


def _is_node_link(head: bytes) -> bool:
    """One object with lists of nodes and links. The head may show only the first."""
    lists = set(re.findall(rb'"(nodes|links|edges)"\s*:\s*\[', head))
    is_one = head.lstrip().startswith(b"{") and not re.match(rb"\s*\{[^\n]*\}\s*\n\s*\{", head) and b"}\n{" not in head
    starts_so = re.match(rb'\s*\{\s*"(directed|multigraph|nodes|links|edges)"', head)
    return is_one and (len(lists) > 1 or bool(lists and (starts_so or len(head) >= _HEAD_BYTES - 3)))


def open_file(file: InputFile, source: Source, wanted: set[str]) -> Input:
    if is_managed(file):
        return open_managed(file, source)
    if source.format == "delta":
        raise GraphBuilderError(f"{file.uri} is not in a Delta table. Give the folder that holds _delta_log.")
    if format := _format(file, source):
        for setting, formats in (("sheet", {"excel"}), ("rows", GRAPH_FORMATS - {"konect"})):
            if getattr(source, setting) and format not in formats and format_of(file.uri)[0] != "tsv":
                raise GraphBuilderError(f"{file.uri} is read as {format}, where `{setting}` has no effect. Remove it.")
        compression = extension_of(file.uri)[1]
        return TABLE_FORMATS.load(format).open(file, compression, source.for_file(file.uri), wanted)
    raise GraphBuilderError(
        f"{file.uri}: its extension names no format. Set the source's `format` to tsv for an edge list, "
        "or to csv, jsonl, parquet or excel "
        "(for documents: text, lines, html, warc, feed or mediawiki), "
        "or narrow the path with a glob such as *.csv."
    )
