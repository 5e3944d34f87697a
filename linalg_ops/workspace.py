"""A workspace: the engine that runs a matrix's tasks, and the scratch folder that holds its blocks."""

import functools
import itertools
import math
import operator
import os
import tempfile
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, nullcontext
from typing import Any, TypeVar

import numpy as np
from threadpoolctl import ThreadpoolController

from graphbuilder_engine.base import Emit, Engine, Item, Piece, Result, stop_if_cancelled
from graphbuilder_engine.choose import open_engine
from graphbuilder_engine.embedded import EmbeddedEngine
from graphbuilder_engine.errors import GraphBuilderError
from graphbuilder_engine.storage import Location, resolve, unique_name
from linalg_ops.scratch import Budget, Shelf, Usage, task_usage

Total = TypeVar("Total")
Cuts = tuple[int, ...]
"""Where the stripes of an axis start, and last its length."""

_FOLD_BYTES = 128 << 20  # of partial results on the driver
_MARKER = "workspace"


class Workspace:
    """Matrices live in a workspace, and end with it.

    `engine` is "embedded", "spark", "sc://host:port", a SparkSession or an Engine. `scratch` is a folder or s3://
    prefix that every worker sees; the default, a temporary folder, serves one machine. `block_bytes` sizes blocks.
    `memory` is what one process may keep: embedded, more than that goes to `scratch`; on Spark, a decomposition that
    needs less runs inside one task. With 0, everything is distributed.
    """

    def __init__(
        self,
        engine: Any = "embedded",
        scratch: str | os.PathLike[str] | None = None,
        *,
        block_bytes: int = 64 << 20,
        memory: int = 1 << 30,
    ) -> None:
        if block_bytes < 64 or memory < 0:
            raise GraphBuilderError(f"block_bytes is {block_bytes} and memory is {memory}. Give at least 64 and 0.")
        cleanup = ExitStack()
        self._close = weakref.finalize(self, cleanup.close)
        if scratch is None:
            self.folder = Location(tempfile.mkdtemp(prefix="graphbuilder-linalg-"))
        else:
            self.folder = Location(resolve(scratch)) / f"linalg-{unique_name()}"
        cleanup.callback(self.folder.delete)
        (self.folder / _MARKER).write(b"")
        self.block_bytes, self.memory = block_bytes, memory
        self._attach(cleanup.enter_context(open_engine(engine)))

    def _attach(self, engine: Engine) -> None:
        self.engine, self.usage = engine, Usage()
        self._kept: list[object] = []
        self.is_embedded = isinstance(engine, EmbeddedEngine)
        self._budget = Budget(self.memory) if self.is_embedded else None

    def __getstate__(self) -> tuple[Location, int, int]:
        return self.folder, self.block_bytes, self.memory

    def __setstate__(self, state: tuple[Location, int, int]) -> None:
        """Inside a task, a workspace runs its jobs on the task's own core."""
        self.folder, self.block_bytes, self.memory = state
        self._attach(EmbeddedEngine(threads=1))

    def __enter__(self) -> "Workspace":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._close()

    def shelf(self) -> Shelf:
        return Shelf.under(self.folder, self._budget)

    def keep(self, holder: object) -> None:
        """Keep the blocks that `holder` refers to until the workspace closes, for a reader outside it."""
        self._kept.append(holder)

    def map(self, items: Sequence[Item], function: Callable[[Item], Result]) -> list[Result]:
        """A task for each item. Tasks return what is small, and put the rest on a `shelf()`."""
        self.require_open()
        with one_blas_thread() if len(items) > 1 else nullcontext():
            return self._counted(self.engine.map(items, functools.partial(_task, self.folder, function)))

    def fold(
        self,
        items: Sequence[Item],
        function: Callable[[Item], Total],
        combine: Callable[[Total, Total], Total] = operator.add,
        result_bytes: int = 1,
    ) -> Total:
        """Run `function` over the items and combine the results, in an order that no engine changes.

        The bigger a result, the more items a task combines by itself, so that the driver gets few.
        """

        def run(group: Sequence[Item]) -> Total:
            return functools.reduce(combine, (function(item) for item in _until_cancelled(group)))

        cuts = even_cuts(len(items), max(4, _FOLD_BYTES // max(result_bytes, 1)))
        return functools.reduce(combine, self.map([items[start:stop] for start, stop in spans(cuts)], run))

    def shuffle(
        self,
        items: Sequence[Item],
        emit: Emit[Item, Any],
        reduce: Callable[[int, Iterator[Piece]], Result],
        buckets: int,
    ) -> list[Result]:
        """What `reduce` returns for each bucket that got a piece."""
        self.require_open()
        receive = functools.partial(_task, self.folder, reduce)
        return self._counted(self.engine.shuffle(items, emit, receive, buckets)[1])

    def cuts(self, length: int, row_bytes: float) -> Cuts:
        """Stripes of at most `block_bytes`; and four or more, unless they would be tiny."""
        blocks = length * row_bytes / self.block_bytes
        count = max(math.ceil(blocks), min(4, int(blocks * 32)))
        return even_cuts(length, count + count % 2 * (count > 1))

    def _counted(self, results: list[tuple[Result, Usage]]) -> list[Result]:
        self.usage.jobs += 1
        for _, usage in results:
            self.usage.add(usage)
            if enclosing := task_usage.get():
                enclosing.add(usage)
        return [result for result, _ in results]

    def require_open(self) -> None:
        if hasattr(self, "_close") and not self._close.alive:
            raise GraphBuilderError("The matrix's workspace is closed. Convert or write results before it closes.")


def even_cuts(length: int, count: int) -> Cuts:
    count = max(1, min(count, length))
    return tuple(length * index // count for index in range(count + 1))


def spans(cuts: Cuts) -> list[tuple[int, int]]:
    return list(itertools.pairwise(cuts))


def stripe_of(ids: np.ndarray, cuts: Cuts) -> np.ndarray:
    return np.searchsorted(np.array(cuts[1:-1], np.int64), ids, "right")


def one_blas_thread() -> AbstractContextManager[Any]:
    """Tasks fill the cores already, and BLAS's idle threads spin."""
    return _thread_pools().limit(limits=1, user_api="blas")


@functools.cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()


def _until_cancelled(items: Sequence[Item]) -> Iterator[Item]:
    for item in items:
        stop_if_cancelled()
        yield item


def _task(folder: Location, function: Callable[..., Result], *arguments: Any) -> tuple[Result, Usage]:
    if folder.is_local and not (folder / _MARKER).exists():
        raise GraphBuilderError(f"A worker cannot see {folder}. Give a shared folder or an s3:// prefix as `scratch`.")
    token = task_usage.set(usage := Usage())
    try:
        with np.errstate(over="ignore", invalid="ignore"):  # reported, with its place, when a block is stored
            return function(*arguments), usage
    finally:
        task_usage.reset(token)
