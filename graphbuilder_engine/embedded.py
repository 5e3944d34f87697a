"""The engine for one machine: threads, and a private temporary folder for shuffles that outgrow memory."""

import itertools
import os
import tempfile
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa

from graphbuilder_engine.base import (
    Drained,
    Emit,
    Emitted,
    Engine,
    Item,
    Piece,
    Reduce,
    Result,
    read_ipc,
    stop_if_cancelled,
    until_failure,
    usable_cores,
    write_ipc,
)
from graphbuilder_engine.processes import Worker
from graphbuilder_engine.settings import DEFAULTS
from graphbuilder_engine.storage import Location, writing_behind

_LONG_ROW_BYTES, _LONG_ROWS_SHARE = 4 << 10, 8  # long rows cost little to spill, and their tasks need the memory


class _Spilled(NamedTuple):
    bucket: int
    tag: str
    path: str
    offset: int
    length: int

    def load(self) -> Piece:
        with pa.OSFile(self.path) as file:
            file.seek(self.offset)
            return Piece(self.bucket, read_ipc(file.read_buffer(self.length)), self.tag)


class EmbeddedEngine(Engine):
    shares_memory = True

    def __init__(self, threads: int | None = None, shuffle_memory: int = DEFAULTS.shuffle_memory) -> None:
        super().__init__()
        self.kind = f"embedded on {usable_cores()} cores"
        self.threads = threads or usable_cores()
        self.shuffle_memory = shuffle_memory
        self.shuffled_bytes = self.spilled_bytes = 0

    @property
    def slots(self) -> int:
        return self.threads

    def scratch_near(self, shared: Location) -> str | None:
        """One machine has no use for S3 as its scratch, and it may read a graph that it cannot write."""
        return shared.uri if shared.is_local and os.access(shared.parent.path, os.W_OK) else None

    def shuffle_totals(self) -> dict[str, int]:
        return {"shuffle_bytes": self.shuffled_bytes, "spilled_bytes": self.spilled_bytes}

    @writing_behind()
    def map(self, items: Sequence[Item], function: Callable[[Item], Result]) -> list[Result]:
        return until_failure(items, function, self.threads, self.on_progress)

    def map_python(self, items: Sequence[Item], function: Callable[[Item], Result]) -> list[Result]:
        """One thread has the use of this process, and each other hands its tasks to a process of its own."""
        own, arrivals = threading.local(), itertools.count()

        def delegate(item: Item) -> Result:
            if not hasattr(own, "run"):
                own.run = workers.enter_context(closing(Worker(function))) if next(arrivals) else function
            return own.run(item)

        with ExitStack() as workers:
            return self.map(items, delegate)

    def shuffle(
        self, items: Sequence[Item], emit: Emit[Item, Emitted], reduce: Reduce[Result], buckets: int
    ) -> tuple[list[Emitted], list[Result]]:
        outboxes: list[list[Piece | _Spilled]] = [[] for _ in items]
        inboxes: dict[int, list[Piece | _Spilled]] = defaultdict(list)
        emitted_bytes, lock = 0, threading.Lock()

        def send(index: int) -> Emitted:
            nonlocal emitted_bytes
            pieces, spill, path = Drained(emit(items[index])), None, str(Path(folder) / str(index))
            with ExitStack() as files:
                for piece in pieces:
                    with lock:
                        emitted_bytes += (size := piece.table.nbytes)
                        is_long = size >= _LONG_ROW_BYTES * len(piece.table) > 0
                        fits = emitted_bytes <= self.shuffle_memory // (_LONG_ROWS_SHARE if is_long else 1)
                        self.spilled_bytes += 0 if fits else size
                    if fits:
                        outboxes[index].append(piece)
                        continue
                    spill = spill or files.enter_context(pa.OSFile(path, "wb"))
                    offset = spill.tell()
                    write_ipc(spill, piece.table)
                    outboxes[index].append(_Spilled(piece.bucket, piece.tag, path, offset, spill.tell() - offset))
            return pieces.returned

        def receive(bucket: int) -> Iterator[Piece]:
            for held in inboxes.pop(bucket):
                stop_if_cancelled()
                yield held.load() if isinstance(held, _Spilled) else held

        with tempfile.TemporaryDirectory(prefix="graphbuilder-") as folder:
            emitted = self.map(range(len(items)), send)
            for held in itertools.chain.from_iterable(outboxes):
                inboxes[held.bucket].append(held)
            outboxes.clear()
            self.shuffled_bytes += emitted_bytes
            return emitted, self.map(sorted(inboxes), lambda bucket: reduce(bucket, receive(bucket)))
