"""WARC files as web pages and redirects. A record's place is its number in the file."""

import contextlib
import io
import itertools
import re
import zlib
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from email.message import Message
from html import escape
from typing import IO, Any

import pyarrow as pa
from warcio.bufferedreaders import ChunkedDataException, ChunkedDataReader
from warcio.statusandheaders import StatusAndHeaders, StatusAndHeadersParser

from graphbuilder_engine.errors import GraphBuilderError
from graphbuilder_ops.sources.documents import pages
from graphbuilder_ops.sources.documents.base import DocumentInput, Found, Unreadable, batched
from graphbuilder_ops.sources.documents.editions import EDITION, EDITION_KEY, EDITION_TIME
from graphbuilder_ops.sources.tables.base import Batch, InputPart
from graphbuilder_ops.sources.tables.text import MAX_RECORD_BYTES, Span, TextInput
from graphbuilder_ops.spec.sources import Source
from graphbuilder_ops.store.manifest import InputFile

_STORED = pa.schema([*pages.STORED, EDITION.field(EDITION_TIME)])
_HEADERS = StatusAndHeadersParser([], verify=False)
_HTML = ("text/html", "application/xhtml+xml")
_REDIRECTS = ("301", "302", "303", "307", "308")
_CODECS = {"gzip": "gzip", "x-gzip": "gzip", "deflate": "gzip", "br": "brotli", "zstd": "zstd"}
_FRAMINGS = (32 + zlib.MAX_WBITS, -zlib.MAX_WBITS)  # gzip with bytes after its end; deflate without a header
_MARKUP = re.compile(rb"\xff\xfe|\xfe\xff|[^\0-\x08\x0e-\x1a\x1f]*?<[!?a-zA-Z]|[\t\n\r -~]{16,}\Z")
_READ_BYTES = 1 << 20
_MOST_HEADER_BYTES = 1 << 20
_TOO_LONG = f"it is longer than the limit of {MAX_RECORD_BYTES >> 20} MB"


class _Broken(Exception):
    """The records cannot be told apart from here on."""


class _Stream(io.RawIOBase):
    def __init__(self, read: Callable[[int], pa.Buffer]) -> None:
        self._read = read

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._read(len(buffer)).to_pybytes()
        buffer[: len(data)] = data
        return len(data)


class WarcInput(DocumentInput, TextInput):
    schema, holds_gil = pa.schema([*pages.PAGE, *EDITION]), True

    def __init__(self, file: InputFile, compression: str | None, _source: Source, _root: str) -> None:
        TextInput.__init__(self, file, compression, "utf-8")

    def probes(self, part_bytes: int) -> list[Callable[[], Any]]:
        return []

    def unpack(self, part: InputPart) -> Iterator[Batch]:
        return batched(self._records(), _STORED)

    def parse(self, stored: pa.Table, columns: list[str]) -> pa.Table:
        table = pages.parse_pages(stored, [name for name in columns if name not in EDITION.names] or ["id"])
        return (
            table.append_column(EDITION_KEY, stored["id"])
            .append_column(EDITION_TIME, stored[EDITION_TIME])
            .select(columns)
        )

    def _records(self) -> Iterator[Found]:
        with self.opened(Span()) as read:
            stream = io.BufferedReader(_Stream(read))
            for number in itertools.count(1):
                try:
                    if not (record := _next_record(stream)):
                        if number == 1:
                            raise _Broken("the file is empty")
                        return
                    page = _page(*record)
                    yield number, page if isinstance(page, str) else page | {EDITION_TIME: _captured(record[0])}
                except Unreadable as error:
                    yield number, error.rows
                except (_Broken, OSError, EOFError) as error:
                    raise GraphBuilderError(
                        f"{self.name}: record {number} is cut short or corrupt: {error}. Fetch the file again."
                    ) from None


