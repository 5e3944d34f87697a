"""Feeds, crawls, sites and folders as they are published."""

import gzip
import re
import zlib

import feedparser
import pytest
import yaml

from tests.ops.sources.documents.ready import build_as
from tests.ops.sources.documents.test_web import anchors, response
from tests.support import TINY_TASKS, build, counts, edges, fails, vertices, write


def rss(*items, link="https://harbour.example/", head='<?xml version="1.0"?>'):
    stories = "".join(
        f"<item><guid>{guid}</guid><description>{text}</description>{more}</item>" for guid, text, more in items
    )
    return f'{head}<rss version="2.0"><channel><link>{link}</link>{stories}</channel></rss>'


def words(graph):
    return {(document.removeprefix("https://"), word): count for document, word, count in edges(graph, "weight")}


def test_two_feeds_with_one_guid_are_two_stories(tmp_path):
    files = {"a.rss": rss((1, "boats", "")), "b.rss": rss((1, "votes", ""), link="https://town.example/")}
    graph = build_as(tmp_path, "doc-words", files)
    assert words(graph) == {("harbour.example/ 1", "boats"): 1, ("town.example/ 1", "votes"): 1}


def test_a_story_fetched_twice_counts_once_in_its_last_edition(tmp_path, engine):
    later = "<pubDate>Tue, 02 Jan 2024 10:00:00 GMT</pubDate>"
    files = {"in/a.rss": rss((1, "boats boats", ""), (3, "right", later)), "in/c.txt": "note note"}
    build_as(tmp_path, "doc-words", files, TINY_TASKS, "in", engine)
    files = {"in/b.rss": rss((1, "boats boats", ""), (2, "fog", ""), (3, "wrong", "")), "in/d.csv": "id,text\nx,a\nx,a"}
    graph = build_as(tmp_path, "doc-words", files, TINY_TASKS, "in", engine)
    stories = {("harbour.example/ 1", "boats"): 2, ("harbour.example/ 2", "fog"): 1, ("harbour.example/ 3", "right"): 1}
    assert words(graph) == stories | {("c.txt", "note"): 2, ("x", "a"): 2}


@pytest.mark.parametrize(
    "content",
    [
        rss((1, "boats&nbsp;arrive", "")),
        rss((1, "boats & arrive", "")),
        rss((1, "boats\x0b arrive", "<media:thumbnail url='x'/>")),
        "\n\n" + rss((1, "boats arrive", "")) + "<!-- cached -->\nServed in 2 ms",
        rss((1, "boats&gap;arrive", ""), head='<?xml version="1.0"?>\n<!DOCTYPE rss [\n<!ENTITY gap "&#160;">\n]>'),
        rss((1, "boats—arrive", ""), head='<?xml version="1.0" encoding="us-ascii"?>'),
    ],
    ids=range(6),
)
def test_a_whole_feed_is_read_although_it_is_not_well_formed(tmp_path, content):
    graph = build_as(tmp_path, "doc-words", {"a.rss": content})
    assert set(vertices(graph, "Word")) == {"boats", "arrive"}
    with fails("a.rss", "cut short"):
        build_as(tmp_path, "doc-words", {"a.rss": content.partition("</channel>")[0]})


def test_real_feeds_have_the_stories_that_feedparser_finds(tmp_path, public_data):
    files = [file for file in (public_data / "web/feeds").iterdir() if file.name != "uolNoticias.rss"]
    graph = build(tmp_path, {"as": "doc-words", "sources": {"input": list(map(str, files))}})
    stories = sum(len(feedparser.parse(file.read_bytes()).entries) for file in files)
    assert graph.manifest.vertex_types["Document"].count == stories


PAGE = anchors("/b")


@pytest.mark.parametrize(
    ("coding", "body"),
    [
        *((coding, PAGE) for coding in ("gzip", "deflate", "br", "zstd")),
        ("deflate", zlib.compress(PAGE)),
        ("deflate", zlib.compress(PAGE, wbits=-15)),
        ("gzip", gzip.compress(PAGE) + b"\r\njunk"),
    ],
    ids=range(7),
)
def test_a_body_is_read_as_the_crawler_stored_it(tmp_path, coding, body):
    page = response("http://a.example/", body, headers=f"Content-Type: text/html\r\nContent-Encoding: {coding}")
    assert edges(build_as(tmp_path, "web-links", {"a.warc": page})) == [("http://a.example/", "http://a.example/b")]


def test_a_body_that_is_cut_short_is_not_taken_for_plain_text(tmp_path):
    body = gzip.compress(PAGE * 9, 0)[:-30]
    page = response("http://a.example/", body, headers="Content-Type: text/html\r\nContent-Encoding: gzip")
    with fails("a.warc:1", "unreadable page"):
        build_as(tmp_path, "web-links", {"a.warc": page})


def test_a_link_without_an_extension_finds_its_page_whenever_that_comes(tmp_path):
    files = {"site/index.html": anchors("/about", "docs/guide"), "site/docs/guide.htm": anchors("../index.html")}
    assert ("/index.html", "/about") in edges(build_as(tmp_path, "web-links", files, path="site"))
    graph = build_as(tmp_path, "web-links", {"site/about.html": "<p>"}, path="site")
    assert counts(graph) == (3, 3)
    assert {("/index.html", "/about.html"), ("/index.html", "/docs/guide.htm")} < set(edges(graph))
    assert graph.manifest.stages["extract"].notes.reused_files == 1


@pytest.mark.parametrize(
    ("kind", "ending", "text", "encoding"),
    [
        ("doc-words", "txt", "{}", "cp1252"),
        ("doc-words", "txt", "{}", "utf-16"),
        ("doc-words", "cor", "{}", "cp1252"),
        ("doc-words", "rss", rss(("{0}", "{0}", "")), "cp1252"),
        ("edges", "csv", "src,dst\nx,{}\n", "cp1252"),
        ("edges", "csv", "src,dst\nx,{}\n", "utf-16"),
        ("edges", "jsonl", '{{"src": "x", "dst": "{}"}}\n', "cp1252"),
    ],
)
def test_the_advice_for_one_file_of_another_encoding_leaves_the_others_whole(tmp_path, kind, ending, text, encoding):
    files = {f"in/1/a.{ending}": text.format("café"), f"in/2/a.{ending}": text.format("naïve").encode(encoding)}
    write(tmp_path, files)
    with fails(f"in/2/a.{ending}") as raised:
        build_as(tmp_path, kind, {}, path="in")
    advice = yaml.safe_load(re.search("`(encodings: .*?)`", str(raised.value))[1])
    assert {word for _, word in edges(build_as(tmp_path, kind, {}, path="in", **advice))} == {"café", "naïve"}


def test_an_encoding_for_a_file_that_is_not_there_is_refused(tmp_path):
    with fails("encodings", "Did you mean 'old.txt'"):
        build_as(tmp_path, "doc-words", {"old.txt": "a"}, encodings={"odl.txt": "cp1252"})
