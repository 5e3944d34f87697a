"""Which of a source's files are documents, and which reader each gets. A reader's libraries load when it is needed."""

import os
import re
from collections import defaultdict

from graphbuilder_ops.registry import DOCUMENT_FORMATS, TABLE_FORMATS
from graphbuilder_ops.sources.documents.base import WholeFile
from graphbuilder_ops.sources.listing import locate
from graphbuilder_ops.sources.tables.base import Input
from graphbuilder_ops.sources.tables.formats import extension_of
from graphbuilder_ops.sources.tables.managed import is_managed
from graphbuilder_ops.sources.tables.text import Span
from graphbuilder_ops.spec.sources import Source
from graphbuilder_ops.store.manifest import InputFile
from graphbuilder_ops.tables.runner import Context

_FORMATS = {
    **dict.fromkeys(("html", "htm", "xhtml"), "html"),
    **dict.fromkeys(("warc", "wet"), "warc"),
    **dict.fromkeys(("rss", "atom", "rdf"), "feed"),
    **dict.fromkeys(("txt", "text", "md", "rst"), "text"),
    "cor": "lines",
    "sgm": "reuters",
}
Stored = tuple[InputFile, str | None]


def open_documents(context: Context, name: str, files: list[InputFile]) -> tuple[list[Input], list[InputFile]]:
    """The inputs for the files that are documents, and the other files."""
    source, others = context.spec.sources[name], []
    by_format: dict[str, list[Stored]] = defaultdict(list)
    for file in files:
        extension, compression = extension_of(file.uri)
        format = None if is_managed(file) else source.format or _format(file, extension, compression, source)
        if source.extract == "web-links" and format not in ("html", "warc"):
            context.report.dropped["file that is no web page"] += 1
        elif format and format not in TABLE_FORMATS.own and format in DOCUMENT_FORMATS:
            by_format[format].append((file, compression))
        else:
            others.append(file)
    if not by_format and not others:
        raise context.spec.error(
            ("sources", name, "path"),
            f"no file, {files[0].uri} included, ends in .html or .warc. If they are such, set the source's `format`.",
        )
    if source.level == "host" and "html" in by_format and not source.base_url:
        raise context.spec.error(("sources", name, "level"), "a folder has no host. Set the source's `base_url`.")
    root = _root(context, source) if by_format else ""
    return [input for format, own in by_format.items() for input in open_format(format, own, source, root)], others


def _format(file: InputFile, extension: str, compression: str | None, source: Source) -> str | None:
    if not source.extract:  # a stray README among tables must not become rows
        return None
    if source.extract in ("wiki-links", "wiki-words"):
        return "mediawiki"
    if re.match(r"xml($|-p\d)", extension) and source.extract != "web-links":  # as in articles1.xml-p1p41242.bz2
        with WholeFile(file, compression, "utf-8").opened(Span()) as read:
            return "mediawiki" if b"<mediawiki" in read(1024).to_pybytes().replace(b"\0", b"") else "feed"
    return _FORMATS.get(extension)


def _root(context: Context, source: Source) -> str:
    """The deepest folder that holds all of the source's paths."""
    folders = []
    for path in source.path or []:
        folder = locate(context.spec, source, path)
        while not folder.exists() or folder.info().is_file:
            folder = folder.parent
        folders.append(folder.uri.split("/"))
    return "/".join(os.path.commonprefix(folders))  # noqa: RUF071 - of lists of names


def open_format(format: str, files: list[Stored], source: Source, root: str) -> list[Input]:
    return DOCUMENT_FORMATS.load(format).open_all(files, source, root)
