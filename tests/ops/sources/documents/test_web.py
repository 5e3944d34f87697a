import gzip

import pytest

from tests.ops.sources.documents.ready import build_as, dropped
from tests.support import counts, edges, fails, vertices

SITE = {
    "site/index.html": '<a href="docs/">1</a><A HREF=docs>2</A><a href="/docs/index.html?q=1#x">3</a><a href="#top">',
    "site/docs/index.html": '<a href="../caf%c3%a9 menu.html"></a><!-- <a href="no.html"> --><a href="mailto:a@b.c">',
    "site/café menu.html": "<script>'<a href=no.html>'</script><base href='/docs/'><map><area href='gone.html'></map>",
    "site/old.htm": '<meta charset="latin-1"><a href=" café menu.html "><a href="//other.example">'.encode("latin-1"),
    "site/style.css": "a { color: red }",
}
MENU = "/caf%C3%A9%20menu.html"


def record(url, content, kind="response"):
    head = f"WARC/1.1\r\nWARC-Type: {kind}\r\nWARC-Target-URI: {url}\r\nContent-Length: {len(content)}\r\n\r\n"
    return head.encode() + content + b"\r\n\r\n"


def response(url, body=b"", status=200, headers="Content-Type: text/html"):
    return record(url, f"HTTP/1.1 {status} X\r\n{headers}\r\n\r\n".encode() + body)


def anchors(*references):
    return "".join(f'<a href="{it}">x</a>' for it in references).encode()


PACKED = gzip.compress(anchors("http://a.example/old"))
CRAWL = [
    record("http://a.example/", b"GET / HTTP/1.1\r\n\r\n", "request"),
    response("http://a.example/", anchors("old", "new", "http://b.example:8080/", "away")),
    response("http://a.example/old", status=301, headers="Location: /new#top"),
    response("http://a.example/away", status=302, headers="Location: https://c.example"),
    response("http://a.example/new", anchors("/")),
    response("http://a.example/lost", anchors("/"), status=404),
    response("http://a.example/a.png", anchors("/"), headers="Content-Type: image/png"),
    response(
        "<http://b.example:8080/>",
        b"%x\r\n%s\r\n0\r\n\r\n" % (len(PACKED), PACKED),
        headers="Content-Type: text/html\r\nContent-Encoding: gzip\r\nTransfer-Encoding: chunked",
    ),
]


def test_a_folder_is_linked_as_a_server_would_serve_it(tmp_path, engine):
    graph = build_as(tmp_path, "web-links", SITE, {"tasks.size": 2000}, "site", engine)
    assert set(edges(graph, "weight")) == {
        ("/index.html", "/docs/index.html", 3),
        ("/docs/index.html", MENU, 1),
        (MENU, "/docs/gone.html", 1),
        ("/old.htm", MENU, 1),
        ("/old.htm", "http://other.example/", 1),
    }
    assert {key for key, it in vertices(graph).items() if not it} == {"/docs/gone.html", "http://other.example/"}
    assert dropped(graph)["file that is no web page"] == 1


def test_addresses_are_resolved_as_the_url_standard_says(tmp_path):
    expected = {
        "HTTP://Example.ORG:80/a/./b/../c?q=é#f": "http://example.org/a/c?q=%C3%A9",
        "https://bücher.example": "https://xn--bcher-kva.example/",
        "\\\\other.example\\p": "https://other.example/p",
        "http://user:secret@0x7f.1/": "http://127.0.0.1/",
        "?a=1&amp;b=2": "https://site.example/d/page?a=1&b=2",
        "../../u\tp": "https://site.example/up",
        "https:same": "https://site.example/d/same",
    }
    page = response("https://site.example/d/page?old", anchors(*expected, "javascript:x()", "http://[bad", ""))
    graph = build_as(tmp_path, "web-links", {"a.warc": page})
    assert {target for _, target in edges(graph)} == set(expected.values())


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.warc", b"".join(CRAWL)),
        ("a.warc.gz", b"".join(map(gzip.compress, CRAWL))),
        ("whole.warc.gz", gzip.compress(b"".join(CRAWL))),
    ],
    ids=range(3),
)
def test_a_crawls_redirects_are_followed(tmp_path, name, content):
    graph, a, b = build_as(tmp_path, "web-links", {name: content}), "http://a.example/", "http://b.example:8080/"
    expected = {(a, f"{a}new", 2), (a, b, 1), (a, "https://c.example/", 1), (f"{a}new", a, 1), (b, f"{a}new", 1)}
    assert set(edges(graph, "weight")) == expected
    assert counts(graph)[0] == 4


