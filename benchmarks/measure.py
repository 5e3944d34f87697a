"""Timing whole processes side by side."""

import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress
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
    Path("/proc/self/clear_refs").write_text("5")  # resets this process's peak, which the command would inherit
    started = time.perf_counter()
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as process:
        printed = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - started
    if status:
        sys.exit(f"{command} failed:\n{printed.decode()}")
    return Measured(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)


def bytes_in(folder: Path) -> int:
    total = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            with suppress(FileNotFoundError):
                total += Path(parent, name).stat().st_size
    return total


def measure_disk(command: list, out: Path) -> tuple[Measured, int]:
    """As `measure`, with the most bytes that `out` and the command's temporary files were seen to take."""
    shutil.rmtree(out, ignore_errors=True)
    done, sizes = threading.Event(), [0]

    def watch() -> None:
        while not done.wait(0.05 + len(sizes) / 1000):  # less often as the command goes on
            sizes.append(bytes_in(out) + bytes_in(Path(temporary)))

    with tempfile.TemporaryDirectory(dir=out.parent) as temporary:
        (watcher := threading.Thread(target=watch)).start()
        try:
            return measure(["env", f"TMPDIR={temporary}", *command], settle=0), max(*sizes, bytes_in(out))
        finally:
            done.set()
            watcher.join()


def describe_disk(peak: int, graph: Path, edges: int) -> str:
    work, snapshot = bytes_in(graph / "_work"), bytes_in(graph / "snapshots")
    return (
        f"disk: {peak / 1e9:.2f} GB at the peak, or {peak / edges:.1f} bytes an edge; "
        f"the snapshot has {snapshot / 1e9:.2f} GB, and _work {work / snapshot:.2f}x that"
    )


def side_by_side(
    commands: dict[str, tuple[list, Path | None]], runs: int, settle: float = SETTLE_SECONDS
) -> dict[str, Measured]:
    """Run the (command, output) pairs in turn, `runs` times over, and print each one's medians."""
    rounds = [{name: measure(*job, settle) for name, job in commands.items()} for _ in range(runs)]
    medians = {}
    for name in commands:
        own = [results[name] for results in rounds]
        medians[name] = Measured(*map(statistics.median, zip(*own, strict=True)))
        spread = f"{min(own).seconds:.2f} to {max(own).seconds:.2f}"
        print(f"{name:<28} {medians[name].seconds:7.2f} s ({spread})  {medians[name].peak_mb:6.0f} MB", flush=True)
    return medians
