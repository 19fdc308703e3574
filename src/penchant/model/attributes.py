"""What a model shows of itself: its ids, factors and settings, as read-only values."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from penchant.data.events import Kind
from penchant.data.history import History
from penchant.data.html import html_table
from penchant.data.report import Report, counted
from penchant.data.vocabulary import Vocabulary
from penchant.kernels.arrays import Floats, Mask
from penchant.model.explanation import ScoredItem
from penchant.model.lookup import find_items, is_one_id
from penchant.model.provenance import Provenance
from penchant.model.requests import history_of
from penchant.model.state import ModelState
from penchant.permissions import Access
from penchant.solvers.problem import ITEMS, USERS
from penchant.solvers.settings import Settings
from penchant.solvers.training import Epoch


class FittedSettings(tuple[Settings, ...]):
    """A model's solvers, with what else `fit` needs to repeat it."""

    kind: Kind
    is_default: bool


class ModelAttributes:
    """The attributes of a `Model`.

    `offset + user_bias[u] + item_bias[i] + user_factors[u] @ item_factors[i]`, clipped to
    `bounds`, is the prediction. A model that only ranks shows its ranking factors and zero biases.
    The biases are those of now. For `Bayesian` on two values, the sum is the higher one's log-odds.
    Lists and neighbours come from other vectors, which `embeddings` gives.
    """

    _state: ModelState
    _provenance: Provenance

    def __init__(self, state: ModelState, provenance: Provenance | None = None) -> None:
        vars(self).update(_state=state, _provenance=provenance or Provenance())

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError("A Model is immutable. `update` gives a new one.")

    def __reduce__(self) -> tuple[type, tuple[ModelState, Provenance]]:
        return type(self), (self._state, self._provenance)

    def __repr__(self) -> str:
        sizes = counted(len(self.users), "user"), counted(len(self.items), "item")
        return f"<Model of {sizes[0]} and {sizes[1]}: {' + '.join(map(repr, self.settings))}>"

    def _repr_html_(self) -> str:
        sizes = {"users": len(self.users), "items": len(self.items), self.kind: self.observations}
        facts = [(name, f"{size:,}") for name, size in sizes.items()]
        return html_table([*facts, *(("solver", repr(solver)) for solver in self.settings)])

    @property
    def _access(self) -> Access:
        return self._provenance.access

    @property
    def users(self) -> NDArray[Any]:
        """The users' ids, sorted."""
        return self._everyone[USERS].ids

    @property
    def items(self) -> NDArray[Any]:
        """The items' ids, sorted."""
        return self._everyone[ITEMS].ids

    @cached_property
    def user_factors(self) -> Floats:
        """A row for each of `users`."""
        return self._factors(USERS)

    @cached_property
    def item_factors(self) -> Floats:
        """A row for each of `items`."""
        return self._factors(ITEMS)

    @cached_property
    def user_bias(self) -> Floats:
        """A number for each of `users`."""
        return self._bias(USERS)

    @cached_property
    def item_bias(self) -> Floats:
        """A number for each of `items`."""
        return self._bias(ITEMS)

    @property
    def offset(self) -> float:
        """The mean rating, as log-odds where the sum is; or zero without biases."""
        return self._state.rating_model().offset if self.predicts else 0.0

    @property
    def bounds(self) -> tuple[float, float]:
        """The lowest and the highest prediction. An open end is infinite."""
        return self._state.bounds

    @property
    def curve(self) -> tuple[Epoch, ...]:
        """The seconds, training RMSE and validation RMSE at each epoch of the first solver."""
        return self._state.curve

    @property
    def settings(self) -> tuple[Settings, ...]:
        """The solvers that made the model, with every setting that they derived filled in.

        Give them to `fit` as its solver to fit the same way, with no search.
        """
        solvers = FittedSettings(self._state.settings)
        solvers.kind, solvers.is_default = self.kind, self._state.choice is not None
        return solvers

    @property
    def report(self) -> Report:
        """What the default fit chose for its lists, and their score beside a simple baseline."""
        ranker, choice = self._state.ranker, self._state.choice
        pairs = zip(ranker.scorers, ranker.weights, strict=True)
        names = [scorer.name for scorer, weight in pairs if weight.value or ranker.network]
        lines = [f"Lists use a fixed sum of {', '.join(names)}."]
        if choice is not None:
            lines = list(choice.lines(names, ranker.network is not None))
        if len(weights := self._state.event_weights) > 1:
            heaviest_first = sorted(weights, key=weights.__getitem__, reverse=True)
            shown = ", ".join(f"{name} {weights[name]:g}" for name in heaviest_first)
            lines.append(f"The event types weigh: {shown}. Lists predict the heaviest.")
        return Report(lines)

    @property
    def kind(self) -> Kind:
        """Whether the model holds "ratings" or "counts"."""
        return self._state.kind

    @property
    def predicts(self) -> bool:
        """Whether `predict` and `interval` work, as well as the lists."""
        return self._state.ranker.rating_model is not None

    @property
    def observations(self) -> int:
        """The number of ratings or counts that the model has learned from and still holds."""
        return int(self._state.counts[USERS].sum())

    @cached_property
    def titles(self) -> NDArray[np.object_] | None:
        """A title or None for each of `items`, if the item attributes had a title column."""
        titles = self._state.titles
        return None if titles is None else self._for_everyone(ITEMS, titles, None)

    def titles_of(self, items: Any) -> list[str | None]:
        """The title of each item or entry of a list, or None for one with none or unknown."""
        if not hasattr(items := _as_sequence(items), "__array__"):
            items = [it.item if isinstance(it, ScoredItem) else it for it in items]
        found, titles = find_items(self._state, items), self._state.titles
        if titles is None:
            return [None] * len(found)
        return list(np.where(found >= 0, titles[found], None))  # type: ignore[call-overload]

    def knows_users(self, users: Any) -> Mask:
        """Whether each of these ids is one of `users`."""
        return self._everyone[USERS].find(_as_sequence(users)) >= 0

    def knows_items(self, items: Any) -> Mask:
        """Whether each of these ids or titles is one of `items`."""
        items = _as_sequence(items)
        return (find_items(self._state, items) >= 0) | self._state.are_bare(ITEMS, items)

    def read_history(
        self, data: Any, *, scale: tuple[float, float] | None = None, **options: Any
    ) -> History:
        """Match one person's ratings against the items, by id or by title and year.

        `data` is `{item: value}`, a list of items, or a file or frame that takes `read`'s options.
        `scale` is the `(low, high)` of its ratings, if they are on another scale than the model's.
        The result has a `report`, and can be given as any method's `history`.
        """
        return history_of(self._state, data, scale, **options)

    @cached_property
    def _everyone(self) -> list[Vocabulary]:
        sides = zip(self._state.vocabularies, self._state.bare, strict=True)
        return [ids if bare is None else ids.union(bare)[0] for ids, bare in sides]

    def _for_everyone(self, side: int, rows: NDArray[Any], blank: Any) -> NDArray[Any]:
        """A read-only array with `blank` for each bare id."""
        everyone, ids = self._everyone[side], self._state.vocabularies[side]
        if len(everyone) == len(ids):
            return _read_only(rows.view())
        padded = np.full((len(everyone), *rows.shape[1:]), blank, rows.dtype)
        padded[everyone.find(ids.ids)] = rows
        return _read_only(padded)

    def _factors(self, side: int) -> Floats:
        if (rating := self._state.ranker.rating_model) is None:
            return self._for_everyone(side, self._state.ranker.factors(side)[0], 0)
        factors, blank = (
            rows.factors[:, : rating.rank] * np.float32(rating.scale**0.5)
            for rows in (rating.sides[side], rating.newcomers(side, 1))
        )
        return self._for_everyone(side, factors, blank)

    def _bias(self, side: int) -> Floats:
        if (rating := self._state.ranker.rating_model) is None:
            return _read_only(np.zeros(len(self._everyone[side]), np.float32))
        level = 0 if rating.drift is None else rating.drift.levels_now[side][:-1]
        bias, blank = rating.sides[side].bias + level, rating.newcomers(side, 1).bias
        return self._for_everyone(side, bias * rating.scale, blank * rating.scale)


def state_of(model: ModelAttributes) -> ModelState:
    """What a model holds, by dense index: for penchant's own workflows."""
    return model._state


def _as_sequence(ids: Any) -> Any:
    """One id counts as a sequence of one, and not as its letters."""
    return [ids] if is_one_id(ids) else ids if hasattr(ids, "__array__") else list(ids)


def _read_only(array: NDArray[Any]) -> NDArray[Any]:
    array.flags.writeable = False
    return array
