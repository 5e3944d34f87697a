"""From specs to DAGs."""

from datetime import UTC, datetime, timedelta
from pathlib import Path

from airflow.sdk import DAG

from graphbuilder_airflow.operators import ExportOperator, FreezeOperator, StageOperator
from graphbuilder_ops.spec.load import load_spec
from graphbuilder_ops.spec.model import STAGES


def spec_dags(folder: Path, engine: str = "embedded") -> dict[str, DAG]:
    """A DAG for each spec in the folder, by its id."""
    dags = (spec_dag(path, engine) for path in sorted([*folder.glob("*.yaml"), *folder.glob("*.yml")]))
    return {dag.dag_id: dag for dag in dags}


def spec_dag(path: Path, engine: str = "embedded") -> DAG:
    """Named as the spec is, with a task for each stage."""
    spec = load_spec(path)
    with DAG(
        spec.name,
        schedule=spec.schedule,
        start_date=datetime(2000, 1, 1, tzinfo=UTC),
        catchup=False,
        tags={"graphbuilder"},
        default_args={"retries": 2, "retry_delay": timedelta(minutes=1)},
    ) as dag:
        uri = FreezeOperator(task_id="freeze", spec=str(path)).output
        for stage in STAGES:
            uri = StageOperator(task_id=stage, stage=stage, frozen_run=uri, engine=engine).output
        if spec.export:
            ExportOperator(task_id="export", spec=str(path), graph=uri, engine=engine)
    return dag