def _next_record(stream: IO[bytes]) -> tuple[StatusAndHeaders, bytes] | None:
    """warcio's own iterator takes a file that breaks off for a whole one, so records are framed here."""
    while (line := stream.readline(_MOST_HEADER_BYTES)) in (b"\r\n", b"\n"):
        pass
    if not line:
        return None
    if not line.startswith(b"WARC/"):
        raise _Broken(f"it starts with {line[:20]!r}, not with WARC/")
    head = line
    while line.strip() and len(head) < _MOST_HEADER_BYTES:
        head += (line := stream.readline(_MOST_HEADER_BYTES))
    headers = _HEADERS.parse(io.BytesIO(head))
    if not (line.endswith(b"\n") and (stated := headers.get_header("Content-Length", "")).isdecimal()):
        raise _Broken("its header breaks off or gives no length")
    content = stream.read(min(int(stated), MAX_RECORD_BYTES + 1))
    left = int(stated) - len(content)
    while left and (passed := len(stream.read(min(left, _READ_BYTES)))):
        left -= passed
    if left or stream.readline(2) not in (b"\r\n", b"\n"):
        raise _Broken(f"its content is not the {int(stated):,} bytes that its header states")
    return headers, content


def _captured(warc: StatusAndHeaders) -> int:
    """In epoch seconds, or 0 where the record does not say."""
    try:
        time = datetime.fromisoformat(warc.get_header("WARC-Date", ""))
    except ValueError:
        return 0
    return int(time.replace(tzinfo=time.tzinfo or UTC).timestamp())


def _page(warc: StatusAndHeaders, content: bytes) -> dict[str, Any] | str:
    """A record for `pages.STORED`, or why there is none."""
    kind = warc.get_header("WARC-Type", "").lower()
    if kind not in ("response", "resource", "conversion"):
        return "revisit record" if kind == "revisit" else "record that is no response"
    if not (address := pages.web_address(warc.get_header("WARC-Target-URI", "").strip("<>"))):
        return "response that is no web page"
    headers, body = warc, io.BytesIO(content)
    if kind == "response" and content.startswith(b"HTTP/"):
        headers = _HEADERS.parse(body)
        status, location = headers.get_statuscode(), headers.get_header("Location")
        if status in _REDIRECTS and location and (target := pages.web_address(location, address)):
            # A redirect to itself only sets a cookie, and must not replace the page.
            return {"id": address, "redirect": target} if target != address else "response that is no success"
        if not status.startswith("2"):
            return "response that is no success"
    media = Message()
    media["Content-Type"] = headers.get_header("Content-Type") or warc.get_header("WARC-Identified-Payload-Type", "")
    if kind != "conversion" and media.get_content_type() not in _HTML:
        return "response that is no web page"
    try:
        payload = _payload(headers, body) if len(content) <= MAX_RECORD_BYTES else content
    except (ChunkedDataException, OSError, pa.ArrowException) as error:
        raise Unreadable("unreadable page", f"{address}: {str(error)[:100]}", "Fetch it again.", 0) from None
    if len(payload) > MAX_RECORD_BYTES:
        raise Unreadable("unreadable page", f"{address}: {_TOO_LONG}", "Remove it.", 0)
    if kind == "conversion":  # the text that a WET file holds
        return {"id": address, "body": escape(payload.decode(errors="replace")).encode(), "charset": "utf-8"}
    pages.require_shallow(payload, 0)
    return {"id": address, "body": payload, "charset": media.get_content_charset()}


def _payload(headers: StatusAndHeaders, body: IO[bytes]) -> bytes:
    if "chunked" in headers.get_header("Transfer-Encoding", "").lower():
        body = ChunkedDataReader(body)  # it also reads a body that the crawler has joined already
    payload = body.read()
    if not payload or not (codec := _CODECS.get(headers.get_header("Content-Encoding", "").lower())):
        return payload
    try:
        stream = pa.CompressedInputStream(pa.BufferReader(payload), codec)
        pieces = iter(lambda: stream.read(_READ_BYTES), b"")
        return b"".join(itertools.islice(pieces, MAX_RECORD_BYTES // _READ_BYTES + 1))
    except (OSError, pa.ArrowException):
        for framing in _FRAMINGS if codec == "gzip" else ():
            with contextlib.suppress(zlib.error):
                inflated = (inflater := zlib.decompressobj(framing)).decompress(payload, MAX_RECORD_BYTES + 1)
                if inflater.eof:
                    return inflated
        # Many crawlers store the body as they decoded it, under the header that it came with.
        if _MARKUP.match(payload):
            return payload
        raise
