"""What Delta and Iceberg tables share: data files that never change, so that an append is read by itself."""

from abc import abstractmethod
from collections.abc import Iterator
from copy import copy
from typing import Any

import numpy as np
import pyarrow as pa

from graphbuilder_ops.sources.tables.base import Batch, Input, InputPart, numbered
from graphbuilder_ops.store.manifest import InputFile
from graphbuilder_ops.tables.blocks import PLACE_BITS

_LIKELY_RATIO = 3


class LakeInput(Input):
    """A row's place is its number among the live rows of its data file."""

    def __init__(self, name: str, schema: pa.Schema, members: list[InputFile]) -> None:
        """A member's version stands for the deletes and the partition values that apply to it."""
        self.name, self.schema, self.members = name, schema, tuple(members)
        self._sizes = np.array([max(file.bytes, 1) * _LIKELY_RATIO for file in members], np.int64)
        self._unread, self.bytes = np.arange(len(members)), int(self._sizes.sum())

    @property
    def names(self) -> list[str]:
        return [file.uri for file in self.members] or [self.name]

    def without(self, reused: np.ndarray) -> "LakeInput | None":
        if reused.all() or not self.members:
            return None
        left = copy(self)
        left._unread, left.bytes = np.flatnonzero(~reused), int(self._sizes[~reused].sum())
        return left

    def parts(self, part_bytes: int, probed: list[Any]) -> list[InputPart]:
        cuts = np.flatnonzero(np.diff(np.cumsum(self._sizes[self._unread]) // max(part_bytes, 1))) + 1
        return [InputPart(int(self._sizes[files].sum()), files.tolist()) for files in np.split(self._unread, cuts)]

    def read(self, part: InputPart, columns: list[str]) -> Iterator[Batch]:
        for index, batches in zip(part.where, self.read_files(part.where, columns), strict=True):
            yield from numbered(batches, (index << PLACE_BITS) + 1)

    @abstractmethod
    def read_files(self, indexes: list[int], columns: list[str]) -> Iterator[Iterator[pa.RecordBatch]]:
        """The batches of each of these members."""


def unreadable(file: str, error: Exception) -> str:
    return f"{file} cannot be read: {error}. If the table was compacted or cleaned meanwhile, build again."
