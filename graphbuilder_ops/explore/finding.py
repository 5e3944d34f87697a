"""Finding vertices by key, by a member's key, by name, or by a part of either."""

import math
from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphbuilder_engine.base import in_threads
from graphbuilder_engine.errors import GraphBuilderError, shortened
from graphbuilder_ops.explore.groups import RowGroup, all_row_groups, rows_at
from graphbuilder_ops.explore.vertices import degrees, names
from graphbuilder_ops.store.graph import Graph
from graphbuilder_ops.store.lookup import NAMED, caption_column, caption_texts
from graphbuilder_ops.store.members import members_column

_QUICK_SCAN = 2_000_000  # vertices on a disk; reading their keys takes less time than loading the hash function
_SLOW_SCAN = 1_000_000
_DEVIATIONS = 5
_CHOICES = 8
_SCORED = pa.schema({"id": pa.int64(), "score": pa.int64()})
_WHOLE, _START, _INSIDE = (kind << 32 for kind in range(3))  # how a text matches; its length is added to that

Scorer = Callable[[pa.ChunkedArray], tuple[np.ndarray, np.ndarray]]
"""Gives the places of the texts that match, and their scores. The lowest is the best."""


def find(graph: Graph, text: str | int, type: str | None = None) -> pa.Table:
    """The one row of NAMED that the text means. Keys go before members' keys, and those before names."""
    text, types = str(text).encode(errors="replace").decode(), list(graph.vertex_types(type))
    for way in (_by_key, _by_any_key, _by_name):
        if len(ids := way(graph, types, text)) == 1:
            return names(graph, ids)
        if len(ids):
            found = names(graph, ids[:_CHOICES])
            remedy = "Give the key of one." if way is _by_name else "Choose one with --type."
            raise GraphBuilderError(f"{text!r} means {len(ids):,} vertices. {remedy}{_listed(found)}")
    near = search(graph, text, type, _CHOICES)
    remedy = f"These come close:{_listed(near)}" if len(near) else "Give a vertex's exact key, or its name."
    raise GraphBuilderError(f"{graph.uri} has no {f'{type} ' if type else ''}vertex {text!r}. {remedy}")


