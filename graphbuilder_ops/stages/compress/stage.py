"""Stage 4: dense ids in place of keys."""

from collections import defaultdict
from collections.abc import Callable
from functools import partial
from itertools import accumulate

import numpy as np
import pyarrow as pa

from graphbuilder_engine.buckets import range_of
from graphbuilder_engine.errors import GraphBuilderError
from graphbuilder_ops.stages.compress.recoding import recode
from graphbuilder_ops.stages.draft import Draft
from graphbuilder_ops.tables.arrays import values, with_column
from graphbuilder_ops.tables.blocks import ENDS, FINGERPRINT, Block, Codes, total_rows
from graphbuilder_ops.tables.joins import Lookup, Match, join
from graphbuilder_ops.tables.runner import Context, Output

MAX_VERTICES = 2**31 - 1
_DICTIONARY_ROW_BYTES = 12


def first_ids(vertices: list[Block]) -> list[int]:
    """The first id of each block, and then the number of vertices."""
    return list(accumulate((block.rows for block in vertices), initial=0))


def compress(context: Context, draft: Draft) -> Draft:
    if not draft.has_ids:
        give_ids(context, draft)
    context.report.notes.bytes_before, context.report.notes.bytes_after = _sizes(draft, total_rows(draft.vertices))
    return draft


def sort_vertices(draft: Draft) -> None:
    """Vertices are numbered by type and then by fingerprint. Each block is in that order, so no vertex moves."""
    if (count := total_rows(draft.vertices)) > MAX_VERTICES:
        raise GraphBuilderError(
            f"The graph has {count:,} vertices, and the limit is {MAX_VERTICES:,}. Build it in parts."
        )
    draft.vertex_types = dict(sorted(draft.vertex_types.items()))
    draft.vertices.sort(key=lambda block: (block.type, block.shard))


def give_ids(context: Context, draft: Draft) -> None:
    sort_vertices(draft)
    first = 0
    for name, kind in draft.vertex_types.items():
        kind.first_id, kind.count = first, total_rows(block for block in draft.vertices if block.type == name)
        first += kind.count
    draft.edges, draft.has_ids = with_ids(context, draft, draft.edges), True


def with_ids(context: Context, draft: Draft, edges: list[Block]) -> list[Block]:
    shards: dict[int, list[Callable[[], pa.Table]]] = defaultdict(list)
    *firsts, count = first_ids(draft.vertices)
    for block, first in zip(draft.vertices, firsts, strict=True):
        shards[block.shard].append(partial(_dictionary, block.only([FINGERPRINT]), first))
    dictionary = Lookup(dict(shards), partial(range_of, ranges=draft.shards), count * _DICTIONARY_ROW_BYTES)
    # With one type, a vertex's row in the whole dictionary is its id.
    plain_rows = count if len({block.type for block in draft.vertices}) == 1 else -1
    undirected = {name for name, kind in draft.edge_types.items() if not kind.directed}
    coded, plain = ([block for block in edges if (len(block.codes) == 2) == both] for both in (True, False))
    books = {codes.uri: codes for block in coded for codes in block.codes.values()}
    ids = dict(zip(books, recode(context, list(books.values()), dictionary), strict=True))
    recoded = [_recoded(block, ids, block.type in undirected) for block in coded]
    return recoded + join(context, plain, dictionary, ENDS, partial(_translate, undirected, plain_rows))


def _recoded(block: Block, ids: dict[str, Codes], is_undirected: bool) -> Block:
    codes = {end: ids[own.uri] for end, own in block.codes.items()}
    return block.model_copy(
        update={"codes": codes, "bytes": block.bytes - 8 * block.rows, "lower_first": is_undirected}
    )


def _sizes(draft: Draft, vertices: int) -> tuple[int, int]:
    """In memory: the edges' endpoints as keys of mean length; and as ids, with each key once in the dictionary."""
    key_bytes, ends = sum(block.key_bytes for block in draft.vertices), 2 * total_rows(draft.all_edges)
    return ends * key_bytes // max(vertices, 1), ends * 4 + key_bytes


def _dictionary(block: Block, first: int) -> pa.Table:
    return with_column(block.read([FINGERPRINT]), "id", np.arange(first, first + block.rows, dtype=np.int32))


def _translate(
    undirected: set[str], plain_rows: int, edges: pa.Table, type: str, match: Match, _output: Output
) -> pa.Table:
    edges = with_column(edges, match.column, match.positions if len(match.table) == plain_rows else match.take("id"))
    if match.column == "dst" and type in undirected:
        src, dst = values(edges["src"]), values(edges["dst"])
        edges = with_column(with_column(edges, "src", np.minimum(src, dst)), "dst", np.maximum(src, dst))
    return edges
