"""Hiding edges, and counting how many of them turn up in ranked lists."""

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphbuilder_engine.errors import GraphBuilderError, suggest
from graphbuilder_ops.analytics.holdout import HoldingOut
from graphbuilder_ops.analytics.job import Computed
from graphbuilder_ops.sources.values import TIMESTAMP, ValueType, convert
from graphbuilder_ops.store.graph import Graph
from graphbuilder_ops.tables.arrays import holds, numeric_names, whole
from graphbuilder_ops.tables.edges import EdgeFilter
from graphbuilder_ops.tables.hashing import hash_pairs

_MEANS = ("recall", "precision", "ndcg", "mrr")  # over the lists; hits are over the hidden entries


def pair_draws(one: np.ndarray, other: np.ndarray, seed: object) -> np.ndarray:
    """A number from 0 to 1 for each pair of ids, the same whichever comes first."""
    return hash_pairs(np.minimum(one, other), np.maximum(one, other), seed) / 2.0**64


@dataclass(frozen=True)
class _Split:
    limit: Any
    time: str | None
    seed: int

    def hides(self, edges: pa.Table) -> np.ndarray:
        if not self.time:
            return pair_draws(edges["src"].to_numpy(), edges["dst"].to_numpy(), ("holdout", self.seed)) < self.limit
        kind, given = TIMESTAMP if isinstance(self.limit, datetime) else pa.float64(), whole(edges[self.time])
        times, bad = convert(given, ValueType(kind)) if given.type == pa.string() else (given.cast(kind, False), None)
        if bad is not None:
            raise GraphBuilderError(
                f"An edge's {self.time!r} is {given.filter(bad)[0].as_py()!r}, which cannot be compared with "
                f"{self.limit}. Give the property a type and a format in the spec."
            )
        return holds(pc.greater_equal(times, self.limit))


def split_edges(graph: Graph, settings: HoldingOut, seed: int) -> tuple[EdgeFilter, EdgeFilter]:
    """The edges to learn from, and the hidden ones. An edge without a time is not hidden."""
    limit, time = settings.limit(), settings.time
    if isinstance(limit, datetime):
        limit = limit if limit.tzinfo else limit.replace(tzinfo=UTC)
    if time or isinstance(limit, datetime):
        time = _time_property(graph, settings, isinstance(limit, datetime))
    split, columns = _Split(limit, time, seed), [time] if time else []
    return EdgeFilter(columns, lambda edges: ~split.hides(edges)), EdgeFilter(columns, split.hides)


def _time_property(graph: Graph, settings: HoldingOut, is_date: bool) -> str:
    schemas = [kind.properties for kind in graph.edge_types(settings.edges).values()] or [pa.schema([])]
    dates = set.intersection(*({field.name for field in own if pa.types.is_temporal(field.type)} for own in schemas))
    numbers = set.intersection(*(set(numeric_names(own)) for own in schemas))
    name, fitting = settings.time, sorted(dates if is_date else numbers)
    is_text = all(name in own.names and own.field(name).type == pa.string() for own in schemas)
    if name in fitting or is_text or (not name and len(fitting) == 1):
        return name or fitting[0]
    if name in dates | numbers:
        held, wanted = ("numbers", "a number in the same unit") if is_date else ("times", "a time like 2026-01-31")
        raise GraphBuilderError(f"The edges' {name!r} holds {held}, and holdout is {settings.holdout}. Give {wanted}.")
    if name:
        raise GraphBuilderError(f"Not all the edges have a time {name!r}. {suggest(name, sorted(dates | numbers))}")
    kinds = graph.edge_types(settings.edges)
    timed = [type for type, kind in kinds.items() if any(pa.types.is_temporal(field.type) for field in kind.properties)]
    if is_date and 0 < len(timed) < len(kinds):
        raise GraphBuilderError(
            f"Of the edge types, only {' and '.join(timed)} can be split by a time. Give --edges {timed[0]}, "
            "or hold out a share such as 0.1."
        )
    raise GraphBuilderError(
        f"The edges share {len(dates)} dates or timestamps. Name one with --time, which may also be text or a number, "
        "or choose other --edges, or hold out a share such as 0.1."
    )


def nothing_to_learn(graph: Graph, settings: HoldingOut) -> GraphBuilderError:
    if settings.holdout:
        return GraphBuilderError(f"The holdout {settings.holdout} leaves no edges to learn from. Hide fewer of them.")
    return GraphBuilderError(f"{graph.uri} has no edges between two vertices to learn from.")


def tally(best: np.ndarray, rows: np.ndarray, hidden: np.ndarray) -> np.ndarray:
    """What adds up over blocks to give the scores. `best` has a ranked list in each row, filled up with -1, and the
    distinct pairs (rows, hidden) are what those should hold."""
    wanted, top = np.bincount(rows, minlength=len(best)), best.shape[1]
    right = np.isin(np.arange(len(best))[:, None] << 32 | best, rows.astype(np.int64) << 32 | hidden)[wanted > 0]
    wanted, hits, discounts = wanted[wanted > 0], right.sum(axis=1), 1 / np.log2(np.arange(2, top + 2))
    ideal = discounts.cumsum()[np.minimum(wanted, top) - 1]
    means = hits / wanted, hits / top, right @ discounts / ideal, (hits > 0) / (right.argmax(axis=1) + 1)
    return np.array([len(wanted), wanted.sum(), hits.sum(), *(values.sum() for values in means)])


def scored(settings: HoldingOut, top: int, tallies: np.ndarray, baseline: str, skipped: int) -> Computed:
    """`tallies` are the model's and the baseline's."""
    lists, hidden = map(int, tallies[0, :2])
    if not hidden:
        raise GraphBuilderError(
            f"The holdout {settings.holdout} hides no new edge of a vertex that has other edges. Choose another."
        )

    def scores(own: list[float]) -> dict[str, float]:
        means = {f"{name}@{top}": total / lists for name, total in zip(_MEANS, own[3:], strict=True)}
        return {f"hits@{top}": own[2] / hidden} | means

    ours, plain = map(scores, tallies.tolist())
    counts = {"held_out": hidden, "lists": lists, "skipped": int(skipped)}
    return Computed(pa.schema([]), [], counts | {"scores": ours, "baseline": baseline, "baseline_scores": plain})
