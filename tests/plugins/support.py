"""Loading and running DAGs as Airflow does."""

from unittest.mock import patch

import yaml

from tests.support import write

TRIANGLE = "a,b\nx,y\ny,z\nz,x\n"


def add_spec(dags, spec, files=None):
    write(dags / "specs", {**(files or {}), f"{spec['name']}.yaml": yaml.safe_dump(spec, sort_keys=False)})


def small(name, out, **settings):
    """A spec of one task, which reads e.csv and is not retried."""
    airflow = {"tasks": "one", "retries": 0} | settings.pop("airflow", {})
    return {"name": name, "out": str(out), "as": "edges", "sources": {"input": "e.csv"}, "airflow": airflow} | settings


def load(dags):
    from airflow.dag_processing.dagbag import DagBag

    bag = DagBag(dags)
    assert not bag.import_errors
    return bag.dags


def register(dags):
    """As Airflow's DAG processor does. On Airflow 3.2, `dag.test()` does it only for a DAG that is new."""
    from airflow.dag_processing.dagbag import BundleDagBag, sync_bag_to_db

    sync_bag_to_db(BundleDagBag(dags, bundle_path=dags, bundle_name="dags-folder"), "dags-folder", None)


def states(run):
    return {task.task_id: task.state for task in run.get_task_instances()}


def xcoms(run):
    from airflow.models.xcom import XComModel
    from airflow.utils.session import create_session
    from sqlalchemy import select

    with create_session() as session:
        rows = session.scalars(select(XComModel).where(XComModel.dag_run_id == run.id))
        return {(row.task_id, row.key): row.value for row in rows}


def events(name):
    from airflow.models.asset import AssetEvent
    from airflow.utils.session import create_session
    from sqlalchemy import select

    with create_session() as session:
        return list(session.scalars(select(AssetEvent.extra).where(AssetEvent.source_dag_id == name)))


def error_of(dag, **options):
    """Run a DAG that must fail, and give what its task raised."""
    raised, (task,) = [], dag.tasks
    execute = type(task).execute

    def recording(*arguments, **named):  # Airflow 3.2's `dag.test()` gives a callback no exception
        try:
            return execute(*arguments, **named)
        except Exception as error:
            raised.append(error)
            raise

    with patch.object(type(task), "execute", recording):
        assert dag.test(**options).state == "failed"
    return str(raised[0])
