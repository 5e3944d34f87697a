"""Loading and running DAGs as Airflow does."""

import yaml

from tests.support import write


def add_spec(dags, spec, files=None):
    write(dags / "specs", {**(files or {}), f"{spec['name']}.yaml": yaml.safe_dump(spec, sort_keys=False)})


def load(dags):
    from airflow.dag_processing.dagbag import DagBag

    bag = DagBag(dags)
    assert not bag.import_errors
    return bag.dags


def states(run):
    return {task.task_id: task.state for task in run.get_task_instances()}
