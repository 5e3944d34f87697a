"""Merging repeated edges, through a shuffle that a hub cannot skew."""

from bisect import bisect
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa

from graphbuilder_engine.base import Piece
from graphbuilder_engine.buckets import gather, range_of, scatter
from graphbuilder_engine.scratch import Scratch
from graphbuilder_ops.stages.compress.stage import first_ids
from graphbuilder_ops.stages.draft import Draft
from graphbuilder_ops.tables.arrays import counted_edges, sort_order, values, whole, with_column
from graphbuilder_ops.tables.blocks import ENDS, FINGERPRINT, ROW, Block, compacted, unpacked
from graphbuilder_ops.tables.hashing import Index, group_pairs, hash_keys, hash_pairs
from graphbuilder_ops.tables.joins import edge_buckets, is_worth_packing
from graphbuilder_ops.tables.merging import Conflict, merge_groups, mostly_repeats, property_rules, thin_groups
from graphbuilder_ops.tables.runner import Context, Outcome, Output, Rewrite

_COPIES = "_copies"  # for a mean: how many edges a thinned row's weight is the sum of


@dataclass(frozen=True)
class EdgeRules:
    """How one edge type merges."""

    columns: dict[str, str] | None
    """None keeps the repeats, and only puts the edges in an order that no task count changes."""
    count: bool = False
    keyed: bool = False

    @property
    def tally(self) -> str | None:
        """The column that counts rows once they are thinned. Until then each counts 1."""
        return "weight" if self.count else _COPIES if (self.columns or {}).get("weight") == "mean" else None

    def for_columns(self, names: list[str]) -> dict[str, str]:
        return (self.columns or {}) | ({"weight": "sum", _COPIES: "sum"} if _COPIES in names else {})


def edge_rules(context: Context, draft: Draft, type: str, weight: str | None = None) -> EdgeRules:
    entry, kind = draft.edge_entries[type], draft.edge_types[type]
    merge = context.spec.edge_merge(entry)
    rules = property_rules(merge, kind.properties)
    default = "latest" if merge.latest or merge.prefer else "same"
    adds_up = not kind.keyed or context.spec.policies(entry).duplicates == "merge"
    weight = weight or merge.weight or ("sum" if adds_up else default)
    if kind.keyed:
        rules |= {"src": default, "dst": default}
    counts = weight == "count" or (weight == "sum" and not kind.weighted)
    return EdgeRules(rules | {"weight": "sum" if counts else weight}, counts, kind.keyed)


def merge_edges(
    context: Context,
    draft: Draft,
    blocks: list[Block],
    rules: dict[str, EdgeRules],
    before: Rewrite | None = None,
    after: Rewrite | None = None,
) -> list[Block]:
    """Merge each type's repeats. `before` and `after` ride along on the same pass over the edges."""
    buckets = edge_buckets(context, blocks)
    emit, reduce = (
        partial(_emit, context.scratch, rules, buckets, before, is_worth_packing(context, blocks)),
        partial(_reduce, context.scratch, rules, after),
    )
    try:
        emitted, reduced = context.shuffle(blocks, emit, reduce, buckets)
    except _EdgeConflict as failure:
        type, conflict = failure.args
        edge = conflict.first
        which = repr(edge["key"]) if rules[type].keyed else " -> ".join(name_vertices(draft, edge["src"], edge["dst"]))
        raise conflict.explained(f"The {type} edge {which}", draft.inputs) from None
    for type, rule in rules.items():
        draft.edge_types[type].weighted |= rule.count
    return context.collect([*emitted, *reduced])


def name_vertices(draft: Draft, *wanted: int) -> list[str]:
    """Like "User '7'", for a message."""
    if draft.has_ids:
        firsts = first_ids(draft.vertices)
        places = [(draft.vertices[at], id - firsts[at]) for id in wanted for at in [bisect(firsts, id) - 1]]
        return [f"{block.type} {block.read(['key'])['key'][row].as_py()!r}" for block, row in places]
    prints, names = np.array(wanted, np.uint64), ["?"] * len(wanted)
    shards = set(range_of(prints, draft.shards).tolist())
    for block in (block for block in draft.vertices if block.shard in shards):
        vertices = block.read([FINGERPRINT, "key"])
        for index, row in enumerate(Index(values(vertices[FINGERPRINT])).find(prints).tolist()):
            if row >= 0:
                names[index] = f"{block.type} {vertices['key'][row].as_py()!r}"
    return names


class _EdgeConflict(Exception):
    """Carries (type, Conflict) to the driver, which can turn fingerprints back into keys."""


