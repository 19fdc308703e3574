"""What the model file holds: a model's state as named arrays and a description, and back.

Kernels check no bounds, so `rebuild` checks every type, shape, index and magnitude.
"""

import json
import math
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from penchant import limits
from penchant.data.vocabulary import Vocabulary
from penchant.kernels.arrays import align
from penchant.kernels.sparse import CSR
from penchant.limits import real, whole
from penchant.model.state import ModelState
from penchant.solvers.factors import Confidence, ImplicitFactors, Prior, RatingFactors, SideFactors
from penchant.solvers.registry import SOLVERS
from penchant.solvers.training import Epoch

FORMAT = 1

Arrays = dict[str, NDArray[Any]]
_SIDES = "users", "items"
_LARGEST = 1e9  # of a standardized number: sums of products of these stay finite
_FLOAT32 = float(np.finfo(np.float32).max)


def flatten(state: ModelState) -> tuple[dict[str, Any], Arrays]:
    """The description and the contiguous arrays."""
    rating, ranking, history = state.rating, state.ranking, state.history
    description: dict[str, Any] = {
        "format": FORMAT,
        "bounds": [bound if math.isfinite(bound) else None for bound in state.bounds],
        "bounds_given": state.bounds_given,
        "settings": [[type(solver).__name__, asdict(solver)] for solver in state.settings],
        "last_batch": state.last_batch,
    }
    arrays: Arrays = {"curve": np.array(state.curve, np.float64).reshape(-1, 3)}
    for side, name in enumerate(_SIDES):
        own = state.vocabularies[side].to_arrays().items()
        arrays |= {f"{name}.vocabulary.{key}": array for key, array in own}
        arrays[f"{name}.counts"] = state.counts[side]
        if rating is not None:
            rows = rating.sides[side]
            arrays[f"{name}.rating.factors"] = rows.factors[:, : rating.rank]
            arrays[f"{name}.rating.bias"], arrays[f"{name}.rating.weight"] = rows.bias, rows.weight
            arrays |= {f"{name}.prior.{key}": array for key, array in rows.prior._asdict().items()}
        if ranking is not None:
            arrays[f"{name}.ranking.factors"] = ranking.factors[side][:, : ranking.rank]
    if rating is not None:
        keys = "rank", "offset", "scale", "biases", "nonnegative", "sweeps"
        description["rating"] = {key: getattr(rating, key) for key in keys}
    if ranking is not None:
        description["ranking"] = asdict(ranking.weighing) | {
            key: getattr(ranking, key) for key in ("rank", "regularization", "rating_weight")
        }
    if history is not None:
        arrays["history.items"], arrays["history.values"] = history.indices, history.data
    if state.titles is not None:
        arrays["titles"] = np.frombuffer(json.dumps(state.titles.tolist()).encode(), np.uint8)
    return description, {name: np.ascontiguousarray(array) for name, array in arrays.items()}


def rebuild(description: dict[str, Any], arrays: Arrays) -> ModelState:
    """The reverse of `flatten`. Raises a plain error for anything that does not agree."""
    whole("format", description["format"], 1, FORMAT)
    users, items = (_vocabulary(arrays, f"{name}.vocabulary.") for name in _SIDES)
    source = _Source(arrays, (len(users), len(items)))
    counts = (
        source.array("users.counts", np.int64, (len(users),), 0, len(items)),
        source.array("items.counts", np.int64, (len(items),), 0, len(users)),
    )
    rating = source.rating(description["rating"]) if "rating" in description else None
    ranking = source.ranking(description["ranking"]) if "ranking" in description else None
    _require(bool(rating or ranking), "it has no factors")
    adds_counts = ranking is not None and ranking.weighing.liking is None
    _require(not (adds_counts and rating), "it mixes counts and ratings")
    low, high = (
        open_end if bound is None else real("a bound", bound, -1e308, 1e308)
        for bound, open_end in zip(description["bounds"], (-math.inf, math.inf), strict=True)
    )
    _require(low <= high, "its bounds are reversed")
    curve = np.asarray(arrays["curve"], np.float64).tolist()
    return ModelState(
        vocabularies=(users, items),
        counts=counts,
        history=source.history(counts, adds_counts) if "history.items" in arrays else None,
        rating=rating,
        ranking=ranking,
        bounds=(low, high),
        bounds_given=bool(description["bounds_given"]),
        settings=tuple(SOLVERS[name](**chosen) for name, chosen in description["settings"]),
        curve=tuple(Epoch(t, *(None if math.isnan(e) else e for e in rest)) for t, *rest in curve),
        titles=source.titles() if "titles" in arrays else None,
        last_batch=str(description["last_batch"]),
    )


