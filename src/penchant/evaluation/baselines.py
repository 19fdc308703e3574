"""Simple rules that a model should beat. Each is made from the training data alone."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from penchant.data.events import Events
from penchant.evaluation.cases import ListCases
from penchant.evaluation.heldout import counted_under
from penchant.evaluation.methods import Method, Task
from penchant.evaluation.training import Histories
from penchant.kernels.arrays import Doubles, Indices, Offsets
from penchant.kernels.baselines import top_sums
from penchant.kernels.sparse import CSR
from penchant.model.quality import list_quality
from penchant.solvers.problem import ITEMS, USERS

_PENALTY = 4  # a bias is halved at this many ratings
_PASSES = 10
_LEAST_CHANCE = 0.02  # of either of two values, since one wrong certainty would ruin the log loss
_NEIGHBOURS = 100
_LONGEST_HISTORY = 500  # a history costs its length squared, so longer ones are sampled down
_WINDOWS = 0.3, 0.1, 0.03, 0.01, 0.003, 0.001  # shares of the training events
_VALIDATION_SHARE = 0.1
_VALIDATION_USERS = 10_000
_VALIDATION_LENGTH = 10


def baselines(task: Task, predicts: bool) -> list[Method]:
    """Those that apply to a test set. `predicts` adds the ones that predict ratings."""
    if task.test.training.histories is None:
        return []
    applies: dict[type[Method], bool] = {
        GlobalMean: predicts,
        BiasesOnly: predicts,
        MostPopular: True,
        RecentlyPopular: task.test.training.log.events.has_clock,
        ItemNeighbours: True,
        OwnFavourites: bool(task.test.options.repeats) or len(task.test.training.event_weights) > 1,
    }
    return [baseline(task) for baseline, chosen in applies.items() if chosen]


class GlobalMean(Method):
    """The mean of the training ratings."""

    name = "global mean"

    def predictions(self) -> Doubles:
        return np.full(len(self.test), self.training.log.events.pairs.data.mean(dtype=np.float64))


class BiasesOnly(Method):
    """The mean plus a user's and an item's bias, by alternating ridge regressions."""

    name = "biases only"

    def predictions(self) -> Doubles:
        from scipy.sparse import csr_array

        ratings, counts = self.training.log.events.pairs, self.training.counts
        mean, shape = ratings.data.mean(dtype=np.float64), self.training.log.events.shape
        cells = ratings.indices, ratings.indptr.astype(np.int32)
        centred: Any = csr_array((np.subtract(ratings.data, mean, dtype=np.float64), *cells), shape)
        user_sums, item_sums = centred @ np.ones(shape[ITEMS]), np.ones(shape[USERS]) @ centred
        rated: Any = csr_array((np.ones(len(ratings.data)), *cells), shape)
        user_bias = np.zeros(shape[USERS])
        for _ in range(_PASSES):
            item_bias = (item_sums - user_bias @ rated) / (counts[ITEMS] + _PENALTY)
            user_bias = (user_sums - rated @ item_bias) / (counts[USERS] + _PENALTY)
        sums = np.append(user_bias, 0)[self.test.users] + np.append(item_bias, 0)[self.test.items]
        low, high = self.training.bounds
        if (levels := self.training.two_levels) is not None:
            margin = _LEAST_CHANCE * (levels[1] - levels[0])
            low, high = levels[0] + margin, levels[1] - margin
        return np.asarray((mean + sums).clip(low, high))


class MostPopular(Method):
    """The items with the most users. Subclasses put items with a score of their own first."""

    name = "most popular"

    @property
    def order(self) -> Indices:
        """All the items, best first."""
        return self.training.popular_first

    def scores(self, histories: Histories) -> tuple[CSR, CSR]:
        """Two matrices whose product has a row of scores for each history."""
        return _no_scores(*histories.events.shape)

    def lists(self, cases: ListCases) -> Iterator[Indices]:
        (weights, links), repeats = self.scores(cases.histories), self.test.options.repeats
        for batch in self.batches(cases):
            rows = cases.rows[batch]
            seen = cases.histories.seen.take(rows)
            yield top_sums(weights.take(rows), links, seen, self.order, self.n, repeats)[0]


class RecentlyPopular(MostPopular):
    """The items with the most events lately, in the window that best predicts the newest tenth."""

    name = "recently popular"

    @cached_property
    def order(self) -> Indices:
        return self._order(self.training.log.goals, self.window, self.training.popularity)

    @cached_property
    def window(self) -> float:
        """The share of the training events that are counted."""
        events, repeats = self.training.log.goals, self.test.options.repeats
        is_later = _times(events) >= _start_of_newest(events, _VALIDATION_SHARE)
        before, after = events.where(~is_later), events.where(is_later).pairs
        repeated = before.pairs.search(after.row_indices(), after.indices)[1]
        after = after.where(
            counted_under(repeated, repeats) & (after.data >= np.float32(self.test.relevant))
        )
        users = np.flatnonzero(after.counts)
        if not len(users) or not len(before):
            return _VALIDATION_SHARE
        users = users[:: -(-len(users) // _VALIDATION_USERS)]
        seen, relevant = before.pairs.take(users), after.take(users)
        popularity, n = before.pairs.column_counts(), _VALIDATION_LENGTH

        def ndcg(window: float) -> float:
            order = self._order(before, window, popularity)
            found = top_sums(*_no_scores(len(users), len(order)), seen, order, n, repeats)[0]
            return float(list_quality(found, relevant, relevant.counts, n).ndcg.mean())

        return max(_WINDOWS, key=ndcg)

    def notes(self) -> list[str]:
        share = f"{100 * self.window:g}%"
        return [f"Recently popular counts the newest {share} of the training events."]

    @staticmethod
    def _order(events: Events, window: float, popularity: Offsets) -> Indices:
        recent = events.cells.indices[_times(events) >= _start_of_newest(events, window)]
        counts = np.bincount(recent, minlength=len(popularity))
        return np.lexsort((-popularity, -counts)).astype(np.int32)


class ItemNeighbours(MostPopular):
    """Item-based top-N (Deshpande and Karypis 2004): cosines to the user's items, summed."""

    name = "item neighbours"

    @cached_property
    def links(self) -> CSR:
        """Each item's nearest neighbours, by the cosine of their sets of users."""
        seen, order = self.training.log.liked.pairs, self.order
        if seen.counts.max() > _LONGEST_HISTORY:
            chances = np.repeat((_LONGEST_HISTORY / seen.counts.clip(1)).astype("f"), seen.counts)
            seen = seen.where(np.random.default_rng(0).random(len(chances), np.float32) < chances)
        scales = (seen.column_counts().clip(1) ** -0.5).astype(np.float32)
        unit = seen.with_values(scales[seen.indices])
        itself, n = _identity(len(order)), min(_NEIGHBOURS, len(order))
        items, cosines = top_sums(unit.transposed(), unit, itself, order, n, False)
        return CSR(np.arange(len(order) + 1) * n, items.ravel(), cosines.ravel(), len(order)).where(
            cosines.ravel() > 0
        )

    def scores(self, histories: Histories) -> tuple[CSR, CSR]:
        liked = histories.liked.pairs
        return liked.with_values(np.ones(len(liked.data), np.float32)), self.links


