"""Uploads that go on while their task does. A task would otherwise wait for S3 once for each file that it writes.

Only a file with a unique name is written behind. Nobody can look for it before they learn that name, from the task's
result or from another file, and both wait for the upload.
"""

import contextlib
import re
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import ContextVar

from graphbuilder_engine.storage.ahead import reading_ahead

UNIQUE_NAME = re.compile(r"/[0-9a-f]{16}(\.\w+)?$")
_MOST_UPLOADS, _MOST_BYTES = 16, 96 << 20


class _Uploads:
    def __init__(self, pool: ThreadPoolExecutor) -> None:
        self._pool, self._lock = pool, threading.Lock()
        self._pending: dict[str, tuple[Future[None], int]] = {}

    def start(self, path: str, size: int, upload: Callable[[], None]) -> None:
        with self._lock:
            for earlier, (future, _) in list(self._pending.items()):
                held = size + sum(own for _, own in self._pending.values())
                if future.done() or earlier == path or held > _MOST_BYTES or len(self._pending) >= _MOST_UPLOADS:
                    future.result()  # one that failed stays, and so fails all who wait
                    del self._pending[earlier]
            self._pending[path] = self._pool.submit(upload), size

    def wait(self, path: str) -> None:
        for own, (future, _) in self._pending.copy().items():
            if path in ("", own):
                future.result()


_uploads: ContextVar[_Uploads | None] = ContextVar("uploads", default=None)


@contextlib.contextmanager
def writing_behind() -> Iterator[None]:
    """Around tasks, which also read ahead. It ends once their files are stored, and raises any upload's error."""
    if _uploads.get():
        yield
        return
    with ThreadPoolExecutor(_MOST_UPLOADS) as pool, reading_ahead():
        _uploads.set(uploads := _Uploads(pool))
        try:
            yield
            uploads.wait("")
        finally:
            _uploads.set(None)


def send(path: str, size: int, upload: Callable[[], None]) -> None:
    if (uploads := _uploads.get()) and UNIQUE_NAME.search(path):
        uploads.start(path, size, upload)
    else:
        settle()
        upload()


def settle(path: str = "") -> None:
    """Wait until this file is stored, or else all."""
    if uploads := _uploads.get():
        uploads.wait(path)
