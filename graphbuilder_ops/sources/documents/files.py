"""Files that are read whole. All of a source's files of one format are one input, as there may be very many."""

import re
from abc import abstractmethod
from collections.abc import Callable, Iterator
from copy import copy
from dataclasses import replace
from functools import cached_property, lru_cache
from typing import Any, NamedTuple
from urllib.parse import quote, unquote

import numpy as np
import pyarrow as pa

from graphbuilder_engine.errors import GraphBuilderError
from graphbuilder_ops.sources.documents import pages
from graphbuilder_ops.sources.documents.base import DocumentInput, Found, Unreadable, WholeFile, batched
from graphbuilder_ops.sources.tables.base import Batch, Input, InputPart
from graphbuilder_ops.sources.tables.text import MAX_RECORD_BYTES
from graphbuilder_ops.sources.versions import require_unchanged
from graphbuilder_ops.spec.sources import Source
from graphbuilder_ops.store.manifest import InputFile
from graphbuilder_ops.tables.arrays import holds
from graphbuilder_ops.tables.blocks import PLACE_BITS

_NO_HOST = "http://folder.invalid"  # stands in for a site's address while its links are resolved
_OPENING_BYTES = 1024  # what opening a file costs
_INDEXES = ("index.html", "index.htm")
_ENDINGS = (".html", ".htm")
_OTHER_FILE = re.compile(r"(?i)\.(x?html?|pdf|png|jpe?g|gif|svg|css|zip|gz|txt|xml)$")  # unlike /about-node.js
_IN_PATH = "/!$&'()*+,;=:@[]"


class _Member(NamedTuple):
    """Lighter than an InputFile, as every task is sent them all."""

    bytes: int
    version: str
    compression: str | None
    encoding: str | None
    """If the spec states one."""


def _stated_encoding(source: Source) -> str | None:
    return source.encoding if "encoding" in source.model_fields_set else None


class FilesInput(DocumentInput):
    stored: pa.Schema

    @classmethod
    def open_all(cls, files: list[tuple[InputFile, str | None]], source: Source, root: str) -> list[Input]:
        return [cls(files, source, root)]

    def __init__(self, files: list[tuple[InputFile, str | None]], source: Source, root: str) -> None:
        self._names = [file.uri for file, _ in files]
        self._members = [
            _Member(file.bytes, file.version, compression, _stated_encoding(source.for_file(file.uri)))
            for file, compression in files
        ]
        self._sizes = np.array([WholeFile(*file_and_codec, "utf-8").bytes + _OPENING_BYTES for file_and_codec in files])
        self.name, self.bytes, self._unread = self._names[0], int(self._sizes.sum()), np.arange(len(files))
        self.root = root

    @property
    def names(self) -> list[str]:
        return self._names

    def relative(self, name: str) -> str:
        return name.removeprefix(self.root).lstrip("/")

    def surroundings(self) -> str:
        return self.root

    def without(self, reused: np.ndarray) -> "FilesInput | None":
        left = copy(self)
        left._unread, left.bytes = np.flatnonzero(~reused), int(self._sizes[~reused].sum())
        return None if reused.all() else left

    def parts(self, part_bytes: int, probed: list[Any]) -> list[InputPart]:
        cuts = np.flatnonzero(np.diff(np.cumsum(self._sizes[self._unread]) // part_bytes)) + 1
        return [InputPart(int(self._sizes[files].sum()), files.tolist()) for files in np.split(self._unread, cuts)]

    def unpack(self, part: InputPart) -> Iterator[Batch]:
        return batched((found for index in part.where for found in self._found(index)), self.stored)

    def _found(self, index: int) -> Iterator[Found]:
        size, version, compression, encoding = self._members[index]
        file = InputFile(uri=self._names[index], bytes=size, version=version)
        whole = WholeFile(file, compression, encoding or "utf-8")
        whole.encoding_is_stated = bool(encoding)
        try:
            for place, record in self.records(whole):
                yield (index << PLACE_BITS) + place, record
        except Unreadable as error:
            yield index << PLACE_BITS, error.rows
        require_unchanged(file)

    @abstractmethod
    def records(self, file: WholeFile) -> Iterator[Found]: ...


class TextFiles(FilesInput):
    """Each file is a document, named by its path."""

    schema = stored = pa.schema({"id": pa.string(), "text": pa.string()})

    def records(self, file: WholeFile) -> Iterator[Found]:
        yield 1, {"id": self.relative(file.name), "text": file.text()}


class HtmlFiles(FilesInput):
    """The pages of a site, named by their addresses; or without `base_url`, by their paths."""

    schema, stored, holds_gil = pages.PAGE, pages.STORED, True

    def __init__(self, files: list[tuple[InputFile, str | None]], source: Source, root: str) -> None:
        super().__init__(files, source, root)
        if not (site := pages.web_address((source.base_url or _NO_HOST).rstrip("/") + "/")):
            raise GraphBuilderError(f"The source's base_url {source.base_url!r} is not a valid address. Mend it.")
        self._site, self._origin = site, "" if source.base_url else _NO_HOST

    def _path(self, name: str, compression: str | None) -> str:
        return self.relative(name.rpartition(".")[0] if compression else name)

    @cached_property
    def _paths(self) -> set[str]:
        return {self._path(name, member.compression) for name, member in zip(self._names, self._members, strict=True)}

    def surroundings(self) -> str:
        """Where a link to a folder leads depends on which folders have an index."""
        indexes = {
            path: folder in self._paths
            for path in self._paths
            for folder, _, name in [path.rpartition("/")]
            if name in _INDEXES
        }
        return repr([self.root, sorted(indexes.items())])

    def _id(self, path: str) -> str:
        return self._site.removeprefix(self._origin) + quote(path, _IN_PATH, errors="surrogateescape")

    def _served(self, address: str) -> str:
        """A server of files ignores the query and how the path is escaped.

        It answers for a folder with its index, and for /about with about.html.
        """
        if not (address + "/").startswith(self._site):
            return address
        path = unquote(address.partition("?")[0][len(self._site) :], errors="surrogateescape")
        indexes = (f"{path.rstrip('/')}/{name}".lstrip("/") for name in _INDEXES)
        if found := next((own for own in (path, *indexes) if own in self._paths), None):
            return self._id(found)
        if _OTHER_FILE.search(path):
            return self._id(path)
        page = next((page for ending in _ENDINGS if (page := path.rstrip("/") + ending) in self._paths), path)
        return pages.Provisional(self._id(page))

    @cached_property
    def _remembered(self) -> Callable[[str], str]:
        return lru_cache(pages.REMEMBERED_LINKS)(self._served)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).copy().items() if name not in ("_paths", "_remembered")}

    def records(self, file: WholeFile) -> Iterator[Found]:
        body = file.content(f"Leave it out: a page has at most {MAX_RECORD_BYTES >> 20} MB.")
        pages.require_shallow(body)
        charset = "utf-8" if file.encoding_is_stated else None
        yield 1, {"id": self._id(self._path(file.name, file.compression)), "body": body, "charset": charset}

    def parsed(self, stored: Batch, columns: list[str]) -> Batch:
        table = pages.parse_pages(stored.table, [*columns, pages.PROVISIONAL], self._origin, self._remembered)
        provisional = stored.places[holds(table[pages.PROVISIONAL])]
        return replace(stored, table=table.select(columns), provisional=provisional)
