import pytest
from graphbuilder_airflow import graph_asset, result_asset
from graphbuilder_airflow.connections import connection_variables

from graphbuilder_ops import build, history
from tests.ops.exports.readers import from_ladybug
from tests.ops.loads.test_ladybug import opened
from tests.plugins.support import TRIANGLE, add_spec, events, load, small, states


def test_a_load_follows_builds_and_refreshes_and_waits_for_its_result(dags, tmp_path):
    spec = small(
        "ring", tmp_path / "graph", refresh={"svd": {"rank": 1}}, load=[{"into": "ring.lbug", "results": "svd"}]
    )
    add_spec(dags, spec, {"e.csv": TRIANGLE})
    found, assets = load(dags), [graph_asset(dags / "specs/ring.yaml"), result_asset(spec, "svd")]
    assert list(found["ring_load"].timetable.asset_condition.objects) == assets
    assert found["ring"].test().state == "success"
    assert states(found["ring_load"].test()) == {"load": "skipped"}
    assert found["ring_refresh_svd"].test().state == "success"
    assert len(events("ring_refresh_svd")) == 1
    assert states(found["ring_load"].test()) == {"load": "success"}
    with opened(dags / "specs/ring.lbug") as ask:
        nodes, edges = from_ladybug(ask)
    assert ([len(node["svd_u"]) for *_, node in nodes], len(edges)) == ([1, 1, 1], 3)


@pytest.mark.parametrize("name", ["airflow", "s3", "file"])
def test_a_spec_may_be_named_like_the_scheme_of_an_asset(dags, tmp_path, name):
    add_spec(dags, spec := small(name, tmp_path / "graph", refresh={"rank": {}}), {"e.csv": TRIANGLE})
    assert load(dags)[f"{name}_refresh_rank"].tasks[0].outlets == [result_asset(spec, "rank")]


def test_a_neo4j_connection_becomes_its_uri(database, connection):
    extra = {"neo4j_scheme": True, "certs_trusted_ca": True}
    connection("prod", conn_type="neo4j", host="127.0.0.1", login="me", password="p@ss/1", schema="films", extra=extra)
    assert connection_variables(["prod"]) == {"GRAPHBUILDER_CONN_PROD": "neo4j+s://me:p%40ss%2F1@127.0.0.1:7687/films"}


def test_the_retain_dag_collects(dags, tmp_path):
    for last in "yz":
        add_spec(dags, small("kept", tmp_path / "graph", retain={"keep": 1}), {"e.csv": f"a,b\nx,{last}\n"})
        build(dags / "specs/kept.yaml")
    assert states(load(dags)["kept_retain"].test()) == {"retain": "success"}
    assert [snapshot.is_collected for snapshot in history(tmp_path / "graph")] == [True, False]
