"""The Airflow DAGs of each spec in specs/."""

from pathlib import Path

from graphbuilder_airflow import spec_dags

globals().update(spec_dags(Path(__file__).parent / "specs"))
