"""Timing whole processes side by side."""

import os
import shutil
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

HERE = Path(__file__).parent
GRAPHBUILDER = [sys.executable, "-m", "graphbuilder_ops"]
SETTLE_SECONDS = 3  # on a virtual machine, memory that the last process just freed is much quicker to get
os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package does not compile its source at each start


class Measured(NamedTuple):
    seconds: float
    cpu_seconds: float
    peak_mb: float
    """Of the largest process that was waited for, so not of Spark's JVM."""


def measure(command: list, out: Path | None = None, settle: float = SETTLE_SECONDS) -> Measured:
    """Run a command once, after removing its output."""
    if out:
        shutil.rmtree(out, ignore_errors=True)
    time.sleep(settle)
    started = time.perf_counter()
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as process:
        printed = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - started
    if status:
        sys.exit(f"{command} failed:\n{printed.decode()}")
    return Measured(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)


def side_by_side(commands: dict[str, tuple[list, Path | None]], runs: int) -> dict[str, Measured]:
    """Run the (command, output) pairs in turn, `runs` times over, and print each one's medians."""
    rounds = [{name: measure(*job) for name, job in commands.items()} for _ in range(runs)]
    medians = {}
    for name in commands:
        own = [results[name] for results in rounds]
        medians[name] = Measured(*map(statistics.median, zip(*own, strict=True)))
        spread = f"{min(own).seconds:.2f} to {max(own).seconds:.2f}"
        print(f"{name:<28} {medians[name].seconds:7.2f} s ({spread})  {medians[name].peak_mb:6.0f} MB", flush=True)
    return medians
