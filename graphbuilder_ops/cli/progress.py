"""Progress on standard error: a bar on a terminal, and elsewhere a line now and then once the work is long."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from graphbuilder_engine.base import Engine

_QUIET_SECONDS = 5


@contextmanager
def progress(engine: Engine) -> Iterator[Callable[[str], None]]:
    """Yields the function to call when a stage starts."""
    with (_bar if sys.stderr.isatty() else _lines)() as show:
        stage = ""

        def on_stage(name: str) -> None:
            nonlocal stage
            stage = name
            show(stage, 0, 0)

        engine.on_progress = lambda done, total: show(stage, done, total)
        try:
            yield on_stage
        finally:
            engine.on_progress = lambda done, total: None


@contextmanager
def _bar() -> Iterator[Callable[[str, int, int], None]]:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, SpinnerColumn, TimeElapsedColumn

    columns = (SpinnerColumn(), "{task.description:<10}", BarColumn(), TimeElapsedColumn())
    with Progress(*columns, console=Console(stderr=True), transient=True, refresh_per_second=5) as bar:
        task = bar.add_task("starting", total=None)
        # One short of the total, since a stage may run several jobs and a finished bar stops its clock.
        yield lambda stage, done, total: bar.update(task, description=stage, completed=done, total=total + 1)


@contextmanager
def _lines() -> Iterator[Callable[[str, int, int], None]]:
    started = last = time.monotonic()

    def show(stage: str, done: int, total: int) -> None:
        nonlocal last
        if (now := time.monotonic()) - last >= _QUIET_SECONDS:
            last = now
            print(f"[{now - started:4.0f} s] {stage}" + f": {done} of {total} tasks" * bool(total), file=sys.stderr)

    yield show