def _require(holds: bool, otherwise: str) -> None:
    if not holds:
        raise ValueError(otherwise)


def _vocabulary(arrays: Arrays, prefix: str) -> Vocabulary:
    own = {name.removeprefix(prefix): arrays[name] for name in arrays if name.startswith(prefix)}
    vocabulary = Vocabulary.from_arrays(own)
    _require(len(vocabulary) > 0, "it has no ids")
    return vocabulary


@dataclass(frozen=True)
class _Source:
    arrays: Arrays
    sizes: tuple[int, int]

    def array(
        self,
        name: str,
        kind: type,
        shape: tuple[int, ...],
        low: float = -_LARGEST,
        high: float = _LARGEST,
    ) -> NDArray[Any]:
        array = self.arrays[name]
        _require(
            array.dtype == kind and array.shape == shape, f"{name} has the wrong type or shape"
        )
        _require(
            not array.size or low <= array.min() <= array.max() <= high, f"{name} is out of range"
        )
        return np.require(array, requirements=["C", "W", "A"])

    def rating(self, described: dict[str, Any]) -> RatingFactors:
        rank = whole("rank", described["rank"], 1, limits.RANK)
        users, items = (
            self._side(name, size, rank) for name, size in zip(_SIDES, self.sizes, strict=True)
        )
        offset = real("offset", described["offset"], -_FLOAT32, _FLOAT32)
        scale = real("scale", described["scale"], 1 / _FLOAT32, _FLOAT32)
        sweeps = whole("sweeps", described["sweeps"], 1, 100)
        flags = bool(described["biases"]), bool(described["nonnegative"])
        return RatingFactors((users, items), rank, offset, scale, *flags, sweeps)

    def _side(self, name: str, size: int, rank: int) -> SideFactors:
        prior = Prior(
            self.array(f"{name}.prior.mean", np.float64, (rank + 1,)),
            self.array(f"{name}.prior.axes", np.float64, (rank + 1, rank + 1), -1.001, 1.001),
            self.array(f"{name}.prior.ridge", np.float64, (2, rank + 1), 0, 1e12),
        )
        _require(prior.ridge[0].min() >= 1e-12, f"{name}.prior.ridge is out of range")
        return SideFactors(
            align(self.array(f"{name}.rating.factors", np.float32, (size, rank))),
            self.array(f"{name}.rating.bias", np.float32, (size,)),
            self.array(f"{name}.rating.weight", np.float32, (size,), 0),
            prior,
        )

    def ranking(self, described: dict[str, Any]) -> ImplicitFactors:
        rank, liking = whole("rank", described["rank"], 1, limits.RANK), described["liking"]
        x, y = (
            align(self.array(f"{name}.ranking.factors", np.float32, (size, rank)))
            for name, size in zip(_SIDES, self.sizes, strict=True)
        )
        if liking is not None:
            none, full = liking = tuple(real("liking", end, -1e39, 1e39) for end in liking)
            _require(none < full, "its scale of liking is reversed")
        confidence = real("confidence", described["confidence"], 1e-12, _LARGEST)
        regularization, weight = (
            real(key, described[key], 0, _LARGEST) for key in ("regularization", "rating_weight")
        )
        weighing = Confidence(
            confidence, real("compression", described["compression"], 0, 1), liking
        )
        return ImplicitFactors((x, y), rank, regularization, weighing, weight)

    def history(self, counts: tuple[NDArray[Any], NDArray[Any]], adds_counts: bool) -> CSR:
        starts = np.concatenate([[0], np.cumsum(counts[0])])
        size, width = (int(starts[-1]),), self.sizes[1]
        columns = self.array("history.items", np.int32, size, 0, width - 1)
        lowest = 0 if adds_counts else -_FLOAT32
        rows = CSR(
            starts, columns, self.array("history.values", np.float32, size, lowest, _FLOAT32), width
        )
        ascending = np.ones(len(columns) + 1, np.bool_)
        np.greater(columns[1:], columns[:-1], out=ascending[1:-1])
        ascending[starts] = True
        _require(bool(ascending.all()), "a history is out of order")
        _require(
            np.array_equal(rows.column_counts(), counts[1]), "its counts are not its history's"
        )
        return rows

    def titles(self) -> NDArray[np.object_]:
        titles = json.loads(self.arrays["titles"].tobytes().decode())
        texts = isinstance(titles, list) and all(t is None or isinstance(t, str) for t in titles)
        _require(texts and len(titles) == self.sizes[1], "its titles do not match its items")
        "".join(filter(None, titles)).encode()  # JSON can spell halves of characters
        return np.array(titles, object)
