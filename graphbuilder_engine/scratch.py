"""Working data that tasks share. Arrays stay in memory while there is room, and else go to files that are mapped."""

import math
import threading
import weakref
from collections.abc import Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from graphbuilder_engine.base import in_threads
from graphbuilder_engine.cache import BoundedCache
from graphbuilder_engine.cuts import wide_count
from graphbuilder_engine.deleting import delete_with
from graphbuilder_engine.storage import Location, mapped_copy, unique_name

_SMALL_JOB_TASKS = 16
_REQUESTS = 32  # to S3 at once, from one task
_ALIGNMENT = 64
_downloads = BoundedCache(4 << 30)  # of a worker's local disk, for what it has read from S3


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


class MemoryBudget:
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
    scratch: "Scratch | None" = None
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
        return Stored((stop - start, *self.shape[1:]), self.dtype, self.held, self.scratch, self.name, offset)

    def read(self) -> np.ndarray:
        """The array, read-only."""
        _count_read(self.nbytes)
        return self._array()

    def take(self, rows: np.ndarray, out: np.ndarray) -> None:
        """Copy these rows into `out`."""
        _count_read(out.nbytes)
        self._array().take(rows, axis=0, out=out, mode="clip")

    def _array(self) -> np.ndarray:
        if not self.nbytes:
            return np.empty(self.shape, self.dtype)
        if self.scratch is None:
            data: Any = self.held
            array = np.frombuffer(data, self.dtype, math.prod(self.shape), self.offset)
        else:
            file = self.scratch.folder / self.name
            data = (_mapped if file.is_local else _downloaded)(file, self.offset, self.nbytes)
            array = np.frombuffer(data, self.dtype)
        array.flags.writeable = False
        return array.reshape(self.shape)


def read_all(handles: Sequence[Stored]) -> list[np.ndarray]:
    """As `read` of each. Those on S3 are asked for together."""
    if sum(bool(it.scratch and it.nbytes and not it.scratch.folder.is_local) for it in handles) < 2:
        return [handle.read() for handle in handles]
    _count_read(sum(handle.nbytes for handle in handles))
    return in_threads(handles, Stored._array, _REQUESTS)


def _count_read(size: int) -> None:
    if usage := task_usage.get():
        usage.bytes_read += size


class Scratch:
    """A folder for tasks' working data. Tasks get this, and the workspace stays on the driver."""

    def __init__(self, folder: Location, task_bytes: int, budget: MemoryBudget | None = None) -> None:
        """There is a budget only where all tasks run in this process."""
        self.folder, self.task_bytes, self.budget = folder, task_bytes, budget

    def temporary(self, budget: MemoryBudget | None) -> "Scratch":
        """A new folder within this one, which this process deletes once no handle refers to it."""
        scratch = Scratch(self.folder / unique_name(), self.task_bytes, budget)
        _own_folders[scratch.folder] = scratch
        delete_with(scratch, scratch.folder)
        return scratch

    def __reduce__(self) -> tuple[Any, ...]:
        return _scratch_at, (self.folder, self.task_bytes)

    @property
    def is_remote(self) -> bool:
        """Whether other processes read what is put here, so that each should be sent only the rows that it needs."""
        return self.budget is None

    def task_count(self, size: int) -> int:
        """Buckets for `size` bytes. It depends on the data and the settings alone, never on the machine."""
        few = min(_SMALL_JOB_TASKS, size * 16 // self.task_bytes)
        return max(math.ceil(size / self.task_bytes), few, wide_count(size, self.task_bytes))

    def put_table(self, table: pa.Table) -> Location:
        (file := self.folder / f"{unique_name()}.arrow").write_table(table)
        return file

    def put(self, array: np.ndarray) -> Stored:
        """The caller must not change the array afterwards."""
        return self.put_all([array])[0]

    def put_all(self, arrays: Sequence[np.ndarray]) -> list[Stored]:
        """As `put` of each, but those that go to a file share one."""
        handles, name, written, size = [], unique_name(), [], 0
        for given in arrays:
            array = np.ascontiguousarray(given).view()
            if usage := task_usage.get():
                usage.bytes_written += array.nbytes
            if not array.size or (self.budget and self.budget.lend(array)):
                handles.append(Stored(array.shape, array.dtype.str, held=array))
                continue
            padding = bytes(-size % _ALIGNMENT)
            handles.append(Stored(array.shape, array.dtype.str, scratch=self, name=name, offset=size + len(padding)))
            written += [padding, pa.py_buffer(array)]
            size += len(padding) + array.nbytes
        if written:
            with (self.folder / name).create() as file:
                file.writelines(written)
        return handles


_own_folders: "weakref.WeakValueDictionary[Location, Scratch]" = weakref.WeakValueDictionary()


def _scratch_at(folder: Location, task_bytes: int) -> Scratch:
    """A handle that comes back from a worker joins the driver's own scratch, and so keeps it alive."""
    return _own_folders.get(folder) or Scratch(folder, task_bytes)


def joined(parts: Sequence[np.ndarray]) -> np.ndarray:
    return parts[0] if len(parts) == 1 else np.concatenate(parts)


def _mapped(file: Location, offset: int, size: int) -> pa.Buffer:
    with pa.memory_map(file.path) as source:
        source.seek(offset)
        return source.read_buffer(size)


def _downloaded(file: Location, offset: int, size: int) -> pa.Buffer:
    """A range of a remote file, in a mapped and unlinked local file. A file never changes, so none goes stale."""
    return _downloads.get((file, offset, size), size, lambda: mapped_copy(file.read_range(offset, size)))
