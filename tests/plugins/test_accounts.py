"""What tasks tell an operator: in their logs, when they fail, to OpenLineage and as metrics."""

import errno
import pickle
import sqlite3
from datetime import UTC, datetime
from types import SimpleNamespace
from unittest.mock import Mock, patch

import pytest
from airflow.sdk import DAG
from airflow.sdk.exceptions import AirflowException, AirflowFailException
from airflow.sdk.observability.stats import Stats
from graphbuilder_airflow import ExportOperator, ExtractOperator, SerializeOperator
from graphbuilder_airflow.account import Account, Place
from graphbuilder_airflow.failures import explained_failure, in_airflows_terms
from graphbuilder_airflow.lineage import lineage_of

from graphbuilder_engine.errors import GraphBuilderError, TransientError
from graphbuilder_ops import build, load_spec, open_graph
from tests.plugins.support import TRIANGLE
from tests.support import counts, write

DAY = datetime(2025, 3, 1, tzinfo=UTC)
END = {"type": "V", "key": "a"}


def execute(task, was_cleared=False, **fields):
    """Gives the task as it ran, with its `returned` value and the `lines` of its log."""
    running = task.prepare_for_execution()
    vars(running).update(fields)
    attempt = SimpleNamespace(max_tries=task.retries + was_cleared)
    with patch.object(type(task), "log") as log:
        running.returned = running.execute({"logical_date": DAY, "ti": attempt, "triggering_asset_events": {}})
    running.lines = [call.args[0] % call.args[1:] for call in log.method_calls if "Task Runner" not in call.args[0]]
    return running


@pytest.fixture
def tasks(tmp_path):
    write(tmp_path, {"e.csv": TRIANGLE})
    spec = {"as": "edges", "sources": {"input": str(tmp_path / "e.csv")}, "out": str(tmp_path / "g")}
    with DAG("told"):
        extract = ExtractOperator(task_id="extract", spec=spec)
        return extract, SerializeOperator(task_id="serialize", frozen_run=extract.output)


def names(task):
    lineage = task.get_openlineage_facets_on_complete(None)
    return [[dataset.name for dataset in datasets] for datasets in (lineage.inputs, lineage.outputs)]


def test_each_task_tells_what_it_did_and_where_it_wrote(tasks, tmp_path, monkeypatch):
    monkeypatch.setattr(Stats, "gauge", gauge := Mock(), raising=False)
    source, root = f"{tmp_path}/e.csv", f"{tmp_path}/g"
    extract = execute(tasks[0])
    assert extract.lines[:2] == [f"Building {root} as of 2025-03-01 00:00:00 UTC.", f"Source input: {source}, 16 B."]
    assert extract.lines[-1].startswith(f"Its output is in {root}/_work/extract-")
    assert names(extract) == [[source], [f"{root}/_work/extract"]]

    serialize = execute(tasks[1], frozen_run=extract.returned)
    assert serialize.lines[0].startswith(f"Built {root}@1 in ")
    assert serialize.lines[-1] == f"Its files are in {open_graph(root).folder}."
    assert names(serialize) == [[f"{root}/_work/extract", source], [root]]
    gauge.assert_any_call("graphbuilder.edges", 3, tags={"dag_id": "told", "task_id": "serialize"})
    gauge.assert_any_call("graphbuilder.told.serialize.vertices", 3)

    first, again = (execute(ExportOperator(task_id="export", graph=root, to="json")) for _ in range(2))
    assert f"Exported to {root}/exports/1/json. To load it:" in first.lines
    assert "This export was there already." in set(again.lines) - set(first.lines)
    assert names(first) == [[root], [f"{root}/exports/1/json"]]


def test_a_retry_keeps_the_frozen_input_and_a_cleared_task_reads_it_again(tasks, tmp_path):
    run = execute(tasks[0]).returned
    write(tmp_path, {"e.csv": f"{TRIANGLE}x,mended\n"})
    for was_cleared in (True, False):  # at first the whole run was cleared, and then this is a retry
        assert counts(open_graph(execute(tasks[1], was_cleared, frozen_run=run).returned)) == (3, 3)
    assert counts(open_graph(execute(tasks[1], True, frozen_run=run).returned)) == (4, 4)

    build(tasks[0].spec, overrides={"partition.parts": 2})
    write(tmp_path, {"e.csv": TRIANGLE})
    assert execute(tasks[1], True, frozen_run=run).lines[-1].startswith("Snapshot 4 did not become the latest.")


@pytest.mark.parametrize(
    ("cause", "is_retried"),
    [
        (ValueError("not a number"), False),
        (OSError("zlib inflate failed"), False),
        (FileNotFoundError(errno.ENOENT, "no such file"), False),
        (OSError(errno.EIO, "input/output error"), True),
        (OSError("AWS Error NETWORK_CONNECTION during GetObject operation"), True),
        (sqlite3.OperationalError("database is locked"), True),
        (TransientError("The Spark job failed"), True),
    ],
)
def test_only_an_outage_is_retried_even_if_it_comes_from_a_worker(cause, is_retried):
    try:
        raise cause
    except Exception:
        error = pickle.loads(pickle.dumps(GraphBuilderError("e.csv cannot be read.")))
    with pytest.raises(AirflowException) as raised, explained_failure(log := Mock()):
        raise error
    assert isinstance(raised.value, AirflowFailException) != is_retried
    assert log.error.call_args_list[0].args[1] == "e.csv cannot be read."


@pytest.mark.parametrize(
    ("remedy", "expected"),
    [
        (
            "with --set gates.max_loss=100%.",
            'with `gates.max_loss=100%` under "Other settings" when you trigger the DAG.',
        ),
        ("--set 'edges.EDGE.target.key=$3' or", "`edges.EDGE.target.key: $3` in the spec or"),
        ("Give --out GRAPH, or add `out` to the spec.", "Add `out` to the spec."),
        ("Name one with --time, which", "Name one with `time` in the spec, which"),
    ],
)
def test_a_remedy_is_in_airflows_terms(remedy, expected):
    assert in_airflows_terms(remedy, has_form=True) == expected


def test_datasets_have_openlineages_names_and_no_password(tmp_path, monkeypatch):
    monkeypatch.setenv("GRAPHBUILDER_CONN_SHOP", "postgresql://me:secret@127.0.0.1/shop")
    query = {"connection": "shop", "query": "SELECT * FROM orders JOIN crm.people USING (id)"}
    sources = {"orders": query, "files": str(tmp_path / "in/*/part-*.csv")}
    spec = load_spec({"sources": sources, "edges": {"E": {"from": list(sources), "source": END, "target": END}}})
    lineage = lineage_of(Account(spec, outputs=[Place("s3://graphs/shop", 7), Place("bolt+s://127.0.0.1/films")]))
    assert sorted((dataset.namespace, dataset.name) for dataset in (*lineage.inputs, *lineage.outputs)) == [
        ("file", f"{tmp_path}/in"),
        ("neo4j://127.0.0.1:7687", "films"),
        ("postgres://127.0.0.1:5432", "shop.crm.people"),
        ("postgres://127.0.0.1:5432", "shop.public.orders"),
        ("s3://graphs", "shop"),
    ]
    assert lineage.outputs[0].facets["version"].datasetVersion == "7"
