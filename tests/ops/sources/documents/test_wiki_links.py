import gzip
import random
from collections import Counter

import pytest

from tests.ops.sources.documents.dumps import AS_WRITTEN, dump
from tests.ops.sources.documents.ready import build_as, dropped
from tests.support import CASES, TINY_TASKS, cli, counts, edges, vertices

WRITTEN = {
    "[[éclair]] [[ßeta]] [[iPod]] [[ანბანი]]": ["Éclair", "ßeta", "IPod", "ანბანი"],
    "[[ a__b\u00a0 c\u200e ]]": ["A b c"],
    "[[A&amp;B]] [[C%20d#e]] [[#x]] [[R&D]] [[100%]] [[&eacute;t&#233;]]": ["A&B", "C d", "R&D", "100%", "Été"],
    "[[Star Trek: Voyager]] [[talk : A]] [[Image:B]] [[WP:C]] [[user_talk:D]]": ["Star Trek: Voyager"],
    "[[de:A]] [[wikt:b]] [[doi:1]] [[en:c]] [[w:en:D]] [[w:fr:E]]": ["C", "D"],
    "[[:c]] [[:Category:F]] [[:fr:B]] [[::D]]": ["C"],
    "[[A|b [[C]] d]] [[File:x.png|thumb|see [[D]]|link=E]]": ["C", "D", "E"],
    "<gallery>\nA.png|[[B]]\nC.png|link=D\n[[E]]\n</gallery>": ["B", "D"],
    f"[[A\nB]] [[C<D]] [[http://e.org]] [[../F]] [[{'g' * 256}]] [[H|]] [[[I]]] [[J|k\nl]]": ["J"],
    "[[A<!--x-->b]] <nowiki>[[C]]</nowiki> <PRE>[[D]]</pre >\n [[E]] <!-- [[F]]": ["Ab", "E"],
    "{{a|b=[[C]]|{{#if:d|[[E]]}}}} [[F{{g}}]] [[H{{!}}i]] [[J|{{k}}]] {{main|L}} {{ [[M]]": ["C", "E", "H", "J", "M"],
    "<ref>[[A]] <!-- [[B]]</ref> [[C]] <ref name=x/> <math>[[D]]</math> <ref>[[E]]": ["A", "C", "E"],
    "[[A]] <includeonly>[[B]]</includeonly> <noinclude>[[C]]</noinclude> <includeonly>[[D]]": ["A", "C"],
}


def links_by_page(graph):
    found = {}
    for source, target in edges(graph):
        found.setdefault(source, set()).add(target)
    return found


def test_links_follow_mediawikis_rules(tmp_path):
    pages = {f"Page {number}": text for number, text in enumerate(WRITTEN)}
    found = links_by_page(build_as(tmp_path, "wiki-links", {"d.xml": dump(pages)}, AS_WRITTEN))
    assert {text: found.get(title) for title, text in pages.items()} == {it: set(to) for it, to in WRITTEN.items()}


@pytest.mark.parametrize(
    ("site", "text", "expected"),
    [
        ({"language": "de", "namespaces": {6: "Datei"}}, "[[Bild:A|verweis=B]] [[datei:C]] [[de:D]] [[en:E]]", "B D"),
        ({"language": "tr"}, "[[izmir]]", "İzmir"),
        ({"case": "case-sensitive"}, "[[ant]] [[Bee]]", "ant Bee"),
    ],
)
def test_titles_follow_the_wikis_own_settings(tmp_path, site, text, expected):
    graph = build_as(tmp_path, "wiki-links", {"d.xml": dump({"P": text}, **site)}, AS_WRITTEN)
    assert links_by_page(graph) == {"P": set(expected.split())}


def test_a_wiki_can_name_its_own_interwiki_prefixes(tmp_path):
    files = {"d.xml": dump({"P": "[[doi:1]] [[sister:A]]"})}
    assert edges(build_as(tmp_path, "wiki-links", files, AS_WRITTEN, interwiki=["sister"])) == [("P", "Doi:1")]


@pytest.mark.parametrize(("name", "pattern"), [("ltgwiki", "ltgwiki-*"), ("enwiki", "enwiki-latest-*")])
def test_links_equal_those_of_mediawikis_parser(tmp_path, public_data, name, pattern):
    def truth(table):
        with gzip.open(public_data / f"wiki-truth/{name}.{table}.tsv.gz", "rt", encoding="utf-8") as lines:
            return {tuple(line.rstrip("\n").split("\t")) for line in lines}

    graph = build_as(tmp_path, "wiki-links", {}, AS_WRITTEN, public_data / "wiki" / pattern)
    assert set(edges(graph)) == truth("links")
    assert {(key, it["redirect"]) for key, it in vertices(graph).items() if it} == truth("redirects")


