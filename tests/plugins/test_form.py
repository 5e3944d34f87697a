"""What is typed into the trigger form."""

import pytest
from graphbuilder_airflow.form import form_budget, trigger_form, with_form

from graphbuilder_ops import load_spec
from tests.support import fails

EDGES = {"as": "edges", "sources": {"input": "e.csv"}}


@pytest.mark.parametrize(
    "line",
    [
        "out=s3://other",
        "sources.input.path=/etc/passwd",
        "defaults.folder=/",
        "tabulate=[{function: 'os:system'}]",
        "transform={subgraph: {edges: {EDGE: 'true'}}}",
        "transform.subgraph.edges.EDGE=true",
        "edges.EDGE.from=other",
        "edges.EDGE={self_loops: drop}",
        "export=[{to: json, out: /tmp}]",
        "airflow.aws_conn_id=other",
        "seed\nout=x",
        "seedling=1",
    ],
)
def test_the_form_sets_nothing_that_names_code_or_a_place(line):
    with fails("cannot be set when triggering"):
        with_form(load_spec(EDGES), {"set": ["seed=1", line]})


def test_what_the_form_may_set_reaches_the_spec():
    lines = ["edges.EDGE.self_loops=drop", "", " gates.min_edges.EDGE=5", "transform.subgraph.edge_types=[EDGE]"]
    typed = {"parts": 3, "method": "as in the spec", "max_rejected": " 1% ", "max_loss": 0, "set": lines}
    spec = with_form(load_spec(EDGES), typed)
    assert (spec.partition.parts, spec.partition.method, spec.policies("EDGE").self_loops) == (3, "auto", "drop")
    assert (spec.gates.max_rejected, spec.gates.max_loss, spec.gates.min_edges) == (0.01, 0, {"EDGE": 5})
    assert spec.transform.subgraph.edge_types == ["EDGE"]


@pytest.mark.parametrize("limit", ["0", "1500000", "0.5%", "100%"])
def test_the_form_shows_a_limit_as_the_spec_states_it(limit):
    spec = with_form(load_spec(EDGES), {"max_rejected": limit})
    assert trigger_form(spec)["max_rejected"].description.endswith(f"The spec says {limit}.")


@pytest.mark.parametrize(
    ("typed", "mistake"),
    [
        ({"parts": "0"}, "\"Partitions\": partition.parts: '0' will not do"),
        ({"parts": "abc"}, "'abc' will not do"),
        ({"parts": "2.5"}, "'2.5' will not do"),
        ({"parts": "null"}, "'null' will not do"),
        ({"parts": True}, "'True' will not do"),
        ({"max_loss": "10"}, "\"Most loss\": gates.max_loss: '10' will not do"),
        ({"max_loss": "nan"}, "'nan' will not do"),
        ({"max_rejected": "1,000"}, "'1,000' will not do"),
        ({"set": ["seed"]}, "write 'seed' as KEY=VALUE"),
        ({"set": ["seed=x"]}, '"Other settings": seed'),
        ({"parts": "2", "set": ["partition.parts=3"]}, '"Partitions" sets partition.parts to 2, and "Other settings"'),
        ({"set": ["seed=1", "seed = 2"]}, "Keep one of them"),
        ({"set": ["gates.min_edges.EDGE=1", "gates.min_edges=2"]}, "Keep one of them"),
    ],
)
def test_a_mistake_is_named_with_its_field(typed, mistake):
    with fails(mistake):
        with_form(load_spec(EDGES), typed)


def test_the_tuning_form_is_read_as_text_too():
    assert form_budget({"trials": " 5", "minutes": 1.5, "sample": ""}) == {"trials": 5, "minutes": 1.5}
    with fails("trials: '0' will not do"):
        form_budget({"trials": "0"})
