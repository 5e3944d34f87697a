"""What every job does around its work: open the engine with the user's settings, hold a lease, and tidy up."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from itertools import compress
from typing import Any

from graphbuilder_engine.base import Engine, in_threads
from graphbuilder_engine.choose import open_engine
from graphbuilder_engine.progress import progress_display
from graphbuilder_engine.storage import Location
from graphbuilder_ops.spec.tasks import Tasks
from graphbuilder_ops.store.graph import Graph
from graphbuilder_ops.store.integrity import problem
from graphbuilder_ops.store.leases import WORK, lease
from graphbuilder_ops.store.manifest import DataFile
from graphbuilder_ops.tables.runner import Runner


@dataclass(frozen=True)
class Job:
    root: Location
    engine: Engine
    tasks: Tasks

    def workspace(self, scratch: str | None = None, memory: int = 1 << 30) -> Runner:
        """Its folder is in `scratch`, or by default beside the graph, and goes when it is closed."""
        place = scratch or self.engine.scratch_near(self.root / WORK)
        return Runner(self.engine, place, block_bytes=self.tasks.size, memory=memory)

    def damaged(self, folder: Location, files: list[DataFile]) -> list[DataFile]:
        """Those that differ from their checksums. The driver reads them itself if they would fit one task."""
        each = in_threads if sum(file.bytes for file in files) <= self.tasks.size else self.engine.map
        return list(compress(files, each(files, partial(problem, folder))))

    @contextmanager
    def step(self, name: str) -> Iterator[None]:
        before, display = self.engine.on_progress, progress_display.get()
        with display(name) if display else nullcontext(before) as self.engine.on_progress:
            try:
                yield
            finally:
                self.engine.on_progress = before


@contextmanager
def open_job(graph: Graph | Location, engine: Any, tasks: Tasks | None = None) -> Iterator[Job]:
    """A job on a snapshot, which `gc` then spares, or on a graph's folder. `tasks` are by default the snapshot's."""
    root, snapshot = (graph.root, graph.id) if isinstance(graph, Graph) else (graph, 0)
    tasks = tasks or (graph.tasks if isinstance(graph, Graph) else Tasks())
    with open_engine(engine, tasks.for_engine()) as running, lease(root, snapshot):
        yield Job(root, running, tasks)
