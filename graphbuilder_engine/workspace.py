"""The one way to run tasks on blocks: an engine, and a scratch folder that its tasks share."""

import functools
import math
import operator
import os
import sys
import tempfile
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, nullcontext
from typing import Any, Generic, NamedTuple, Self, TypeVar

import numpy as np
from threadpoolctl import ThreadpoolController

from graphbuilder_engine.base import Emit, Emitted, Engine, Item, Reduce, Result, stop_if_cancelled
from graphbuilder_engine.choose import open_engine
from graphbuilder_engine.cuts import Cuts, even_cuts, spans, wide_count
from graphbuilder_engine.embedded import EmbeddedEngine
from graphbuilder_engine.errors import GraphBuilderError
from graphbuilder_engine.scratch import MemoryBudget, Scratch, Usage, task_usage
from graphbuilder_engine.storage import Location, resolve, unique_name

Total = TypeVar("Total")

_FOLD_BYTES = 128 << 20  # of partial results on the driver


class Shuffled(NamedTuple, Generic[Emitted, Result]):
    emitted: list[Emitted]
    """What each `emit` returned, in the items' order."""
    reduced: list[Result]
    """What `reduce` returned for each bucket that got a piece."""


class Workspace:
    """Runs tasks, and holds the blocks that they write. Matrices live in a workspace, and end with it.

    `engine` is "embedded", "spark", "sc://host:port", a SparkSession or an Engine. `scratch` is a folder or s3://
    prefix that every worker sees; the default, a temporary folder, serves one machine. `block_bytes` sizes blocks.
    `memory` is what one process may keep: embedded, more than that goes to `scratch`; on Spark, a decomposition that
    needs less runs inside one task. With 0, everything is distributed.

    If `scratch` is a Scratch, tasks write straight into its folder, and their files outlast the workspace.
    """

    def __init__(
        self,
        engine: Any = "embedded",
        scratch: str | os.PathLike[str] | Scratch | None = None,
        *,
        block_bytes: int = 64 << 20,
        memory: int = 1 << 30,
    ) -> None:
        if block_bytes < 64 or memory < 0:
            raise GraphBuilderError(f"block_bytes is {block_bytes} and memory is {memory}. Give at least 64 and 0.")
        cleanup = ExitStack()
        self._close, self._marker = weakref.finalize(self, cleanup.close), None
        if not isinstance(scratch, Scratch):
            own = f"{resolve(scratch)}/scratch-{unique_name()}" if scratch else tempfile.mkdtemp(prefix="graphbuilder-")
            scratch = Scratch(Location(own), block_bytes)
            cleanup.callback(scratch.folder.delete)
            self._marker = scratch.folder / "workspace"
            self._marker.write(b"")
        self._attach(cleanup.enter_context(open_engine(engine)), scratch, memory)

    def _attach(self, engine: Engine, scratch: Scratch, memory: int) -> None:
        self.engine, self.scratch, self.memory, self.usage = engine, scratch, memory, Usage()
        self.folder, self.block_bytes = scratch.folder, scratch.task_bytes
        self._kept: list[object] = []
        self._budget = MemoryBudget(memory) if engine.shares_memory else None

    def __getstate__(self) -> tuple[Scratch, int]:
        return self.scratch, self.memory

    def __setstate__(self, state: tuple[Scratch, int]) -> None:
        """Inside a task, a workspace runs its jobs on the task's own core."""
        self._marker = None
        self._attach(EmbeddedEngine(threads=1), *state)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._close()

    def new_scratch(self, on_disk: bool = False) -> Scratch:
        """A place for one job's arrays, which go once no handle refers to them."""
        return self.scratch.temporary(None if on_disk else self._budget)

    def keep(self, holder: object) -> None:
        """Keep the blocks that `holder` refers to until the workspace closes, for a reader outside it."""
        self._kept.append(holder)

    def map(self, items: Sequence[Item], function: Callable[[Item], Result], holds_gil: bool = False) -> list[Result]:
        """Run a task for each item. Tasks return what is small, and put the rest in a scratch."""
        self.require_open()
        run = self.engine.map_python if holds_gil else self.engine.map
        with one_blas_thread() if len(items) > 1 else nullcontext():
            return self._counted(run(items, functools.partial(_task, self._marker, function)))

    def map_then(
        self,
        items: Sequence[Item],
        first: Callable[[Item], Emitted],
        count: int,
        second: Callable[[list[Emitted], int], Result],
    ) -> tuple[list[Emitted], list[Result]]:
        """As the engine's `map_then`."""
        self.require_open()
        tasks = functools.partial(_task, self._marker, first), functools.partial(_then, self._marker, second)
        with one_blas_thread():
            firsts, seconds = self.engine.map_then(items, tasks[0], count, tasks[1])
        results = self._counted([*firsts, *seconds])
        return results[: len(items)], results[len(items) :]

    def fits_one_task(self, data_bytes: int, working_bytes: int) -> bool:
        """Whether a problem is small enough that an iteration should run whole in one task."""
        return data_bytes <= 2 * self.block_bytes and working_bytes <= self.memory

    def run(self, function: Callable[[], Result], in_one_task: bool) -> Result:
        """Call a function that runs many jobs. Inside one task, a cluster has to start only one."""
        return self.map([function], operator.call)[0] if in_one_task and not self.engine.shares_memory else function()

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
        self, items: Sequence[Item], emit: Emit[Item, Emitted], reduce: Reduce[Result], buckets: int
    ) -> Shuffled[Emitted, Result]:
        """As the engine's `shuffle`."""
        self.require_open()
        emitted, reduced = self.engine.shuffle(items, emit, functools.partial(_task, self._marker, reduce), buckets)
        return Shuffled(emitted, self._counted(reduced))

    def cuts(self, length: int, row_bytes: float) -> Cuts:
        """Row blocks of at most `block_bytes`; and enough for a cluster, unless they would be tiny."""
        blocks = length * row_bytes / self.block_bytes
        count = max(math.ceil(blocks), min(4, int(blocks * 32)), wide_count(length * row_bytes, self.block_bytes))
        return even_cuts(length, count + count % 2 * (count > 1))

    def _counted(self, results: Sequence[tuple[Any, Usage]]) -> list[Any]:
        self.usage.jobs += 1
        for _, usage in results:
            self.usage.add(usage)
            if enclosing := task_usage.get():
                enclosing.add(usage)
        return [result for result, _ in results]

    def require_open(self) -> None:
        if hasattr(self, "_close") and not self._close.alive:
            raise GraphBuilderError("The matrix's workspace is closed. Convert or write results before it closes.")


