"""Sending rows to the buckets of a shuffle, and gathering them there."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from graphbuilder_engine.base import Piece
from graphbuilder_engine.jit.kernel import I32, I64, MutI64, kernel

_LEAST_RUN = 2048


def scatter(rows: pa.Table | dict[str, Any], buckets: np.ndarray, tag: str = "") -> Iterator[Piece]:
    """A piece for each bucket that has rows, in which they keep their order."""
    if not len(table := pa.table(rows) if isinstance(rows, dict) else rows):
        return
    buckets, count = buckets.astype(np.int32, copy=False), int(buckets.max()) + 1
    batches = table.to_batches()
    # Each batch is sorted by itself, in the processor's cache, unless that would leave only crumbs.
    if len(table) < _LEAST_RUN * count * len(batches):
        batches = table.combine_chunks().to_batches()
    runs, start = defaultdict(list), 0
    for batch in batches:
        ends, order = np.zeros(count, np.int64), np.empty(len(batch), np.int64)
        _counting_sort(buckets[start : start + len(batch)], ends, order)
        sizes, start = np.diff(ends, prepend=0), start + len(batch)
        grouped = batch if sizes.max() == len(batch) else batch.take(order)
        for bucket in np.flatnonzero(sizes).tolist():
            runs[bucket].append(grouped.slice(ends[bucket] - sizes[bucket], sizes[bucket]))
    for bucket in sorted(runs):
        yield Piece(bucket, pa.Table.from_batches(runs[bucket]), tag)


def gather(pieces: Iterable[Piece]) -> dict[str, pa.Table]:
    """A bucket's rows for each tag, in the order of the tags."""
    tables = defaultdict(list)
    for piece in pieces:
        tables[piece.tag].append(piece.table)
    return {tag: pa.concat_tables(tables.pop(tag)).combine_chunks() for tag in sorted(tables)}


def range_of(hashes: np.ndarray, ranges: int) -> np.ndarray:
    """Which of `ranges` equal ranges each 64-bit hash is in. Only its top half counts."""
    buckets = np.empty(len(hashes), np.int64)
    _scale(hashes.view(np.int64), ranges, buckets)
    return buckets


def spread(keys: np.ndarray, buckets: int) -> np.ndarray:
    """A bucket for each key, even if the keys come in strides."""
    return (keys.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(32)).astype(np.int64) % buckets


@kernel
def _scale(hashes: I64, ranges: int, buckets: MutI64) -> None:
    for row in range(len(hashes)):
        buckets[row] = (((hashes[row] >> 32) & 0xFFFFFFFF) * ranges) >> 32


@kernel
def _counting_sort(buckets: I32, ends: MutI64, order: MutI64) -> None:
    for bucket in buckets:
        ends[bucket] += 1
    start = 0
    for bucket in range(len(ends)):
        ends[bucket], start = start, start + ends[bucket]
    for row in range(len(buckets)):
        order[ends[buckets[row]]] = row
        ends[buckets[row]] += 1