def test_a_page_that_was_captured_twice_counts_once_as_it_was_last(tmp_path, engine):
    def captured(day, page, *links, **head):
        stamp = f"WARC/1.1\r\nWARC-Date: 2024-01-0{day}T00:00:00Z".encode()
        return response(f"http://a.b/{page}", anchors(*links), **head).replace(b"WARC/1.1", stamp)

    def links(graph):
        return {(source[-1], target[-1], weight) for source, target, weight in edges(graph, "weight")}

    first = captured(2, "x", "y") + captured(2, "x", "y") + captured(2, "y", "x", "z") + captured(2, "z", "x")
    graph = build_as(tmp_path, "web-links", {"in/a.warc": first}, {"tasks.size": 200}, "in", engine)
    assert links(graph) == {("x", "y", 1), ("y", "x", 1), ("y", "z", 1), ("z", "x", 1)}
    second = captured(1, "x", "q") + captured(3, "y", "z") + captured(3, "z", status=302, headers="Location: /z")
    graph = build_as(tmp_path, "web-links", {"in/b.warc": second}, {"tasks.size": 200}, "in", engine)
    assert links(graph) == {("x", "y", 1), ("y", "z", 1), ("z", "x", 1)}
    assert dropped(graph)["change that a later one replaces"] == 3


def test_hosts_are_linked_by_their_pages_and_redirects(tmp_path):
    graph = build_as(tmp_path, "web-links", {"a.warc": b"".join(CRAWL)}, level="host")
    assert edges(graph) == [("a.example", "b.example"), ("a.example", "c.example"), ("b.example", "a.example")]
    assert list(graph.manifest.vertex_types) == ["Host"]


def test_a_folder_has_a_host_only_with_its_address(tmp_path):
    with fails("base_url"):
        build_as(tmp_path, "web-links", SITE, path="site", level="host")
    graph = build_as(tmp_path, "web-links", SITE, path="site", level="host", base_url="https://site.example")
    assert edges(graph) == [("site.example", "other.example")]


@pytest.mark.parametrize(
    ("name", "content", "place"),
    [
        ("a.warc", b"".join(CRAWL[:2])[:-30], "record 2"),
        ("a.warc", CRAWL[0] + CRAWL[1][:40], "record 2"),
        ("a.warc", CRAWL[0] + b"junk\r\n" + CRAWL[1], "record 2"),
        ("a.warc", b"", "record 1"),
        ("a.warc.gz", b"".join(map(gzip.compress, CRAWL))[:-9], "record"),
        (
            "a.warc",
            CRAWL[0] + response("http://a.b/", b"x", 200, "Content-Type: text/html\r\nContent-Encoding: br"),
            ":2",
        ),
    ],
    ids=range(6),
)
def test_a_damaged_crawl_fails_with_its_name_and_place(tmp_path, name, content, place):
    with fails(name, place):
        build_as(tmp_path, "web-links", {name: content})


@pytest.mark.parametrize(("name", "pages"), [("iana", 16), ("commoncrawl-whirlwind", 1), ("archive-org-2008", 94)])
def test_real_crawls_have_the_pages_that_warcio_finds(tmp_path, public_data, name, pages):
    from warcio import ArchiveIterator

    file = public_data / f"web/warc/{name}.warc.gz"
    with file.open("rb") as stream:
        responses = [it for it in ArchiveIterator(stream) if it.rec_type == "response" and it.http_headers]
    found = [
        it.rec_headers["WARC-Target-URI"]
        for it in responses
        if it.http_headers.get_statuscode() == "200" and "text/html" in it.http_headers.get("Content-Type", "")
    ]
    graph = build_as(tmp_path, "web-links", {}, path=file)
    assert len(found) == pages
    assert sum(map(bool, vertices(graph).values())) == len(set(found))
