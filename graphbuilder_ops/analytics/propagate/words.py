"""The words in a noun-context graph's keys, as further vertices.

Most phrases and contexts occur once, so the graph's own edges leave many out of every seed's reach.
"""

import itertools
from collections.abc import Generator, Iterator
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphbuilder_engine.base import Piece
from graphbuilder_engine.buckets import scatter, spread
from graphbuilder_engine.scratch import Stored
from graphbuilder_ops.analytics.job import AnalysisJob
from graphbuilder_ops.analytics.programs.layout import Addition
from graphbuilder_ops.store import tables
from graphbuilder_ops.store.lookup import VertexFile, vertex_files
from graphbuilder_ops.tables.hashing import hash_keys
from linalg_ops.matrices.coordinates import EntryBlock
from linalg_ops.matrices.tiles import Entries

_BYTES_FOR_A_KEY = 128


def word_vertices(job: AnalysisJob, phrase_types: set[str]) -> Addition:
    """A phrase is joined to each of its words, and apart from those to its last. A context is joined to the word
    beside its gap."""
    space, count = job.space, job.graph.manifest.statistics.vertices
    scratch, buckets = space.new_scratch(), len(space.cuts(count, _BYTES_FOR_A_KEY)) - 1

    def emit(file: VertexFile) -> Generator[Piece, None, None]:
        keys = tables.read_parquet(file.location, ["key"])["key"].combine_chunks()
        for rows, words in (_of_phrases if file.type in phrase_types else _of_contexts)(keys):
            columns = {"id": rows.astype(np.int64) + file.start, "word": words}
            yield from scatter(columns, spread(hash_keys(words, 0)[0], buckets))

    def number(_bucket: int, pieces: Iterator[Piece]) -> tuple[int, Stored, Stored]:
        table = pa.concat_tables(piece.table for piece in pieces)
        words = table["word"].combine_chunks().dictionary_encode()
        return len(words.dictionary), scratch.put(table["id"].to_numpy()), scratch.put(words.indices.to_numpy())

    numbered = space.shuffle(list(vertex_files(job.graph)), emit, number, buckets).reduced
    firsts = list(itertools.accumulate((size for size, *_ in numbered), initial=count))
    parts = [
        EntryBlock(partial(_both_ways, first, ids, words), 2 * len(ids))
        for first, (_, ids, words) in zip(firsts, numbered, strict=False)
    ]
    return Addition(firsts[-1] - count, parts)


def _of_phrases(keys: pa.Array) -> Iterator[tuple[np.ndarray, pa.Array]]:
    words = pc.split_pattern(keys, " ")
    yield pc.list_parent_indices(words).to_numpy(), words.flatten()
    yield np.arange(len(keys)), pc.replace_substring_regex(keys, r"^(.* )?", " ", max_replacements=1)


def _of_contexts(keys: pa.Array) -> Iterator[tuple[np.ndarray, pa.Array]]:
    found = pc.extract_regex(keys, r"(?P<near>^_ \S+|\S+ _$)")
    yield np.flatnonzero(found.is_valid()), found.drop_null().field("near")


def _both_ways(first: int, ids: Stored, words: Stored) -> Entries:
    ends = ids.read(), words.read() + first
    return Entries(np.concatenate(ends), np.concatenate(ends[::-1]), np.ones(2 * len(ids)))
