"""Analyses, formats and extractors that other packages add, and what is derived from an analysis."""

import inspect

import networkx as nx
import numpy as np
import pytest

import graphbuilder_ops
from graphbuilder_engine.embedded import EmbeddedEngine
from graphbuilder_ops.registry import ANALYSES
from graphbuilder_ops.spec.base import call_settings
from graphbuilder_ops.spec.load import json_schema
from tests.plugin_package import install, install_walks
from tests.support import ROOT, build, build_edges, cli, edges, fails

ORACLE = nx.gnm_random_graph(40, 160, seed=1, directed=True)
EDGES = "src,dst\n" + "".join(f"{a},{b}\n" for a, b in ORACLE.edges)


def walks_of(graph):
    return {int(row["key"]): row["walks"] for row in graph.result("walks").to_pylist()}


def expected_walks(length):
    return dict(enumerate(np.linalg.matrix_power(nx.to_numpy_array(ORACLE, range(40)), length).sum(axis=1)))


def test_the_docs_show_the_whole_example_in_40_lines():
    example = (ROOT / "examples/walks.py").read_text()
    assert example in (ROOT / "docs/results.md").read_text()
    assert len(example.splitlines()) <= 40


def test_an_added_analysis_runs_by_command_and_from_python(tmp_path, monkeypatch):
    install_walks(tmp_path / "site", monkeypatch)
    graph = build_edges(tmp_path, "e.csv", EDGES)
    assert "Count the walks" in cli("--help")
    assert "How many edges a walk has. [default: 2]" in " ".join(cli("walks", "--help").split())
    assert f"{sum(expected_walks(3).values()):,.0f} walks in all" in cli("walks", graph.root, "--length", 3)
    assert walks_of(graph) == expected_walks(3)
    assert "Nothing has changed" in cli("walks", graph.root, "--length", 3)
    assert "length" in cli("walks", graph.root, "--length", 0, status=1)

    assert "walks" in dir(graphbuilder_ops)
    assert inspect.signature(graphbuilder_ops.walks).parameters["length"].default == 2
    graphbuilder_ops.walks(graph)
    assert walks_of(graph) == expected_walks(2)
    with fails("lenght", "Did you mean 'length'"):
        graphbuilder_ops.walks(graph, lenght=1)
    assert "Walks" in json_schema()["$defs"]
    graphbuilder_ops.report(graph, tmp_path / "page.html")
    assert "Walks" in (tmp_path / "page.html").read_text()


def test_a_broken_package_fails_only_its_own_analysis(tmp_path, monkeypatch):
    install(tmp_path, monkeypatch, {"graphbuilder.analyses": {"odd": "nowhere:Odd"}})
    assert "rank" in cli("--help")
    assert "nowhere:Odd" in cli("odd", "graph", status=1)
    with fails("refresh.odd", "cannot be imported"):
        graphbuilder_ops.load_spec({"as": "edges", "sources": {"input": "e.csv"}, "refresh": {"odd": {}}})


@pytest.mark.parametrize("name", ANALYSES.own)
def test_every_setting_has_help(name):
    assert all(field.description for field in call_settings(ANALYSES.load(name)).values())


def test_a_package_adds_a_source_format_and_an_extractor(tmp_path, monkeypatch):
    reader = """
from graphbuilder_ops.sources.tables.csv import CsvInput

class Arrows(CsvInput):
    @classmethod
    def open(cls, file, compression, source, wanted):
        return CsvInput.open(file, compression, source.model_copy(update={"delimiter": ">", "header": False}), wanted)
"""
    points = {
        "graphbuilder.sources": {"arrows": "arrows:Arrows"},
        "graphbuilder.extractors": {"notes": "note_links:links"},
    }
    install(tmp_path / "site", monkeypatch, points, {"arrows.py": reader})
    graph = build_edges(tmp_path / "a", "e.arrows", "a>b\nb>c\n", {"sources.input.format": "arrows"})
    assert edges(graph) == [("a", "b"), ("b", "c")]
    notes = build(tmp_path / "b", {"as": "notes", "sources": {"input": "in"}}, {"in/a.md": "See [[b]]."})
    assert len(edges(notes)) == 1


def test_every_job_on_a_graph_obeys_its_tasks(tmp_path, monkeypatch):
    graph = build_edges(tmp_path, "e.csv", EDGES, {"tasks.size": 1024, "tasks.threads": 3})
    build_edges(tmp_path, "e.csv", EDGES + "1,x\n", {"tasks.size": 1024, "tasks.threads": 3})
    threads, run = [], EmbeddedEngine.map
    monkeypatch.setattr(EmbeddedEngine, "map", lambda self, *task: threads.append(self.threads) or run(self, *task))
    assert graphbuilder_ops.rank(graph, iterations=1).summary["blocks"] > 1
    graphbuilder_ops.export(graph, "csv", tmp_path / "out")
    graphbuilder_ops.diff(graph.root.uri)
    graphbuilder_ops.report(graph)
    graphbuilder_ops.partition(graph.root.uri, 2)
    graphbuilder_ops.rollback(graph)
    assert set(threads) == {3}


MISTAKEN = """
import numpy as np
from graphbuilder_ops.analytics import Analysis
from linalg_ops import RowMatrix

class Odd(Analysis):
    column: str = "ones"
    rows: int = 40
    returns: bool = True

    def compute(self, job):
        ones = RowMatrix.from_numpy(job.space, np.ones((self.rows, 1)))
        written = job.write({self.column: ones}, {"count": np.int64(3), "first": job.named(np.array([0]))})
        return written if self.returns else None

    @staticmethod
    def panel(subject, result):
        return result.summary["typo"]
"""


def test_an_analysis_s_mistakes_are_named_and_commit_nothing(tmp_path, monkeypatch):
    clashing = "from graphbuilder_ops.analytics import Analysis\nclass Clash(Analysis):\n    engine: int = 1"
    points = {"graphbuilder.analyses": {"odd": "mistaken:Odd", "clash": "clashing:Clash"}}
    install(tmp_path / "site", monkeypatch, points, {"mistaken.py": MISTAKEN, "clashing.py": clashing})
    graph = build_edges(tmp_path, "e.csv", EDGES)
    for settings, message in (
        ({"rows": 39}, "each of the 40 vertices"),
        ({"rows": 41}, "41 x 1"),
        ({"column": "key"}, "another name"),
        ({"returns": False}, "return job.write"),
        ({"engine": 0.5}, "no engine 0.5"),
    ):
        with fails(message):
            graphbuilder_ops.odd(graph, **settings)
    assert not graph.results()
    with fails("clash", "`engine`"):
        graphbuilder_ops.clash(graph)
    summary = graphbuilder_ops.odd(graph).summary
    assert (summary["count"], summary["first"][0]["id"]) == (3, 0)
    with fails("typo", "--without odd"):
        graphbuilder_ops.report(graph)