def one_blas_thread() -> AbstractContextManager[Any]:
    """Tasks fill the cores already, and BLAS's idle threads spin."""
    return _thread_pools("scipy.linalg" in sys.modules).limit(limits=1, user_api="blas")


@functools.cache
def _thread_pools(_has_scipy: bool) -> ThreadpoolController:
    """SciPy brings a BLAS of its own, which a controller made before its import would miss."""
    return ThreadpoolController()


def _until_cancelled(items: Sequence[Item]) -> Iterator[Item]:
    for item in items:
        stop_if_cancelled()
        yield item


def _then(
    marker: Location | None, function: Callable[..., Result], firsts: list[tuple[Any, Usage]], index: int
) -> tuple[Result, Usage]:
    return _task(marker, function, [result for result, _ in firsts], index)


def _task(marker: Location | None, function: Callable[..., Result], *arguments: Any) -> tuple[Result, Usage]:
    if marker and marker.is_local and not marker.exists():
        raise GraphBuilderError(
            f"A worker cannot see {marker.parent}. On a cluster, the graph, `out` and `scratch` must be on S3 "
            "(s3://) or on a disk that the driver and all workers share."
        )
    token = task_usage.set(usage := Usage())
    try:
        with np.errstate(over="ignore", invalid="ignore"):  # reported, with its place, when a block is stored
            return function(*arguments), usage
    finally:
        task_usage.reset(token)
