"""GraphBuilder in Airflow: operators, and a DAG for each spec. Importing it loads no engine."""

from graphbuilder_airflow.factory import spec_dag, spec_dags
from graphbuilder_airflow.operators import ExportOperator, FreezeOperator, StageOperator

__all__ = ["ExportOperator", "FreezeOperator", "StageOperator", "spec_dag", "spec_dags"]