def _identity(edges: pa.Table, rule: EdgeRules) -> tuple[np.ndarray, np.ndarray]:
    if rule.keyed:
        return hash_keys(whole(edges["key"]), 0)
    src, dst = (values(edges[end]).astype(np.uint64, copy=False) for end in ENDS)
    return src, dst


def _merged(edges: pa.Table, type: str, rule: EdgeRules, output: Output) -> pa.Table:
    if rule.columns is None:
        order = sort_order(values(edges["src"]), values(edges[ROW]) if ROW in edges.column_names else None)
        return edges.take(order)
    if rule.count and edges.column_names == [*ENDS] and edges["src"].type == pa.int32():
        counted = counted_edges(edges)
        output.outcome.dropped["duplicate edge"] += len(edges) - len(counted)
        return counted
    groups, firsts = group_pairs(*_identity(edges, rule))
    output.outcome.dropped["duplicate edge"] += len(edges) - len(firsts)
    if rule.count and "weight" not in edges.column_names:
        sizes = np.bincount(groups).astype(np.float64)
        return with_column(_checked(edges, groups, firsts, type, rule), "weight", sizes)
    return _checked(edges, groups, firsts, type, rule)


def _checked(edges: pa.Table, groups: np.ndarray, firsts: np.ndarray, type: str, rule: EdgeRules) -> pa.Table:
    if edges.num_columns == 2:
        return edges.take(firsts)
    try:
        edges = merge_groups(edges, groups, firsts, rule.for_columns(edges.column_names))
    except Conflict as conflict:
        raise _EdgeConflict(type, conflict) from None
    if _COPIES not in edges.column_names:
        return edges
    return with_column(edges, "weight", values(edges["weight"]) / values(edges[_COPIES])).drop_columns(_COPIES)


def _emit(
    scratch: Scratch, rules: dict[str, EdgeRules], buckets: int, before: Rewrite | None, packs: bool, block: Block
) -> Generator[Piece, None, Outcome]:
    output, rule, edges = Output(scratch), rules[block.type], block.read()
    if before:
        edges = before(edges, block.type, output)
    if rule.count and "weight" in edges.column_names:
        edges = edges.drop_columns("weight")
    pieces = scatter_edges(edges, block.type, rule, buckets, output)
    yield from compacted(pieces) if packs else pieces
    return output.finish()


def scatter_edges(edges: pa.Table, type: str, rule: EdgeRules, buckets: int, output: Output) -> Iterator[Piece]:
    """Repeats meet in one bucket. A piece that is mostly repeats shrinks first, so that a flood fills no task."""
    identity, identifying = partial(_identity, rule=rule), ["key"] if rule.keyed else ["src", "dst"]
    hashes = hash_pairs(*(identity(edges) if rule.keyed else (values(edges[end]) for end in ENDS)))
    for piece in scatter(edges, range_of(hashes, buckets), type):
        if rule.columns is not None and mostly_repeats(piece.table.select(identifying), identity):
            rows = _with_tally(piece.table.combine_chunks(), rule)
            thinned = thin_groups(rows, identity, rule.for_columns(rows.column_names))
            output.outcome.dropped["duplicate edge"] += len(rows) - len(thinned)
            piece = piece._replace(table=thinned)
        yield piece


def _with_tally(edges: pa.Table, rule: EdgeRules) -> pa.Table:
    is_missing = rule.tally and rule.tally not in edges.column_names
    return edges.append_column(rule.tally, pa.repeat(1.0, len(edges))) if is_missing else edges


def merged_pieces(
    pieces: Iterator[Piece], rule_of: Callable[[str], EdgeRules], output: Output
) -> Iterator[tuple[str, pa.Table]]:
    """Each type's edges in a bucket that `scatter_edges` filled."""
    held = list(pieces)
    thinned = {tag for _, table, tag in held if rule_of(tag).tally in table.column_names}
    tables = gather(
        piece._replace(table=_with_tally(piece.table, rule_of(piece.tag))) if piece.tag in thinned else piece
        for piece in held
    )
    held.clear()
    for type in list(tables):
        yield type, _merged(tables.pop(type), type, rule_of(type), output)


def _reduce(
    scratch: Scratch, rules: dict[str, EdgeRules], after: Rewrite | None, _bucket: int, pieces: Iterator[Piece]
) -> Outcome:
    output = Output(scratch)
    for type, edges in merged_pieces(unpacked(pieces), rules.__getitem__, output):
        output.add(type, after(edges, type, output) if after else edges)
    return output.finish()
