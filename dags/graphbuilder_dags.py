"""An Airflow DAG for each spec in specs/."""

import os
from pathlib import Path

from graphbuilder_airflow import spec_dags

globals().update(spec_dags(Path(__file__).parent / "specs", engine=os.environ.get("GRAPHBUILDER_ENGINE", "embedded")))
