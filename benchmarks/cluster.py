"""Our jobs on a cluster, as projected from two executors, beside the embedded engine on this machine.

usage: python benchmarks/cluster.py FOLDER EDGES [--jobs build rank components embed] [--cores 64] [--stages]

The graph is `communities` of make_edges.py, in 64 parts. Embedded, whole processes are timed. On Spark the jobs are
recorded in one application, with tasks as wide as the larger cluster would get, and replay_spark.py projects them.
Starting Spark is left out. Starting its Python workers is measured once, and added to every job's projection.
It fails unless both engines give the same answers.
"""

import argparse
import resource
import shutil
import time
from pathlib import Path

import make_edges
import numpy as np
import pyarrow.parquet as pq
import yaml
from executors import two_executors
from measure import GRAPHBUILDER, Measured, measure
from replay_spark import Span, makespan, read_events, replay, stages_of

import graphbuilder_ops
from graphbuilder_engine.base import Piece
from graphbuilder_engine.choose import open_engine
from graphbuilder_engine.spark_setup import JAVA_OPTIONS, START_DEFAULTS
from graphbuilder_engine.storage import unique_name

JOBS = {"build": {}, "rank": {"iterations": 20}, "components": {}, "embed": {"dim": 32}}
PARTS = 64
OUR_SETTINGS = START_DEFAULTS | {f"spark.{side}.defaultJavaOptions": JAVA_OPTIONS for side in ("driver", "executor")}


def write_spec(folder: Path, edges: int) -> Path:
    if not (source := folder / f"edges-{edges}").exists():
        make_edges.write(source, make_edges.communities, edges, edges // 11)
    spec = {"as": "edges", "sources": {"input": source.name}, "partition": {"parts": PARTS}, "out": f"graph-{edges}"}
    (file := folder / f"{edges}.yaml").write_text(yaml.safe_dump(spec))
    return file


def embedded(spec: Path, graph: Path, job: str) -> tuple[Measured, np.ndarray]:
    if job == "build":
        return measure([*GRAPHBUILDER, job, spec], graph), figures(graphbuilder_ops.open_graph(graph))
    options = [part for key, value in JOBS[job].items() for part in (f"--{key}", value)]
    taken = measure([*GRAPHBUILDER, job, graph, "--name", name := f"{job}-{unique_name()}", *options])
    return taken, first_values(graphbuilder_ops.open_graph(graph).require_result(name))


def figures(graph) -> np.ndarray:
    return np.array([graph.manifest.statistics.edges, graph.manifest.partition.replication_factor])


def first_values(result) -> np.ndarray:
    """The result's files then go, as vectors take gigabytes."""
    column = pq.read_table(Path(result.folder.path, result.manifest.files[0].path)).column(2)
    shutil.rmtree(result.folder.path)
    return np.stack(column[:10_000].to_pylist())


def start_workers(engine) -> None:
    def emit(item: int):
        import pyarrow as pa

        import graphbuilder_ops.analytics.job  # noqa: F401

        yield Piece(item, pa.table({"item": [item]}))

    engine.shuffle(range(2), emit, lambda bucket, pieces: len(list(pieces)), 2)


def on_spark(engine, spec: Path, graph: Path, job: str) -> tuple[Span, np.ndarray]:
    shutil.rmtree(other := graph.with_name("graph-on-spark"), ignore_errors=True)
    started = time.time()
    if job == "build":
        built = graphbuilder_ops.build(spec, engine, out=other)
        window = started, time.time()
        shutil.rmtree(other)
        return window, figures(built)
    result = getattr(graphbuilder_ops, job)(graph, engine=engine, name=f"{job}-{unique_name()}", **JOBS[job])
    return (started, time.time()), first_values(result)


def main(folder: Path, edges: int, jobs: list[str], cores: int, stages: bool) -> None:
    spec, graph, log = write_spec(folder, edges), folder / f"graph-{edges}", folder / "events"
    if "build" not in jobs and not graph.exists():
        embedded(spec, graph, "build")
    here = {job: embedded(spec, graph, job) for job in jobs}
    shutil.rmtree(log, ignore_errors=True)
    log.mkdir()
    settings = OUR_SETTINGS | {
        "spark.default.parallelism": str(cores),
        "spark.eventLog.enabled": "true",
        "spark.eventLog.compress": "false",
        "spark.eventLog.rolling.enabled": "false",
        "spark.eventLog.dir": str(log),
    }
    with two_executors(settings) as session, open_engine(session) as engine:
        start_workers(engine)
        ready = time.time()
        there = {job: on_spark(engine, spec, graph, job) for job in jobs}
        peak = max(engine.map(range(cores), lambda _: resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)) >> 10
    events = read_events(log)
    start = sum(makespan(tasks, cores) for tasks in stages_of(events, (0, ready)))
    print(f"{edges:,} edges. Each projection includes {start:.1f} s for starting the workers.")
    print(f"A Python worker peaked at {peak:,} MB, with the files that it had mapped.\n")
    print(
        f"| Job | Embedded | {cores} cores | Faster | Embedded CPU | Tasks' time | Over CPU | Driver | Longest task |"
    )
    print("|---" * 9 + "|")
    for job, (window, _) in there.items():
        found, (seconds, cpu, _) = replay(events, cores, window), here[job][0]
        projected, work = start + found.projected_seconds, found.task_seconds
        print(
            f"| {job} ({found.jobs} jobs, {found.tasks:,} tasks) | {seconds:.1f} s | {projected:.1f} s "
            f"| {seconds / projected:.1f}x | {cpu:.0f} s | {work:.0f} s | {work / cpu:.1f}x "
            f"| {found.driver_seconds:.1f} s | {found.longest_task:.1f} s |"
        )
    for job, (window, _) in there.items() if stages else ():
        for tasks in stages_of(events, window):
            work = sum(end - begin for begin, end in tasks)
            print(f"{job:<11}{len(tasks):5} tasks {work:8.2f} s, projected {makespan(tasks, cores):6.2f} s")
    for job in jobs:
        np.testing.assert_allclose(there[job][1], here[job][1], rtol=1e-9, atol=1e-4 * (job == "embed"), err_msg=job)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=lambda text: Path(text).resolve())
    parser.add_argument("edges", type=int)
    parser.add_argument("--jobs", nargs="+", choices=JOBS, default=list(JOBS))
    parser.add_argument("--cores", type=int, default=64)
    parser.add_argument("--stages", action="store_true", help="also list each Spark stage")
    main(**vars(parser.parse_args()))
