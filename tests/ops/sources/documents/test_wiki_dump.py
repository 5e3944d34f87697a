import bz2
import gzip
import lzma
import random
from xml.etree import ElementTree

import numpy as np
import pyarrow as pa
import pytest

from graphbuilder_ops.sources.documents import bzip2
from graphbuilder_ops.sources.documents.wiki import dump as reader
from graphbuilder_ops.sources.documents.wiki.xml import scan
from graphbuilder_ops.spec.sources import Source
from graphbuilder_ops.store.manifest import InputFile
from tests.ops.sources.documents.dumps import dump
from tests.ops.sources.documents.ready import build_as
from tests.support import TINY_TASKS, edges, fails

SMALL = dump({f"P{number}": f"[[P{(number + 1) % 30}]] é & <b>" for number in range(30)})
RING = sorted(((f"P{number}", f"P{(number + 1) % 30}") for number in range(30)), key=repr)
MARKUP = "[[ ]] [ ] {{ }} { } | <ref> </ref> <gallery> </gallery> <nowiki> </nowiki> <!-- --> < > File: link= é 字 a"
MORE_MARKUP = ["\n", " ", "&amp;", "&#", "''", "{|", "|-", "!!", "http://", "__A__", "%C3", ":", "#", "=="]


def in_streams(data, size):
    return b"".join(bz2.compress(data[start : start + size], 1) for start in range(0, len(data), size))


def opened(file):
    listed = InputFile(uri=str(file), bytes=file.stat().st_size, version="")
    return reader.DumpInput(listed, "bz2" if file.suffix == ".bz2" else None, Source())


def records(input, part_bytes, columns):
    parts = input.parts(part_bytes, [])
    return len(parts), [row for part in parts for it in input.read(part, columns) for row in it.table.to_pylist()]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("d.xml", SMALL.encode("utf-8-sig").replace(b"\n", b"\r\n")),
        ("d.xml", SMALL.encode("utf-16")),
        ("d.xml", SMALL.replace("<ns>0</ns>", "").encode()),
        ("d.xml.gz", gzip.compress(SMALL.encode())),
        ("d.xml.xz", lzma.compress(SMALL.encode())),
        ("d.xml-p1p30.bz2", bz2.compress(SMALL.encode())),
        ("multistream.xml.bz2", in_streams(SMALL.encode(), 700)),
    ],
    ids=lambda it: it if isinstance(it, str) else "",
)
def test_every_form_of_a_dump_gives_one_graph(tmp_path, name, content):
    assert edges(build_as(tmp_path, "wiki-links", {name: content}, TINY_TASKS)) == RING


@pytest.mark.parametrize("form", ["plain", "one stream", "many streams"])
def test_parts_hold_each_page_once_wherever_they_are_cut(tmp_path, monkeypatch, form):
    rng = random.Random(2)
    pages = {f"P{number}": rng.randbytes(rng.choice([0, 9, 300, 9000])).hex() + "<é&" for number in range(150)}
    data, file = dump(pages).encode(), tmp_path / ("d.xml" if form == "plain" else "d.xml.bz2")
    file.write_bytes(data if form == "plain" else in_streams(data, len(data) if form == "one stream" else 3001))
    monkeypatch.setattr(reader, "_LEAST_BZIP2_PART", 1000)
    monkeypatch.setattr(reader, "_READ_BYTES", 5000)
    for part_bytes in (10**9, 200_003, 9_973):
        count, found = records(opened(file), part_bytes, ["id", "wikitext"])
        assert [(it["id"], it["wikitext"]) for it in found] == list(pages.items())
        assert count > 1 or part_bytes == 10**9


def test_pages_are_read_as_an_xml_parser_reads_them():
    xml = (
        "<?xml version='1.0'?><mediawiki><!-- <page> --><page><title>A &#233;&#x5B57;&apos;</title>"
        "<redirect title='b>&quot;'/>"
        "<revision><text>old</text></revision><revision><id>7</id><text>x\r\n<![CDATA[<y>&]]>z</text></revision></page>"
        "<page><title>B</title><revision><text deleted='deleted' /></revision></page></mediawiki>"
    )
    pages, fault, _ = scan(np.frombuffer(xml.encode(), np.uint8), True, True)
    expected = [(it.findtext("title"), it.findall(".//text")[-1].text or "") for it in ElementTree.fromstring(xml)]
    assert not fault
    assert [(it["title"], it["text"]) for it in pages.to_pylist()] == expected
    assert pages["redirect"].to_pylist() == ['b>"', None]


