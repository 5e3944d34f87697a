"""Latent Dirichlet allocation by collapsed Gibbs sampling, with the documents shared among tasks.

Each task sweeps its documents against its own copy of their words' counts, and then the counts are added up anew.
"""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from graphbuilder_engine.base import stop_if_cancelled
from graphbuilder_engine.errors import GraphBuilderError
from linalg_ops.coordinates import CoordinateMatrix
from linalg_ops.factors.kernels import resample
from linalg_ops.factors.stripes import Factors, Fitted, Side, Stripe
from linalg_ops.rows import RowMatrix
from linalg_ops.scratch import Shelf, Stored
from linalg_ops.workspace import Workspace

MAX_TOPICS = np.iinfo(np.int16).max
MAX_TASK_TOKENS = 200_000_000
_AVERAGED = 0.2  # of the rounds, the last


class Topics(NamedTuple):
    documents: RowMatrix
    """p(topic | document). An empty document has zeros."""
    words: RowMatrix
    """p(word | topic): each column adds up to 1. A word that does not occur has zeros."""
    shares: np.ndarray
    """Each topic's share of the tokens, from the largest down."""
    tokens: int


def lda(
    counts: CoordinateMatrix,
    topics: int,
    *,
    iterations: int = 500,
    alpha: float = 0.1,
    beta: float = 0.01,
    sync_every: int = 5,
    seed: int = 0,
) -> Topics:
    """The topics of a matrix of whole counts, with a row for each document and a column for each word."""
    if not (1 <= topics <= MAX_TOPICS and min(iterations, alpha, beta, sync_every) > 0):
        raise GraphBuilderError(f"Give 1 to {MAX_TOPICS:,} topics, and iterations, alpha, beta and sync_every above 0.")
    side = Side.of(counts, topics, add_up=True)
    if side.moments.least < 0 or side.moments.fractional or not side.moments.total:
        raise GraphBuilderError(
            "Topics need counts: whole numbers, none negative and not all 0. Choose another weight."
        )
    if (most := max(stripe.moments.total for stripe in side.stripes)) > MAX_TASK_TOKENS:
        raise GraphBuilderError(
            f"One task's documents hold {most:,.0f} words, and the limit is {MAX_TASK_TOKENS:,}. "
            "Check that the weights are counts."
        )
    sampler = _Sampler(side, topics, alpha, beta, seed)
    documents, words, (totals, vocabulary) = side.iterate(partial(sampler.fit, iterations, sync_every))
    order = np.argsort(-totals[:topics], kind="stable")

    def mixture(block: np.ndarray) -> np.ndarray:
        lengths = block.sum(axis=1, keepdims=True)
        return (lengths > 0) * (block[:, order] + alpha) / (lengths + topics * alpha)

    def chances(block: np.ndarray) -> np.ndarray:
        return block.any(axis=1, keepdims=True) * (block[:, order] + beta) / (totals[order] + vocabulary * beta)

    by_document, by_word = (it.to_rows(side.space, topics) for it in (documents, words))
    return Topics(by_document.map(mixture), by_word.map(chances), totals[order] / totals.sum(), int(side.moments.total))


class _Chain(NamedTuple):
    """The state of one stripe of documents."""

    topics: Stored
    """Of each token."""
    words: Stored
    """Its counts by topic for each word that it needs."""
    documents: Stored | None
    """The mean counts so far, once they are being averaged."""


@dataclass(frozen=True)
class _Sampler:
    side: Side
    topics: int
    alpha: float
    beta: float
    seed: int

    def fit(self, iterations: int, sync_every: int, space: Workspace) -> Fitted:
        """The counts of documents and words, averaged over the last rounds; the topics' totals; the words in use."""
        rounds = [0, *np.diff([*range(0, iterations, sync_every), iterations]).tolist()]
        burn_in = len(rounds) - max(1, round(_AVERAGED * len(rounds)))
        chains: list[_Chain | None] = [None] * len(self.side.stripes)
        words, mean, totals, vocabulary, mean_totals = None, None, np.empty(0), 0, np.zeros(self.side.width)
        for turn, sweeps in enumerate(rounds):
            samples = turn - burn_in + 1
            advance = partial(self.advance, space.shelf(), words, totals, vocabulary, turn, sweeps, samples)
            chains = space.map(list(zip(self.side.stripes, chains, strict=True)), advance)
            words, sums = Factors.compute(space, self.side.col_cuts, partial(self.add_up, chains))
            totals, vocabulary = sums[:-1], sums[-1]
            if samples > 0:
                mean, mean_totals = Factors.compute(space, words.cuts, partial(_blend, mean or words, words, samples))
        assert mean
        return Factors(self.side.cuts, [chain.documents for chain in chains]), mean, (mean_totals, vocabulary)

    def advance(
        self,
        shelf: Shelf,
        words: Factors | None,
        totals: np.ndarray,
        vocabulary: int,
        turn: int,
        sweeps: int,
        samples: int,
        task: tuple[Stripe, _Chain | None],
    ) -> _Chain:
        (stripe, chain), width = task, self.side.width
        random, (starts, cols, values) = np.random.default_rng([self.seed, turn, stripe.top]), stripe.read()
        repeats = values.astype(np.int64)
        rows, tokens = (
            np.arange(len(starts) - 1, dtype=np.int32).repeat(np.diff(starts)).repeat(repeats),
            cols.repeat(repeats),
        )
        topics = chain.topics.read().copy() if chain else random.integers(self.topics, size=len(tokens), dtype=np.int16)
        documents = _tally(rows, topics, len(starts) - 1, width)
        if words:
            counts = documents.reshape(-1), words.take(stripe.needed.read()).reshape(-1), totals.copy()
            priors, work = (self.alpha, self.beta, self.beta * vocabulary), np.zeros((2, width), np.float32)
            for state in random.integers(1 << 63, size=sweeps, dtype=np.uint64):
                stop_if_cancelled()
                resample(topics, *counts, rows, tokens, self.topics, *priors, state, *work)
        if chain and chain.documents is not None:
            documents = _mean(chain.documents.read(), documents, samples)
        own = _tally(tokens, topics, len(stripe.needed), width)
        return _Chain(shelf.put(topics), shelf.put(own), shelf.put(documents) if samples > 0 else None)

    def add_up(self, chains: list[_Chain], index: int) -> tuple[np.ndarray, np.ndarray]:
        """A stripe of the words' counts; and their sums by topic, followed by the number of words that occur."""
        bounds = self.side.col_cuts[index : index + 2]
        out = np.zeros((bounds[1] - bounds[0], self.side.width))
        for stripe, chain in zip(self.side.stripes, chains, strict=True):
            own = slice(*stripe.needed_cuts[index : index + 2])
            out[stripe.needed[own].read() - bounds[0]] += chain.words[own].read()
        return out.astype(np.float32), np.r_[out.sum(axis=0), np.count_nonzero(out.any(axis=1))]


def _tally(rows: np.ndarray, topics: np.ndarray, height: int, width: int) -> np.ndarray:
    counts = np.bincount(rows * np.int64(width) + topics, minlength=height * width)
    return counts.astype(np.float32).reshape(height, width)


def _mean(before: np.ndarray, new: np.ndarray, samples: int) -> np.ndarray:
    return before + (new - before) / np.float32(samples)


def _blend(before: Factors, new: Factors, samples: int, index: int) -> tuple[np.ndarray, np.ndarray]:
    block = _mean(before.blocks[index].read(), new.blocks[index].read(), samples)
    return block, block.sum(axis=0, dtype=np.float64)
