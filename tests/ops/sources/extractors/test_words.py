import json
import math
import random
import re
from collections import Counter

import pytest

from tests.ops.sources.documents.dumps import dump
from tests.ops.sources.documents.ready import build_as, dropped
from tests.support import TINY_TASKS, edges, fails, vertices

RSS = """<?xml version="1.0" encoding="ISO-8859-1"?>
<rss version="2.0"><channel><title>Channel</title>
<item><guid>one</guid><title>Café</title><description>&lt;p&gt;t&lt;b&gt;id&lt;/b&gt;e&lt;/p&gt;low</description></item>
</channel></rss>"""
ATOM = """<feed xmlns="http://www.w3.org/2005/Atom"><entry><id>one</id><title>Café</title>
<summary>tide</summary><content type="html">tide &lt;script&gt;x&lt;/script&gt;low</content></entry></feed>"""
SGML = """<!DOCTYPE lewis SYSTEM "lewis.dtd">
<REUTERS NEWID="one"><PLACES><D>usa</D></PLACES><TEXT>&#2;<TITLE>CAFÉ</TITLE><BODY>tide &lt;low></BODY></TEXT></REUTERS>
"""
ANIMALS = {"a.txt": "the ant the bee", "b.txt": "the bee", "c.txt": "the cat cat 12"}


def counted(graph):
    return {(document, word): count for document, word, count in edges(graph, "weight")}


def test_counts_equal_those_of_a_regular_expression(tmp_path, engine):
    rng = random.Random(1)
    words = ["".join(rng.choices("abÉéжЖλ1", k=rng.choice([1, 2, 8, 9, 17]))) for _ in range(300)]
    lines = ["".join(word + rng.choice(" ,—_«") for word in rng.choices(words, k=40)) for _ in range(60)]
    graph = build_as(
        tmp_path, "doc-words", {"a.cor": "\n".join(lines)}, {"tasks.size": 8000}, None, engine, numbers=True
    )
    pairs = ((f"a.cor:{n}", it.lower()) for n, line in enumerate(lines, 1) for it in re.findall(r"[^\W_]+", line))
    assert counted(graph) == Counter(pairs)


def test_tokens_follow_unicode(tmp_path):
    text = "Don't don\u2019t 'tis Cafe\u0301 CAFÉ \ufb01n co\u00adop हिन्दी 東京タワー ΟΔΟΣ 42 3rd a-b"
    once = "tis fin coop हिन्दी 東 京 タワー οδος 3rd a b"
    graph = build_as(tmp_path, "doc-words", {"a.txt": text})
    assert {word: n for (_, word), n in counted(graph).items()} == {"don't": 2, "café": 2} | Counter(once.split())
    assert dropped(graph) == {"token without a letter": 1}


def test_a_vocabulary_may_outgrow_its_first_table(tmp_path):
    graph = build_as(tmp_path, "doc-words", {"a.txt": " ".join(f"w{number}" for number in range(140_000))})
    assert graph.manifest.vertex_types["Word"].count == 140_000


