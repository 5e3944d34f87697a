"""Progress on standard error: a bar on a terminal, and elsewhere a line now and then once the work is long."""

import sys
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial

from graphbuilder_engine.progress import OnProgress

_QUIET_SECONDS = 5
_started = _last_line = time.monotonic()


def display(step: str) -> AbstractContextManager[OnProgress]:
    return _bar(step) if sys.stderr.isatty() else nullcontext(partial(_line, step))


@contextmanager
def _bar(step: str) -> Iterator[OnProgress]:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, SpinnerColumn, TimeElapsedColumn

    columns = (SpinnerColumn(), "{task.description:<10}", BarColumn(), TimeElapsedColumn())
    with Progress(*columns, console=Console(stderr=True), transient=True, refresh_per_second=5) as bar:
        task = bar.add_task(step, total=None)
        # One short of the total, since a step may run several jobs and a finished bar stops its clock.
        yield lambda done, total: bar.update(task, completed=done, total=total + 1)


def _line(step: str, done: int, total: int) -> None:
    global _last_line
    if (now := time.monotonic()) - _last_line >= _QUIET_SECONDS:
        _last_line = now
        print(f"[{now - _started:4.0f} s] {step}" + f": {done} of {total} tasks" * bool(total), file=sys.stderr)
