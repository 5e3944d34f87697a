import pytest

import graphbuilder_ops
from graphbuilder_ops import load_spec, open_graph
from graphbuilder_ops.jobs.building.check import check
from tests.support import build_edges, counts, fails


def chain(edges, more=""):
    return "a,b\n" + "".join(f"v{number},v{number + 1}\n" for number in range(edges)) + more


@pytest.mark.parametrize(
    ("gate", "passes", "fails_at", "reason"),
    [
        ("min_edges", 10, 11, "It has 10 edges, and gates.min_edges asks for 11"),
        ("min_vertices", 11, 12, "It has 11 vertices, and gates.min_vertices asks for 12"),
        ("min_edges.EDGE", 10, 11, "It has 10 EDGE edges"),
        ("min_vertices.Vertx", 0, 1, "It has no such type. Did you mean 'Vertex'?"),
        ("max_skipped", 2, 1, "It skips 2 of 12 rows, and gates.max_skipped allows 1"),
        ("max_skipped", "17%", "16%", "gates.max_skipped allows 16%"),
        ("max_skipped", "100%", 1, "gates.max_skipped allows 1"),
    ],
)
def test_a_gate_holds_at_its_limit_and_says_why(tmp_path, gate, passes, fails_at, reason):
    rows = chain(10, "v1,\n,v2\n")
    with fails("was not published", reason):
        build_edges(tmp_path, "e.csv", rows, [f"gates.{gate}={fails_at}"])
    with fails("holds no graph"):
        open_graph(tmp_path / "graph")
    assert counts(build_edges(tmp_path, "e.csv", rows, [f"gates.{gate}={passes}"])) == (11, 10)


def test_a_share_of_rows_goes_up_to_all_of_them(tmp_path):
    rows = chain(10, "v1,v2,v3\n" * 3)
    assert len(build_edges(tmp_path, "e.csv", rows, ["gates.max_rejected=100%"]).rejected()) == 3
    for typed, problem in {"200%": "at most 100%", "ten%": "no percentage", "inf": "finite"}.items():
        with fails("gates.max_rejected", problem):
            build_edges(tmp_path, "e.csv", rows, [f"gates.max_rejected={typed}"])


@pytest.mark.parametrize(("too_far", "near_enough", "change"), [(13, 12, "+30.0%"), (7, 8, "-30.0%")])
def test_too_much_change_either_way_leaves_the_last_snapshot(tmp_path, too_far, near_enough, change):
    gate = ["gates.max_change=20%"]
    build_edges(tmp_path, "e.csv", chain(10), gate)
    with fails(f"has {too_far} edges and the last had 10", change, "gates.max_change allows 20%"):
        build_edges(tmp_path, "other.csv", chain(too_far), gate)
    assert open_graph(tmp_path / "graph").id == 1
    assert build_edges(tmp_path, "e.csv", chain(near_enough), gate).id == 2


@pytest.mark.parametrize("gate", ["min_edges=4", "min_vertices.Vertex=5", "max_skipped=0"])
def test_a_new_gate_applies_to_input_that_has_not_changed(tmp_path, gate):
    graph = build_edges(tmp_path, "e.csv", chain(3, "v1,\n"))
    spec = tmp_path / "spec.yaml"
    assert graphbuilder_ops.build(spec, out=graph.root.uri, overrides=["gates.min_edges=3"]).id == graph.id
    with fails("The input has not changed", f"gates.{gate[:9]}"):
        graphbuilder_ops.build(spec, out=graph.root.uri, overrides=[f"gates.{gate}"])


def test_every_failed_gate_is_named_at_once(tmp_path):
    with fails("gates.min_edges", "gates.min_vertices"):
        build_edges(tmp_path, "e.csv", chain(3), ["gates.min_edges=5", "gates.min_vertices=5"])


def test_a_sample_is_not_held_to_the_least_counts(tmp_path):
    (tmp_path / "e.csv").write_text(chain(3))
    spec = {"as": "edges", "sources": {"input": str(tmp_path / "e.csv")}, "gates": {"min_edges": 10**9}}
    assert check(load_spec(spec)).manifest.statistics.edges == 3
