"""The learned combination: every scorer proposes candidates, and a small network ranks them."""

from typing import Any, NamedTuple, Self

import numpy as np

from penchant.kernels.arrays import Floats, Indices, Mask, padded
from penchant.kernels.candidates import keep_best
from penchant.kernels.network import SPARE_ROWS, UNITS, compress, forward
from penchant.kernels.rerank import appended, take_firsts
from penchant.limits import whole
from penchant.model.features import Candidates, FeatureMaker, Request
from penchant.model.fixed_sum import FixedSum
from penchant.scorers.base import Queries
from penchant.scorers.saved import FLOAT32_MAX, Arrays, Saved, require
from penchant.scorers.signals import MOST_PROPOSALS

_FEW_ITEMS = 256  # where no more are allowed, all are scored


class Network(NamedTuple):
    """Turns rows of features into log-odds. See `kernels.network`."""

    scales: Floats
    """For each feature, padded to whole cache lines: what it is multiplied by before its logarithm,
    and the largest such product in training, past which the network is not trusted."""
    weights: Floats
    floors: Floats
    proposals: int = 48
    """How many candidates the fixed sum proposes."""
    reserved_proposals: int = 12

    def scores(self, features: Floats, count: int) -> Floats:
        """The scores of the first `count` rows. Their features are overwritten."""
        scores, hidden = np.empty(count, np.float32), np.empty((SPARE_ROWS, len(self.floors)), "f")
        features[count : count + SPARE_ROWS] = 0  # tiles read them, and a stray NaN would be slow
        compress(features, 0, count, self.scales)
        forward(features, 0, count, self.weights, self.floors, hidden, scores)
        return scores

    def to_arrays(self) -> tuple[dict[str, Any], Arrays]:
        """As a scorer's."""
        settings = {"proposals": self.proposals, "reserved_proposals": self.reserved_proposals}
        names = "scales", "weights", "floors"
        return settings | {"units": len(self.floors)}, {
            f"network.{it}": getattr(self, it) for it in names
        }

    @classmethod
    def from_arrays(cls, settings: dict[str, Any], saved: Saved, features: int) -> Self:
        """As a scorer's, for scorers that give this many features."""
        units = whole("units", settings["units"], 1, 4096)
        require(units % UNITS == 0, f"its network's width is no multiple of {UNITS}")
        return cls(
            saved.array("network.scales", np.float32, (2, padded(features)), 0, FLOAT32_MAX),
            saved.array("network.weights", np.float32, (features + 1, units)),
            saved.array("network.floors", np.float32, (units,), -FLOAT32_MAX),
            whole("proposals", settings["proposals"], 1, MOST_PROPOSALS),
            whole("reserved_proposals", settings["reserved_proposals"], 1, MOST_PROPOSALS),
        )


class Learned:
    """Has the methods of `FixedSum`, whose best items keep every list full."""

    def __init__(self, fixed_sum: FixedSum, features: FeatureMaker, network: Network) -> None:
        self._fixed_sum, self.features, self.network = fixed_sum, features, network

    def request(
        self,
        queries: Queries,
        n: int,
        excluded: Mask | None,
        repeats: bool,
        also: Indices | None = None,
    ) -> Request:
        """Asks for candidates: first `also`, then the fixed sum's best in order, then others."""
        index, reserved = self._fixed_sum.index, self.features.reserved
        vectors, blocked = self._vectors(queries), queries.blocked(repeats)
        allowed = len(index.order) - (0 if excluded is None else int(np.count_nonzero(excluded)))
        wanted = max(allowed if allowed <= _FEW_ITEMS else self.network.proposals, n + n // 2)
        joined = self._fixed_sum.joined(queries, vectors)
        bits = index.excluding(excluded)
        given = index.best(joined, *blocked, bits, min(wanted, max(allowed, 1)))[0]
        if reserved is not None and allowed > wanted:
            bits = bits | index.excluding(~reserved)
            more = index.best(joined, *blocked, bits, self.network.reserved_proposals)[0]
            more[(more[:, :, None] == given[:, None, :]).any(axis=2)] = -1
            given = np.concatenate([given, more], axis=1)
        if also is not None:
            given = np.concatenate([also[None].repeat(len(given), 0), given], axis=1)
        indptr = np.arange(0, given.size + 1, given.shape[1])
        return Request(queries, vectors, (indptr, given.ravel()), blocked, excluded)

    def _vectors(self, queries: Queries) -> list[Floats | None]:
        """A visitor's dislikes are left to the network's rule, so that they only lower scores."""
        if not queries.known and min(queries.log.type_weights, default=0) < 0:
            log = queries.log.take(queries.rows)
            queries = Queries.visitors(log.where(log.has_weight(lambda weights: weights >= 0)))
        return self._fixed_sum.scorer_vectors(queries)

    def top(
        self,
        queries: Queries,
        n: int,
        excluded: Mask | None,
        repeats: bool,
        also: Indices | None = None,
    ) -> tuple[Indices, Floats]:
        """The `n` best items of each query and their scores, padded with -1, and then `also`."""
        shape = len(queries.rows), n
        found, best = np.empty(shape, np.int32), np.empty(shape, np.float32)

        extra = np.empty((shape[0], 0 if also is None else len(also)), np.float32)

        def rank(candidates: Candidates) -> None:
            part, indptr, items, features = candidates
            scores = self.network.scores(features, indptr.item(-1))
            if also is not None:
                take_firsts(indptr, scores, extra[part])
            keep_best(indptr, items, scores, found[part], best[part])

        if shape[0]:
            self.features.each(self.request(queries, n, excluded, repeats, also), rank)
        if also is None:
            return found, best
        return appended((found, best), also, extra, queries.blocked(repeats))

    def given(self, queries: Queries, positions: Indices, items: Indices) -> Request:
        """Asks for the features of each item for the query at the matching position."""
        indptr = positions.searchsorted(np.arange(len(queries.rows) + 1))
        return Request(queries, self._vectors(queries), (indptr, items))

    def score(self, queries: Queries, positions: Indices, items: Indices) -> Floats:
        """The score of each item for the query at the matching position. Positions ascend."""
        if not len(items):
            return np.empty(0, np.float32)
        request = self.given(queries, positions, np.require(items, np.int32, ["C", "W"]))
        parts = self.features.each(
            request, lambda it: self.network.scores(it.features, it.indptr.item(-1))
        )
        return np.concatenate(parts)
