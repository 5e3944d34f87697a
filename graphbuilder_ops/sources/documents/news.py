"""Files of stories: RSS and Atom feeds, and the SGML of Reuters-21578. A story's text starts with its title."""

import calendar
import io
import re
from collections.abc import Iterator
from html import unescape
from typing import Any

import feedparser
import pyarrow as pa
from feedparser.encodings import convert_to_utf8
from selectolax.lexbor import LexborHTMLParser

from graphbuilder_engine.version import digest
from graphbuilder_ops.sources.documents.base import Found, Unreadable, WholeFile
from graphbuilder_ops.sources.documents.editions import EDITION, EDITION_KEY, EDITION_TIME
from graphbuilder_ops.sources.documents.files import FilesInput
from graphbuilder_ops.sources.documents.pages import require_shallow, visible_text

_STORY = pa.schema(dict.fromkeys(("id", "title", "text", "link", "date"), pa.string()))
_FETCH_AGAIN = "Fetch the file again."
_HARMLESS_ENTITY = re.compile(rb"""<!ENTITY\s+(?:\w+\s+"(?:&#\w+;|[^&%"]{0,32})"\s*>|%\s+\w+\s+PUBLIC\s)""")
_QUOTED = re.compile(rb"<!\[CDATA\[.*?(?:\]\]>|\Z)|<!--.*?(?:-->|\Z)", re.DOTALL)
_STORY_TAG = re.compile(rb"<(/?)(?:\w+:)?(?:item|entry)[\s>]", re.IGNORECASE)
_FEED_END = re.compile(rb"</(?:\w+:)?(?:rss|feed|rdf)\s*>", re.IGNORECASE)
_SGML_STORY = re.compile(r"\s*<REUTERS\b([^>]*)>(.*?)</REUTERS>", re.DOTALL)


def _with_title(title: str, body: str) -> dict[str, str]:
    title = " ".join(title.split())
    return {"title": title, "text": "\n\n".join(filter(None, [title, body.strip()]))}


class Feeds(FilesInput):
    """A story's place is its number in its file."""

    schema = stored = pa.schema([*_STORY, *EDITION])
    holds_gil = True

    def records(self, file: WholeFile) -> Iterator[Found]:
        parsed = _parsed(file)
        site = parsed.feed.get("link") or parsed.feed.get("id")
        for number, entry in enumerate(parsed.entries, 1):
            bodies = entry.get("content") or [entry.get("summary_detail")]
            story = _with_title(_plain(entry.get("title_detail")), max(map(_plain, bodies), key=len))
            own = entry.get("id") or entry.get("link")
            name = (f"{site} {own}" if site else own) if own else f"{self.relative(file.name)}:{number}"
            # What has no guid is known by its text, and a feed that has no link by its title.
            key = f"{site or parsed.feed.get('title')} {own or digest(story['text'])}"
            time = dict.get(entry, "updated_parsed") or entry.get("published_parsed")
            edition = {EDITION_KEY: key, EDITION_TIME: calendar.timegm(time) if time else 0}
            yield number, story | edition | {"id": name, "link": entry.get("link"), "date": entry.get("published")}


def _parsed(file: WholeFile) -> Any:
    stored = file.content("Split it.")
    content = stored.lstrip()  # so that the declaration of its encoding is found
    narrow = content.replace(b"\0", b"")  # UTF-16 too
    if narrow.count(b"<!ENTITY") > len(_HARMLESS_ENTITY.findall(narrow)):
        detail = "it declares XML entities that are more than a few characters, which are never expanded"
        raise Unreadable("unreadable feed", detail, "Remove them.")
    headers = {"content-type": "application/xml" + "; charset=utf-8" * file.encoding_is_stated}
    # As a stream, since feedparser would open text that looks like a path or a URL.
    try:
        convert_to_utf8(headers, content, decoding := dict[str, Any]())
        feed = feedparser.parse(
            io.BytesIO(content), response_headers=headers, sanitize_html=False, resolve_relative_uris=False
        )
    except (ValueError, OverflowError):
        raise Unreadable("unreadable feed", "it refers to a character that there is not", _FETCH_AGAIN) from None
    if decoding.get("bozo") and decoding["encoding"] != "utf-8":  # feedparser has guessed
        remedy = f"A feed in a Western language is usually cp1252. {file.encoding_advice('cp1252')}"
        raise Unreadable("unreadable feed", "it is not in the encoding that it declares", remedy)
    fault = feed.get("bozo_exception")
    if fault and not isinstance(fault, feedparser.ThingsNobodyCaresAboutButMe) and not _is_whole(narrow, feed):
        line = fault.getLineNumber() if hasattr(fault, "getLineNumber") else 1
        line = max(1, line - (b"<?xml" not in narrow[:16]))  # feedparser adds a declaration
        line += stored.count(b"\n", 0, len(stored) - len(content))
        detail = f"its XML is cut short or corrupt ({getattr(fault, 'getMessage', fault.__str__)()})"
        raise Unreadable("unreadable feed", detail, _FETCH_AGAIN, line)
    if not feed.get("version"):
        raise Unreadable("unreadable feed", "it is neither RSS nor Atom", "Set the source's `format`.")
    return feed


def _is_whole(content: bytes, feed: Any) -> bool:
    """Many feeds are not well-formed XML. One will do if it has its end, and each of its stories was found."""
    markup = _QUOTED.sub(b"", content)
    closings = _STORY_TAG.findall(markup)
    return bool(_FEED_END.search(markup)) and closings == [b"", b"/"] * len(feed.entries)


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
