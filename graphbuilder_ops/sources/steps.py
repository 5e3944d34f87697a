"""The steps that shape a source's rows, and the columns that each of them needs."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Sequence

from graphbuilder_ops.sources.rows import Rows


class Step(ABC):
    """Its repr tells how it reads its columns: a cached extraction serves only while that stays the same."""

    @property
    @abstractmethod
    def reads(self) -> Collection[str]: ...

    @abstractmethod
    def gives(self, column: str) -> bool: ...

    @abstractmethod
    def apply(self, rows: Rows, wanted: Collection[str]) -> Rows:
        """The rows after the step, with just the `wanted` columns."""

    def insists(self, is_result_required: bool) -> bool:
        """Whether every file must have the columns that it reads."""
        return True


def needed_by(steps: Sequence[Step], wanted: dict[str, bool]) -> dict[str, bool]:
    """The columns that the steps start from in order to give `wanted`, and whether every file must have them."""
    needed = dict(wanted)
    for step in reversed(steps):
        results = [needed.pop(name) for name in list(needed) if step.gives(name)]
        needed |= {name: needed.get(name, False) or step.insists(any(results)) for name in step.reads}
    return needed


def steps_for(steps: Sequence[Step], columns: Iterable[str]) -> list[Step]:
    """Those that the columns need."""
    wanted, chosen = set(columns), list[Step]()
    for step in reversed(steps):
        if given := set(filter(step.gives, wanted)):
            wanted = wanted - given | set(step.reads)
            chosen.insert(0, step)
    return chosen


def shape(rows: Rows, steps: Sequence[Step], mapped: Iterable[str]) -> Rows:
    """Apply the steps, and keep the `mapped` columns."""
    last = dict.fromkeys(mapped, False)
    for index, step in enumerate(steps):
        rows = step.apply(rows, needed_by(steps[index + 1 :], last))
    return rows
