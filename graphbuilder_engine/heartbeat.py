"""Doing something now and then, for as long as other work runs."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def heartbeat(seconds: float, beat: Callable[[], object]) -> Iterator[None]:
    """A thread calls `beat` after each such pause. It has stopped once the block is left."""
    done = threading.Event()

    def keep_beating() -> None:
        while not done.wait(seconds):
            beat()

    (thread := threading.Thread(target=keep_beating, daemon=True)).start()
    try:
        yield
    finally:
        done.set()
        thread.join()
