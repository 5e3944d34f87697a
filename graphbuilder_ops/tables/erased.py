"""Recognising erased keys by their digests."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphbuilder_ops.store.erasures import ANY_TYPE, Erasure
from graphbuilder_ops.tables.arrays import values
from graphbuilder_ops.tables.uids import key_digests

BLANK = "[erased]"
NOT_IN_A_KEY = r"[^\pL\pN_@.+-]"
"""What ends a key within a longer text."""


def hex_digests(keys: Iterable[str], salt: str) -> list[str]:
    """They do not depend on the type, so that one pass over a text finds a key of any."""
    found = key_digests(pa.array(keys, pa.string()), ANY_TYPE, salt)
    return [digest.hex() for digest in found.to_pylist()]


@dataclass(frozen=True)
class ErasedKeys:
    digests: dict[str, dict[str, list[bytes]]]
    """By salt, and then by type."""

    @classmethod
    def of(cls, erasures: list[Erasure]) -> "ErasedKeys":
        digests: dict[str, dict[str, list[bytes]]] = {}
        for erasure in erasures:
            for type, own in erasure.digests.items():
                digests.setdefault(erasure.salt, defaultdict(list))[type] += map(bytes.fromhex, own)
        return cls(digests)

    def among(self, keys: pa.Array | pa.ChunkedArray, type: str | None = None) -> np.ndarray:
        """Which of the keys were erased from this type; with None, from any."""
        found = np.zeros(len(keys), bool)
        for salt, by_type in self.digests.items():
            wanted = [one for own, some in by_type.items() if type is None or own in (type, ANY_TYPE) for one in some]
            if wanted and len(keys):
                digests = key_digests(keys, ANY_TYPE, salt)
                found |= values(pc.is_in(digests, pa.array(wanted, digests.type)))
        return found

    def types_of(self, key: str) -> list[str]:
        """Those from which it was erased."""
        found = []
        for salt, by_type in self.digests.items():
            digest = bytes.fromhex(hex_digests([key], salt)[0])
            found += [type for type, digests in by_type.items() if digest in digests]
        return found

    def within(self, texts: pa.Array) -> np.ndarray:
        """Which of the texts hold an erased key, as a field of a row or as a word."""
        found = np.zeros(len(texts), bool)
        for separator in (r"""\s*[,;|\t\r\n"']\s*""", f"{NOT_IN_A_KEY}+"):
            split = pc.split_pattern_regex(texts, separator)
            parts = pc.dictionary_encode(split.flatten())
            found[values(pc.list_parent_indices(split))[self.among(parts.dictionary)[values(parts.indices)]]] = True
        return found


def blanked(rejects: pa.Table, rows: np.ndarray) -> pa.Table:
    """Rejected rows stay, so that they are still counted, but lose their text."""
    details = pc.if_else(pa.array(rows), BLANK, rejects["detail"])
    return rejects.set_column(rejects.schema.get_field_index("detail"), "detail", details)
