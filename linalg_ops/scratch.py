"""Arrays that tasks share: in memory while one process has room, else raw files that readers memory-map."""

import math
import tempfile
import threading
import weakref
from collections import OrderedDict
from collections.abc import Sequence
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from graphbuilder_engine.storage import Location, unique_name

_CACHE_BYTES = 4 << 30  # of a worker's local disk, for what it has read from S3


@dataclass
class Usage:
    """What work cost. The bytes are those of shared arrays, wherever they are kept."""

    jobs: int = 0
    bytes_read: int = 0
    bytes_written: int = 0

    def add(self, other: "Usage", sign: int = 1) -> None:
        self.jobs += sign * other.jobs
        self.bytes_read += sign * other.bytes_read
        self.bytes_written += sign * other.bytes_written


task_usage: ContextVar[Usage | None] = ContextVar("task_usage", default=None)


class Budget:
    """Bytes of memory, lent to an array for as long as it lives."""

    def __init__(self, size: int) -> None:
        self._free, self._lock = size, threading.RLock()

    def lend(self, array: np.ndarray) -> bool:
        with self._lock:
            if array.nbytes > self._free:
                return False
            self._free -= array.nbytes
        weakref.finalize(array, self._take_back, array.nbytes)
        return True

    def _take_back(self, size: int) -> None:
        with self._lock:
            self._free += size


@dataclass(frozen=True, eq=False)
class Stored:
    """A handle on an array, cheap to send to a task. Slicing it selects rows and reads nothing."""

    shape: tuple[int, ...]
    dtype: str
    held: np.ndarray | None = None
    shelf: "Shelf | None" = None
    name: str = ""
    offset: int = 0

    def __len__(self) -> int:
        return self.shape[0]

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * np.dtype(self.dtype).itemsize

    def __getitem__(self, rows: slice) -> "Stored":
        start, stop, _ = rows.indices(len(self))
        offset = self.offset + start * (self.nbytes // max(len(self), 1))
        return replace(self, shape=(stop - start, *self.shape[1:]), offset=offset)

    def read(self) -> np.ndarray:
        """The array, read-only."""
        if usage := task_usage.get():
            usage.bytes_read += self.nbytes
        if not self.nbytes:
            return np.empty(self.shape, self.dtype)
        if self.shelf is None:
            data: Any = self.held
            array = np.frombuffer(data, self.dtype, math.prod(self.shape), self.offset)
        else:
            file = self.shelf.folder / self.name
            data = (_mapped if file.is_local else _downloads.get)(file, self.offset, self.nbytes)
            array = np.frombuffer(data, self.dtype)
        array.flags.writeable = False
        return array.reshape(self.shape)


class Shelf:
    """Where one job's tasks put arrays. The process that made it deletes it once no handle refers to it."""

    def __init__(self, folder: Location, budget: Budget | None = None) -> None:
        self.folder, self.budget = folder, budget

    @classmethod
    def under(cls, scratch: Location, budget: Budget | None) -> "Shelf":
        shelf = cls(scratch / unique_name(), budget)
        _own_shelves[shelf.folder] = shelf
        weakref.finalize(shelf, shelf.folder.delete).atexit = False
        return shelf

    def __reduce__(self) -> tuple[Any, ...]:
        return _shelf_at, (self.folder,)

    def put(self, array: np.ndarray) -> Stored:
        """The caller must not change the array afterwards."""
        array = np.ascontiguousarray(array).view()
        if usage := task_usage.get():
            usage.bytes_written += array.nbytes
        if not array.size or (self.budget and self.budget.lend(array)):
            return Stored(array.shape, array.dtype.str, held=array)
        name = unique_name()
        (self.folder / name).write(pa.py_buffer(array))
        return Stored(array.shape, array.dtype.str, shelf=self, name=name)


_own_shelves: "weakref.WeakValueDictionary[Location, Shelf]" = weakref.WeakValueDictionary()


def _shelf_at(folder: Location) -> Shelf:
    """A handle that comes back from a worker joins the driver's own shelf, and so keeps it alive."""
    return _own_shelves.get(folder) or Shelf(folder)


def joined(parts: Sequence[np.ndarray]) -> np.ndarray:
    return parts[0] if len(parts) == 1 else np.concatenate(parts)


def _mapped(file: Location, offset: int, size: int) -> pa.Buffer:
    with pa.memory_map(file.path) as source:
        source.seek(offset)
        return source.read_buffer(size)


class _Downloads:
    """Ranges of remote files, in mapped and unlinked local files. A file never changes, so none goes stale."""

    def __init__(self) -> None:
        self._kept: OrderedDict[tuple[Location, int, int], pa.Buffer] = OrderedDict()
        self._bytes, self._lock = 0, threading.Lock()

    def get(self, file: Location, offset: int, size: int) -> pa.Buffer:
        key = file, offset, size
        with self._lock:
            if key in self._kept:
                self._kept.move_to_end(key)
                return self._kept[key]
        with file.open() as source, tempfile.NamedTemporaryFile(prefix="graphbuilder-") as copy:
            copy.write(source.read_at(size, offset))
            copy.flush()
            data = _mapped(Location(copy.name), 0, size)
        with self._lock:
            if self._kept.setdefault(key, data) is data:
                self._bytes += size
            while self._bytes > _CACHE_BYTES or len(self._kept) > 10_000:  # a process may hold only so many maps
                self._bytes -= self._kept.popitem(last=False)[1].size
        return data


_downloads = _Downloads()
