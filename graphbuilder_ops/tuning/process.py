"""Running one trial as a process: timed, watched, and ended with all that it started."""

import os
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import psutil

from graphbuilder_engine.base import usable_cores
from graphbuilder_engine.errors import GraphBuilderError
from graphbuilder_ops.tuning.journal import Trial
from graphbuilder_ops.tuning.space import Settings
from graphbuilder_ops.tuning.study import Measured
from graphbuilder_ops.tuning.usage import ResourceUsage, event_log_settings, read_event_log

_LOOK_SECONDS = 0.25
_GRACE_SECONDS = 10  # for a Spark driver to give its executors back
_ERROR_BYTES = 3000

Command = Callable[[Mapping[str, str]], Sequence[str]]
"""The command line, given the Spark settings that make it write an event log."""


def run_trial(command: Command, settings: Settings, limit: float, variables: Mapping[str, str]) -> Measured:
    with tempfile.TemporaryDirectory(prefix="graphbuilder-", ignore_cleanup_errors=True) as name:
        events, output = Path(name) / "events", Path(name) / "output"
        events.mkdir()
        arguments, environment = command(event_log_settings(events)), {**os.environ, **variables, "TMPDIR": name}
        status, seconds, local = _watched(arguments, environment, output, limit)
        trial = Trial(settings=settings, seconds=seconds)
        if status == 0:
            return Measured(trial, *read_event_log(events, local))
        trial.outcome = "cut short" if status is None else "crashed"
        with output.open("rb") as file:
            file.seek(max(0, output.stat().st_size - _ERROR_BYTES))
            return Measured(trial, error=f"{file.read().decode(errors='replace')}\nIt ended with status {status}.")


def _watched(
    arguments: Sequence[str], environment: Mapping[str, str], output: Path, limit: float
) -> tuple[int | None, float, ResourceUsage]:
    """The exit status, or None if the time ran out."""
    started, ended = time.perf_counter(), list[float]()
    try:
        with output.open("wb") as sink:
            process = subprocess.Popen(arguments, env=environment, stdin=subprocess.DEVNULL, stdout=sink, stderr=sink)
    except OSError as error:
        raise GraphBuilderError(f"{arguments[0]} cannot be run: {error.strerror}. Check the PATH.") from None

    def wait() -> None:  # without a time-out, since with one it polls and blurs the time
        process.wait()
        ended.append(time.perf_counter())

    family, waiter = _Family(process.pid), threading.Thread(target=wait, daemon=True)
    try:
        waiter.start()
        while not ended and (left := started + limit - time.perf_counter()) > 0:
            family.look()
            waiter.join(min(_LOOK_SECONDS, left))
        status, seconds = (process.returncode, ended[0] - started) if ended else (None, limit)
    finally:
        family.end()
    return status, seconds, family.usage(seconds)


class _Family:
    """A process and its descendants, also those that have outlived their parents."""

    def __init__(self, pid: int) -> None:
        self._root = psutil.Process(pid)
        self._cpu_seconds = {self._root: 0.0}
        self._disk_bytes: dict[psutil.Process, int] = {}
        self._peak_bytes = 0

    def look(self) -> None:
        with suppress(psutil.Error):
            self._cpu_seconds = dict.fromkeys(self._root.children(recursive=True), 0.0) | self._cpu_seconds
        resident = 0
        for member in self._living():
            with suppress(psutil.Error, AttributeError), member.oneshot():  # macOS counts no I/O
                self._cpu_seconds[member] = sum(member.cpu_times()[:2])
                resident += member.memory_info().rss
                self._disk_bytes[member] = sum(member.io_counters()[2:4])
        self._peak_bytes = max(self._peak_bytes, resident)

    def usage(self, seconds: float) -> ResourceUsage:
        cpu_seconds = sum(self._cpu_seconds.values())
        return ResourceUsage(
            cpu_share=cpu_seconds / seconds / usable_cores(),
            task_seconds=max(cpu_seconds, seconds),
            peak_bytes=self._peak_bytes,
            memory_share=self._peak_bytes / psutil.virtual_memory().total,
            disk_bytes=sum(self._disk_bytes.values()),
        )

    def end(self) -> None:
        """What is left would slow the next trial down."""
        self.look()
        for stop in (psutil.Process.terminate, psutil.Process.kill):
            for member in self._living():
                with suppress(psutil.Error):
                    stop(member)
            deadline = time.monotonic() + _GRACE_SECONDS
            while self._living() and time.monotonic() < deadline:
                time.sleep(0.02)

    def _living(self) -> list[psutil.Process]:
        living = []
        for member in self._cpu_seconds:
            with suppress(psutil.Error):
                if member.is_running() and member.status() != psutil.STATUS_ZOMBIE:
                    living.append(member)
        return living
