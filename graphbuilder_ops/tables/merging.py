"""Merging the rows of one vertex or one edge into a single row."""

from collections.abc import Callable, Mapping
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphbuilder_engine.errors import GraphBuilderError
from graphbuilder_ops.spec.mappings import VertexMerge
from graphbuilder_ops.tables.arrays import (
    counting_up,
    grouped_order,
    holds,
    run_starts,
    sort_order,
    values,
    whole,
    with_column,
)
from graphbuilder_ops.tables.blocks import ORDER, ROW, describe_row
from graphbuilder_ops.tables.hashing import group_pairs, hash_keys
from graphbuilder_ops.tables.sql import query
from graphbuilder_ops.tables.sums import condensed, exact_sums

# Marks on a property's field: its values are all kept, or it is the raw count that tabulation keeps.
COLLECTED = {b"merge": b"collect"}
COUNTED = {b"merge": b"count"}
PREFERENCE = "_preference"  # a column: the higher it is, the earlier the row's source comes in `prefer`
_SAMPLE_ROWS = 256
_EXTREMES = {"max": np.maximum, "min": np.minimum}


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
        if PREFERENCE in self.first:
            remedy = "Mend the data, or add `latest: COLUMN` or `collect`."
            return GraphBuilderError(f"{facts} `prefer` puts neither row's source first. {remedy}")
        keep_all = "weight: sum" if self.column == "weight" else f"collect: [{self.column}]"
        return GraphBuilderError(
            f"{facts} Mend the data, or give its type a rule: `merge: {{latest: COLUMN}}`, "
            f"`merge: {{prefer: [SOURCE]}}` or `merge: {{{keep_all}}}`."
        )


def preference(merge: VertexMerge | None, source: str) -> int | None:
    """The PREFERENCE of a source's rows. Sources that `prefer` does not list come last."""
    if not merge or not merge.prefer:
        return None
    return len(merge.prefer) - merge.prefer.index(source) if source in merge.prefer else 0


def property_rules(merge: VertexMerge | None, properties: pa.Schema) -> dict[str, str]:
    return column_rules(properties, bool(merge and (merge.latest or merge.prefer)))


def column_rules(properties: pa.Schema, is_ranked: bool) -> dict[str, str]:
    default = "latest" if is_ranked else "same"
    marked = {"collect": COLLECTED, "sum": COUNTED}
    return {
        field.name: next((rule for rule, mark in marked.items() if field.metadata == mark), default)
        for field in properties
    }


def merge_groups(table: pa.Table, groups: np.ndarray, firsts: np.ndarray, rules: Mapping[str, str]) -> pa.Table:
    """One row for each group, in the groups' order. A column without a rule takes the value of the earliest row.

    Rules: same, latest (by PREFERENCE, then ORDER), collect, sum, mean, max and min. Rows are taken in input order and
    sums are exact, so that nothing depends on how the work was divided.
    """
    if len(firsts) == len(table):
        return table
    sizes = np.bincount(groups)
    several = np.flatnonzero(sizes > 1)
    runs = _Runs(table, groups, np.flatnonzero(sizes[groups] > 1), sizes[several])
    merged = runs.rows.take(runs.starts)
    for name, rule in rules.items():
        if name in table.column_names:
            merged = with_column(merged, name, runs.merge(name, rule))
    if len(several) == len(firsts):
        return merged.cast(table.schema)
    picks = firsts.astype(np.int64)
    picks[several] = len(table) + np.arange(len(several))
    return pa.concat_tables([table, merged.cast(table.schema)]).take(picks)


Identity = Callable[[pa.Table], tuple[np.ndarray, np.ndarray]]
"""Two numbers for each row, which are equal for the rows that merge."""


