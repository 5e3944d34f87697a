"""Which of a graph's partitions share a task."""

from collections.abc import Sequence
from typing import Protocol, TypeVar

from graphbuilder_engine.cuts import runs, wide_count
from graphbuilder_engine.workspace import Workspace

_LEAST_BLOCKS = 8
_UNEVEN = 1.2  # how much larger than the mean a partition may be, and still be one block


class _Counted(Protocol):
    @property
    def entries(self) -> int: ...


Part = TypeVar("Part", bound=_Counted)


def count_entries(parts: Sequence[Part]) -> int:
    return sum(part.entries for part in parts)


def grouped(space: Workspace, partitions: Sequence[Sequence[Part]], kept_whole: int = 1 << 20) -> list[list[Part]]:
    """The parts for each block. Small partitions share a block, and one over `kept_whole` entries may have several."""
    entries = sum(map(count_entries, partitions))
    # Splitting a partition adds mirrors, which only a cluster's further cores make up for.
    wanted = space.engine.slots if space.engine.shares_memory else wide_count(16 * entries, space.block_bytes)
    share = int(_UNEVEN * entries / max(_LEAST_BLOCKS, wanted))
    limit = min(space.block_bytes // 4, max(share, kept_whole))
    pieces = [piece for own in partitions for piece in runs(own, lambda part: part.entries, limit)]
    return [[part for piece in run for part in piece] for run in runs(pieces, count_entries, min(limit, share))]
