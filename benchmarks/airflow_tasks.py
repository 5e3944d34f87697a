"""What Airflow adds: the time to parse 100 specs, and each task's cost beyond its stage's work and an empty task.

usage: python -m benchmarks.airflow_tasks [--edges N] [--runs N] [--only parse|tasks]
"""

import argparse
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from datetime import datetime
from pathlib import Path

import yaml

from benchmarks import make_edges
from benchmarks.measure import GRAPHBUILDER, measure
from graphbuilder_ops import open_graph
from graphbuilder_ops.spec.model import STAGES
from tests.production.client import Airflow
from tests.servers import running
from tests.support import ROOT, free_port, write

# In a file of its own, so that it pays for none of our imports. An EmptyOperator would never be run at all.
EMPTY_DAG = """
from airflow.sdk import DAG, BaseOperator

class Nothing(BaseOperator):
    def execute(self, context):
        return "nothing"

with DAG("empty") as dag:
    Nothing(task_id="first") >> Nothing(task_id="second")
"""
# Airflow is loaded already in its DAG processor, and GraphBuilder is not.
PARSE = """
import sys, time
from airflow.dag_processing.dagbag import DagBag
DagBag(sys.argv[1] + "/empty.py")
started = time.perf_counter()
bag = DagBag(sys.argv[1] + "/graphbuilder_dags.py")
print(len(bag.dags), time.perf_counter() - started)
"""


def dags_folder(folder: Path, specs: dict[str, dict]) -> Path:
    write(folder, {"empty.py": EMPTY_DAG, **{f"specs/{name}.yaml": yaml.safe_dump(it) for name, it in specs.items()}})
    shutil.copy(ROOT / "dags/graphbuilder_dags.py", folder)
    return folder


def parsing(folder: Path, runs: int) -> None:
    spec = yaml.safe_load((ROOT / "dags/specs/ferries.yaml").read_text())
    dags = dags_folder(folder / "many", {f"g{n}": spec | {"name": f"g{n}", "out": f"s3://g/{n}"} for n in range(100)})
    seconds, environment = [], os.environ | {"AIRFLOW_HOME": str(folder / "parser")}
    for _ in range(runs):
        count, taken = subprocess.check_output([sys.executable, "-c", PARSE, dags], env=environment).split()[-2:]
        assert int(count) == 200
        seconds.append(float(taken))
    print(f"100 specs, 200 DAGs: {statistics.median(seconds):.2f} s ({min(seconds):.2f} to {max(seconds):.2f})")


def task_seconds(airflow: Airflow, dag_id: str) -> dict[str, float]:
    """From being queued to the end, so with the start of the process and the parsing of the DAG file."""
    run = airflow.trigger(dag_id)
    assert airflow.finished(run)["state"] == "success"
    return {
        name: (datetime.fromisoformat(task["end_date"]) - datetime.fromisoformat(task["queued_when"])).total_seconds()
        for name, task in airflow.tasks(run).items()
    }


def tasks(folder: Path, edges: int, runs: int) -> None:
    make_edges.main(folder / "input", edges, seed=0)
    graph, port, home = folder / "graph", free_port(), folder / "home"
    spec = {"out": str(graph), "as": "edges", "sources": {"input": str(folder / "input")}}
    dags = dags_folder(folder / "dags", {"big": spec | {"transform": {"self_loops": "drop", "duplicates": "merge"}}})
    direct = [*GRAPHBUILDER, "build", dags / "specs/big.yaml"]
    work, cost = [], []
    for _ in range(runs):  # in one process, where no stage pays for starting it
        measure(direct, graph)
        work.append({name: report.seconds for name, report in open_graph(graph).manifest.stages.items()})
    with running(
        [sys.executable, ROOT / "docker/local_airflow.py", "--home", home, "--dags", dags, "--port", port], port
    ):
        airflow = Airflow(port, home)
        for _ in range(runs):
            shutil.rmtree(graph)
            cost.append({"empty": task_seconds(airflow, "empty")["second"], **task_seconds(airflow, "big")})
    empty = statistics.median(it["empty"] for it in cost)
    print(f"{'task':<10} {'cost':>6} {'work':>6} {'beyond work and empty':>22}\n{'empty':<10} {empty:6.2f}")
    for stage in STAGES:
        costs, works = (statistics.median(it[stage] for it in rounds) for rounds in (cost, work))
        print(f"{stage:<10} {costs:6.2f} {works:6.2f} {costs - works - empty:22.2f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--edges", type=int, default=10_000_000)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--only", choices=("parse", "tasks"))
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if options.only != "tasks":
            parsing(Path(scratch), options.runs)
        if options.only != "parse":
            tasks(Path(scratch), options.edges, options.runs)
