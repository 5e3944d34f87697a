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
from graphbuilder_engine.scratch import Scratch, Stored
from linalg_ops.checkpoints import NO_CHECKPOINTS, Checkpoint, Checkpoints
from linalg_ops.factors.kernels import resample
from linalg_ops.factors.sparse_rows import Factors, SparseRows, padded
from linalg_ops.matrices.coordinates import CoordinateMatrix
from linalg_ops.matrices.exchange import collect
from linalg_ops.matrices.rows import RowMatrix

MAX_TOPICS = np.iinfo(np.int16).max
MAX_TASK_TOKENS = 200_000_000
_FIRST_ALPHA, _LEAST_ALPHA = 0.1, 1e-3
_AVERAGED = 0.2  # of the rounds, the last
_CONVICTION = 1000  # how far an earlier model outweighs the random topics that the tokens start with


class TopicModel(NamedTuple):
    documents: RowMatrix
    """p(topic | document). An empty document has zeros."""
    words: RowMatrix
    """p(word | topic): each column adds up to 1. A word that does not occur has zeros."""
    shares: np.ndarray
    """Each topic's share of the tokens. `lda` gives them from the largest down."""
    tokens: int

    def numbered_like(self, words: RowMatrix) -> "TopicModel":
        """Each topic takes the number of the one among these earlier `words` that it is most like, one to one."""
        from scipy.optimize import linear_sum_assignment

        count, shared = len(self.shares), min(len(self.shares), words.shape[1])
        likeness = words.map(np.sqrt).inner(self.words.map(np.sqrt))[:shared]
        if not likeness.any():
            return self
        matched = linear_sum_assignment(likeness, maximize=True)[1]
        order = np.r_[matched, np.setdiff1d(np.arange(count), matched)]
        documents, words = (rows.map(lambda block: block[:, order]) for rows in (self.documents, self.words))
        return TopicModel(documents, words, self.shares[order], self.tokens)


def lda(
    counts: CoordinateMatrix,
    topics: int,
    *,
    iterations: int = 500,
    alpha: float | None = None,
    beta: float = 0.01,
    sync_every: int = 5,
    seed: int = 0,
    start: tuple[RowMatrix, RowMatrix] | None = None,
    checkpoints: Checkpoints = NO_CHECKPOINTS,
) -> TopicModel:
    """The topics of a matrix of whole counts, with a row for each document and a column for each word.

    Without `alpha`, each topic learns its own. `start` is an earlier model's documents and words; new ones are zeros.
    """
    if not (1 <= topics <= MAX_TOPICS and min(iterations, 1 if alpha is None else alpha, beta, sync_every) > 0):
        raise GraphBuilderError(f"Give 1 to {MAX_TOPICS:,} topics, and iterations, alpha, beta and sync_every above 0.")
    side = SparseRows.of(counts, topics, add_up=True)
    if side.moments.least < 0 or side.moments.fractional or not side.moments.total:
        raise GraphBuilderError(
            "Topics need counts: whole numbers, none negative and not all 0. Choose another weight."
        )
    if (most := max(csr.moments.total for csr in side.blocks)) > MAX_TASK_TOKENS:
        raise GraphBuilderError(
            f"One task's documents hold {most:,.0f} words, and the limit is {MAX_TASK_TOKENS:,}. "
            "Check that the weights are counts."
        )
    documents, (words, totals, vocabulary, alphas) = _Sampler(side, topics, alpha, beta, seed, start).fit(
        iterations, sync_every, checkpoints
    )
    order = np.argsort(-totals[:topics], kind="stable")

    def mixture(block: np.ndarray) -> np.ndarray:
        lengths = block.sum(axis=1, keepdims=True)
        return (lengths > 0) * (block[:, order] + alphas[order]) / (lengths + alphas.sum())

    def chances(block: np.ndarray) -> np.ndarray:
        return block.any(axis=1, keepdims=True) * (block[:, order] + beta) / (totals[order] + vocabulary * beta)

    by_document, by_word = (factors.to_rows(side.space, topics) for factors in (documents, words))
    return TopicModel(
        by_document.map(mixture), by_word.map(chances), totals[order] / totals.sum(), int(side.moments.total)
    )


class _Shared(NamedTuple):
    """What all tasks know when a round starts."""

    words: Factors
    totals: np.ndarray
    """Tokens in each topic."""
    vocabulary: int
    """How many words occur."""
    alphas: np.ndarray


class _Chain(NamedTuple):
    """The state of one row block of documents."""

    topics: Stored
    """Of each token."""
    words: Stored
    """Its counts by topic for each word that it needs."""
    documents: Stored
    """The mean counts so far. It is empty until they are being averaged."""
    evidence: np.ndarray
    """Its terms of Minka's fixed-point step for the alphas: each topic's numerator, and then the denominator."""


