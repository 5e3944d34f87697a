"""Deleting folders in the background, so that an iteration waits neither for S3 nor for a disk."""

import atexit
import functools
import os
import threading
import weakref
from contextlib import suppress
from contextvars import Context, copy_context
from queue import SimpleQueue

from graphbuilder_engine.errors import GraphBuilderError
from graphbuilder_engine.storage import Location

_THREADS = 4
_Queue = SimpleQueue[tuple[Context, Location] | None]


def delete_with(owner: object, folder: Location) -> None:
    """Delete the folder once `owner` is gone. What a failure leaves must go with an enclosing folder.

    A finalizer may run while any lock is held, so it only adds to a SimpleQueue, which allows that.
    """
    weakref.finalize(owner, _queue(os.getpid()).put, (copy_context(), folder)).atexit = False


@functools.cache
def _queue(_process: int) -> _Queue:
    """A fork has none of its parent's threads."""

    def delete_each() -> None:
        for context, folder in iter(queue.get, None):
            with suppress(OSError, GraphBuilderError):
                context.run(folder.delete)

    def finish() -> None:
        for _ in threads:
            queue.put(None)
        for thread in threads:
            thread.join()

    queue = _Queue()
    threads = [threading.Thread(target=delete_each, daemon=True) for _ in range(_THREADS)]
    for thread in threads:
        thread.start()
    atexit.register(finish)
    return queue
