"""Where a graph holds the keys that are to be erased."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from functools import partial
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphbuilder_engine.errors import GraphBuilderError
from graphbuilder_ops.store import tables
from graphbuilder_ops.store.erasures import ANY_TYPE
from graphbuilder_ops.store.graph import Graph
from graphbuilder_ops.store.lookup import VertexFile, vertex_files, with_label
from graphbuilder_ops.store.members import has_key, member_keys, members_column
from graphbuilder_ops.tables.arrays import holds, values, whole
from graphbuilder_ops.tables.blocks import Block
from graphbuilder_ops.tables.erased import NOT_IN_A_KEY, ErasedKeys
from graphbuilder_ops.tables.runner import Runner
from graphbuilder_ops.tables.scans import stored_block, stored_edges, stored_vertices
from graphbuilder_ops.tables.uids import LedgerFile, key_digests, ledger_files

_KEYS_IN_A_PATTERN = 100


@dataclass(frozen=True)
class FoundVertex:
    type: str
    id: int
    uid: int
    keys: list[str]
    """Its own, or all its members'."""
    label: str


@dataclass
class Subjects:
    """Whom an erasure is about."""

    keys: dict[str, set[str]] = field(default_factory=lambda: defaultdict(set))
    """By type. Those whose type is unknown are under ANY_TYPE."""
    vertices: dict[int, list[FoundVertex]] = field(default_factory=dict)
    """By snapshot."""
    uids: set[int] = field(default_factory=set)
    """Also of those that only the ledger knows."""

    def of_type(self, type: str | None = None) -> list[str]:
        return sorted(
            {key for own, keys in self.keys.items() if type is None or own in (type, ANY_TYPE) for key in keys}
        )

    def ids(self, snapshot: int) -> np.ndarray:
        return np.sort(np.array([vertex.id for vertex in self.vertices.get(snapshot, [])], np.int64))

    def texts(self) -> set[str]:
        """What a summary may show them by."""
        return {*self.of_type(), *(vertex.label for vertex in chain(*self.vertices.values()))}

    def within(self, texts: pa.Array | pa.ChunkedArray) -> np.ndarray:
        return naming(texts, self.of_type())


def naming(texts: pa.Array | pa.ChunkedArray, keys: list[str]) -> np.ndarray:
    """Which of the texts hold one of the keys, other than as part of a longer one."""
    found = np.zeros(len(texts), bool)
    for start in range(0, len(keys), _KEYS_IN_A_PATTERN):
        choices = "|".join(map(re.escape, keys[start : start + _KEYS_IN_A_PATTERN]))
        pattern = rf"(?:^|{NOT_IN_A_KEY})(?:{choices})(?:$|{NOT_IN_A_KEY}|\.(?:$|\s))"
        found |= holds(whole(pc.match_substring_regex(texts, pattern)))
    return found


def find_subjects(
    runner: Runner, snapshots: list[Graph], keys: list[str], type: str | None, earlier: ErasedKeys, missing_ok: bool
) -> Subjects:
    """`snapshots` start with the latest. A resolved vertex goes whole, as the first snapshot with the key has it."""
    subjects, types, members = Subjects(), defaultdict(set), dict[str, list[str]]()
    for graph in snapshots:
        for vertex in _vertices(
            runner, graph, {own: keys for own in graph.manifest.vertex_types if type in (None, own)}
        ):
            for key in set(keys).intersection(vertex.keys):
                types[key].add(vertex.type)
                members.setdefault(key, vertex.keys)
    retired = [file for file in ledger_files(max(snapshots, key=lambda graph: graph.id)) if not file.block.type]
    for own, key, uid in chain(*runner.map(retired, partial(_retired, keys))):
        if type in (None, own):
            types[key].add(own)
            subjects.uids.add(uid)
    for key in keys:
        if len(types[key]) > 1:
            raise GraphBuilderError(f"{key!r} is a key of {' and '.join(sorted(types[key]))}. Choose one with --type.")
    unknown = [
        key for key, was in zip(keys, earlier.among(pa.array(keys), type), strict=True) if not (was or types[key])
    ]
    if unknown and not missing_ok:
        _require_rejected(runner, snapshots, unknown, type)
    for key in keys:
        known = next(iter(types[key]), type)
        for own in [known] if known else earlier.types_of(key) or [ANY_TYPE]:
            subjects.keys[own].update(members.get(key, [key]))
    for graph in snapshots:
        wanted = {own: subjects.of_type(own) for own in graph.manifest.vertex_types}
        subjects.vertices[graph.id] = found = _vertices(runner, graph, wanted)
        subjects.uids.update(vertex.uid for vertex in found)
    return subjects


