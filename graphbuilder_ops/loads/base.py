"""What the databases share: choosing between a delta and a whole load."""

from typing import NamedTuple

from graphbuilder_ops.exports.base import Export
from graphbuilder_ops.exports.delta import Delta
from graphbuilder_ops.store.holdings import Holding


class Applied(NamedTuple):
    deltas: list[Delta]
    """Empty after a whole load."""
    retries: int = 0


def deltas_from(holdings: list[Holding], export: Export) -> list[Delta]:
    """A delta from each, or none at all if one of them is gone."""
    deltas = []
    for holding in holdings:
        if not (base := holding.open(export.graph.root)):
            return no_delta(export, f"snapshot {holding.snapshot}, which it held, or one of its results is gone")
        deltas.append(Delta.since(base, export))
    return deltas


def no_delta(export: Export, reason: str) -> list[Delta]:
    export.notes.append(f"The database was loaded whole, as {reason}.")
    return []
