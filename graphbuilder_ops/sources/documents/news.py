"""Files of stories: RSS and Atom feeds, and the SGML of Reuters-21578. A story's text starts with its title."""

import io
import re
from collections.abc import Iterator
from html import unescape
from typing import Any

import feedparser
import pyarrow as pa
from selectolax.lexbor import LexborHTMLParser

from graphbuilder_ops.sources.documents.base import Found, Unreadable, WholeFile
from graphbuilder_ops.sources.documents.files import FilesInput
from graphbuilder_ops.sources.documents.pages import require_shallow, visible_text

_STORY = pa.schema(dict.fromkeys(("id", "title", "text", "link", "date"), pa.string()))
_FETCH_AGAIN = "Fetch the file again."
_ENTITY = re.compile(b"\0*".join(re.escape(bytes([letter])) for letter in b"<!ENTITY"))  # in UTF-16 too
_SGML_STORY = re.compile(r"\s*<REUTERS\b([^>]*)>(.*?)</REUTERS>", re.DOTALL)


def _with_title(title: str, body: str) -> dict[str, str]:
    title = " ".join(title.split())
    return {"title": title, "text": "\n\n".join(filter(None, [title, body.strip()]))}


class Feeds(FilesInput):
    """A story's place is its number in its file."""

    schema = stored = _STORY
    holds_gil = True

    def records(self, file: WholeFile) -> Iterator[Found]:
        for number, entry in enumerate(self._parsed(file.content("Split it.")).entries, 1):
            bodies = entry.get("content") or [entry.get("summary_detail")]
            story = _with_title(_plain(entry.get("title_detail")), max(map(_plain, bodies), key=len))
            name = entry.get("id") or entry.get("link") or f"{self.relative(file.name)}:{number}"
            yield number, story | {"id": name, "link": entry.get("link"), "date": entry.get("published")}

    def _parsed(self, content: bytes) -> Any:
        if _ENTITY.search(content):
            raise Unreadable("unreadable feed", "it declares XML entities, which are never expanded", "Remove them.")
        headers = {"content-type": "application/xml" + "; charset=utf-8" * self.encoding_is_stated}
        # As a stream, since feedparser would open text that looks like a path or a URL.
        try:
            feed = feedparser.parse(
                io.BytesIO(content), response_headers=headers, sanitize_html=False, resolve_relative_uris=False
            )
        except (ValueError, OverflowError):
            raise Unreadable("unreadable feed", "it refers to a character that there is not", _FETCH_AGAIN) from None
        if isinstance(fault := feed.get("bozo_exception"), feedparser.ThingsNobodyCaresAboutButMe):
            remedy = "Set the source's `encoding`; for a Western language it is usually cp1252."
            raise Unreadable("unreadable feed", "it is not in the encoding that it declares", remedy)
        if fault:
            line = fault.getLineNumber() if hasattr(fault, "getLineNumber") else 1
            line = max(1, line - (b"<?xml" not in content[:16].replace(b"\0", b"")))  # feedparser adds a declaration
            detail = f"its XML is cut short or corrupt ({getattr(fault, 'getMessage', fault.__str__)()})"
            raise Unreadable("unreadable feed", detail, _FETCH_AGAIN, line)
        if not feed.get("version"):
            raise Unreadable("unreadable feed", "it is neither RSS nor Atom", "Set the source's `format`.")
        return feed


def _plain(detail: Any) -> str:
    if not detail:
        return ""
    if "html" not in detail.type:
        return detail.value
    require_shallow(markup := detail.value.encode(errors="replace"))
    return visible_text(LexborHTMLParser(markup))


class ReutersFiles(FilesInput):
    """A story's place is its first line."""

    schema = stored = _STORY

    def records(self, file: WholeFile) -> Iterator[Found]:
        text = file.text()
        at = counted = len(found[0]) if (found := re.match(r"\s*<!DOCTYPE[^>]*>", text)) else 0
        line = 1 + text.count("\n", 0, at)
        while (story := _SGML_STORY.match(text, at)) and "<REUTERS" not in story[2]:
            line, counted, at = line + text.count("\n", counted, story.start(1)), story.start(1), story.end()
            number = re.search(r'NEWID="(\w+)"', story[1])
            content = re.sub(r"<(TITLE|DATELINE|AUTHOR)>[^<]*</\1>", "", _element("TEXT", story[2]))
            body = unescape(re.sub(r"</?BODY>", "", content))
            name = number[1] if number else f"{self.relative(file.name)}:{line}"
            fields = _with_title(unescape(_element("TITLE", story[2])), body)
            yield line, fields | {"id": name, "date": _element("DATE", story[2]).strip()}
        if rest := text[at:].lstrip():
            line += text.count("\n", counted, len(text) - len(rest))
            raise Unreadable("unreadable story", "no whole <REUTERS> element starts here", _FETCH_AGAIN, line)


def _element(name: str, markup: str) -> str:
    inside, closed, _ = [*re.split(rf"<{name}\b[^<>]*>", markup, maxsplit=1), ""][1].partition(f"</{name}>")
    return inside if closed else ""
