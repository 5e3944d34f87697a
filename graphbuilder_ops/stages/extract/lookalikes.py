"""Finding the keys that differ only in their spelling, wherever they are among the shards."""

from collections.abc import Generator, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphbuilder_engine.base import Piece
from graphbuilder_engine.buckets import gather, range_of, scatter
from graphbuilder_engine.errors import GraphBuilderError
from graphbuilder_ops.sources.doubts import Doubts
from graphbuilder_ops.spec.mappings import Key, TypeColumn
from graphbuilder_ops.spec.model import Spec, stated
from graphbuilder_ops.stages.draft import DECLARED, PAIRS
from graphbuilder_ops.tables.arrays import holds, values, whole
from graphbuilder_ops.tables.blocks import FLAGS, Block
from graphbuilder_ops.tables.hashing import hash_keys
from graphbuilder_ops.tables.runner import Context

_PLAIN = "plain"


def odd_keys(doubts: Doubts, rows: pa.Table) -> pa.Table:
    """Of rows with `key` and FLAGS, those whose key has a plainer spelling, with that."""
    odd, plain = doubts.odd(whole(rows["key"]))
    return rows.select(["key", FLAGS]).take(odd).append_column(_PLAIN, plain)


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
        return Doubts.of({place.path: place.key for place in own}, any(len(place.key.key) > 1 for place in own))


def require_one_spelling(context: Context, odd: list[Block], vertices: list[Block], shards: int, salt: int) -> None:
    if found := first_lookalikes(context, odd, vertices, shards, salt):
        type, one, other = found
        doubts = Spellings.of(context.spec).doubts(type)
        assert doubts
        raise GraphBuilderError(doubts.question(f"The {type}", one, other, ", and no table of vertices lists both"))


def first_lookalikes(
    context: Context, odd: list[Block], keys: list[Block], shards: int, salt: int
) -> tuple[str, str, str] | None:
    """A type and two of its keys. Each odd key meets the others with its plain spelling, in the shard of that."""
    search = _Search({(block.type, block.shard): block for block in keys}, shards, salt)
    found = context.shuffle(odd, search.emit, search.reduce, shards).reduced if odd else []
    return next(((type, one, other) for type, _, one, other in sorted(pair for own in found for pair in own)), None)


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
                one, other = sorted([one, other], key=lambda key: (len(key), key))
                found.append((type, plain, one, other))
        return found
