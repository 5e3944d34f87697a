"""What extractors need once the whole source has been read: redirects, frequency limits, and each type's properties."""

from collections import Counter
from collections.abc import Generator, Iterator
from functools import partial

import numpy as np
import pyarrow as pa

from graphbuilder_engine.base import Piece
from graphbuilder_engine.buckets import gather, range_of, scatter
from graphbuilder_engine.scratch import Scratch
from graphbuilder_ops.sources.extractors.base import EDGES, VERTICES
from graphbuilder_ops.sources.opening import OpenSource, role_source
from graphbuilder_ops.spec.documents import OWN_ENTRY
from graphbuilder_ops.spec.sources import Source
from graphbuilder_ops.stages.draft import DECLARED, Draft
from graphbuilder_ops.stages.extract.extracting import ExtractedInput
from graphbuilder_ops.stages.extract.plan import Plan
from graphbuilder_ops.stages.extract.redirects import REDIRECT, follow_redirects
from graphbuilder_ops.store.manifest import EdgeType, VertexType
from graphbuilder_ops.tables.arrays import values, weights
from graphbuilder_ops.tables.blocks import FINGERPRINT, FLAGS, Block
from graphbuilder_ops.tables.joins import Lookup, Match, aggregate, edge_buckets, endpoints, join
from graphbuilder_ops.tables.runner import Context, Output

Flags = Counter[tuple[str, int]]


def finish(context: Context, draft: Draft, plan: Plan, flags: Flags, redirects: list[Block]) -> Flags:
    """`flags` counts the vertices by type and flags. Returns the same count of those that were removed."""
    thinned = set()
    if redirects:
        follow_redirects(context, draft, redirects)
        thinned = {
            block.ends[1][1].name for own in plan.mappings.values() for block in own if block.entry.name == REDIRECT
        }
    done = set()
    for name, source in context.spec.mapped_sources().items():
        limited = source.min_count > 1 or source.min_documents > 1 or source.max_documents
        for mapping in plan.mappings[role_source(name, EDGES)] if limited else []:
            documents, words = (type.name for _, type in mapping.ends)
            if (
                limits := (mapping.entry.name, source.min_count, source.min_documents, source.max_documents)
            ) not in done:
                total = sum(count for (type, _), count in flags.items() if type == documents)
                records = sum(block.rows for block in draft.declared if block.type == documents)
                _limit_frequencies(context, draft, mapping.entry.name, source, total, shares_ids=records > total)
            done.add(limits)
            thinned.add(words)
    return _remove_unreached(context, draft, thinned)


def _limit_frequencies(
    context: Context, draft: Draft, entry: str, source: Source, documents: int, shares_ids: bool
) -> None:
    own = [block for block in draft.edges if draft.edge_entries[block.type] == entry]
    others = [block for block in draft.edges if draft.edge_entries[block.type] != entry]
    most = np.inf if source.max_documents is None else source.max_documents
    for terms, least, limit in (
        (_documents, source.min_documents, most * documents if most < 1 else most),
        (_occurrences, source.min_count, np.inf),
    ):
        if least > 1 or limit < np.inf:
            counted = _distinct_pairs(context, own) if shares_ids and terms is _documents else own
            totals = aggregate(context, counted, terms, np.add, draft.shards)
            own = join(context, own, Lookup.of_blocks(totals, draft.shards), ["dst"], partial(_within, least, limit))
    draft.edges = others + own


def _distinct_pairs(context: Context, edges: list[Block]) -> list[Block]:
    """A word that several records of one document have is still in one document."""
    buckets, scratch = edge_buckets(context, edges), context.scratch

    def emit(block: Block) -> Generator[Piece, None, None]:
        pairs = block.read(["src", "dst"])
        yield from scatter(pairs, range_of(values(pairs["src"]), buckets))

    def reduce(_bucket: int, pieces: Iterator[Piece]) -> Block:
        return Block.store(scratch, gather(pieces)[""].group_by(["src", "dst"], use_threads=False).aggregate([]), "")

    return context.shuffle(edges, emit, reduce, buckets).reduced


def _documents(edges: pa.Table) -> tuple[np.ndarray, np.ndarray]:
    return values(edges["dst"]), np.ones(len(edges))


def _occurrences(edges: pa.Table) -> tuple[np.ndarray, np.ndarray]:
    return values(edges["dst"]), weights(edges)


def _within(least: float, most: float, edges: pa.Table, _type: str, match: Match, output: Output) -> pa.Table:
    totals = values(match.take("total"))
    return output.keep(edges, (totals >= least) & (totals <= most), "edge outside the frequency limits")


def _remove_unreached(context: Context, draft: Draft, types: set[str]) -> Flags:
    """Of these types, remove the vertices that only redirects or removed edges named."""
    if not types:
        return Counter()
    reached = endpoints(context, draft.edges, draft.shards)
    blocks = [block for block in draft.vertices if block.type in types]
    results = context.map(blocks, partial(_thin, context.scratch, reached))
    draft.vertices = [block for block in draft.vertices if block.type not in types] + [
        result for result, _ in results if result.rows
    ]
    return sum((removed for _, removed in results), Counter[tuple[str, int]]())


def _thin(scratch: Scratch, reached: Lookup, block: Block) -> tuple[Block, Flags]:
    vertices = block.read()
    flags = values(vertices[FLAGS])
    kept = (flags & DECLARED > 0) | reached.has(block.shard, values(vertices[FINGERPRINT]))
    removed = Counter({(block.type, bits): count for bits, count in enumerate(np.bincount(flags[~kept]).tolist())})
    return Block.store(scratch, vertices.filter(kept), block.type, block.shard), removed


def narrow_properties(context: Context, draft: Draft, sources: dict[str, OpenSource]) -> None:
    """What users' extractors yield shares one entry, but each type keeps only the properties that it was given."""
    for role, kinds in ((VERTICES, draft.vertex_types), (EDGES, draft.edge_types)):
        names = {name for mapping in getattr(context.spec, role).get(OWN_ENTRY, []) for name in mapping.from_}
        inputs = [input for name in names for input in sources.get(role_source(name, role), sources[name]).inputs]
        given = [input.columns_by_type for input in inputs if isinstance(input, ExtractedInput)]
        everyones = {column for own in given for columns in own.values() for column in columns}
        for type, kind in kinds.items() if len(given) == len(inputs) else []:
            if columns := {column for own in given for column in own.get(type, ())}:
                _drop(kind, everyones - columns)


def _drop(kind: VertexType | EdgeType, names: set[str]) -> None:
    kind.properties = pa.schema(field for field in kind.properties if field.name not in names)
