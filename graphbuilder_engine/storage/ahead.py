"""Downloads that start before a task asks for them, as tasks mostly read a folder's files in their order."""

import contextlib
import threading
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import ContextVar, copy_context
from itertools import islice

_MOST_FILES, _MOST_BYTES = 8, 128 << 20


class _Downloads:
    def __init__(self, pool: ThreadPoolExecutor) -> None:
        self._pool, self._lock = pool, threading.Lock()
        self._started: dict[str, tuple[Future[bytes], int]] = {}
        self._asked: set[str] = set()
        self._expected: set[str] = set()
        self._in_order: Counter[str] = Counter()

    def read(self, path: str, series: str, following: Iterable[tuple[str, int]], get: Callable[[str], bytes]) -> bytes:
        files = list(islice(following, _MOST_FILES))
        with self._lock:
            self._asked.add(path)
            self._expected.update(later for later, _ in files[:1])
            own = self._started.pop(path, None)
            # It looks as far ahead as it has read in order, so that a few scattered files fetch no others.
            if own or path in self._expected:
                self._in_order[series] += 1
                for later, size in files[: self._in_order[series]]:
                    has_room = size + sum(held for _, held in self._started.values()) <= _MOST_BYTES
                    if has_room and later not in self._asked and later not in self._started:
                        self._started[later] = self._pool.submit(copy_context().run, get, later), size
        return own[0].result() if own else get(path)


_downloads: ContextVar[_Downloads | None] = ContextVar("downloads", default=None)


@contextlib.contextmanager
def reading_ahead() -> Iterator[None]:
    pool = ThreadPoolExecutor(_MOST_FILES)
    _downloads.set(_Downloads(pool))
    try:
        yield
    finally:
        _downloads.set(None)
        pool.shutdown(wait=False, cancel_futures=True)


def read(path: str, series: str, following: Iterable[tuple[str, int]], get: Callable[[str], bytes]) -> bytes:
    """`following` are the paths and sizes of the next files of the series. None of them may ever change."""
    downloads = _downloads.get()
    return downloads.read(path, series, following, get) if downloads else get(path)