@pytest.mark.parametrize(
    ("name", "content", "settings", "document"),
    [
        ("a.txt", "\ufeffCafé tide\r\nlow", {}, "a.txt"),
        ("a.txt", "Café tide low".encode("utf-16"), {"encoding": "utf-16"}, "a.txt"),
        ("a.rss", RSS.encode("latin-1"), {}, "one"),
        ("a.rss", RSS.partition("\n")[2].encode("cp1252"), {"encoding": "cp1252"}, "one"),
        ("a.xml", ATOM, {}, "one"),
        ("a.sgm", SGML, {}, "one"),
        ("a.html", "<title>Café</title><style>p{}</style><p>t<b>id</b>e</p><p>low", {}, "/a.html"),
        ("a.jsonl", json.dumps({"id": 7, "text": "Café tide low"}), {}, "7"),
        ("a.csv", "head,body\nCafé,tide low\n", {"text": ["head", "body"]}, "a.csv:2"),
        ("a.csv", "n,text\n1,Café tide low\n2,no\n", {"id": "n", "where": "n < 2"}, "1"),
    ],
    ids=range(10),
)
def test_every_kind_of_document_gives_its_words(tmp_path, name, content, settings, document):
    graph = build_as(tmp_path, "doc-words", {name: content}, **settings)
    assert counted(graph) == {(document, word): 1 for word in ("café", "tide", "low")}


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"stop_words": "en"}, "ant bee cat"),
        ({"stop_words": ["The", "ant", "bee-cat"]}, "bee cat"),
        ({"stop_words": "stop.list"}, "the ant"),
        ({"min_count": 2}, "the bee cat"),
        ({"min_documents": 2, "max_documents": "90%"}, "bee"),
        ({"max_documents": 1, "numbers": True, "min_length": 3}, "ant cat"),
    ],
)
def test_settings_choose_the_words(tmp_path, settings, words):
    graph = build_as(tmp_path, "doc-words", ANIMALS | {"stop.list": "bee\ncat\n"}, TINY_TASKS, "*.txt", **settings)
    assert set(vertices(graph, "Word")) == {word for _, word in edges(graph)} == set(words.split())
    assert set(vertices(graph, "Document")) == set(ANIMALS)


@pytest.mark.parametrize(("limit", "words"), [({"min_documents": 2}, {"bee"}), ({"max_documents": 1}, {"ant", "cat"})])
def test_records_with_one_id_count_as_one_document(tmp_path, limit, words):
    files = {"a.csv": "id,text\nx,ant bee\nx,ant\ny,bee cat\n", "b.csv": "id,text\nx,ant\n"}
    assert set(vertices(build_as(tmp_path, "doc-words", files, TINY_TASKS, **limit), "Word")) == words


def test_tfidf_comes_from_tabulation(tmp_path):
    files = {"d.xml": dump({"A": "the '''ant''' the [[B|bee]]", "B": "the bee {{cite}}", "C": "the", "D": "->A"})}
    graph = build_as(tmp_path, "wiki-words", files, {"tabulate": [{"function": "tfidf"}]})
    assert set(vertices(graph, "Page")) == {"A", "B", "C"}
    rare = {("A", "ant"): math.log10(3) / 4, ("A", "bee"): math.log10(1.5) / 4, ("B", "bee"): math.log10(1.5) / 2}
    assert counted(graph) == pytest.approx(rare | {(page, "the"): 0 for page in "ABC"})


@pytest.mark.parametrize(
    ("name", "content", "settings", "fragment"),
    [
        ("b.txt", b"a\n\xe9", {}, "b.txt:2"),
        ("b.rss", RSS[:-30].encode("latin-1"), {}, "b.rss:3"),
        (
            "b.atom",
            '<!DOCTYPE feed [<!ENTITY e SYSTEM "file:///x">]>' + ATOM,
            {},
            "b.atom:1: unreadable feed: it declares",
        ),
        ("b.rss", "http://127.0.0.1/feed", {}, "b.rss:1"),
        ("b.sgm", SGML + SGML[-90:-20], {}, "b.sgm:3"),
        ("b.csv", "id,body\n1,a\n", {}, "b.csv has no column 'text'"),
        ("b.txt", "a", {"stop_words": "english"}, "'en'"),
        ("b.txt", "a", {"level": "host"}, "unless `extract` is web-links"),
    ],
    ids=range(8),
)
def test_bad_input_is_named(tmp_path, name, content, settings, fragment):
    with fails(fragment):
        build_as(tmp_path, "doc-words", {"a.rss": RSS.encode("latin-1"), "a.txt": "a", name: content}, **settings)


def test_an_unreadable_feed_can_be_set_aside(tmp_path):
    graph = build_as(tmp_path, "doc-words", {"a.atom": ATOM, "b.atom": ATOM[:-9]}, {"gates.max_rejected": 1})
    assert [(it["file"][-6:], it["place"]) for it in graph.rejected().to_pylist()] == [("b.atom", 2)]
    assert set(vertices(graph, "Document")) == {"one"}