def _require_rejected(runner: Runner, snapshots: list[Graph], keys: list[str], type: str | None) -> None:
    """A mistyped key must not pass for an erasure."""
    blocks = [
        stored_block(graph.folder, file, tables.REJECTED) for graph in snapshots for file in graph.manifest.rejected
    ]
    named = set(chain(*runner.map(blocks, partial(_rejected, keys))))
    if missing := [key for key in keys if key not in named]:
        more = f" and {len(missing) - 1:,} more" if len(missing) > 1 else ""
        raise GraphBuilderError(
            f"{snapshots[0].root} has never had a {type or 'vertex with the'} key {missing[0]!r}{more}, so nothing was "
            "erased. Check the spelling. To clear the caches and keep it out of later builds, add --missing-ok."
        )


def _rejected(keys: list[str], block: Block) -> list[str]:
    details = block.read(["detail"])["detail"]
    details = details.filter(naming(details, keys))
    return [key for key in keys if len(details) and naming(details, [key]).any()]


def _vertices(runner: Runner, graph: Graph, keys: dict[str, list[str]]) -> list[FoundVertex]:
    files = [file for file in vertex_files(graph) if keys.get(file.type)]
    return list(chain(*runner.map(files, partial(_in_file, keys))))


def _in_file(keys: dict[str, list[str]], file: VertexFile) -> list[FoundVertex]:
    members = members_column(file.properties)
    rows = tables.read_parquet(file.location, list(filter(None, {"id", "uid", "key", file.label, members})))
    rows = rows.filter(has_key(rows, members, keys[file.type]))
    return [
        FoundVertex(
            file.type, row["id"], row["uid"], member_keys(rows[n : n + 1], members)[0].to_pylist(), row["label"]
        )
        for n, row in enumerate(with_label(rows, file.type, file.label).to_pylist())
    ]


def _retired(keys: list[str], file: LedgerFile) -> list[tuple[str, str, int]]:
    """The type, key and uid of each that the file knows."""
    rows, found, column = file.block.read(), [], "digest" if file.salt else "key"
    for type in rows["type"].unique().to_pylist():
        wanted = key_digests(pa.array(keys), type, file.salt) if file.salt else pa.array(keys)
        own = rows.filter(pc.and_(pc.equal(rows["type"], type), pc.is_in(rows[column], wanted)))
        places = pc.index_in(own[column], wanted).to_pylist()
        found += [(type, keys[place], uid) for place, uid in zip(places, own["uid"].to_pylist(), strict=True)]
    return found


def other_mentions(runner: Runner, graph: Graph, subjects: Subjects) -> Counter[str]:
    """For each Type.property, the rows that stay and have an erased key as that value, or in that list."""
    keys, ids, manifest = subjects.of_type(), subjects.ids(graph.id), graph.manifest
    items = []
    for blocks, kinds, ends in (
        (stored_vertices(graph), manifest.vertex_types, ["id"]),
        (stored_edges(graph), manifest.edge_types, ["src", "dst"]),
    ):
        for block in blocks:
            if names := [column.name for column in kinds[block.type].properties if holds_text(column.type)]:
                items.append((block.only([*ends, *names]), ends))
    return sum(runner.map(items, partial(_mentions, keys, ids)), Counter[str]())


def holds_text(type: pa.DataType) -> bool:
    return (type.value_type if pa.types.is_list(type) else type) == pa.string()


def _mentions(keys: list[str], ids: np.ndarray, item: tuple[Block, list[str]]) -> Counter[str]:
    block, ends = item
    rows, found = block.read(), Counter[str]()
    rows = rows.filter(~np.any([np.isin(values(rows[end]), ids) for end in ends], axis=0)).drop_columns(ends)
    for name in rows.column_names:
        texts = pc.list_flatten(rows[name]) if pa.types.is_list(rows[name].type) else rows[name]
        found[f"{block.type}.{name}"] = pc.sum(pc.is_in(texts, pa.array(keys))).as_py() or 0
    return found
