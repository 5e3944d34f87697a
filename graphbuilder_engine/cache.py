"""What a worker keeps from one task to the next."""

import pickle
import threading
import uuid
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Any, Generic, TypeVar

Value = TypeVar("Value")

WORKER_CACHE_BYTES = 512 << 20


class BoundedCache:
    """Keeps values up to `room` bytes and `most` entries in all. The one that was used longest ago goes first."""

    def __init__(self, room: int, most: int = 10_000) -> None:
        self._room, self._most = room, most
        self._kept: OrderedDict[Hashable, tuple[Any, int]] = OrderedDict()
        self._bytes, self._lock = 0, threading.Lock()

    def find(self, key: Hashable) -> Any:
        """None unless it is kept."""
        with self._lock:
            if key in self._kept:
                self._kept.move_to_end(key)
            return self._kept.get(key, (None, 0))[0]

    def get(self, key: Hashable, size: int, load: Callable[[], Value]) -> Value:
        """Room is made before the value is loaded. One that is larger than the whole cache is kept alone."""
        with self._lock:
            if key in self._kept:
                self._kept.move_to_end(key)
                return self._kept[key][0]
            while self._kept and (self._bytes + size > self._room or len(self._kept) >= self._most):
                self._bytes -= self._kept.popitem(last=False)[1][1]
        value = load()
        with self._lock:
            if key not in self._kept:
                self._kept[key], self._bytes = (value, size), self._bytes + size
        return value


_received = BoundedCache(WORKER_CACHE_BYTES)


class Cached(Generic[Value]):
    """A value of about `size` bytes that each process loads once, such as a dictionary with its index.

    Make it on the driver, and let tasks `get` it. The driver's process keeps the value for as long as this handle
    lives, and a worker for as long as its cache has room. So `load` must always give the same, and no task may
    change it.
    """

    def __init__(self, load: Callable[[], Value], size: int) -> None:
        self._load, self._size, self._key = load, size, uuid.uuid4().hex
        self._own: list[Value] | None = []
        self._lock = threading.Lock()

    def __getstate__(self) -> tuple[Any, ...]:
        return self._load, self._size, self._key

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        (self._load, self._size, self._key), self._own = state, None

    def get(self) -> Value:
        if self._own is None:
            return _received.get(self._key, self._size, self._load)
        with self._lock:
            self._own = self._own or [self._load()]
            return self._own[0]


class Packed(Generic[Value]):
    """A value in a job's closure that few of its tasks need. It is pickled once, and only those tasks unpickle it."""

    def __init__(self, value: Value) -> None:
        self._value, self._bytes = [value], b""

    def __getstate__(self) -> bytes:
        self._bytes = self._bytes or pickle.dumps(self._value)
        return self._bytes

    def __setstate__(self, state: bytes) -> None:
        self._value, self._bytes = [], state

    def get(self) -> Value:
        self._value = self._value or pickle.loads(self._bytes)
        return self._value[0]
