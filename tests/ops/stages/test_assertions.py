"""Gates on properties and degrees name the rows that fail them."""

import pytest

import graphbuilder_ops
from graphbuilder_ops.cli.text import check_report
from graphbuilder_ops.jobs.building.check import check
from graphbuilder_ops.spec.load import load_spec
from tests.support import TINY_TASKS, build, fails, write

SPEC = """
sources: {orders: orders.csv, placed: placed.csv}
vertices:
  Order:
    from: orders
    key: id
    properties: {total: double, day: date, code: string, tags: {type: list<string>, split: ";"}}
edges:
  PLACED:
    {from: placed, source: {type: Customer, key: who}, target: {type: Order, key: id}, weight: share, properties: via}
"""
FILES = {
    "orders.csv": "id,total,day,code,tags\no1,5,2024-01-05,A,x;y;x\no2,-1,2024-02-01,B,x\no3,,2023-12-31,A,z\n"
    + "".join(f"n{n},10,2024-03-01,c{n},\n" for n in range(50)),
    "placed.csv": "who,id,share,via\nann,o1,1,web\nbob,o1,2,fax\nann,o2,1,\n"
    + "".join(f"c{n},n{n},1,web\n" for n in range(50)),
}


@pytest.mark.parametrize("overrides", [{}, TINY_TASKS])
@pytest.mark.parametrize(
    ("gate", "value", "fragments"),
    [
        ("properties.Order.total.not_null", True, ("1 Order vertices have no total", "orders.csv:4: Order 'o3'")),
        ("properties.Order.total.min", 0, ("1 Order", "below 0", "orders.csv:3: Order 'o2' has -1.0")),
        ("properties.Order.total.max", 9.5, ("50 Order", "above 9.5, such as")),
        ("properties.Order.day.min", "2024-01-01", ("1 Order", "Order 'o3' has 2023-12-31")),
        ("properties.Order.code.unique", True, ("2 Order", "csv:2: Order 'o1' has 'A'", "csv:4: Order 'o3' has 'A'")),
        ("properties.Order.tags.unique", True, ("2 Order", "'o1'", "'o2'")),
        ("properties.Order.tags.one_of", ["x", "y"], ("1 Order", "Order 'o3' has 'z'")),
        ("properties.PLACED.via.one_of", ["web"], ("1 PLACED", "placed.csv:3: Customer 'bob' -> Order 'o1' has 'fax'")),
        ("properties.PLACED.via.not_null", True, ("1 PLACED", "placed.csv:4")),
        ("properties.PLACED.via.unique", True, ("51 PLACED",)),
        ("properties.PLACED.weight.max", 1, ("1 PLACED", "placed.csv:3")),
        ("degrees.PLACED.Order", 1, ("2 Order", "exactly 1", "csv:2: Order 'o1' has 2", "csv:4: Order 'o3' has 0")),
        ("degrees.PLACED.source.max", 1, ("1 Customer", "Customer 'ann' has 2")),
    ],
)
def test_a_failed_gate_names_its_rows_and_publishes_nothing(tmp_path, gate, value, fragments, overrides):
    with fails("was not published", *fragments):
        build(tmp_path, SPEC, FILES, overrides={**overrides, f"gates.{gate}": value})
    assert not list((tmp_path / "graph").glob("snapshots/*"))


def test_a_vertex_without_a_row_is_said_to_come_from_edges(tmp_path):
    files = FILES | {"placed.csv": FILES["placed.csv"] + "ann,O1,1,web\n"}
    with fails("Order 'O1' (only edges name it)"):
        build(tmp_path, SPEC, files, overrides={"gates.properties.Order.day.not_null": True})


def test_gates_that_hold_pass_and_a_new_one_is_checked_on_an_unchanged_graph(tmp_path, engine):
    order = {"total": {"min": -1, "max": 10}, "day": {"not_null": True}, "key": {"unique": True}}
    gates = {
        "gates.properties": {"Order": order},
        "gates.degrees": {"PLACED": {"source": {"min": 1}, "Order": {"max": 2}}},
    }
    assert build(tmp_path, SPEC, FILES, engine, gates).id == 1
    with fails("Order 'o3' has 0", "Order 'o2' has -1"):
        build(tmp_path, SPEC, {}, engine, {"gates.degrees.PLACED.target.min": 1, "gates.properties.Order.total.min": 0})
    assert graphbuilder_ops.open_graph(tmp_path / "graph").id == 1


@pytest.mark.parametrize(
    ("gate", "value", "fragment"),
    [
        ("properties.Orders.total.min", 0, "Did you mean 'Order'"),
        ("properties.Order.totl.min", 0, "Did you mean 'total'"),
        ("properties.Order.total.min", "low", "'low' is no double"),
        ("properties.Order.code.max", 9, "Give the property a type"),
        ("degrees.PLACE.Order", 1, "Did you mean 'PLACED'"),
        ("degrees.PLACED.Ordr", 1, "Did you mean 'Order'"),
    ],
)
def test_check_refuses_a_gate_that_cannot_apply(tmp_path, gate, value, fragment):
    write(tmp_path, {**FILES, "spec.yaml": SPEC})
    with fails(fragment):
        check(load_spec(tmp_path / "spec.yaml", {f"gates.{gate}": value}))


def test_check_shows_what_its_sample_fails(tmp_path):
    gates = "gates: {properties: {Order: {day: {min: 2024-01-01}}}, degrees: {PLACED: {Order: 1}}}"
    write(tmp_path, {**FILES, "spec.yaml": SPEC + gates})
    report = check_report(check(load_spec(tmp_path / "spec.yaml")))
    assert "Order 'o3' has 2023-12-31" in report
    assert "Order 'o1' has 2" in report
