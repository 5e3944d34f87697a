"""Project a Spark application onto more cores, from its event log.

usage: replay_spark.py EVENT_LOG_FOLDER [CORES]

Record the application on a quiet machine, with spark.default.parallelism set to the cores of the larger cluster and an
event log that is not compressed. cluster.py does so for our own jobs.

Each stage's tasks keep their measured lengths and are dealt, in their order, to the core that is free first. Time in
which no stage ran is the driver's, and stays. Stages that overlapped are replayed one after another. The network and
the store are taken to be free, so a real cluster does no better than this.
"""

import heapq
import json
import sys
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

Span = tuple[float, float]


class Replayed(NamedTuple):
    jobs: int
    stages: int
    tasks: int
    task_seconds: float
    driver_seconds: float
    longest_task: float
    projected_seconds: float


def read_events(folder: Path) -> list[dict]:
    files = sorted(file for file in folder.rglob("*") if file.is_file() and not file.name.startswith("."))
    return [json.loads(line) for file in files for line in file.read_text().splitlines()]


def stages_of(events: list[dict], window: Span) -> list[list[Span]]:
    """The tasks of each stage that ran within the window, which is in seconds since the epoch."""
    stages = defaultdict(list)
    for event in events:
        if event["Event"] == "SparkListenerTaskEnd":
            launched, finished = (event["Task Info"][key] / 1000 for key in ("Launch Time", "Finish Time"))
            if window[0] <= launched < window[1]:
                stages[event["Stage ID"]].append((launched, finished))
    return sorted(map(sorted, stages.values()))


def makespan(tasks: list[Span], cores: int) -> float:
    free = [0.0] * cores
    for start, end in tasks:
        heapq.heapreplace(free, free[0] + end - start)
    return max(free)


def replay(events: list[dict], cores: int, window: Span) -> Replayed:
    stages, driver, reached = stages_of(events, window), 0.0, window[0]
    for tasks in [*stages, [(window[1], window[1])]]:
        driver, reached = driver + max(0.0, tasks[0][0] - reached), max(reached, *(end for _, end in tasks))
    lengths = [end - start for tasks in stages for start, end in tasks]
    submitted = [event["Submission Time"] / 1000 for event in events if event["Event"] == "SparkListenerJobStart"]
    jobs = sum(window[0] <= time < window[1] for time in submitted)
    projected = driver + sum(makespan(tasks, cores) for tasks in stages)
    return Replayed(jobs, len(stages), len(lengths), sum(lengths), driver, max(lengths, default=0.0), projected)


def main(folder: Path, cores: int) -> None:
    """Starting Spark is left out."""
    events = read_events(folder)
    ended = next(event["Timestamp"] / 1000 for event in events if event["Event"] == "SparkListenerApplicationEnd")
    found = replay(events, cores, (stages_of(events, (0, ended))[0][0][0], ended))
    print(json.dumps({name: round(value, 1) for name, value in found._asdict().items()}))


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]) if len(sys.argv) > 2 else 64)
