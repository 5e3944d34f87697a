"""Users' programs: what they see, which vertices run, checkpoints, and mistakes."""

import dataclasses
import math
import runpy
import sys

import networkx as nx
import numpy as np
import pytest

from graphbuilder_ops import Program, rank, run_program
from graphbuilder_ops.analytics.programs.tasks import StepTasks
from graphbuilder_ops.spec.user_code import UserFunction
from tests.ops.analytics.programs.graphs import LAYOUTS, SPREAD, build_both, by_key, random_edges
from tests.support import ROOT, fails

EXAMPLE = ROOT / "examples/widest_paths.py"


def enter(vertex, step):
    vertex.inside = vertex.in_weight >= step.k
    step.left += not vertex.inside
    return not vertex.inside


def leave(vertex, neighbours, step):
    leaves = vertex.inside and neighbours < step.k
    vertex.inside &= not leaves
    step.left += leaves
    return leaves


CORE = Program(
    state={"inside": bool},
    reads=["in_weight"],
    parameters={"k": 2},
    sums=["left"],
    zero=0,
    start=enter,
    scatter=lambda vertex: vertex.inside,
    gather=lambda inside, weight: inside,
    apply=leave,
)


def from_networkx(folder, graph):
    return build_both(folder, graph, [(a, b, 1) for a, b in graph.edges], directed=False)[0]


@pytest.fixture(scope="module")
def tail(tmp_path_factory):
    """A clique, and a tail of 12 that the 2-core loses one vertex at a time."""
    return from_networkx(tmp_path_factory.mktemp("tail"), nx.lollipop_graph(30, 12))


def widest(oracle, source):
    found = dict.fromkeys(oracle, 0.0) | {source: math.inf}
    for width in sorted({weight for *_, weight in oracle.edges(data="weight")}):
        wide = nx.DiGraph(
            [(source, source), *((a, b) for a, b, weight in oracle.edges(data="weight") if weight >= width)]
        )
        found |= dict.fromkeys(nx.descendants(wide, source), width)
    return found


def test_the_example_finds_the_widest_paths_with_and_without_newest_values(tmp_path, monkeypatch, capsys):
    graph, oracle = build_both(tmp_path, range(60), random_edges(60, 150, 4), overrides={"partition.parts": 2})
    monkeypatch.setattr(sys, "argv", [EXAMPLE, str(graph.root), "0"])
    program = runpy.run_path(str(EXAMPLE), run_name="__main__")["WIDEST"]
    assert by_key(graph, "widest") == widest(oracle, "0")
    assert "'key': '0', 'width': inf" in capsys.readouterr().out
    steps = {}
    for newest in (True, False):
        result = run_program(graph, dataclasses.replace(program, newest=newest), sources="0", **SPREAD)
        steps[newest] = result.summary["steps"]
        assert by_key(graph, "program") == widest(oracle, "0")
    assert steps[True] < steps[False]


