"""Files with fixed names, which several attempts at one task may write at the same time."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa

from graphbuilder_engine.storage import Location, unique_name


@dataclass(frozen=True)
class AtomicLocation(Location):
    """A file appears only once it is whole. On a disk, it is first written under a name of its own.

    So a speculative or retried attempt never truncates the winner's file, even if it is killed halfway.
    """

    attempts: Location
    """A folder on the same disk, for the files that are being written."""

    def __truediv__(self, name: str) -> "AtomicLocation":
        return replace(self, uri=super().__truediv__(name).uri)

    def create(self, compression: str | None = None) -> Any:
        return self._created(compression) if self.is_local else self.upload(compression)

    def write_table(self, table: pa.Table) -> None:
        (own := self.attempts / unique_name()).write_table(table)
        own.move_to(self)

    @contextmanager
    def _created(self, compression: str | None) -> Iterator[pa.NativeFile]:
        own = self.attempts / unique_name()
        with own.create(compression) as file:
            yield file
        own.move_to(self)
