"""Merging the rows of one vertex or one edge into a single row."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphbuilder_engine.errors import GraphBuilderError
from graphbuilder_ops.spec.mappings import VertexMerge
from graphbuilder_ops.tables.arrays import holds, run_starts, sort_order, values, whole, with_column
from graphbuilder_ops.tables.blocks import ORDER, ROW, describe_row
from graphbuilder_ops.tables.sql import query

# Marks on a property's field: its values are all kept, or it is the raw count that tabulation keeps.
COLLECTED = {b"merge": b"collect"}
COUNTED = {b"merge": b"count"}
PREFERENCE = "_preference"  # a column: the higher it is, the earlier the row's source comes in `prefer`
_FOLDS = {"sum": np.add, "mean": np.add, "max": np.maximum, "min": np.minimum}


class Conflict(Exception):
    """Two rows of one vertex or edge disagree, and no rule says which wins."""

    def __init__(self, column: str, first: dict, second: dict) -> None:
        super().__init__(column, first, second)
        self.column, self.first, self.second = column, first, second

    def explained(self, subject: str, inputs: list[str]) -> GraphBuilderError:
        rows = (self.first, self.second)
        places = [describe_row(inputs, row[ROW]) for row in rows]
        if self.column in ("src", "dst"):
            facts = f"{subject} has different endpoints at {places[0]} and {places[1]}."
        else:
            first, second = (f"{str(row[self.column])[:80]!r} at {at}" for row, at in zip(rows, places, strict=True))
            facts = f"{subject} has two values for {self.column!r}: {first} and {second}."
        if ORDER in self.first:
            return GraphBuilderError(f"{facts} The `latest` column is equal in both. Mend the data, or use `collect`.")
        keep_all = "weight: sum" if self.column == "weight" else f"collect: [{self.column}]"
        return GraphBuilderError(
            f"{facts} Mend the data, or give its type a rule: `merge: {{latest: COLUMN}}` or `merge: {{{keep_all}}}`."
        )


def preference(merge: VertexMerge | None, source: str) -> int | None:
    """The PREFERENCE of a source's rows. Sources that `prefer` does not list come last."""
    if not merge or not merge.prefer:
        return None
    return len(merge.prefer) - merge.prefer.index(source) if source in merge.prefer else 0


def property_rules(merge: VertexMerge | None, properties: pa.Schema) -> dict[str, str]:
    default = "latest" if merge and merge.latest else "same"
    marked = {"collect": COLLECTED, "sum": COUNTED}
    return {
        field.name: next((rule for rule, mark in marked.items() if field.metadata == mark), default)
        for field in properties
    }


def merge_groups(table: pa.Table, groups: np.ndarray, firsts: np.ndarray, rules: Mapping[str, str]) -> pa.Table:
    """One row for each group, in the groups' order. A column without a rule takes the value of the earliest row.

    Rules: same, latest, collect, sum, mean, max and min. Rows are taken in input order, so that lists and
    floating-point sums do not depend on how the work was divided.
    """
    if len(firsts) == len(table):
        return table
    sizes = np.bincount(groups)
    repeated = np.flatnonzero(sizes[groups] > 1)
    places = values(table[ROW])[repeated] if ROW in table.column_names else None
    rows = table.take(repeated[sort_order(groups[repeated].astype(np.uint64), places)]).combine_chunks()
    several = np.flatnonzero(sizes > 1)
    runs = _Runs(rows, sizes[several])
    merged = rows.take(runs.starts)
    for name, rule in rules.items():
        if name in table.column_names:
            merged = with_column(merged, name, runs.merge(name, rule))
    picks = firsts.astype(np.int64)
    picks[several] = len(table) + np.arange(len(several))
    return pa.concat_tables([table, merged.cast(table.schema)]).take(picks)


class _Runs:
    """Rows sorted so that each group is one run."""

    def __init__(self, rows: pa.Table, sizes: np.ndarray) -> None:
        self.rows, self.sizes, self.starts = rows, sizes, np.cumsum(sizes) - sizes

    def merge(self, name: str, rule: str) -> pa.Array | np.ndarray:
        column = whole(self.rows[name])
        if rule in _FOLDS:
            folded = _FOLDS[rule].reduceat(values(column), self.starts)
            return folded / self.sizes if rule == "mean" else folded
        present = values(column.is_valid())
        if rule == "collect":
            lengths = np.add.reduceat(values(pc.list_value_length(column).fill_null(0)), self.starts)
            offsets = np.concatenate([[0], np.cumsum(lengths)]).astype(np.int32)
            absent = pa.array(~np.logical_or.reduceat(present, self.starts))
            return pa.ListArray.from_arrays(offsets, column.flatten(), column.type, mask=absent)
        if rule == "latest":
            ranks = values(pc.rank(self.rows[ORDER], tiebreaker="dense")).astype(np.int64)
            ranks[values(self.rows[ORDER].is_null())] = 0
            ranks[~present] = -1
            present = present & (ranks == np.maximum.reduceat(ranks, self.starts).repeat(self.sizes))
        return self._agreed(name, column, present)

    def _agreed(self, name: str, column: pa.Array, candidates: np.ndarray) -> pa.Array:
        """The value that a run's candidates share, or null if it has none."""
        rows = np.flatnonzero(candidates)
        runs = np.arange(len(self.sizes)).repeat(self.sizes)[rows]
        leaders = np.full(len(self.sizes), -1)
        starts = run_starts(runs)
        leaders[runs[starts]] = rows[starts]
        differs = _differ(column.take(rows), column.take(leaders[runs]))
        if differs.any():
            clash = int(differs.argmax())
            raise Conflict(name, *self.rows.take([leaders[runs[clash]], rows[clash]]).to_pylist())
        return column.take(pa.array(leaders, mask=leaders < 0))


def _differ(left: pa.Array, right: pa.Array) -> np.ndarray:
    if pa.types.is_nested(left.type):
        return values(query("SELECT a IS DISTINCT FROM b FROM rows", pa.table({"a": left, "b": right}))[0])
    differs = holds(pc.not_equal(left, right))
    return differs & ~holds(pc.and_(pc.is_nan(left), pc.is_nan(right))) if pa.types.is_floating(left.type) else differs
