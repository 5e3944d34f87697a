"""A source's `lookup`: the step that gives each row the columns of the other source's row with its key."""

from collections.abc import Collection
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from graphbuilder_engine.errors import GraphBuilderError
from graphbuilder_ops.sources.doubts import Doubts
from graphbuilder_ops.sources.keys import KeyPlan, keys_of
from graphbuilder_ops.sources.rows import Rows
from graphbuilder_ops.sources.steps import Step
from graphbuilder_ops.tables.arrays import values, whole
from graphbuilder_ops.tables.blocks import FINGERPRINT, ROW, describe_row
from graphbuilder_ops.tables.hashing import Index, group_pairs, hash_keys
from graphbuilder_ops.tables.joins import Lookup

CHECK = "_check"  # the second hash of the key
TWIN = "_twin"  # the place of a second row with the key, or -1
ODD = "_odd"  # if the row only stands under the plain spelling of its key, the key as it is spelt
TAKEN = "taken "  # before the name of each taken column


@dataclass(frozen=True)
class LookupTable:
    """The other source, with a row for each key: FINGERPRINT, CHECK, ROW, TWIN, ODD and the taken columns."""

    source: str
    shards: Lookup
    salt: int
    doubts: Doubts
    schema: pa.Schema
    """The taken columns under their new names, as they are stored."""
    types: dict[str, pa.DataType]
    """The types that they take unless the spec states others."""
    inputs: list[str]
    digest: str
    """Of the keys and the taken values."""


@dataclass(frozen=True)
class LookupStep(Step):
    label: str
    key: KeyPlan
    table: LookupTable = field(repr=False)

    @property
    def reads(self) -> Collection[str]:
        return self.key.columns

    def gives(self, column: str) -> bool:
        return column in self.table.types

    def apply(self, rows: Rows, wanted: Collection[str]) -> Rows:
        return self.joined(rows, wanted, self.table.shards.load_all() if self.table.shards.shards else None)

    def joined(self, rows: Rows, wanted: Collection[str], held: tuple[Index, pa.Table] | None) -> Rows:
        """`held` has at least those of the table's rows that these rows match."""
        alive = np.ones(len(rows), bool)
        keys = keys_of(self.key, rows, alive, None)
        matched = np.zeros(len(rows), bool)
        taken = {own.name: pa.nulls(len(rows), own.type) for own in self.table.schema if own.name in wanted}
        if held and len(held[1]):
            table, (found, known) = held[1], self._found(keys.text, held)
            matched = known & alive & keys.present
            if table[ODD].null_count < len(table):
                matched &= values(table[ODD].take(np.maximum(found, 0)).is_null())
            self._require_plainly_absent(rows, keys.text, np.flatnonzero(alive & keys.present & ~matched), held)
            if (twice := matched & (values(table[TWIN])[found] >= 0)).any():
                row = int(twice.argmax())
                raise self._ambiguous(rows, row, keys.text[row].as_py(), table.slice(found[row], 1).to_pylist()[0])
            picks = pa.array(found, mask=~matched)
            taken = {name: whole(table[TAKEN + name]).take(picks) for name in taken}
        for account, own in rows.tally.splits(rows.places[alive & ~matched]):
            account.unmatched[self.label] += own.stop - own.start
        for name, column in taken.items():
            rows.replace(name, column)
        return rows.kept(alive, [name for name in rows.table.column_names if name in wanted])

    def asked(self, rows: Rows) -> pa.Table:
        """The FINGERPRINT of each distinct key of the rows, and of its plain spelling."""
        keys = keys_of(self.key, rows, np.ones(len(rows), bool), None)
        texts = (keys.text.filter(keys.present), self.table.doubts.odd(keys.text)[1])
        prints = np.concatenate([hash_keys(text, self.table.salt)[0] for text in texts])
        return pa.table({FINGERPRINT: prints[group_pairs(prints, prints)[1]]})

    def _found(self, keys: pa.Array, held: tuple[Index, pa.Table]) -> tuple[np.ndarray, np.ndarray]:
        """Each key's row of the table, and whether it has one."""
        (index, table), (prints, checks) = held, hash_keys(keys, self.table.salt)
        found = index.find(prints)
        return found, (found >= 0) & (values(table[CHECK])[found] == checks)

    def _require_plainly_absent(
        self, rows: Rows, keys: pa.Array, missed: np.ndarray, held: tuple[Index, pa.Table]
    ) -> None:
        """A key that matches nothing must not match in another spelling."""
        odd, plain = self.table.doubts.odd(keys := keys.take(missed))
        for own, texts in ((np.arange(len(missed)), keys), (odd, plain)):
            found, known = self._found(texts, held)
            if known.any():
                match, row = held[1].slice(found[at := int(known.argmax())], 1).to_pylist()[0], int(own[at])
                here = describe_row(rows.tally.inputs, int(rows.places[missed[row]]))
                whose = f"{here} does not match {self._place(match[ROW])}, but their"
                raise GraphBuilderError(
                    self.table.doubts.question(whose, keys[row].as_py(), match[ODD] or texts[at].as_py())
                )

    def _place(self, row: int) -> str:
        return describe_row(self.table.inputs, row)

    def _ambiguous(self, rows: Rows, row: int, key: str, match: dict) -> GraphBuilderError:
        first, second = (self._place(match[name]) for name in (ROW, TWIN))
        return GraphBuilderError(
            f"{describe_row(rows.tally.inputs, int(rows.places[row]))}: the key {key!r} matches twice in the source "
            f"{self.table.source}, at {first} and {second}. A lookup needs one row for each key. Remove one, add "
            f"columns to `on`, or let {self.table.source} choose with `where`, or with `changes` for the latest."
        )