def search(graph: Graph, text: str, type: str | None = None, most: int = 30) -> pa.Table:
    """NAMED and `degree` of vertices whose key, name or member has each word of the text, in any case.

    Whole matches come first, then those that start with the text. Without a text, it gives any vertices.
    """
    kinds = graph.vertex_types(type)
    if not text.strip():
        ids = np.concatenate([[], *(kind.first_id + np.arange(min(kind.count, most)) for kind in kinds.values())])
        ids, scores = ids[:most].astype(np.int64), np.zeros(min(len(ids), most))
    elif sum(kind.count for kind in kinds.values()) > _SLOW_SCAN and len(ids := _by_key(graph, list(kinds), text)):
        scores = np.zeros(len(ids))
    else:
        columns = {name: {*_key_columns(graph, name), caption_column(graph.manifest, name)} for name in kinds}
        ids, scores = _scan(graph, columns, lambda texts: _containing(text.strip(), texts), 4 * most)
    counts = degrees(graph, ids)
    best = np.lexsort((ids, -counts, scores // _START))[:most]
    return names(graph, ids[best]).append_column("degree", pa.array(counts[best]))


def load_hashing(graph: Graph) -> None:
    """For a server, so that its first answer is as quick as the others."""
    if _needs_hash(graph, graph.manifest.statistics.vertices):
        _fingerprint(graph, "", "")


def _needs_hash(graph: Graph, vertices: int) -> bool:
    return vertices > (_QUICK_SCAN if graph.root.is_local else _QUICK_SCAN // 20)


def _fingerprint(graph: Graph, type: str, key: str) -> int:
    from graphbuilder_ops.tables.hashing import fingerprints

    return int(fingerprints(pa.array([key]), type, graph.manifest.salt)[0][0])


def _by_key(graph: Graph, types: list[str], key: str) -> np.ndarray:
    """A type's vertices are sorted by a hash of the key, so the hash tells about where the key is."""
    found = [np.empty(0, np.int64)]
    for type in types:
        kind = graph.manifest.vertex_types[type]
        low, high = 0, kind.count
        if _needs_hash(graph, kind.count):
            likely = _fingerprint(graph, type, key) * kind.count >> 64
            reach = _DEVIATIONS * math.isqrt(kind.count) // 2
            low, high = max(low, likely - reach), min(high, likely + reach)
        if kind.count:
            keys = rows_at(graph.folder, kind.files, np.arange(low, high), ["key"])["key"]
            found.append(kind.first_id + low + _places(pc.equal(keys, key)))
    return np.concatenate(found)


def _by_any_key(graph: Graph, types: list[str], key: str) -> np.ndarray:
    """Also finds the one key in two million that lies farther from its likely place."""

    def equal(texts: pa.ChunkedArray) -> tuple[np.ndarray, np.ndarray]:
        return (places := _places(pc.equal(texts, key))), np.zeros_like(places)

    return _scan(graph, {type: _key_columns(graph, type) for type in types}, equal)[0]


def _by_name(graph: Graph, types: list[str], name: str) -> np.ndarray:
    """The exact name if there is one; else in another case; else with a remark, as in "Alien (1979)"."""

    def named(texts: pa.ChunkedArray) -> tuple[np.ndarray, np.ndarray]:
        places = _places(pc.starts_with(texts, name, ignore_case=True))
        rest = pc.utf8_slice_codeunits(found := texts.take(places), len(name))
        ways = [pc.equal(found, name), pc.equal(rest, ""), pc.match_substring_regex(rest, r"^ \([^()]*\)$")]
        scores = np.select([way.to_numpy() for way in ways], range(len(ways)), -1)
        return places[scores >= 0], scores[scores >= 0]

    ids, scores = _scan(graph, {type: {caption_column(graph.manifest, type)} - {"key"} for type in types}, named)
    return ids[scores == scores[:1]] if len(ids) else ids


def _containing(text: str, texts: pa.ChunkedArray) -> tuple[np.ndarray, np.ndarray]:
    places = np.arange(len(texts))
    for word in sorted(set(text.split()), key=len, reverse=True):
        found = _places(pc.match_substring(texts, word, ignore_case=True))
        places, texts = places[found], texts.take(found)
    lengths, starts = pc.utf8_length(texts).to_numpy(), pc.starts_with(texts, text, ignore_case=True).to_numpy()
    return places, np.where(starts, np.where(lengths == len(text), _WHOLE, _START), _INSIDE) + lengths


def _key_columns(graph: Graph, type: str) -> set[str]:
    return {"key", members_column(graph.manifest.vertex_types[type].properties) or "key"}


def _scan(
    graph: Graph, columns: dict[str, set[str]], scorer: Scorer, most: int | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """The ids and scores of the vertices that match in any of their type's columns, the best first."""

    def score(task: tuple[RowGroup, set[str]]) -> pa.Table:
        group, wanted = task
        rows, parts = group.read(["id", *wanted]), []
        for name in wanted:
            ids, texts = rows["id"], rows[name]
            if pa.types.is_list(texts.type):
                ids, texts = ids.take(pc.list_parent_indices(texts)), pc.list_flatten(texts)
            places, scores = scorer(caption_texts(texts))
            parts.append(pa.table([ids.take(places), scores], schema=_SCORED))
        return _best(parts, most)

    kinds = graph.manifest.vertex_types
    tasks = [
        (group, wanted)
        for type, wanted in columns.items()
        if wanted
        for group in all_row_groups(graph.folder, kinds[type].files)
    ]
    best = _best(in_threads(tasks, score, threads=8), most)
    return best["id"].to_numpy(), best["score"].to_numpy()


def _best(parts: list[pa.Table], most: int | None) -> pa.Table:
    rows = pa.concat_tables([_SCORED.empty_table(), *parts]).sort_by([("score", "ascending"), ("id", "ascending")])
    return rows.take(np.sort(np.unique(rows["id"].to_numpy(), return_index=True)[1])[:most])


def _places(holds: pa.ChunkedArray) -> np.ndarray:
    return np.flatnonzero(holds.fill_null(False).to_numpy())


def _listed(found: pa.Table) -> str:
    return "".join(
        f"\n  {row['type']} {shortened(row['key'])!r}"
        + f": {shortened(row['label'], 100)!r}" * (row["label"] != row["key"])
        for row in found.select(NAMED.names).to_pylist()
    )
