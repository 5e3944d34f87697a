"""Keys that differ only as 1 and 1.0 do, or by outer spaces, are seldom meant to be two vertices. The spec must say."""

from collections.abc import Generator, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphbuilder_engine.base import Piece
from graphbuilder_engine.buckets import gather, range_of, scatter
from graphbuilder_engine.errors import GraphBuilderError
from graphbuilder_ops.sources.keys import SEPARATOR
from graphbuilder_ops.sources.numerals import as_integers, may_be_misspelt
from graphbuilder_ops.spec.mappings import Key, TypeColumn
from graphbuilder_ops.spec.model import Spec, stated
from graphbuilder_ops.stages.draft import DECLARED, PAIRS
from graphbuilder_ops.tables.arrays import holds, values, whole
from graphbuilder_ops.tables.blocks import FLAGS, Block
from graphbuilder_ops.tables.hashing import hash_keys
from graphbuilder_ops.tables.runner import Context

_PLAIN = "plain"


class Doubts(NamedTuple):
    """What the spec leaves open about the keys of a type."""

    trim: bool
    numeric: bool
    is_composite: bool
    places: list[str]
    """The dotted paths of its keys in the spec."""

    def plain(self, keys: pa.Array) -> pa.Array:
        parts = pc.split_pattern(keys, SEPARATOR) if self.is_composite else None
        text = keys if parts is None else parts.flatten()
        text = pc.utf8_trim_whitespace(text) if self.trim else text
        text = as_integers(text) if self.numeric else text
        return text if parts is None else pc.binary_join(pa.ListArray.from_arrays(parts.offsets, text), SEPARATOR)

    def odd(self, vertices: pa.Table) -> pa.Table | None:
        """The keys that have a plainer spelling, with that. Most graphs have none, which one quick pass shows."""
        marked = may_be_misspelt(whole(vertices["key"]), SEPARATOR if self.is_composite else None)
        if not marked.any():
            return None
        table = vertices.select(["key", FLAGS]).filter(marked)
        plain = self.plain(whole(table["key"]))
        return table.append_column(_PLAIN, plain).filter(pc.not_equal(table["key"], plain))


class _Place(NamedTuple):
    path: str
    key: Key
    types: list[str] | None
    """None if the data gives them."""
    is_extracted: bool


@dataclass(frozen=True)
class Spellings:
    """Where a spec reads vertices' keys."""

    places: list[_Place]

    @classmethod
    def of(cls, spec: Spec) -> "Spellings":
        from_data = {name for name, mappings in spec.vertices.items() if stated(mappings, "type")}
        places = []
        for section in ("vertices", "edges"):
            for entry, mappings in getattr(spec, section).items():
                for index, mapping in enumerate(mappings):
                    path = f"{section}.{entry}" + f".{index}" * (len(mappings) > 1)
                    is_extracted = any(spec.sources[name].extract for name in mapping.from_)
                    if section == "vertices":
                        places.append(_Place(path, mapping, None if mapping.type else [entry], is_extracted))
                        continue
                    for side, end in mapping.endpoints.items():
                        is_open = isinstance(end.type, TypeColumn) or from_data.intersection(end.type)
                        places.append(_Place(f"{path}.{side}", end, None if is_open else end.type, is_extracted))
        return cls(places)

    def doubts(self, type: str) -> Doubts | None:
        """An extractor's keys, such as words and titles, are meant as they are."""
        own = [place for place in self.places if place.types is None or type in place.types]
        if not own or type.startswith(PAIRS) or any(place.is_extracted for place in own):
            return None
        trim, numeric = (all(getattr(place.key, name) is not False for place in own) for name in ("trim", "numeric"))
        is_composite = any(len(place.key.key) > 1 for place in own)
        return Doubts(trim, numeric, is_composite, [place.path for place in own]) if trim or numeric else None


def require_one_spelling(context: Context, odd: list[Block], vertices: list[Block], shards: int, salt: int) -> None:
    """Each odd key meets the others with its plain spelling, in the shard of that spelling."""
    if not odd:
        return
    search = _Search({(block.type, block.shard): block for block in vertices}, shards, salt)
    if found := [pair for pairs in context.shuffle(odd, search.emit, search.reduce, shards).reduced for pair in pairs]:
        type, _, one, other = min(found)
        doubts = Spellings.of(context.spec).doubts(type)
        assert doubts
        raise GraphBuilderError(_question(type, one, other, doubts))


@dataclass(frozen=True)
class _Search:
    vertices: dict[tuple[str, int], Block]
    shards: int
    salt: int

    def emit(self, block: Block) -> Generator[Piece, None, None]:
        odd = block.read()
        yield from scatter(odd, range_of(hash_keys(whole(odd[_PLAIN]), self.salt)[0], self.shards), block.type)

    def reduce(self, shard: int, pieces: Iterator[Piece]) -> list[tuple[str, str, str, str]]:
        """For each type, the least plain key that has spellings which no table lists together, and two of those."""
        found = []
        for type, keys in gather(pieces).items():
            if block := self.vertices.get((type, shard)):
                own = block.read(["key", FLAGS])
                own = own.filter(pc.is_in(own["key"], whole(keys[_PLAIN])))
                keys = pa.concat_tables([keys, own.append_column(_PLAIN, own["key"])])
            groups = values(whole(keys[_PLAIN]).dictionary_encode().indices)
            unlisted = values(keys[FLAGS]) & DECLARED == 0
            if (doubtful := unlisted & (np.bincount(groups)[groups] > 1)).any():
                plain = pc.min(keys[_PLAIN].filter(doubtful)).as_py()
                alike = holds(pc.equal(keys[_PLAIN], plain))
                one = max(keys["key"].filter(alike & unlisted).to_pylist())
                other = min(set(keys["key"].filter(alike).to_pylist()) - {one})
                found.append((type, plain, *sorted([one, other], key=lambda key: (len(key), key))))
        return found


def _question(type: str, one: str, other: str, doubts: Doubts) -> str:
    def is_enough(name: str) -> bool:
        only = doubts._replace(trim=name == "trim", numeric=name == "numeric")
        return len(only.plain(pa.array([one, other])).unique()) == 1

    names = [name for name in ("trim", "numeric") if is_enough(name)][:1] or ["trim", "numeric"]

    def advice(value: str) -> str:
        settings = " and ".join(f"`{name}: {value}`" for name in names)
        options = " ".join(f"--set {place}.{name}={value}" for place in doubts.places for name in names)
        return f"put {settings} beside each of its keys: {options}"

    how = " and ".join({"trim": "by outer spaces", "numeric": "in how a number is spelt"}[name] for name in names)
    return (
        f"The {type} keys {one!r} and {other!r} differ only {how}, and no table of vertices lists both.\n"
        f"If they are one vertex, {advice('true')}\n"
        f"If they are two, {advice('false')}"
    )
