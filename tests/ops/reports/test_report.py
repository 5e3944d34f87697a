"""The report, read as a browser would parse it."""

from pathlib import Path

import numpy as np
import pytest
from selectolax.lexbor import LexborHTMLParser
from sklearn.manifold import trustworthiness

import graphbuilder_ops
from graphbuilder_ops import load_spec, report
from graphbuilder_ops.analytics.embed.picture import t_sne
from graphbuilder_ops.jobs.maintenance.verify import verify
from graphbuilder_ops.jobs.results.analyse import run_refresh
from graphbuilder_ops.reports import Axis, chart
from tests.support import CASES, TINY_TASKS, build, build_edges, cli, fails, write

TRIANGLE = "src,dst\na,b\nb,c\nc,a\n"
TAGS = """html head meta title style body header div h1 h2 p dl dt dd main section table tbody tr th td i span
bdi details summary figure figcaption svg g path rect circle text"""


def panels(path):
    page = LexborHTMLParser(Path(path).read_text(encoding="utf-8"))
    for node in page.css("*"):
        assert node.tag in TAGS.split()
        assert not [name for name in node.attributes if name.startswith("on") or name in ("src", "href")]
        assert not [value for value in node.attributes.values() if "nan" in (value or "").split()]
    return {section.css_first("h2").text(): section for section in page.css("section")}


def rows(panel):
    return [[cell.text() for cell in row.css("td:not(.bar)")] for row in panel.css("tr")[1:]]


def hints(panel):
    return {title.text() for title in panel.css("svg title")}


def analyse(graph, edges):
    graphbuilder_ops.rank(graph)
    graphbuilder_ops.components(graph)
    graphbuilder_ops.svd(graph, 2)
    graphbuilder_ops.embed(graph, 2)
    graphbuilder_ops.topics(graph, 2, edges=edges, iterations=5)
    graphbuilder_ops.recommend(graph, edges=edges)


def test_every_panel_shows_markup_in_names_and_keys_as_text(tmp_path):
    odd = "</title></svg><b>&amp;"
    edge = {"from": "e", "source": {"type": "<i>", "key": "a"}, "target": {"type": "<u>", "key": "b"}}
    lines = [f"{odd},{odd}", f"{odd},tick\x1b", f"x,{odd}", f"x,{'long' * 5000}", "y,tick\x1b", "y,東京", ",lost"]
    spec = {"name": "a", "sources": {"e": "e.csv"}, "edges": {"<s>": edge}}
    graph = build(tmp_path, spec, {"e.csv": "a,b\n" + "\n".join(lines)})
    analyse(graph, "<s>")
    found = panels(path := report(graph))
    suggested = {command.split()[1] for _, command in rows(found["Not computed yet"])}
    assert not suggested & set(graph.results())
    for title in (
        "Hubs and their neighbours",
        "Map of the embeddings",
        "Topics",
        "Top-ranked vertices",
        "Recommendations",
    ):
        assert odd in found[title].text()
    assert {"tick\\x1b: degree 2", "東京: degree 1"} < hints(found["Hubs and their neighbours"])
    assert rows(found["Rejected rows"]) == [["empty endpoint", "e", "<s>", "1"]]
    assert ["<s>", "6", "<i> → <u>", ""] in rows(found["Schema"])
    assert hints(found["Degree distribution"]) == {"Degree 1: 2", "Degree 2: 5"}
    assert f"Number 1: {graph.singular_values()[0]:.4g}" in hints(found["Singular values"])
    assert float(rows(found["Top-ranked vertices"])[0][2]) == pytest.approx(
        max(graph.result("rank")["rank"].to_numpy()), 1e-3
    )
    assert Path(path).stat().st_size < 30_000


def test_the_xml_unsafe_case(tmp_path):
    graph = build_edges(tmp_path, "e.jsonl", (CASES / "xml-unsafe/edges.jsonl").read_bytes())
    assert "a<b>&\"c': degree 1" in hints(panels(report(graph))["Hubs and their neighbours"])


def test_an_empty_graph(tmp_path):
    graph = build_edges(tmp_path, "e.csv", "src,dst\n")
    graphbuilder_ops.rank(graph)
    found = panels(report(graph))
    assert "no edges" in found["Degree distribution"].text()
    assert "no vertices" in found["Top-ranked vertices"].text()


