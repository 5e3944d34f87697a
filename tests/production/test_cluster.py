"""Spark standalone with two workers, which cannot see the driver's folders."""

import os
import random
import subprocess

import pytest
import yaml

from graphbuilder_engine.choose import open_engine
from graphbuilder_engine.storage import Location
from graphbuilder_ops import build, open_graph
from graphbuilder_ops.spec.model import STAGES
from tests.faults.scene import Scene, contents, new_version
from tests.production.stack import WORKERS
from tests.servers import PYTHON_TOOLS, eventually, kill, running
from tests.support import ROOT, edges, fails, write


@pytest.fixture
def spark(stack):
    with stack.spark_session() as session:
        yield session


def test_s3_to_s3_with_no_shared_disk_and_back_through_s3a(stack, spark):
    version = new_version(random.Random(0), stack.private, "s3://graphs")
    write(stack.private, {"own.py": "def doubled(rows):\n    return rows['weight'].to_numpy() * 2\n"})
    spec = yaml.safe_load(version.spec.read_text())
    spec["tabulate"].append({"function": "own.py:doubled"})
    version.spec.write_text(yaml.safe_dump(spec))
    with open_engine(spark) as engine:
        assert engine.map([version.spec] * 8, os.path.exists) == [False] * 8

    graph = build(version.spec, spark, out="s3://graphs/on-cluster")

    assert edges(graph, "weight") == [(src, dst, 2 * count) for src, dst, count in version.edges]
    assert contents(graph) == contents(build(version.spec, out="s3://graphs/embedded"))
    assert [worker["coresused"] for worker in stack.cluster()["workers"]] == [1, 1]
    for frame, table in zip(graph.to_spark(spark), (graph.vertices(), graph.edges()), strict=True):
        found = [row.asDict() for row in frame.select(table.column_names).collect()]
        assert sorted(found, key=repr) == sorted(table.to_pylist(), key=repr)

    with fails(str(stack.private)):  # and never an empty graph
        build(version.spec, spark, out=stack.private / "local-graph")


@pytest.mark.parametrize("seed", range(3))
def test_a_build_outlives_a_killed_worker(stack, seed):
    rng = random.Random(seed)
    scene = Scene(rng, stack.private, f"s3://graphs/killed-{seed}")
    stage, worker = STAGES[seed * 2], rng.choice(WORKERS)
    work = Location(scene.root) / "_work"
    before = set(work.files())
    stack.wait_for_workers()
    command = ["spark-submit", "--master", stack.native("spark://spark-master:7077"), "--conf=spark.ui.enabled=false"]
    command += [
        ROOT / "graphbuilder_ops/__main__.py",
        "build",
        scene.new.spec,
        "--out",
        scene.root,
        "--engine",
        "spark",
    ]
    log = stack.folder / "logs" / f"driver-{seed}.log"
    with (
        scene.watched(),
        log.open("w") as output,
        running(command, env=os.environ | PYTHON_TOOLS, stdout=output, stderr=subprocess.STDOUT) as driver,
    ):
        eventually(lambda: any(f"/{stage}-" in file.uri for file in set(work.files()) - before))
        kill(stack.processes[worker])
        assert driver.wait() == 0, log.read_text()
        assert open_graph(scene.root).id == 2
    assert "Lost executor" in log.read_text()
    stack.start(worker)
