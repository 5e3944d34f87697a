"""Latent Dirichlet allocation by collapsed Gibbs sampling, with the documents shared among tasks.

Each task sweeps its documents against its own copy of their words' counts, and then the counts are added up anew.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.special import digamma

from graphbuilder_engine.base import stop_if_cancelled
from graphbuilder_engine.errors import GraphBuilderError
from linalg_ops.coordinates import CoordinateMatrix
from linalg_ops.factors.kernels import resample
from linalg_ops.factors.stripes import Factors, Side, Stripe, padded
from linalg_ops.rows import RowMatrix
from linalg_ops.scratch import Shelf, Stored

MAX_TOPICS = np.iinfo(np.int16).max
MAX_TASK_TOKENS = 200_000_000
_FIRST_ALPHA, _LEAST_ALPHA = 0.1, 1e-3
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
    alpha: float | None = None,
    beta: float = 0.01,
    sync_every: int = 5,
    seed: int = 0,
) -> Topics:
    """The topics of a matrix of whole counts, with a row for each document and a column for each word.

    Without `alpha`, each topic learns its own.
    """
    if not (1 <= topics <= MAX_TOPICS and min(iterations, 1 if alpha is None else alpha, beta, sync_every) > 0):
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
    documents, (words, totals, vocabulary, alphas) = _Sampler(side, topics, alpha, beta, seed).fit(
        iterations, sync_every
    )
    order = np.argsort(-totals[:topics], kind="stable")

    def mixture(block: np.ndarray) -> np.ndarray:
        lengths = block.sum(axis=1, keepdims=True)
        return (lengths > 0) * (block[:, order] + alphas[order]) / (lengths + alphas.sum())

    def chances(block: np.ndarray) -> np.ndarray:
        return block.any(axis=1, keepdims=True) * (block[:, order] + beta) / (totals[order] + vocabulary * beta)

    by_document, by_word = (it.to_rows(side.space, topics) for it in (documents, words))
    return Topics(by_document.map(mixture), by_word.map(chances), totals[order] / totals.sum(), int(side.moments.total))


class _Shared(NamedTuple):
    """What all tasks know when a round starts."""

    words: Factors
    totals: np.ndarray
    """Tokens in each topic."""
    vocabulary: int
    """How many words occur."""
    alphas: np.ndarray


class _Chain(NamedTuple):
    """The state of one stripe of documents."""

    topics: Stored
    """Of each token."""
    words: Stored
    """Its counts by topic for each word that it needs."""
    documents: Stored | None
    """The mean counts so far, once they are being averaged."""
    evidence: np.ndarray
    """Its terms of Minka's fixed-point step for the alphas: each topic's numerator, and then the denominator."""


@dataclass(frozen=True)
class _Sampler:
    side: Side
    topics: int
    alpha: float | None
    beta: float
    seed: int

    def fit(self, iterations: int, sync_every: int) -> tuple[Factors, _Shared]:
        """The documents' counts and what is shared, with the counts averaged over the last rounds."""
        space = self.side.space
        rounds = [0, *np.diff([*range(0, iterations, sync_every), iterations]).tolist()]
        burn_in = len(rounds) - max(1, round(_AVERAGED * len(rounds)))
        chains: list[Any] = [None] * len(self.side.stripes)
        shared, mean, alphas = None, None, np.full(self.topics, self.alpha or _FIRST_ALPHA)
        for turn, sweeps in enumerate(rounds):
            samples = turn - burn_in + 1
            advance = partial(self.advance, space.shelf(), shared, turn, sweeps, samples)
            chains = space.map(list(zip(self.side.stripes, chains, strict=True)), advance)
            words, sums = Factors.compute(space, self.side.col_cuts, partial(self.add_up, chains))
            if shared and not self.alpha:
                evidence = np.sum([chain.evidence for chain in chains], axis=0)
                alphas = np.maximum(alphas * evidence[:-1] / evidence[-1], _LEAST_ALPHA)
            shared = _Shared(words, sums[:-1], sums[-1], alphas)
            if samples > 0:
                mean, totals = Factors.compute(space, words.cuts, partial(_blend, mean or words, words, samples))
        assert mean
        return Factors(self.side.cuts, [chain.documents for chain in chains]), _Shared(mean, totals, sums[-1], alphas)

    def advance(
        self, shelf: Shelf, shared: _Shared | None, turn: int, sweeps: int, samples: int, task: tuple[Stripe, _Chain]
    ) -> _Chain:
        """With nothing shared yet, the tokens get random topics."""
        (stripe, chain), width, evidence = task, self.side.width, np.empty(0)
        random, (starts, cols, values) = np.random.default_rng([self.seed, turn, stripe.top]), stripe.read()
        height, repeats = len(starts) - 1, values.astype(np.int64)
        rows, cols = np.arange(height, dtype=np.int32).repeat(np.diff(starts)).repeat(repeats), cols.repeat(repeats)
        topics = chain.topics.read().copy() if shared else random.integers(self.topics, size=len(rows), dtype=np.int16)
        documents = _tally(rows, topics, height, width)
        if shared:
            counts = documents.reshape(-1), shared.words.take(stripe.needed.read()).reshape(-1), shared.totals.copy()
            priors = padded(shared.alphas[None], width)[0], self.beta, self.beta * shared.vocabulary
            work = np.zeros((2, width), np.float32)
            for state in random.integers(1 << 63, size=sweeps, dtype=np.uint64):
                stop_if_cancelled()
                resample(topics, *counts, rows, cols, self.topics, *priors, state, *work)
            evidence = _evidence(documents, shared.alphas)
            if chain.documents is not None:
                documents = _mean(chain.documents.read(), documents, samples)
        words = _tally(cols, topics, len(stripe.needed), width)
        return _Chain(shelf.put(topics), shelf.put(words), shelf.put(documents) if samples > 0 else None, evidence)

    def add_up(self, chains: list[_Chain], index: int) -> tuple[np.ndarray, np.ndarray]:
        """A stripe of the words' counts; and their sums by topic, followed by the number of words that occur."""
        bounds = self.side.col_cuts[index : index + 2]
        out = np.zeros((bounds[1] - bounds[0], self.side.width))
        for stripe, chain in zip(self.side.stripes, chains, strict=True):
            own = slice(*stripe.needed_cuts[index : index + 2])
            out[stripe.needed[own].read() - bounds[0]] += chain.words[own].read()
        return out.astype(np.float32), np.r_[out.sum(axis=0), np.count_nonzero(out.any(axis=1))]


def _evidence(documents: np.ndarray, alphas: np.ndarray) -> np.ndarray:
    rows, topics = np.nonzero(documents)
    gains = digamma(documents[rows, topics] + alphas[topics]) - digamma(alphas)[topics]
    lengths = documents.sum(axis=1, dtype=np.float64)
    return np.r_[
        np.bincount(topics, gains, len(alphas)), (digamma(lengths + alphas.sum()) - digamma(alphas.sum())).sum()
    ]


def _tally(rows: np.ndarray, topics: np.ndarray, height: int, width: int) -> np.ndarray:
    counts = np.bincount(rows * np.int64(width) + topics, minlength=height * width)
    return counts.astype(np.float32).reshape(height, width)


def _mean(before: np.ndarray, new: np.ndarray, samples: int) -> np.ndarray:
    return before + (new - before) / np.float32(samples)


def _blend(before: Factors, new: Factors, samples: int, index: int) -> tuple[np.ndarray, np.ndarray]:
    block = _mean(before.blocks[index].read(), new.blocks[index].read(), samples)
    return block, block.sum(axis=0, dtype=np.float64)
