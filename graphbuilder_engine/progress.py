"""How a job tells an interface of its progress."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from contextvars import ContextVar

OnProgress = Callable[[int, int], None]
"""Gets how many tasks are done, and of how many."""
progress_display: ContextVar[Callable[[str], AbstractContextManager[OnProgress]] | None] = ContextVar(
    "progress_display", default=None
)
"""Shows a named step for as long as it runs. The command line sets it."""