def mostly_repeats(table: pa.Table, identity: Identity) -> bool:
    """By a sample. If not, the rows are spread too well to fill one task."""
    rows = np.arange(0, len(table), -(-len(table) // _SAMPLE_ROWS))
    return 2 * len(group_pairs(*identity(table.take(rows)))[1]) < len(rows)


def thin_groups(table: pa.Table, identity: Identity, rules: Mapping[str, str]) -> pa.Table:
    """A few rows of each group, which give the same result or conflict as all, whatever other rows they later meet.

    It has no `mean`, which is a sum and a count.
    """
    groups = group_pairs(*identity(table))[0]
    runs = _Runs(table, groups, np.arange(len(table)), np.bincount(groups))
    rows, kept = runs.rows, np.zeros(len(table), bool)
    kept[runs.starts] = True
    for name, rule in rules.items():
        if name not in table.column_names:
            continue
        if rule == "sum":
            terms, counts = condensed(values(rows[name]), runs.sizes)
            rows = with_column(rows, name, terms)
            kept[runs.starts.repeat(counts) + counting_up(counts)] = True
        elif rule in _EXTREMES:
            rows = with_column(rows, name, np.repeat(runs.merge(name, rule), runs.sizes))
        elif rule == "collect":
            kept |= values(rows[name].is_valid())
        else:
            leaders, rivals = runs.contest(name, rule)
            kept[leaders[leaders >= 0]] = kept[rivals] = True
    return rows.filter(kept)


def thin_vertices(rows: pa.Table, rules: Mapping[str, str]) -> pa.Table:
    """Rows on their way to a shard, so that very many of one key fill no task."""

    def identity(table: pa.Table) -> tuple[np.ndarray, np.ndarray]:
        return hash_keys(whole(table["key"]), 0)

    return thin_groups(rows, identity, rules) if mostly_repeats(rows.select(["key"]), identity) else rows


class _Runs:
    """The `chosen` rows, sorted so that each group is one run, in input order."""

    def __init__(self, table: pa.Table, groups: np.ndarray, chosen: np.ndarray, sizes: np.ndarray) -> None:
        if ROW in table.column_names and np.any(np.diff(places := values(table[ROW])[chosen]) < 0):
            chosen = chosen[sort_order(places.view(np.uint64))]
        self.rows = table.take(chosen[grouped_order(groups[chosen])]).combine_chunks()
        self.sizes, self.starts = sizes, np.cumsum(sizes) - sizes

    @cached_property
    def _owners(self) -> np.ndarray:
        return np.arange(len(self.sizes)).repeat(self.sizes)

    @cached_property
    def _ranks(self) -> np.ndarray:
        ranks = np.zeros(len(self.rows), np.int64)
        if ORDER in self.rows.column_names:
            ranks += values(pc.rank(self.rows[ORDER], tiebreaker="dense")).astype(np.int64)
            ranks[values(self.rows[ORDER].is_null())] = 0
        if PREFERENCE in self.rows.column_names:
            ranks += values(self.rows[PREFERENCE]).astype(np.int64) << 32
        return ranks

    def merge(self, name: str, rule: str) -> pa.Array | np.ndarray:
        column = whole(self.rows[name])
        if rule in ("sum", "mean"):
            return exact_sums(values(column), self.sizes) / (self.sizes if rule == "mean" else 1)
        if rule in _EXTREMES:
            return _EXTREMES[rule].reduceat(values(column), self.starts)
        if rule == "collect":
            lengths = np.add.reduceat(values(pc.list_value_length(column).fill_null(0)), self.starts)
            offsets = np.concatenate([[0], np.cumsum(lengths)]).astype(np.int32)
            absent = pa.array(~np.logical_or.reduceat(values(column.is_valid()), self.starts))
            return pa.ListArray.from_arrays(offsets, column.flatten(), column.type, mask=absent)
        leaders, rivals = self.contest(name, rule)
        if len(rivals):
            raise Conflict(name, *self.rows.take([leaders[self._owners[rivals[0]]], rivals[0]]).to_pylist())
        return column.take(pa.array(leaders, mask=leaders < 0))

    def contest(self, name: str, rule: str) -> tuple[np.ndarray, np.ndarray]:
        """The row whose value each run takes, or -1; and in each run the first row of equal rank that disagrees."""
        column = whole(self.rows[name])
        candidates = values(column.is_valid())
        if rule == "latest":
            ranks = np.where(candidates, self._ranks, -1)
            candidates = candidates & (ranks == np.maximum.reduceat(ranks, self.starts)[self._owners])
        rows, leaders = np.flatnonzero(candidates), np.full(len(self.sizes), -1)
        starts = run_starts(self._owners[rows])
        leaders[self._owners[rows[starts]]] = rows[starts]
        others = np.delete(rows, starts)
        rivals = others[_differ(column.take(others), column.take(leaders[self._owners[others]]))]
        return leaders, rivals[run_starts(self._owners[rivals])]


def _differ(left: pa.Array, right: pa.Array) -> np.ndarray:
    if pa.types.is_nested(left.type):
        return values(query("SELECT a IS DISTINCT FROM b FROM rows", pa.table({"a": left, "b": right}))[0])
    differs = holds(pc.not_equal(left, right))
    return differs & ~holds(pc.and_(pc.is_nan(left), pc.is_nan(right))) if pa.types.is_floating(left.type) else differs