class OwnFavourites(MostPopular):
    """The user's own items: those with most events first, and of those the latest.

    For ratings, and for counts with no times, the pair's value stands for the number of events.
    With event types the heaviest comes first, so that without repeats this is "carted or viewed,
    and not yet bought".
    """

    name = "own favourites"

    def scores(self, histories: Histories) -> tuple[CSR, CSR]:
        events = histories.liked
        strengths: Any = events.pairs.data
        if events.times is not None and events.kind == "counts" and len(events):
            ages = events.times.max() - _times(events.latest())
            strengths = events.sum_by_pair(np.ones(len(events))) - ages / (2 * ages.max() + 1)
        if events.type_weights and events.pairs.weights is not None and len(events):
            levels = np.unique(events.pairs.weights, return_inverse=True)[1]
            strengths = levels + strengths / (2 * strengths.max())
        return events.pairs.with_values(strengths.astype(np.float32)), _identity(
            self.training.n_items
        )


def _no_scores(n_rows: int, n_items: int) -> tuple[CSR, CSR]:
    return CSR.empty(n_rows, n_items), CSR.empty(n_items, n_items)


def _identity(size: int) -> CSR:
    return CSR(np.arange(size + 1), np.arange(size, dtype="i"), np.ones(size, "f"), size)


def _times(events: Events) -> Offsets:
    assert events.times is not None
    return events.times


def _start_of_newest(events: Events, share: float) -> int:
    """The time from which about this share of the events happened."""
    return int(np.quantile(_times(events), 1 - share, method="lower")) if len(events) else 0