def test_a_module_that_workers_lack_travels_to_them(tmp_path, spark_engine):
    graph, oracle = build_both(tmp_path, range(9), random_edges(9, 30, 1))
    program = UserFunction.find(f"{EXAMPLE}:start", ".").function.__globals__["WIDEST"]
    run_program(graph, program, spark_engine, sources="0")
    assert by_key(graph, "program") == widest(oracle, "0")


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("k", [2, 3, 4])
def test_a_total_covers_resting_neighbours_too(tmp_path, k, layout):
    oracle = nx.gnm_random_graph(120, 280, seed=k)
    graph = from_networkx(tmp_path, oracle)
    run_program(graph, CORE, parameters={"k": k}, **layout)
    assert by_key(graph, "program") == {str(key): core >= k for key, core in nx.core_number(oracle).items()}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_only_the_neighbours_of_active_vertices_run(tail, layout):
    summary = run_program(tail, CORE, **layout).summary
    assert (summary["steps"], summary["updates"]) == (12, 23)
    assert run_program(tail, CORE, steps=3, **layout).summary["sums"] == {"left": 1}
    assert sum(by_key(tail, "program").values()) == 42 - 4
    assert run_program(tail, dataclasses.replace(CORE, until=lambda sums: sums["left"] > 0)).summary["steps"] == 1


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_failed_run_goes_on_from_its_checkpoint(tail, monkeypatch, layout):
    def checkpoints():
        return list(filter(lambda file: "/checkpoint-" in file.uri, tail.root.files()))

    with fails("1 vertices are still active after 5 steps"):
        run_program(tail, CORE, name="core", max_steps=5, checkpoint_seconds=0, **layout)
    assert len(checkpoints()) == 1 + (4 if layout else 1)
    assert run_program(tail, CORE, name="core", parameters={"k": 3}, **layout).summary["resumed_at"] is None
    summary = run_program(tail, CORE, name="core", **layout).summary
    assert (summary["resumed_at"], summary["steps"], summary["updates"]) == (5, 12, 23)
    assert sum(by_key(tail, "core").values()) == 30

    def interrupted(tasks, scratch, owners, step, gathered, owner):
        if step["number"] == 4:
            raise KeyboardInterrupt
        return apply(tasks, scratch, owners, step, gathered, owner)

    apply, settings = StepTasks.apply, {"iterations": 6, "checkpoint_seconds": 0, **layout}
    rank(tail, name=f"whole{len(layout)}", **settings)
    for resumed_at in (3, None):
        name = f"{resumed_at}{len(layout)}"
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(StepTasks, "apply", interrupted)
            rank(tail, name=name, **settings)
        if not resumed_at:
            damaged = checkpoints()[0]
            damaged.write(damaged.read()[:-1] + b"\x07")
        assert rank(tail, name=name, **settings).summary["resumed_at"] == resumed_at
        assert by_key(tail, name) == by_key(tail, f"whole{len(layout)}")
    assert not checkpoints()


def test_a_change_to_what_a_function_refers_to_is_seen(tail):
    table = np.array([1.0, 2.0])

    def start(vertex, step):
        vertex.value = table[1] * vertex.size + vertex.uid - vertex.id + step.vertices
        return False

    program = Program(
        state={"value": float},
        reads=["size", "id", "uid"],
        start=start,
        scatter=lambda vertex: 0,
        gather=lambda value, weight: 0,
        apply=lambda vertex, total, step: False,
    )
    for table[1] in (2, 5):
        run_program(tail, program)
        expected = {it["key"]: table[1] * it["size"] + it["uid"] - it["id"] + 42 for it in tail.vertices().to_pylist()}
        assert by_key(tail, "program") == expected


def test_mistakes_in_a_program_are_explained(tail):
    for fragments, change in [
        (["field 'insde'", "Did you mean 'inside'"], {"scatter": lambda vertex: vertex.insde}),
        (["Numba cannot compile", "test_own.py"], {"scatter": lambda vertex: widest(vertex, 0)}),
        (["must give int64", "float64"], {"scatter": lambda vertex: 0.5}),
        (["start must return True or False"], {"start": lambda vertex, step: None}),
        (["scatter takes (vertex)"], {"scatter": lambda vertex, step: 0}),
        (["numeric property 'sise'", "Did you mean 'size'"], {"reads": ["sise"]}),
        (["column 'key'"], {"state": {"key": int}}),
        (["float, int or bool"], {"state": {"inside": str}}),
        (["`newest` needs"], {"newest": True}),
        (["set `zero`"], {"combine": min}),
    ]:
        with fails(*fragments):
            run_program(tail, dataclasses.replace(CORE, **change))
    with fails("no parameter 'kk'"):
        run_program(tail, CORE, parameters={"kk": 1})
    with fails("no setting 'step'"):
        run_program(tail, CORE, step=1)


def test_checkpoints_on_s3(tmp_path, bucket):
    path = nx.lollipop_graph(3, 3)
    graph, _ = build_both(tmp_path, path, [(a, b, 1) for a, b in path.edges], directed=False, out=f"{bucket}/graph")
    with fails("still active"):
        run_program(graph, CORE, max_steps=1, checkpoint_seconds=0, **SPREAD)
    assert run_program(graph, CORE, scratch=f"{bucket}/scratch", **SPREAD).summary["resumed_at"] == 1
    assert by_key(graph, "program") == {str(key): key < 3 for key in path}
