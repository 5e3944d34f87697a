"""Running tasks on blocks, and accounting for every row that they leave out."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from graphbuilder_engine.base import Engine
from graphbuilder_engine.scratch import Scratch
from graphbuilder_engine.workspace import Workspace
from graphbuilder_ops.store.manifest import StageReport
from graphbuilder_ops.store.tables import REJECTED
from graphbuilder_ops.tables.blocks import Block

if TYPE_CHECKING:
    from graphbuilder_ops.spec.model import Spec


@dataclass
class Outcome:
    """What a task returns."""

    blocks: list[Block] = field(default_factory=list)
    rejects: list[Block] = field(default_factory=list)
    rejected: Counter[str] = field(default_factory=Counter)
    dropped: Counter[str] = field(default_factory=Counter)


class Output:
    """Gathers a task's rows into blocks of bounded size, and accounts for the rows that it leaves out."""

    def __init__(self, scratch: Scratch) -> None:
        self.scratch, self.outcome = scratch, Outcome()
        self._held: dict[str | None, list[pa.Table]] = defaultdict(list)  # rejected rows are under None
        self._held_bytes = 0

    def add(self, type: str | None, table: pa.Table, growth: int = 0) -> None:
        """`growth` is how many more bytes the rows will take when they are read."""
        if len(table):
            self._held[type].append(table)
            self._held_bytes += table.nbytes + growth
        if self._held_bytes >= self.scratch.task_bytes // 2:
            self.finish()

    def reject(self, reason: str, files: pa.Array, places: np.ndarray, details: pa.Array) -> None:
        self.outcome.rejected[reason] += len(places)
        self.add(None, pa.table([files, places, pa.repeat(reason, len(places)), details], schema=REJECTED))

    def keep(self, table: pa.Table, mask: np.ndarray, reason: str) -> pa.Table:
        """The rows in `mask`. The others are counted as dropped."""
        if not (dropped := len(table) - int(np.count_nonzero(mask))):
            return table
        self.outcome.dropped[reason] += dropped
        return table.filter(mask)

    def finish(self) -> Outcome:
        for type, tables in self._held.items():
            blocks = self.outcome.rejects if type is None else self.outcome.blocks
            blocks.append(Block.store(self.scratch, pa.concat_tables(tables), type or ""))
        self._held.clear()
        self._held_bytes = 0
        return self.outcome


Rewrite = Callable[[pa.Table, str, Output], pa.Table]


class Runner(Workspace):
    """A workspace that adds up its tasks' outcomes."""

    def _attach(self, engine: Engine, scratch: Scratch, memory: int) -> None:
        super()._attach(engine, scratch, memory)
        self.report, self.rejects = StageReport(), list[Block]()

    def collect(self, outcomes: Iterable[Outcome]) -> list[Block]:
        blocks = []
        for outcome in outcomes:
            blocks += outcome.blocks
            self.rejects += outcome.rejects
            self.report.rejected += outcome.rejected
            self.report.dropped += outcome.dropped
        return blocks

    def rewrite(self, blocks: list[Block], function: Rewrite) -> list[Block]:
        """Pass each block through `function`, which may drop rows and change or add columns."""
        return self.collect(self.map(blocks, partial(_rewrite, self.scratch, function)))


class Context(Runner):
    """The runner of one stage, with the spec and the run's time in microseconds."""

    def __init__(self, engine: Engine, scratch: Scratch, spec: "Spec", as_of: int = 0) -> None:
        super().__init__(engine, scratch)
        self.spec, self.as_of = spec, as_of


def _rewrite(scratch: Scratch, function: Rewrite, block: Block) -> Outcome:
    output, before = Output(scratch), block.read()
    after = function(before, block.type, output)
    same = [name for name in block.columns if _memory(before[name]) == _memory(after[name])]
    if same:
        output.outcome.blocks.append(block.amended(scratch, after.drop_columns(same), after.nbytes))
    else:
        output.add(block.type, after)
    return output.finish()


def _memory(column: pa.ChunkedArray) -> list[tuple[int, int, list[int]]]:
    return [
        (chunk.offset, len(chunk), [buffer.address for buffer in chunk.buffers() if buffer]) for chunk in column.chunks
    ]
