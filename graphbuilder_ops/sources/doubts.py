"""Keys that differ only as 1 and 1.0 do, or by outer spaces, are seldom meant to be two. The spec must say."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphbuilder_ops.sources.keys import SEPARATOR
from graphbuilder_ops.sources.numerals import as_integers, may_be_misspelt
from graphbuilder_ops.spec.spelling import Spelling
from graphbuilder_ops.tables.arrays import holds

_DIFFERENCES = {"trim": "by outer spaces", "numeric": "in how a number is spelt"}


class Doubts(NamedTuple):
    """What the spec leaves open about some keys."""

    trim: bool
    numeric: bool
    is_composite: bool
    places: list[str]
    """The dotted paths at which it can say."""

    @classmethod
    def of(cls, spellings: Mapping[str, Spelling], is_composite: bool) -> "Doubts":
        trim, numeric = (all(getattr(own, name) is not False for own in spellings.values()) for name in _DIFFERENCES)
        return cls(trim, numeric, is_composite, list(spellings))

    def odd(self, keys: pa.Array) -> tuple[np.ndarray, pa.Array]:
        """The rows whose key has a plainer spelling, and that. Most input has none, which one quick pass shows."""
        rows = np.flatnonzero(may_be_misspelt(keys, SEPARATOR if self.is_composite else None))
        plain = self._plain(marked := keys.take(rows))
        differs = holds(pc.and_(pc.not_equal(marked, plain), pc.not_equal(plain, "")))
        return rows[differs], plain.filter(differs)

    def _plain(self, keys: pa.Array) -> pa.Array:
        parts = pc.split_pattern(keys.fill_null(""), SEPARATOR) if self.is_composite else None
        text = keys if parts is None else parts.flatten()
        text = pc.utf8_trim_whitespace(text) if self.trim else text
        text = as_integers(text) if self.numeric else text
        return text if parts is None else pc.binary_join(pa.ListArray.from_arrays(parts.offsets, text), SEPARATOR)

    def question(self, whose: str, one: str, other: str, remark: str = "") -> str:
        def is_enough(name: str) -> bool:
            only = self._replace(trim=name == "trim", numeric=name == "numeric")
            return len(only._plain(pa.array([one, other])).unique()) == 1

        names = list(filter(is_enough, _DIFFERENCES))[:1] or list(_DIFFERENCES)

        def advice(value: str) -> str:
            settings = " and ".join(f"`{name}: {value}`" for name in names)
            options = " ".join(f"--set {place}.{name}={value}" for place in self.places for name in names)
            return f"put {settings} beside {'each' if len(self.places) > 1 else 'the'} key: {options}"

        return (
            f"{whose} keys {one!r} and {other!r} differ only {' and '.join(map(_DIFFERENCES.__getitem__, names))}"
            f"{remark}.\nIf they are one, {advice('true')}\nIf they are two, {advice('false')}"
        )
