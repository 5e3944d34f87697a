"""A snapshot's rows as blocks, with what formats need joined on: results and edge identities."""

from collections.abc import Generator, Iterator
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphbuilder_engine.base import Piece
from graphbuilder_engine.buckets import gather, range_of, scatter
from graphbuilder_engine.scratch import Scratch
from graphbuilder_ops.exports.endpoints import end_column
from graphbuilder_ops.exports.values import json_rows
from graphbuilder_ops.store.graph import Graph
from graphbuilder_ops.store.manifest import Manifest
from graphbuilder_ops.store.results import KEYS, Result
from graphbuilder_ops.tables.arrays import conform, run_starts, values, with_column
from graphbuilder_ops.tables.blocks import Block
from graphbuilder_ops.tables.hashing import hash_keys, hash_pairs
from graphbuilder_ops.tables.joins import edge_buckets, shuffle_to_all
from graphbuilder_ops.tables.runner import Outcome, Output, Runner
from graphbuilder_ops.tables.scans import stored_edges, type_numbers
from graphbuilder_ops.tables.uids import result_blocks

SRC_UID, DST_UID, SRC_KEY, DST_KEY = (end_column(end, name) for name in ("uid", "key") for end in ("src", "dst"))
EDGE_ID = "\x1fid"  # named like no property


def _block_ends(vertices: list[Block]) -> np.ndarray:
    return np.cumsum([block.rows for block in vertices], dtype=np.int64)


def lean_edges(graph: Graph) -> list[Block]:
    """Without a weight that is always 1, unless it is one of the values by which equal edges are told apart."""
    edges, valued = stored_edges(graph), valued_columns(graph.manifest)
    for block in (block for block in edges if block.type not in valued):
        del block.columns["weight"]
    return edges


def endpoint_types(edges: pa.Table, manifest: Manifest) -> list[np.ndarray]:
    """For src and for dst, the number of each edge's vertex type."""
    return [type_numbers(manifest.vertex_types, values(edges[end])) for end in ("src", "dst")]


def by_endpoint_types(edges: pa.Table, manifest: Manifest) -> Iterator[tuple[str, str, pa.Table]]:
    names, (src, dst) = list(manifest.vertex_types), endpoint_types(edges, manifest)
    for pair, table, _ in scatter(edges, src * len(names) + dst):
        yield names[pair // len(names)], names[pair % len(names)], table


def with_identity(runner: Runner, manifest: Manifest, edges: list[Block]) -> list[Block]:
    """EDGE_ID is the same in every snapshot, and distinct within a type.

    It is the edge's key, or else its endpoints' uids, a hash of its values and its number among equal edges.
    """
    if all(EDGE_ID in block.columns for block in edges):
        return edges
    kinds = manifest.edge_types
    keyed, unkeyed = ([block for block in edges if kinds[block.type].keyed == wanted] for wanted in (True, False))
    buckets, valued = edge_buckets(runner, unkeyed), valued_columns(manifest)
    numbered = runner.shuffle(unkeyed, partial(_by_ends, buckets), partial(_number, runner.scratch, valued), buckets)
    return runner.rewrite(keyed, lambda rows, *_: with_column(rows, EDGE_ID, rows["key"])) + runner.collect(numbered[1])


def valued_columns(manifest: Manifest) -> dict[str, list[str]]:
    """For each edge type that has values, the columns that tell its parallel edges apart."""
    kinds = manifest.edge_types.items()
    return {type: ["weight", *kind.properties.names] for type, kind in kinds if kind.weighted or kind.properties}


def value_hashes(edges: pa.Table, columns: list[str]) -> np.ndarray:
    """The part of EDGE_ID that follows from the values. Databases store it, so it must never change."""
    return hash_keys(json_rows(edges.select(columns)), 0)[0]


def _by_ends(buckets: int, block: Block) -> Generator[Piece, None, None]:
    edges = block.read()
    yield from scatter(edges, range_of(hash_pairs(values(edges["src"]), values(edges["dst"])), buckets), block.type)


def _number(scratch: Scratch, valued: dict[str, list[str]], _bucket: int, pieces: Iterator[Piece]) -> Outcome:
    output = Output(scratch)
    for type, edges in gather(pieces).items():
        digests = value_hashes(edges, valued[type]) if type in valued else np.zeros(len(edges), np.uint64)
        parts = [values(edges[SRC_UID]), values(edges[DST_UID]), digests]
        order = np.lexsort(parts[::-1])
        parts = [part[order] for part in parts]
        starts = np.unique(np.concatenate([run_starts(part) for part in parts]))
        parts.append(np.arange(len(edges)) - starts.repeat(np.diff(starts, append=len(edges))))
        ids = pc.binary_join_element_wise(*(pa.array(part).cast(pa.string()) for part in parts), "-")
        output.add(type, with_column(edges.take(order), EDGE_ID, ids))
    return output.finish()


def is_repeat(edges: pa.Table) -> np.ndarray:
    """Which edges without a key equal an earlier one."""
    return ~values(pc.ends_with(edges[EDGE_ID], "-0"))


def with_result(runner: Runner, graph: Graph, vertices: list[Block], result: Result, columns: pa.Schema) -> list[Block]:
    """The result's columns, named as in `columns`. A vertex that is newer than the result has nulls."""
    rows = result_blocks(runner, graph, result, result.schema.names[len(KEYS) :])
    ends = _block_ends(vertices)
    attach = partial(_attach, runner.scratch, vertices, ends, columns)
    return shuffle_to_all(runner, rows, partial(_by_block, ends), attach, len(vertices)).reduced


def _by_block(ends: np.ndarray, block: Block) -> Generator[Piece, None, None]:
    rows = block.read()
    yield from scatter(rows, np.searchsorted(ends, values(rows["id"]), "right"))


def _attach(
    scratch: Scratch, vertices: list[Block], ends: np.ndarray, columns: pa.Schema, index: int, pieces: Iterator[Piece]
) -> Block:
    block = vertices[index]
    added = conform(pa.table({"": pa.nulls(block.rows)}), columns)
    for found in gather(pieces).values():
        rows = np.full(block.rows, -1)
        rows[values(found["id"]) - (ends[index] - block.rows)] = np.arange(len(found))
        added = found.drop_columns(["id", "uid"]).rename_columns(columns.names).take(pa.array(rows, mask=rows < 0))
    return block.amended(scratch, added, block.bytes + added.nbytes)