@pytest.mark.parametrize(
    ("name", "content", "fragment"),
    [
        ("d.xml", SMALL[:2000], "breaks off at byte"),
        ("d.xml", SMALL.removesuffix("</mediawiki>\n"), "'P29'"),
        ("d.xml", SMALL[:150], "header"),
        ("d.xml", SMALL.replace("P7</title>", "P7</titel>"), f"at byte {SMALL.encode().index(b'P7</title>') + 2:,}"),
        ("d.xml", SMALL.replace("[[P7]]", "\0\0\0"), "'P6'"),
        ("d.xml", SMALL.replace("[[P7]]", "&secret;"), "unknown entity"),
        ("d.xml", SMALL.encode("latin-1"), "not UTF-8"),
        ("d.xml", '<!DOCTYPE a [<!ENTITY b SYSTEM "file:///x">]>' + SMALL, "never expanded"),
        ("d.xml", "", "not a MediaWiki dump"),
        ("d.xml.gz", gzip.compress(SMALL.encode())[:-20], "cannot be read"),
        ("d.xml.xz", lzma.compress(SMALL.encode())[:-20], "cannot be read"),
        ("d.xml.bz2", in_streams(SMALL.encode()[:2800], 700), "breaks off"),
    ],
    ids=range(12),
)
def test_a_damaged_dump_fails_with_its_name_and_place(tmp_path, name, content, fragment):
    with fails(name, fragment):
        build_as(tmp_path, "wiki-links", {name: content}, TINY_TASKS)


def test_damage_to_bzip2_is_refused_or_harmless():
    rng = random.Random(5)
    data = rng.randbytes(600).hex().encode()
    packed, refused = in_streams(data, 400), 0
    for at in range(0, len(packed), 3):
        for damaged in (packed[:at] + bytes([packed[at] ^ 1 << rng.randrange(8)]) + packed[at + 1 :], packed[: at + 1]):
            try:
                found = b"".join(block for _, block in bzip2.blocks(pa.BufferReader(damaged), 0))
            except bzip2.Damaged:
                refused += 1
            else:
                assert found == (data if len(damaged) == len(packed) else bz2.decompress(damaged))
    assert refused > len(packed) // 2


def test_any_jumble_of_markup_gives_valid_text_and_titles(tmp_path):
    rng, pieces = random.Random(3), MARKUP.split() + MORE_MARKUP
    pages = {f"P{number}": "".join(rng.choices(pieces, k=rng.randrange(60))) for number in range(3000)}
    floods = {f"F{number}": piece * 20_000 for number, piece in enumerate([*pieces, "[[File:a|", "<ref ", "|\n"])}
    (tmp_path / "d.xml").write_text(dump(pages | floods), encoding="utf-8")
    _, found = records(opened(tmp_path / "d.xml"), 10**9, ["id", "text", "links"])
    titles = [title for page in found for title in page["links"]]
    assert len(found) == len(pages | floods)
    assert titles
    assert not [title for title in titles if set(title) & set("[]{}|<>#\n_") or title != title.strip()]


def test_plain_text_keeps_the_words_and_loses_the_markup(tmp_path):
    wikitext = """{{Infobox|name=hidden}}__NOTOC__
== The ''Quay'' ==
'''Boat'''s at [[Salt marsh|the marsh]]es<ref>hidden</ref>, [[pier]]s&nbsp;caf&eacute; <span class="x">s</span>ee<br>x
[[File:a.png|thumb|hidden [[too]]]] [http://example.org/a label] https://example.org/b <!-- hidden --> <math>z</math>
{| class="wikitable"
|- style="color: red"
! scope="col" | Tide !! Time
|-
| align=left | [[Ebb|low]] || noon
|}
* item 1 < 2 [[Category:Hidden]] [[de:Hidden]]"""
    (tmp_path / "d.xml").write_text(dump({"P": wikitext}), encoding="utf-8")
    _, [page] = records(opened(tmp_path / "d.xml"), 10**9, ["text"])
    expected = "The Quay Boats at the marshes , piers café see x label Tide Time low noon item 1 < 2"
    assert " ".join(page["text"].split()) == expected
