"""Searching stored vectors in this process, a file at a time on each core."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphbuilder_engine.base import in_threads, usable_cores
from graphbuilder_engine.errors import GraphBuilderError
from graphbuilder_engine.storage import Location
from graphbuilder_ops.store import tables
from graphbuilder_ops.store.lookup import NAMED, VertexFile
from graphbuilder_ops.store.results import Result

each_file = partial(in_threads, threads=min(usable_cores(), 8))  # each thread holds a file


class VectorFiles(NamedTuple):
    """Files with a `uid` and a column of vectors."""

    files: list[Location]
    column: str
    width: int

    @classmethod
    def of_result(cls, result: Result, column: str | None) -> "VectorFiles":
        column, files = result.vector_column(column), [result.folder / file.path for file in result.manifest.files]
        return cls(files, column, result.schema.field(column).type.list_size)

    def read(self, file: Location) -> tuple[np.ndarray, np.ndarray]:
        """The uids and the vectors, without those that are null, zeros or not finite."""
        table = tables.read_parquet(file, ["uid", self.column])
        lengths = pc.list_value_length(table[self.column]).fill_null(0).to_numpy()
        if (others := lengths[(lengths > 0) & (lengths != self.width)]).size:
            raise GraphBuilderError(
                f"{self.column!r} holds lists of {self.width:,} and of {others[0]:,} numbers. Choose another property."
            )
        table = table if lengths.all() else table.filter(lengths > 0)
        rows = pc.list_flatten(table[self.column]).to_numpy().reshape(-1, self.width)
        usable = rows.any(axis=1) & np.isfinite(rows).all(axis=1)
        return table["uid"].to_numpy()[usable], rows if usable.all() else rows[usable]

    def rows(self, uids: np.ndarray) -> np.ndarray:
        """Of a few vertices, with zeros for one that has no vector."""
        out = np.zeros((len(uids), self.width))
        for file in self.files:
            if np.isin(uids, _uids(file)).any():
                own, rows = self.read(file)
                places = pc.index_in(uids, pa.array(own)).fill_null(-1).to_numpy()
                out[places >= 0] = rows[places[places >= 0]]
        return out

    def knows(self, uid: int) -> bool:
        return any(uid in _uids(file) for file in self.files)

    def gramian(self) -> np.ndarray:
        return np.sum(each_file(self.files, lambda file: (rows := self.read(file)[1].astype(float)).T @ rows), axis=0)

    def best(
        self, among: list[VertexFile], but: np.ndarray, score: Callable[[np.ndarray], np.ndarray], top: int, name: str
    ) -> pa.Table:
        """type, key, the score under this name, and caption. Only today's vertices take a place, but for some uids."""
        wanted = np.setdiff1d(np.concatenate([but, *(_uids(file.location) for file in among)]), but)

        def highest(*parts: pa.Table) -> pa.Table:
            table, order = pa.concat_tables(parts), [(name, "descending"), ("uid", "ascending")]
            return table.take(pc.select_k_unstable(table, min(top, len(table)), order)) if len(table) else table

        def of_file(file: Location) -> pa.Table:
            uids, rows = self.read(file)
            keep = np.isin(uids, wanted, assume_unique=True) & np.isfinite(scores := score(rows))
            return highest(pa.table({"uid": uids[keep], name: scores[keep]}))

        best = highest(*each_file(self.files, of_file))
        names = each_file(among, lambda file: file.named(best["uid"].to_numpy(), "uid"))
        found = pa.concat_tables([NAMED.empty_table(), *names])
        found = found.take(pc.index_in(best["uid"], found["uid"]))
        return pa.table({"type": found["type"], "key": found["key"], name: best[name], "caption": found["label"]})


def require_top(top: Any) -> int:
    if not isinstance(top, int) or top < 1:
        raise GraphBuilderError(f"top is {top!r}. Give a whole number from 1 up.")
    return top


def _uids(file: Location) -> np.ndarray:
    return tables.read_parquet(file, ["uid"])[0].to_numpy()
