"""A MediaWiki XML dump as records: one for each page of the main namespace. A record's place is its page id."""

import codecs
import re
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import Any
from xml.etree import ElementTree

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphbuilder_engine.errors import GraphBuilderError
from graphbuilder_engine.storage import Location
from graphbuilder_ops.sources.documents import bzip2
from graphbuilder_ops.sources.documents.base import LINKS, DocumentInput
from graphbuilder_ops.sources.documents.wiki.links import linked_articles, written_targets
from graphbuilder_ops.sources.documents.wiki.preprocess import preprocess
from graphbuilder_ops.sources.documents.wiki.prose import plain_text
from graphbuilder_ops.sources.documents.wiki.site import Site
from graphbuilder_ops.sources.documents.wiki.titles import article_titles
from graphbuilder_ops.sources.documents.wiki.xml import scan
from graphbuilder_ops.sources.tables.base import Batch, InputPart
from graphbuilder_ops.sources.tables.text import MAX_RECORD_BYTES, Span, TextInput
from graphbuilder_ops.spec.sources import Source
from graphbuilder_ops.store.manifest import InputFile
from graphbuilder_ops.tables.arrays import holds, values, whole

_PAGE = b"<page>"
_READ_BYTES = 2 << 20
_HEAD_BYTES = 1 << 16
_LEAST_BZIP2_PART = 1 << 19  # a part decodes a block more than it owns
_WORTH_PROCESSES = 32 << 20  # indexed_bzip2 holds the GIL
_REDIRECT_KEYWORD = r"(?i)^\s*#redirect\s*:?\s*\[\["
_FIRST_TARGET = r"\[\[:?(?P<target>[^\]|#\n]*)"


