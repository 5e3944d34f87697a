"""Our jobs on a cluster, as projected from two executors, beside the embedded engine on this machine.

usage: python benchmarks/cluster.py FOLDER EDGES [--jobs build rank components embed] [--cores 64] [--stages]

The graph is `communities` of make_edges.py, in 64 parts. Embedded, whole processes are timed. On Spark the jobs are
recorded in one application, with tasks as wide as the larger cluster would get, and replay_spark.py projects them.
Starting Spark is left out. Starting its Python workers is measured once, and added to every job's projection.
"""

import argparse
import resource
import shutil
import time
from pathlib import Path

import make_edges
import numpy as np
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


def embedded(spec: Path, graph: Path, job: str, name: str) -> Measured:
    if job == "build":
        return measure([*GRAPHBUILDER, job, spec], graph)
    options = [part for key, value in JOBS[job].items() for part in (f"--{key}", value)]
    return measure([*GRAPHBUILDER, job, graph, "--name", name, *options])


def start_workers(engine) -> None:
    def emit(item: int):
        import pyarrow as pa

        import graphbuilder_ops.analytics.job  # noqa: F401

        yield Piece(item, pa.table({"item": [item]}))

    engine.shuffle(range(2), emit, lambda bucket, pieces: len(list(pieces)), 2)


def on_spark(engine, spec: Path, graph: Path, job: str, name: str) -> Span:
    """It fails unless the result is the embedded engine's, which has the name `name`."""
    shutil.rmtree(other := graph.with_name("graph-on-spark"), ignore_errors=True)
    started = time.time()
    if job == "build":
        built = graphbuilder_ops.build(spec, engine, out=other)
    else:
        getattr(graphbuilder_ops, job)(graph, engine=engine, name=f"{name}-spark", **JOBS[job])
    window, first = (started, time.time()), graphbuilder_ops.open_graph(graph)
    if job == "build":
        assert built.manifest.statistics.edges == first.manifest.statistics.edges
        assert built.manifest.partition.replication_factor == first.manifest.partition.replication_factor
        shutil.rmtree(other)
    else:
        ours, theirs = (np.stack(first.result(own).column(3)[:10_000].to_pylist()) for own in (name, f"{name}-spark"))
        np.testing.assert_allclose(ours, theirs, rtol=1e-9, atol=1e-4 * (job == "embed"))
    return window


def main(folder: Path, edges: int, jobs: list[str], cores: int, stages: bool) -> None:
    spec, graph, log = write_spec(folder, edges), folder / f"graph-{edges}", folder / "events"
    if "build" not in jobs and not graph.exists():
        embedded(spec, graph, "build", "")
    names = {job: f"{job}-{unique_name()}" for job in jobs}
    here = {job: embedded(spec, graph, job, name) for job, name in names.items()}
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
        windows = {job: on_spark(engine, spec, graph, job, name) for job, name in names.items()}
        peak = max(engine.map(range(cores), lambda _: resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)) >> 10
    events = read_events(log)
    start = sum(makespan(tasks, cores) for tasks in stages_of(events, (0, ready)))
    print(f"{edges:,} edges. Each projection includes {start:.1f} s for starting the workers.")
    print(f"A Python worker peaked at {peak:,} MB, with the files that it had mapped.\n")
    print(
        f"| Job | Embedded | {cores} cores | Faster | Embedded CPU | Tasks' time | Over CPU | Driver | Longest task |"
    )
    print("|---" * 9 + "|")
    for job, window in windows.items():
        found, (seconds, cpu, _) = replay(events, cores, window), here[job]
        projected, work = start + found.projected_seconds, found.task_seconds
        print(
            f"| {job} ({found.jobs} jobs, {found.tasks:,} tasks) | {seconds:.1f} s | {projected:.1f} s "
            f"| {seconds / projected:.1f}x | {cpu:.0f} s | {work:.0f} s | {work / cpu:.1f}x "
            f"| {found.driver_seconds:.1f} s | {found.longest_task:.1f} s |"
        )
    for job, window in windows.items() if stages else ():
        for tasks in stages_of(events, window):
            work = sum(end - begin for begin, end in tasks)
            print(f"{job:<11}{len(tasks):5} tasks {work:8.2f} s, projected {makespan(tasks, cores):6.2f} s")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=lambda text: Path(text).resolve())
    parser.add_argument("edges", type=int)
    parser.add_argument("--jobs", nargs="+", choices=JOBS, default=list(JOBS))
    parser.add_argument("--cores", type=int, default=64)
    parser.add_argument("--stages", action="store_true", help="also list each Spark stage")
    main(**vars(parser.parse_args()))