@dataclass(frozen=True)
class _Sampler:
    side: SparseRows
    topics: int
    alpha: float | None
    beta: float
    seed: int
    start: tuple[RowMatrix, RowMatrix] | None

    def fit(self, iterations: int, sync_every: int, checkpoints: Checkpoints) -> tuple[Factors, _Shared]:
        """The documents' counts and what is shared, with the counts averaged over the last rounds."""
        space = self.side.space
        rounds = [0, *np.diff([*range(0, iterations, sync_every), iterations]).tolist()]
        burn_in = len(rounds) - max(1, round(_AVERAGED * len(rounds)))
        chains: list[Any] = [None] * len(self.side.blocks)
        shared, mean, totals = None, Factors(self.side.col_cuts, []), np.empty(0)
        if saved := checkpoints.restore(space):
            chains = [_Chain(own[0], own[1], own[2], np.empty(0)) for own in saved.arrays[: len(chains)]]
            mean = Factors(self.side.col_cuts, [block for (block,) in saved.arrays[len(chains) :]])
            shared, totals = self.share(chains, np.array(saved.progress["alphas"])), np.array(saved.progress["totals"])
        for turn in range(saved.step if saved else 0, len(rounds)):
            samples = turn - burn_in + 1
            advance = partial(self.advance, space.new_scratch(), shared, turn, rounds[turn], samples)
            chains = space.map(list(enumerate(chains)), advance)
            alphas = shared.alphas if shared else np.full(self.topics, self.alpha or _FIRST_ALPHA)
            if shared and not self.alpha:
                evidence = np.sum([chain.evidence for chain in chains], axis=0)
                alphas = np.maximum(alphas * evidence[:-1] / evidence[-1], _LEAST_ALPHA)
            shared = self.share(chains, alphas)
            if samples > 0:
                blend = partial(_blend, mean if samples > 1 else shared.words, shared.words, samples)
                mean, totals = Factors.compute(space, mean.cuts, blend)
            arrays = [*(chain[:3] for chain in chains), *([block] for block in mean.blocks)]
            progress = {"alphas": alphas.tolist(), "totals": totals.tolist()}
            checkpoints.save(space, Checkpoint(turn + 1, arrays, progress))
        assert shared
        return Factors(self.side.cuts, [chain.documents for chain in chains]), shared._replace(
            words=mean, totals=totals
        )

    def share(self, chains: list[_Chain], alphas: np.ndarray) -> _Shared:
        words, sums = Factors.compute(self.side.space, self.side.col_cuts, partial(self.add_up, chains), self.side)
        return _Shared(words, sums[:-1], sums[-1], alphas)

    def advance(
        self, scratch: Scratch, shared: _Shared | None, turn: int, sweeps: int, samples: int, task: tuple[int, _Chain]
    ) -> _Chain:
        """With nothing shared yet, the tokens get random topics, or those that the `start` makes likely."""
        (index, chain), width, evidence = task, self.side.width, np.empty(0)
        csr = self.side.blocks[index]
        random, (starts, cols, values) = np.random.default_rng([self.seed, turn, csr.top]), csr.read()
        height, repeats = len(starts) - 1, values.astype(np.int64)
        rows, cols = np.arange(height, dtype=np.int32).repeat(np.diff(starts)).repeat(repeats), cols.repeat(repeats)
        topics = chain.topics.read().copy() if shared else random.integers(self.topics, size=len(rows), dtype=np.int16)
        documents = _tally(rows, topics, height, width)
        if self.start and not shared:
            mixtures, chances = self.start
            weight = _CONVICTION * float(len(rows))
            documents += padded(mixtures.rows(csr.top, csr.top + height), width) * weight
            words = padded(chances.take(csr.needed.ids(self.side.col_cuts)), width) * weight
            words += _tally(cols, topics, len(words), width)
            counts = documents.reshape(-1), words.reshape(-1), np.full(width, weight)
            state, work = random.integers(1 << 63, dtype=np.uint64), np.zeros((2, width), np.float32)
            flat = padded(np.full((1, self.topics), _FIRST_ALPHA), width)[0]
            resample(topics, *counts, rows, cols, self.topics, flat, self.beta, 0.0, state, *work)
        if shared:
            words = csr.needed.fetch(shared.words.published, index)
            counts = documents.reshape(-1), words.reshape(-1), shared.totals.copy()
            priors = padded(shared.alphas[None], width)[0], self.beta, self.beta * shared.vocabulary
            work = np.zeros((2, width), np.float32)
            for state in random.integers(1 << 63, size=sweeps, dtype=np.uint64):
                stop_if_cancelled()
                resample(topics, *counts, rows, cols, self.topics, *priors, state, *work)
            evidence = _evidence(documents, shared.alphas)
            if samples > 1:
                documents = _mean(chain.documents.read(), documents, samples)
        words = _tally(cols, topics, csr.needed.rows, width)
        return _Chain(
            scratch.put(topics), scratch.put(words), scratch.put(documents[: height * (samples > 0)]), evidence
        )

    def add_up(self, chains: list[_Chain], index: int) -> tuple[np.ndarray, np.ndarray]:
        """A row block of the words' counts; and their sums by topic, followed by the number of words that occur."""
        bounds = self.side.col_cuts[index : index + 2]
        out = np.zeros((bounds[1] - bounds[0], self.side.width))
        senders = (block.needed for block in self.side.blocks)
        for places, counts in collect(index, senders, (chain.words for chain in chains)):
            out[places] += counts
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