def test_the_case_of_titles(tmp_path):
    graph = build_as(tmp_path, "wiki-links", {}, path=CASES / "wiki-titles/dump.xml")
    assert counts(graph) == (7, 10)
    assert links_by_page(graph)["Harbor"] == {"Moon Saga: Second Tide", "Salt marsh", "Salt Marsh", "Éclair"}
    twice, once = ["Harbor", "Salt marsh", "Moon Saga: Second Tide"], ["Salt Marsh", "Éclair", "R&D", "007"]
    assert Counter(target for _, target in edges(graph)) == Counter(twice * 2 + once)
    assert graph.rejected()["detail"].to_pylist() == ["Page 'Lost Isle'"]


@pytest.mark.parametrize("self_loops", ["drop", "keep"])
def test_the_case_of_redirects(tmp_path, self_loops):
    graph = build_as(
        tmp_path, "wiki-links", {}, {"transform.self_loops": self_loops}, CASES / "wiki-redirects/dump.xml"
    )
    expected = {("Quay", "Lantern"), ("Quay", "Beacon"), ("Beacon", "Lantern"), ("Lantern", "Quay")}
    assert set(vertices(graph)) == {"Quay", "Beacon", "Lantern"}
    assert set(edges(graph)) == expected | ({("Lantern", "Lantern")} if self_loops == "keep" else set())
    assert sorted(graph.rejected()["detail"].to_pylist()) == ["Page 'Loop A'", "Page 'Mirror'", "Page 'Nowhere'"]


def test_the_case_of_hidden_links(tmp_path):
    graph = build_as(tmp_path, "wiki-links", {}, path=CASES / "wiki-hidden-links/dump.xml")
    assert counts(graph) == (7, 3)
    assert links_by_page(graph) == {"Ledger": {"Plain", "After empty tag", "In code"}}


def test_the_case_of_no_pages(tmp_path):
    assert counts(build_as(tmp_path, "wiki-links", {}, path=CASES / "empty-input/no-pages.xml")) == (0, 0)


def random_wiki():
    rng, names = random.Random(4), [f"T{number}" for number in range(130)]
    links = {name: rng.choices([*names, "C0"], k=6) for name in names[:40]}
    redirects = {name: rng.choice(names) for name in names[40:110]}
    return links, redirects | {f"C{number}": f"C{number + 1}" for number in range(9)} | {"C9": "T0"}


def end_of(title, redirects):
    seen = []
    while title in redirects and title not in seen:
        seen.append(title)
        title = redirects[title]
    return seen[0] if title in redirects else title


@pytest.mark.parametrize(
    ("engine", "dangling", "tasks"),
    [("embedded", "drop", TINY_TASKS), ("embedded", "create", TINY_TASKS), ("spark", "drop", {})],
    indirect=["engine"],
)
def test_redirects_are_followed_to_the_end_across_files(tmp_path, engine, dangling, tasks):
    links, redirects = random_wiki()
    files = {
        "1.xml": dump({name: " ".join(f"[[{it}]]" for it in own) for name, own in links.items()}),
        "2.xml": dump({name: f"->{target}" for name, target in redirects.items()}),
    }
    graph = build_as(tmp_path, "wiki-links", files, tasks | {"transform.dangling": dangling}, engine=engine)
    pairs = [(name, end_of(target, redirects)) for name, own in links.items() for target in own]
    kept = Counter((a, b) for a, b in pairs if a != b and (b in links or dangling == "create"))
    assert {(a, b): weight for a, b, weight in edges(graph, "weight")} == kept
    assert set(vertices(graph)) == {*links, *(target for _, target in kept)}
    assert kept.total() + sum(dropped(graph).get(it, 0) for it in ("self loop", "dangling endpoint")) == len(pairs)


def test_two_commands_lead_to_the_most_linked_articles(tmp_path):
    pages = {"Hub": "", "Nave": "->Hub"} | {f"Spoke {number}": "[[hub]] [[Nave]]" for number in range(7)}
    (tmp_path / "dump.xml").write_text(dump(pages))
    cli("build", "dump.xml", "--as", "wiki-links", "--out", "wiki", cwd=tmp_path)
    assert ["Page", "'Hub'", "7", "0"] in map(str.split, cli("show", "wiki", cwd=tmp_path).splitlines())
