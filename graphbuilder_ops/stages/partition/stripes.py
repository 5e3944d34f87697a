"""Vertices dealt into stripes, one for each task, and the exchange by which a task learns about those of others.

Of 2^bits stripes, vertex v is in number v mod 2^bits, where it is row v >> bits. The graph and the settings fix the
number of stripes, so neither the engine nor its cores change anything.
"""

import math
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from graphbuilder_engine.base import Piece, Result, in_threads
from graphbuilder_engine.jit.kernel import I16, I32, MutI32, MutI64, kernel
from graphbuilder_engine.scratch import Scratch, Stored, joined
from graphbuilder_engine.workspace import Shuffled, Workspace
from graphbuilder_ops.tables.arrays import values

_EDGES_PER_PAIR = 1 << 17  # of stripes; each pair exchanges a piece, which must be worth its handling
_WIDEST_BITS, _MOST_BITS = 7, 15  # without, and with, a limit that asks for more
_SMALL = 1 << 20  # edges, which one task cuts sooner than several could start
_UNEVEN = 1.5  # how far a stripe's edges may be above the mean
_OWN = "own"
_BATCH = 256  # places that a loop finds before it stores there; some processors wait for each store's address


def stripe_bits(vertices: int, edges: int, max_vertices: int, max_edges: int) -> int:
    wide = min(round(math.log2(edges / _EDGES_PER_PAIR) / 2), _WIDEST_BITS) if edges > _SMALL else 0
    needed = max(vertices / max_vertices, _UNEVEN * edges / max_edges if wide > 0 or edges > max_edges else 1, 1)
    return min(max(wide, math.ceil(math.log2(needed))), _MOST_BITS, max(vertices - 1, 0).bit_length())


def stripe_rows(vertices: int, bits: int, stripe: int) -> int:
    return len(range(stripe, vertices, 1 << bits))


class Outbox(NamedTuple):
    """What one task has for each of the next round's."""

    rows: Stored
    bounds: np.ndarray


def inbox(outboxes: Iterable[Outbox], task: int) -> list[np.ndarray]:
    """What each has for this task. Rows that are in files are mapped, and not held."""
    spanned = [(rows, slice(*bounds[task : task + 2].tolist())) for rows, bounds in outboxes]
    if any(rows.scratch and not rows.scratch.folder.is_local for rows, _ in spanned):
        return in_threads([rows[span] for rows, span in spanned], Stored.read)
    return [rows[span].read() if rows.held is None else rows.held[span] for rows, span in spanned]


class Dealt(NamedTuple):
    """A list of vertices, grouped by their stripes."""

    stripes: np.ndarray
    """In the list's order."""
    rows: np.ndarray
    bounds: np.ndarray

    @classmethod
    def of(cls, ids: np.ndarray, bits: int) -> "Dealt":
        rows, bounds = np.empty(len(ids), np.int32), np.zeros((1 << bits) + 2, np.int64)
        _deal(ids, bits, np.empty(_BATCH, np.int32), rows, bounds)
        return cls(stripes_of(ids, bits), rows, bounds[:-1])


def stripes_of(ids: np.ndarray, bits: int) -> np.ndarray:
    return np.bitwise_and(ids.astype(np.uint8 if bits <= 8 else np.int16), (1 << bits) - 1)


def places(stripes: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    """Where each of a list's entries is, once they are grouped."""
    found = np.empty(len(stripes), np.int32)
    _count_on(stripes.astype(np.int16, copy=False), bounds.copy(), found)
    return found


class Wires(NamedTuple):
    """The vertices that a task asks about, in an order of its own."""

    stripes: Stored
    asked: Outbox

    @classmethod
    def to(cls, scratch: Scratch, ids: np.ndarray, bits: int) -> "Wires":
        dealt = Dealt.of(ids, bits)
        return cls(scratch.put(dealt.stripes), Outbox(scratch.put(dealt.rows), dealt.bounds))

    def places(self) -> np.ndarray:
        return places(self.stripes.read(), self.asked.bounds)

    def ends(self) -> tuple[np.ndarray, np.ndarray]:
        """The stripe and the row of each."""
        return self.stripes.read(), self.asked.rows.read().take(self.places())

    def tell(self, scratch: Scratch, said: np.ndarray, known_places: np.ndarray | None = None) -> Outbox:
        """A value for each of the vertices, which its stripe finds beside the question."""
        grouped = np.empty_like(said)
        grouped[self.places() if known_places is None else known_places] = said
        return Outbox(scratch.put(grouped), self.asked.bounds)


class Served(NamedTuple):
    """A stripe's side of an exchange."""

    replies: Iterable[np.ndarray]
    """For each task in turn."""
    own: np.ndarray = np.zeros(1, np.int8)
    """For the task of the same stripe."""
    result: Any = None


Serve = Callable[[int, list[np.ndarray]], Served]
"""Gets a stripe's number, and the rows that each task asks about."""


def exchange(
    space: Workspace,
    wires: Sequence[Wires],
    serve: Serve,
    receive: Callable[[int, list[np.ndarray], np.ndarray], Result],
) -> Shuffled[Any, Result]:
    """One job. `receive` gets a stripe's number, the replies to its wires, still grouped, and its `own`."""
    emit = partial(_reply, [it.asked for it in wires], serve)
    return space.shuffle(range(len(wires)), emit, partial(_collect, receive), len(wires))


def look_up(stored: Sequence[Stored], stripe: int, asked: list[np.ndarray]) -> Served:
    """Serves a value that each vertex has."""
    return Served(map(stored[stripe].read().take, asked))


def piece(bucket: int, array: np.ndarray, tag: str = "") -> Piece:
    return Piece(bucket, pa.Table.from_arrays([pa.array(array.ravel())], ["value"]), tag)


def _reply(asked: list[Outbox], serve: Serve, stripe: int) -> Generator[Piece, None, Any]:
    served = serve(stripe, inbox(asked, stripe))
    for task, reply in enumerate(served.replies):
        if len(reply) or task == stripe:
            yield piece(task, reply)
    yield piece(stripe, served.own, _OWN)
    return served.result


def _collect(receive: Callable[..., Result], stripe: int, pieces: Iterator[Piece]) -> Result:
    held: dict[str, list[np.ndarray]] = {"": [], _OWN: []}
    for _, table, tag in pieces:
        held[tag].append(values(table.column(0)))
    return receive(stripe, held.pop(""), joined(held.pop(_OWN)))


@kernel
def _deal(ids: I32, bits: int, batch: MutI32, rows: MutI32, bounds: MutI64) -> None:
    """A counting sort. `bounds` comes as two more zeros than there are stripes."""
    mask = (1 << bits) - 1
    for vertex in ids:
        bounds[np.uint64((vertex & mask) + 2)] += 1
    for stripe in range(2, len(bounds)):
        bounds[stripe] += bounds[stripe - 1]
    for start in range(0, len(ids), len(batch)):
        own = ids[start : start + len(batch)]
        for at in range(len(own)):
            cursor = np.uint64((own[at] & mask) + 1)
            batch[at] = bounds[cursor]
            bounds[cursor] += 1
        for at in range(len(own)):
            rows[np.uint64(batch[at])] = own[at] >> bits


@kernel
def _count_on(stripes: I16, cursors: MutI64, found: MutI32) -> None:
    for at in range(len(stripes)):
        stripe = np.uint64(stripes[at])
        found[at] = cursors[stripe]
        cursors[stripe] += 1
