"""A batch of a source's rows on its way through shaping and mapping."""

from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphbuilder_ops.sources.accounts import Tally
from graphbuilder_ops.sources.tables.base import Malformed
from graphbuilder_ops.sources.values import ValueType, as_text, convert, plain
from graphbuilder_ops.tables.arrays import whole

BAD_VALUE = "bad value"


@dataclass
class Rows:
    table: pa.Table
    places: np.ndarray
    """As in ROW."""
    file: str
    tally: Tally
    _typed: dict[tuple[str, ValueType], tuple[pa.Array, np.ndarray | None]] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.places)

    def column(self, name: str) -> pa.Array:
        return plain(whole(self.table[name]))

    def typed(self, name: str, target: ValueType) -> tuple[pa.Array, np.ndarray | None]:
        """As `convert`, once for each column and type however often they are used."""
        if (name, target) not in self._typed:
            self._typed[name, target] = convert(self.column(name), target)
        return self._typed[name, target]

    def checked(self, name: str, target: ValueType, alive: np.ndarray) -> pa.Array:
        """A typed column. The living rows that do not fit it are rejected."""
        column, bad = self.typed(name, target)
        self.refuse(bad, alive, name, f"is not a {target.name}", target.remedy)
        return column

    def refuse(self, bad: np.ndarray | None, alive: np.ndarray, name: str, fault: str, remedy: str) -> None:
        """Reject the rows that are bad and still alive, so that none is rejected twice, and clear them in `alive`."""
        if bad is not None and (bad := bad & alive).any():
            alive &= ~bad
            shown = pc.utf8_slice_codeunits(as_text(self.column(name).filter(bad)), 0, 100).fill_null("")
            details = pc.binary_join_element_wise(f"{name} '", shown, f"' {fault}", "")
            self.tally.malformed(Malformed(BAD_VALUE, self.places[bad], details, remedy))

    def kept(self, mask: np.ndarray, columns: list[str]) -> "Rows":
        table = self.table.select(columns)
        if mask.all():
            return Rows(table, self.places, self.file, self.tally, self._typed)
        chosen = pa.array(mask)
        typed = {
            key: (column.filter(chosen), None if bad is None else bad[mask])
            for key, (column, bad) in self._typed.items()
            if key[0] in columns
        }
        return Rows(table.filter(chosen), self.places[mask], self.file, self.tally, typed)

    def replace(self, name: str, column: pa.Array) -> None:
        index = self.table.schema.get_field_index(name)
        self.table = (
            self.table.set_column(index, name, column) if index >= 0 else self.table.append_column(name, column)
        )
        self._typed = {key: typed for key, typed in self._typed.items() if key[0] != name}