class DumpInput(DocumentInput, TextInput):
    schema = pa.schema(
        {
            "id": pa.string(),
            "page_id": pa.int64(),
            "redirect": pa.string(),
            "wikitext": pa.string(),
            "text": pa.string(),
            "links": LINKS,
        }
    )

    def __init__(self, file: InputFile, compression: str | None, source: Source, _root: str = "") -> None:
        TextInput.__init__(self, file, compression, source.for_file(file.uri).encoding)
        self.holds_gil, self._interwiki = compression == "bz2" and file.bytes > _WORTH_PROCESSES, source.interwiki

    def _read_header(self) -> None:
        """Not before the file is to be read: it unpacks a block, and a nightly build reads few of its files."""
        with self.opened(Span()) as read:
            if read(2).to_pybytes() in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE):  # as XML lays down
                self.encoding = "utf-16"
        self.site = Site.of(self._root(), self._interwiki)

    def _root(self) -> ElementTree.Element:
        head, _ = self.head(_HEAD_BYTES)
        if b"<mediawiki" not in head:
            raise GraphBuilderError(
                f"{self.name} is not a MediaWiki dump: it has no <mediawiki> element. Name the pages-articles XML "
                "files, without their index."
            )
        head = re.split(rb"<page>|</mediawiki>", head)[0]
        if b"<!DOCTYPE" in head:
            raise GraphBuilderError(f"{self.name} has a DOCTYPE, and entities are never expanded. Remove it.")
        try:
            return ElementTree.fromstring(head + b"</mediawiki>")
        except ElementTree.ParseError as error:
            raise GraphBuilderError(
                f"{self.name}: its header is cut short or corrupt: {error}. Fetch it again."
            ) from None

    def probes(self, part_bytes: int) -> list[Callable[[], Any]]:
        return []

    def parts(self, part_bytes: int, probed: list[Any]) -> list[InputPart]:
        """A page belongs to the part in which it starts."""
        self._read_header()
        count = -(-self.bytes // part_bytes) if self._can_be_cut else 1
        if self.compression:
            count = min(count, self.stored_bytes // _LEAST_BZIP2_PART + 1)
        cuts = [self.stored_bytes * index // count for index in range(count + 1)]
        return [InputPart(self.bytes // count, Span(start, end)) for start, end in pairwise(cuts)]

    @property
    def _can_be_cut(self) -> bool:
        return self.compression in (None, "bz2") and self.encoding == "utf-8"

    def _chunks(self, span: Span) -> Iterator[tuple[int, bytes, bool]]:
        """(the byte at which it starts, content, whether it is the span's own), from the span to the file's end."""
        at, end = span.start, span.end if self._can_be_cut and span.end else np.inf
        if self.compression == "bz2" and self._can_be_cut:
            with Location(self.name).open(self._version) as file:
                unpacked = 0
                for at, data in bzip2.blocks(file, span.start):
                    self.require_modest(unpacked, at - span.start)
                    unpacked += len(data)
                    yield at, data, at < end
            return
        with self.opened(Span(at)) as read:
            while data := read(int(min(_READ_BYTES, end - at if at < end else _HEAD_BYTES))).to_pybytes():
                yield at, data, at < end
                at += len(data)

    def _runs_of_pages(self, span: Span) -> Iterator[tuple[int, memoryview, bool, bool]]:
        """(about where it starts, XML of whole pages, whether it is the first of the file, whether the last)."""
        held, start, own, first, found = b"", span.start, 0, span.start == 0, span.start == 0
        for at, data, is_own in self._chunks(span):
            start = at if self.compression == "bz2" else at - len(held)
            held += data.removeprefix(codecs.BOM_UTF8) if first and not held else data
            own = len(held) if is_own else own
            if not found:  # the bytes before the first page are the previous part's
                skipped = held.find(_PAGE)
                found, skipped = skipped >= 0, skipped if skipped >= 0 else max(0, len(held) - len(_PAGE) + 1)
                held, start, own = held[skipped:], start + skipped * (not self.compression), own - skipped
                if own <= 0 and not is_own:
                    return
            cut = held.rfind(_PAGE) if is_own else held.find(_PAGE, own)
            if found and cut > 0 and (len(held) >= _READ_BYTES or not is_own):
                yield start, memoryview(held)[:cut], first, False
                if not is_own:
                    return
                held, start, own, first = held[cut:], start + cut * (self.compression != "bz2"), own - cut, False
            if len(held) > MAX_RECORD_BYTES:
                raise GraphBuilderError(
                    f"{self.name}: the page near byte {start:,} is over the limit of {MAX_RECORD_BYTES >> 20} MB. "
                    "Use a dump of current pages, not of their histories."
                )
        if found:
            yield start, memoryview(held), first, True

    def unpack(self, part: InputPart) -> Iterator[Batch]:
        title = None

        def near() -> str:
            return f" (the last page that was read is {title!r})" if title else ""

        def damaged(fault: str, at: int) -> GraphBuilderError:
            place = {None: f"at byte {at:,}", "bz2": f"near byte {at:,}"}.get(
                self.compression, f"at byte {at:,} unpacked"
            )
            return GraphBuilderError(f"{self.name}: {fault} {place}{near()}. Fetch the file again.")

        try:
            for start, data, first, last in self._runs_of_pages(part.where):
                pages, fault, at = scan(np.frombuffer(data, np.uint8), first, last)
                title = next(reversed(pages["title"][-2:].drop_null().to_pylist()), title)
                if fault or pages["title"].null_count:
                    raise damaged(fault or "a page has no title", start + at * (self.compression != "bz2"))
                yield self._articles(pages)
        except bzip2.Damaged as error:
            raise damaged(*error.args) from None
        except GraphBuilderError as error:
            raise GraphBuilderError(str(error).replace(" cannot be read:", f" cannot be read{near()}:")) from None

    def _articles(self, pages: pa.Table) -> Batch:
        if pages["ns"].null_count:  # dumps from before 2012
            kept = values(article_titles(whole(pages["title"]), self.site).is_valid())
        else:
            kept = holds(pc.equal(pc.ascii_trim_whitespace(pages["ns"]), "0"))
        skipped = Counter({"page outside the main namespace": int(np.count_nonzero(~kept))})
        pages = pages if kept.all() else pages.filter(kept)
        wikitext, redirect = whole(pages["text"]).fill_null(""), whole(pages["redirect"])
        # Old dumps do not say where a redirect leads, and older ones not even that it is one.
        opening = pc.utf8_slice_codeunits(wikitext, 0, 400) if len(pages) else wikitext
        is_redirect = pc.or_(redirect.is_valid(), pc.match_substring_regex(opening, _REDIRECT_KEYWORD))
        if (untold := holds(is_redirect) & ~holds(pc.not_equal(redirect, ""))).any():
            written = pc.struct_field(pc.extract_regex(opening.filter(untold), _FIRST_TARGET), "target")
            redirect = pc.replace_with_mask(redirect, pa.array(untold), written.fill_null(""))
        numbers = pc.if_else(pc.match_substring_regex(pages["id"], r"^\d{1,12}$"), pages["id"], None).cast(pa.int64())
        table = pa.table({"id": pages["title"], "page_id": numbers, "redirect": redirect, "wikitext": wikitext})
        return Batch(table, values(numbers.fill_null(0)), skipped=skipped)

    def parse(self, stored: pa.Table, columns: list[str]) -> pa.Table:
        """A redirect has no text, and its one link is its target, if that is an article."""
        if {"text", "links"} & set(columns):
            wikitext, redirect = whole(stored["wikitext"]), whole(stored["redirect"])
            if redirect.null_count < len(redirect):
                link = pc.binary_join_element_wise("{{[[", redirect, "]]}}", "")
                wikitext = pc.coalesce(link, wikitext)
            body, asides = preprocess(wikitext)
            if "text" in columns:
                stored = stored.append_column("text", plain_text(body, self.site))
            if "links" in columns:
                links = linked_articles(written_targets(body, asides, self.site), self.site)
                stored = stored.append_column("links", links)
        return stored.select(columns)