def test_hubs_are_drawn_with_their_heaviest_edges_on_any_engine(tmp_path, engine):
    spokes = "".join(f"hub{hub},leaf{hub}-{n},{n}\nleaf{hub}-{n},hub{hub},0\n" for hub in range(10) for n in range(40))
    graph = build_edges(tmp_path, "e.csv", "src,dst,weight\n" + spokes, TINY_TASKS)
    drawn = hints(panels(report(graph, tmp_path / "r.html", engine))["Hubs and their neighbours"])
    leaves = {f"leaf{hub}-{n}: degree 2" for hub in range(10) for n in range(26, 40)}
    assert drawn == leaves | {f"hub{hub}: degree 80" for hub in range(10)}
    assert not graph.results()


def test_older_results_are_matched_to_todays_vertices(tmp_path, monkeypatch):
    monkeypatch.setattr("graphbuilder_ops.analytics.embed.picture._SAMPLE", 40)
    ring = [f"v{n},v{(n + 1) % 200}\n" for n in range(200)]
    graphbuilder_ops.embed(build_edges(tmp_path, "e.csv", "src,dst\n" + "".join(ring), TINY_TASKS), 4, name="old")
    newer = build_edges(tmp_path, "e.csv", "src,dst\n" + "".join(ring[50:] + [f"w{n},v99\n" for n in range(90)]))
    panel = panels(report(newer))["Map of the embeddings (old)"]
    assert "sample of 40" in panel.text() and "Computed on snapshot 1" in panel.text()
    assert len(hints(panel)) > 20 and all(hint.startswith("v") for hint in hints(panel))


def test_a_committed_report_is_checked_like_any_result(tmp_path):
    graph = build_edges(tmp_path, "e.csv", TRIANGLE, {"refresh.report.without": "cut"})
    run_refresh(load_spec(tmp_path / "spec.yaml", {"refresh.report.without": "cut"}), "report", graph)
    assert "Partitions" not in panels(graph.results()["report"].page.uri)
    page = Path(cli("report", graph.uri).split()[-1])
    assert ["Top-ranked vertices", "graphbuilder rank GRAPH"] in rows(panels(page)["Not computed yet"])
    assert verify(graph) == []
    with fails("is a report"):
        graph.result("report")
    page.write_bytes(page.read_bytes().upper())
    assert "was altered" in verify(graph)[0]
    with fails("Did you mean 'degrees'"):
        report(graph, without="degres")
    with fails("Give a file"):
        report(graph, tmp_path / "e.csv")


def test_a_package_adds_panels_through_the_entry_point(tmp_path, monkeypatch):
    code = """
from graphbuilder_ops.reports import Panel, table
def sizes(subject):
    return Panel("Sizes", table(("What", "Count"), [("<b>", subject.graph.manifest.statistics.edges)]))
def plain(subject):
    return Panel("Plain", "<b>")
def broken(subject):
    return 1 / 0
"""
    points = "[graphbuilder.panels]\n" + "".join(f"{it} = own_panels:{it}\n" for it in ("sizes", "plain", "broken"))
    files = {"own_panels.py": code, "own-1.dist-info/entry_points.txt": points, "own-1.dist-info/METADATA": "Name: own"}
    write(tmp_path / "site", files)
    monkeypatch.syspath_prepend(tmp_path / "site")
    graph = build_edges(tmp_path, "e.csv", TRIANGLE)
    with fails("ZeroDivisionError", "--without broken"):
        report(graph)
    found = panels(report(graph, without="broken"))
    assert rows(found["Sizes"]) == [["<b>", "3"]]
    assert "<b>" in found["Plain"].text()


def test_a_chart_stays_small_however_many_values_it_gets():
    degrees = np.arange(1, 200_000)
    assert len(chart(Axis("Degree", degrees, True), Axis("Vertices", 1 + 10**9 // degrees**2, True))) < 60_000


def test_the_map_keeps_near_vectors_near():
    rng = np.random.default_rng(0)
    vectors = rng.normal(size=(10, 32)).repeat(20, axis=0) + rng.normal(0, 0.7, (200, 32))
    assert trustworthiness(vectors, t_sne(vectors), metric="cosine") > 0.97
