"""Training the ranker's network: two small ones, each first on half of the examples.

Each is scored on the other's half, so that every example helps to decide whether the ranker is
worth keeping. Both then go on with all the examples, and their mean is one network twice as wide.
"""

import math

import numpy as np

from penchant.fitting.examples import TrainingSet
from penchant.kernels import threads
from penchant.kernels.arrays import Floats, Mask, Offsets, aligned, padded
from penchant.kernels.network import SPARE_ROWS, UNITS, compress, descend, forward
from penchant.model.features import FeatureMaker
from penchant.model.learned import Network

_BATCH = 32  # queries
_STEPS_AT_ONCE = 100  # lets Ctrl-C through
_EPOCHS, _FEWEST_STEPS, _MOST_STEPS = 6, 400, 2000  # of each of the two stages
_RATE = 0.015
_DECAY = 200.0  # of the weights, over the number of examples: few examples need a smooth network
# One unit is a rule: a candidate with a strong link to disliked items loses log-odds of
# `penalty * (log2(1 + scale * link) - margin)`. Logs would teach otherwise, since those who hated a
# film still watch its sequel more often than others do. The margin spares long histories.
_RULE = UNITS - 1
_DISLIKE_PENALTY, _DISLIKE_SCALE, _DISLIKE_MARGIN = 3.0, 6.0, 0.2
_SAMPLE = 50_000  # rows that the features' scales are measured on
_FLOORS = np.append(np.full(4, -1e30), np.zeros(UNITS - 4)).astype(np.float32)  # 4 are linear


class NetworkTrainer:
    """It standardizes the examples' features in place."""

    def __init__(
        self, found: TrainingSet, halves: Mask, maker: FeatureMaker, rng: np.random.Generator
    ) -> None:
        """`halves` cuts the queries in two, and `maker` made their features."""
        examples, self._query_weights = found.examples, found.weights
        constant, count, self._dislikes = maker.constant, len(maker.owners), maker.dislikes
        self._examples, self._constant, self._rng = examples, constant, rng
        examples.features[:, self._dislikes] = 0
        self._halves = [np.flatnonzero(halves), np.flatnonzero(~halves)]
        features, rows = examples.features, int(examples.indptr[-1])
        sample = features[: rows : 1 + rows // _SAMPLE].copy()
        sizes = (np.abs(column[column != 0]) for column in sample.T)
        factors = np.array([1 / max(np.median(it), 1e-30) if len(it) else 0 for it in sizes])
        largest = np.maximum(features[:rows].max(axis=0), -features[:rows].min(axis=0))
        self._scales = np.array([factors, np.minimum(factors * largest, 1e30)], np.float32)
        compress(sample, 0, len(sample), self._scales)
        self._means, deviations = sample.mean(axis=0), sample.std(axis=0)
        # A floor keeps a feature that is nearly always zero from being blown up.
        self._gains = np.where(deviations > 1e-6, 1 / np.maximum(deviations, 0.3), 0).astype("f")
        self._means[constant], self._gains[constant] = 0, 1
        threads.each(self._standardize, threads.ranges(rows, 40 * features.shape[1]))
        self._weights = [aligned(count + 1, UNITS) for _ in self._halves]
        for weights in self._weights:
            weights[:] = rng.normal(0, 0.5 / count**0.5, weights.shape)
        if self._dislikes:
            self._weights[0][:, _RULE] = 0  # a ReLU that starts at zero never learns

    def _standardize(self, part: slice) -> None:
        features = self._examples.features
        compress(features, part.start, part.stop, self._scales)
        features[part] -= self._means
        features[part] *= self._gains

    def train_on_halves(self) -> None:
        """The first stage."""
        self._train(self._halves)

    def held_out_scores(self, without: Mask | None = None) -> Floats:
        """Each candidate's score by the network that has not seen it, `without` some features."""
        examples = self._examples
        rows, features = int(examples.indptr[-1]), examples.features
        scores = np.empty(rows, np.float32)

        def score(half: int) -> None:
            weights, hidden = self._weights[1 - half].copy(), aligned(SPARE_ROWS, UNITS)
            if without is not None:
                weights[:-1][without] = 0
            queries = self._halves[half]
            runs = np.flatnonzero(np.diff(queries, prepend=-2) > 1)
            for first, last in zip(
                queries[runs], queries[np.append(runs[1:], len(queries)) - 1], strict=True
            ):
                span = int(examples.indptr[first]), int(examples.indptr[last + 1])
                forward(features, *span, weights, _FLOORS, hidden, scores)

        threads.each(score, range(2))
        return scores

    def finished(self, kept: Mask) -> Network:
        """The second stage, with only the features marked in `kept`."""
        dropped = np.flatnonzero(~kept)
        self._examples.features[:, dropped] = 0
        self._train([np.arange(len(self._examples.indptr) - 1)] * 2)
        weights = np.concatenate(self._weights, axis=1)
        weights[-1] /= 2
        weights[:-1] *= (self._gains[: len(kept)] * kept)[:, None]
        weights[self._constant] -= self._means[: len(kept)] @ weights[:-1]
        if self._dislikes:
            weights[self._dislikes, _RULE], weights[self._constant, _RULE] = 1, -_DISLIKE_MARGIN
            weights[-1, _RULE] = -_DISLIKE_PENALTY
        self._scales[:, self._dislikes] = [[_DISLIKE_SCALE], [1e30]]
        scales = np.zeros((2, padded(int(kept.sum()))), np.float32)
        scales[:, : kept.sum()] = self._scales[:, np.flatnonzero(kept)]
        return Network(scales, weights[np.append(kept, True)], np.tile(_FLOORS, 2))

    def _train(self, queries: list[Offsets]) -> None:
        examples, jobs = self._examples, []
        longest = int(np.diff(examples.indptr).max()) + SPARE_ROWS
        for weights, own in zip(self._weights, queries, strict=True):
            steps = int(np.clip(_EPOCHS * len(own) / _BATCH, _FEWEST_STEPS, _MOST_STEPS))
            epochs = math.ceil(steps * _BATCH / len(own))
            order = np.concatenate([self._rng.permutation(own) for _ in range(epochs)])
            rates = _RATE * np.minimum(np.linspace(1, 0, steps), np.arange(1, steps + 1) / 20)
            state = weights, _FLOORS, np.zeros((2, *weights.shape), "f"), np.empty_like(weights)
            scratch = aligned(longest, UNITS), aligned(2, longest)
            decay = _DECAY / max(float(self._query_weights[own].sum()), 10)
            jobs.append((order, rates.astype(np.float32), decay, *state, *scratch))

        def advance(job: tuple, done: int) -> None:  # type: ignore[type-arg]
            order, rates, *rest = job
            if len(rates := rates[done : done + _STEPS_AT_ONCE]):
                descend(
                    examples,
                    order[done * _BATCH : (done + len(rates)) * _BATCH],
                    rates,
                    done,
                    *rest,
                )

        for done in range(0, max(len(job[1]) for job in jobs), _STEPS_AT_ONCE):
            threads.each(lambda job, done=done: advance(job, done), jobs)  # type: ignore[misc]
