"""Web pages: their text, and their links as a browser would follow them."""

import functools
import re
from collections.abc import Callable
from itertools import accumulate
from typing import Any

import ada_url
import pyarrow as pa
import webencodings
from selectolax.lexbor import LexborHTMLParser

from graphbuilder_ops.sources.documents.base import LINKS, Unreadable

STORED = pa.schema({"id": pa.string(), "body": pa.binary(), "charset": pa.string(), "redirect": pa.string()})
PAGE = pa.schema(dict.fromkeys(("id", "redirect", "title", "text", "html"), pa.string()) | {"links": LINKS})
PROVISIONAL = "provisional"  # a further column: whether a page has such a link
_UNSEEN = ["head", "script", "style", "template", "noscript"]
_BLOCKS = (
    "address, article, aside, blockquote, br, button, caption, dd, details, div, dl, dt, figcaption, figure, footer, "
    "form, h1, h2, h3, h4, h5, h6, header, hr, img, li, main, nav, ol, option, p, pre, section, sub, summary, sup, "
    "table, td, th, ul"
)
_NO_PATH = re.compile(r"[\0- ]*(https?:)?[\0- ]*(\?|$)", re.IGNORECASE).match
REMEMBERED_LINKS = 1 << 16
MAX_NESTING = 20_000
_NESTING_TAG = re.compile(rb"<(/?)(?:div|span|section|article|blockquote|center|font|[uod]l|table)[\s>]", re.IGNORECASE)


class Provisional(str):
    """A link's target that any new page of the site may change, so the next build must resolve it again."""

    __slots__ = ()


def require_shallow(body: bytes, place: int = 1) -> None:
    """The time to parse a page grows with the square of its depth."""
    if body.count(b"<") > MAX_NESTING:
        steps = (-1 if closes else 1 for closes in _NESTING_TAG.findall(body))
        if max(accumulate(steps), default=0) > MAX_NESTING:
            detail = f"its elements are nested over the limit of {MAX_NESTING:,} deep"
            raise Unreadable("unreadable page", detail, "Close its tags, or remove it.", place)


@functools.lru_cache(REMEMBERED_LINKS)
def web_address(reference: str, base: str | None = None) -> str | None:
    """By the WHATWG URL standard, without fragment or credentials. None unless it is a valid http or https URL."""
    try:
        address = ada_url.join_url(base, reference) if base else ada_url.normalize_url(reference)
    except ValueError:
        return None
    if not address.startswith(("http://", "https://")):
        return None
    scheme, _, authority, path = address.partition("#")[0].split("/", 3)
    return f"{scheme}//{authority.rpartition('@')[2]}/{path}"


def visible_text(tree: LexborHTMLParser) -> str:
    """It changes the tree."""
    tree.strip_tags(_UNSEEN, recursive=True)
    for block in tree.css(_BLOCKS):
        block.insert_before("\n")
        block.insert_after("\n")
    return tree.body.text() if tree.body else ""


def parse_pages(stored: pa.Table, columns: list[str], origin: str = "", key: Callable[[str], str] = str) -> pa.Table:
    """The columns of PAGE. A page's address is `origin` and its id; `key` turns an address into an id."""

    @functools.cache
    def target(reference: str, base: str) -> str | None:
        return (address := web_address(reference, base)) and key(address)

    def parsed(record: dict[str, Any]) -> dict[str, Any]:
        if record["redirect"]:
            return record | {"links": [record["redirect"]], "text": ""}
        encoding = record["charset"] and webencodings.lookup(record["charset"])
        content = webencodings.decode(record["body"], encoding)[0] if encoding else record["body"]
        tree = LexborHTMLParser(content, encoding=True)
        if "links" in columns:
            record["links"] = _links(tree, origin + record["id"], target)
            record[PROVISIONAL] = Provisional in map(type, record["links"])
        if "html" in columns:
            record["html"] = content if encoding else tree.raw_html.decode(errors="replace")
        if {"title", "text"} & set(columns):
            title = tree.css_first("title")
            record["title"] = title and " ".join(title.text().split())
            record["text"] = "\n".join(filter(None, [record["title"], visible_text(tree)]))
        return record

    schema = pa.schema(map(PAGE.append(pa.field(PROVISIONAL, pa.bool_())).field, columns))
    return pa.Table.from_pylist(list(map(parsed, stored.to_pylist())), schema)


def _links(tree: LexborHTMLParser, address: str, target: Callable[[str, str], str | None]) -> list[str]:
    stated = tree.css_first("base[href]")
    base = (stated and web_address(stated.attrs.sget("href"), address)) or address
    # Only a reference with no path depends on more than the folder, so a folder's pages share what is remembered.
    folder = base.partition("?")[0].rpartition("/")[0] + "/"
    references = [node.attrs.sget("href").partition("#")[0] for node in tree.css("a[href], area[href]")]
    targets = {reference: target(reference, base if _NO_PATH(reference) else folder) for reference in set(references)}
    return list(filter(None, map(targets.get, references)))
