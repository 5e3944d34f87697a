"""The spec's `window`: keeping the rows of the last days."""

from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from graphbuilder_ops.sources.rows import Rows
from graphbuilder_ops.sources.values import ValueType
from graphbuilder_ops.tables.arrays import values

DAY = 86_400 * 10**6


@dataclass(frozen=True)
class TimeFilter:
    """Times are in microseconds."""

    column: str
    target: ValueType
    length: int
    as_of: int = field(repr=False)
    """Left out of the digest that tells whether files can be reused: their accounts say for how long."""

    def apply(self, rows: Rows) -> Rows:
        """A row enters at its time, and leaves `length` later. A file need not be read again until one does."""
        alive = np.ones(len(rows), bool)
        column = rows.checked(self.column, self.target, alive)
        if column.null_count:  # as a spreadsheet leaves them
            blank = np.logical_and.reduce([values(column.is_null()) for column in rows.table.columns])
            rows.tally.drop("empty row", rows.places[blank])
            alive &= ~blank
        remedy = "Fill it in, or leave such rows out with the source's `where`."
        rows.refuse(values(column.is_null()), alive, self.column, "is no time, which the window needs", remedy)
        enters = values(column.cast(pa.int64()).fill_null(0))
        timed, places = enters[alive], rows.places[alive]
        for account, own in rows.tally.splits(places):
            crossings = np.concatenate([timed[own], timed[own] + self.length])
            past = crossings <= self.as_of
            account.since = int(crossings.max(where=past, initial=account.since))
            account.until = int(crossings.min(where=~past, initial=account.until))
        early, late = enters + self.length <= self.as_of, enters > self.as_of
        rows.tally.drop("before the window", rows.places[alive & early])
        rows.tally.drop("after the window", rows.places[alive & late])
        return rows.kept(alive & ~early & ~late, rows.table.column_names)
