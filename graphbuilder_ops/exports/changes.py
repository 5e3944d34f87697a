"""A delta as numbers, and as Parquet."""

from collections import Counter
from typing import NamedTuple

from graphbuilder_ops.exports.delta import Delta, Difference
from graphbuilder_ops.exports.tables import Parquet
from graphbuilder_ops.tables.blocks import total_rows


class Counts(NamedTuple):
    added: int
    removed: int
    changed: int
    types: dict[str, "TypeCounts"]
    """Only those in which something differs."""


class TypeCounts(NamedTuple):
    added: int
    removed: int
    changed: int
    columns: dict[str, int]
    """In how many of the changed rows each differs."""


def counted(difference: Difference) -> Counts:
    kinds = (difference.added, difference.removed, difference.changed)
    tallies = [Counter[str]() for _ in kinds]
    for tally, blocks in zip(tallies, kinds, strict=True):
        for block in blocks:
            tally[block.type] += block.rows
    added, removed, changed = tallies
    columns = sorted(difference.columns.items())
    types = {
        type: TypeCounts(
            added[type], removed[type], changed[type], {name: n for (own, name), n in columns if own == type}
        )
        for type in sorted(added + removed + changed)
    }
    return Counts(total_rows(kinds[0]), total_rows(kinds[1]), total_rows(kinds[2]), types)


def write_changes(delta: Delta) -> str:
    """Four folders, each laid out as the `parquet` export is."""
    for name, side in (("added", delta.new), ("removed", delta.old), ("changed", delta.new), ("outdated", delta.old)):
        Parquet().write(side.only(getattr(delta.vertices, name), getattr(delta.edges, name), name))
    delta.new.notes[:] = dict.fromkeys(delta.new.notes)
    return f"Read {delta.new.destination}/{{added,removed,changed,outdated}}/{{vertices,edges}}/TYPE/*.parquet."
