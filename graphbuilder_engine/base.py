"""What an engine offers: `map` and `shuffle`."""

import os
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor, as_completed
from contextvars import ContextVar, copy_context
from functools import partial
from typing import Any, NamedTuple, TypeVar

import pyarrow as pa

from graphbuilder_engine.errors import GraphBuilderError
from graphbuilder_engine.storage import Location

Item = TypeVar("Item")
Emitted = TypeVar("Emitted")
Result = TypeVar("Result")


class Piece(NamedTuple):
    """Rows on their way to a bucket. The tag tells the inputs of a join apart."""

    bucket: int
    table: pa.Table
    tag: str = ""


Emit = Callable[[Item], Generator[Piece, None, Emitted]]
Reduce = Callable[[int, Iterator[Piece]], Result]

stop_signal: ContextVar[threading.Event | None] = ContextVar("stop_signal", default=None)


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def stop_if_cancelled() -> None:
    """A long task calls this between batches, so that a failed or interrupted job ends promptly."""
    signal = stop_signal.get()
    if signal is not None and signal.is_set():
        raise CancelledError


class Engine(ABC):
    """Runs functions as tasks. A task may be retried, so it writes only under unique names.

    The first error stops the other tasks, and is raised to the caller as the task raised it.
    """

    kind = ""
    """Like "embedded on 8 cores"."""
    shares_memory = False
    """Whether tasks run in the driver's process."""

    def __init__(self) -> None:
        self.on_progress: Callable[[int, int], None] = lambda done, total: None

    @property
    @abstractmethod
    def slots(self) -> int:
        """About how many tasks run at once. It may size tasks, but must never change a result."""

    @abstractmethod
    def map(self, items: Sequence[Item], function: Callable[[Item], Result]) -> list[Result]:
        """Run `function` on each item. The results are small, and come in the items' order."""

    def map_python(self, items: Sequence[Item], function: Callable[[Item], Result]) -> list[Result]:
        """As `map`, for a function that holds the GIL for most of its time."""
        return self.map(items, function)

    def map_then(
        self,
        items: Sequence[Item],
        first: Callable[[Item], Emitted],
        count: int,
        second: Callable[[list[Emitted], int], Result],
    ) -> tuple[list[Emitted], list[Result]]:
        """Two maps as one job: `second` runs for each number below `count`, and gets all the results of `first`."""
        results = self.map(items, first)
        return results, self.map(range(count), partial(second, results))

    @abstractmethod
    def shuffle(
        self, items: Sequence[Item], emit: Emit[Item, Emitted], reduce: Reduce[Result], buckets: int
    ) -> tuple[list[Emitted], list[Result]]:
        """Send the pieces that `emit` yields for each item to their buckets, and reduce each bucket that got any.

        `reduce` gets a bucket's pieces one at a time, by item and then in the order yielded.
        Returns what each `emit` returned, in the items' order, and what each `reduce` returned, by bucket.
        """

    def side_by_side(self, items: Sequence[Item], drive: Callable[[Item], Result]) -> list[Result]:
        """`drive` runs jobs of its own for each item. One machine takes them in turn, as each keeps it busy."""
        return [drive(item) for item in items]

    def scratch_near(self, shared: Location) -> str | None:
        """Where working data should go, given a folder that all tasks see. None stands for a temporary folder."""
        return shared.uri

    def shuffle_totals(self) -> dict[str, int]:
        """The bytes shuffled and spilled so far, if the engine counts them itself."""
        return {}

    def save_table(self, table: Any, folder: Location) -> None:
        """Copy a Spark DataFrame, or the catalog table of that name, to Parquet files in `folder`."""
        raise GraphBuilderError("A catalog table or a Spark DataFrame can be read only on Spark. Use --engine spark.")

    def close(self) -> None:  # noqa: B027 - most engines hold nothing
        """Release what the engine started."""


class Drained(Iterator[Piece]):
    """Iterates over an emitter's pieces, and keeps what it returned."""

    def __init__(self, pieces: Generator[Piece, None, Any]) -> None:
        self._pieces = pieces
        self.returned: Any = None

    def __next__(self) -> Piece:
        stop_if_cancelled()
        try:
            return next(self._pieces)
        except StopIteration as end:
            self.returned = end.value
            raise


def write_ipc(sink: pa.NativeFile, table: pa.Table) -> None:
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)


def read_ipc(data: pa.Buffer) -> pa.Table:
    return pa.ipc.open_stream(data).read_all()


def until_failure(
    items: Sequence[Item],
    function: Callable[[Item], Result],
    threads: int,
    on_progress: Callable[[int, int], None] = lambda done, total: None,
) -> list[Result]:
    """In threads, which `stop_if_cancelled` ends after the first error or an interrupt."""
    stop = threading.Event()
    inherited = {**copy_context(), stop_signal: stop}  # such as the caller's own S3 credentials
    pool = ThreadPoolExecutor(threads, initializer=lambda: [key.set(own) for key, own in inherited.items()])
    try:
        tasks = [pool.submit(function, item) for item in items]
        for done, task in enumerate(as_completed(tasks), 1):
            task.result()
            on_progress(done, len(tasks))
        return [task.result() for task in tasks]
    finally:
        stop.set()
        pool.shutdown(cancel_futures=True)


def in_threads(items: Iterable[Item], function: Callable[[Item], Result], threads: int = 16) -> list[Result]:
    """For reads and requests in this process, which start no engine. They read S3 with the caller's credentials."""
    context = copy_context()
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(lambda item: context.copy().run(function, item), items))
