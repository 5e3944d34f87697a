"""The step for a column of a source's `select`, or for its `where`."""

from collections.abc import Collection
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from graphbuilder_ops.sources.accounts import FILTERED
from graphbuilder_ops.sources.rows import Rows
from graphbuilder_ops.sources.steps import Step
from graphbuilder_ops.sources.tables.base import Malformed
from graphbuilder_ops.sources.values import ValueType, plain
from graphbuilder_ops.tables.arrays import holds, values
from graphbuilder_ops.tables.sql import Expression


@dataclass(frozen=True)
class ExpressionStep(Step):
    name: str | None
    """None for `where`."""
    expression: Expression = field(repr=False)
    """It may hold the run's date, which must have only its own source read again."""
    inputs: dict[str, ValueType]

    @property
    def reads(self) -> Collection[str]:
        return self.inputs

    def gives(self, column: str) -> bool:
        return column == self.name

    def insists(self, is_result_required: bool) -> bool:
        return (is_result_required or not self.name) and not self.expression.expects_null

    def apply(self, rows: Rows, wanted: Collection[str]) -> Rows:
        typed = {name: rows.typed(name, target)[0] for name, target in self.inputs.items()}
        result, failed, reason = self.expression.evaluate(pa.table(typed or {"_": pa.nulls(len(rows))}))
        # A row that `where` rules out by its other columns may hold anything.
        alive = np.ones(len(rows), bool) if self.name else values(result.fill_null(True)).copy()
        doubtful = alive.copy()
        for name, target in self.inputs.items():
            rows.checked(name, target, alive)
        if failed is not None and (failed := failed & alive).any():
            alive &= ~failed
            details = pa.repeat(f"{self.expression.text}: {reason}", np.count_nonzero(failed))
            remedy = "Mend the value, or use TRY_CAST or TRY(...) to get null."
            rows.tally.malformed(Malformed("failed expression", rows.places[failed], details, remedy))
        if self.name:
            rows.replace(self.name, plain(result))
        else:
            refused = doubtful & ~alive
            alive &= holds(result)
            rows.tally.drop(FILTERED, rows.places[~alive & ~refused])
        return rows.kept(alive, [name for name in rows.table.column_names if name in wanted])
