"""In a real Airflow, a file that arrives starts a build."""

import sys

from graphbuilder_ops import history
from tests.plugins.support import TRIANGLE, add_spec, small
from tests.production.client import Airflow
from tests.servers import eventually, running
from tests.support import ROOT, free_port, write


def test_each_arrival_starts_one_build(tmp_path):
    dags, home, graph, port = tmp_path / "dags", tmp_path / "home", tmp_path / "graph", free_port()
    write(dags, {"graphbuilder_dags.py": (ROOT / "dags/graphbuilder_dags.py").read_text()})
    add_spec(dags, small("eager", graph, sources={"input": "in"}, airflow={"watch_minutes": 0.03}))
    with running(
        [sys.executable, ROOT / "docker/local_airflow.py", "--home", home, "--dags", dags, "--port", port], port
    ):
        airflow = Airflow(port, home)
        airflow.wait_for_dag("eager")

        def states():
            return [run["state"] for run in airflow.ask("/dags/eager/dagRuns")["dag_runs"]]

        for night in (1, 2):
            write(dags / "specs", {f"in/{night}.csv": TRIANGLE})
            eventually(lambda: states() == ["success"] * night)  # noqa: B023
    assert sorted(snapshot.edges for snapshot in history(graph)) == [3, 6]
