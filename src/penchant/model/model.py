"""The fitted model as users call it: raw ids in, raw ids out."""

from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from penchant import limits
from penchant.data.ids import Id
from penchant.errors import SettingError
from penchant.io.output import PathLike
from penchant.io.reading import read
from penchant.kernels import threads
from penchant.kernels.arrays import Indices
from penchant.limits import real, whole
from penchant.model import storage, update
from penchant.model.attributes import ModelAttributes
from penchant.model.frames import list_frames
from penchant.model.lists import Lists, Repeats, checked_repeats, single
from penchant.model.lookup import Lookup, Unknown, is_one_id
from penchant.model.predictor import Predictor
from penchant.model.requests import check_values, excluded_items, pairs_of, visitor_log
from penchant.model.similarity import Similarity
from penchant.scorers.base import Queries
from penchant.solvers.problem import ITEMS, USERS

if TYPE_CHECKING:
    import polars as pl

_PREDICTED = "An unknown id is predicted as one with no ratings."
_LISTED = "An unknown user gets what is popular and well liked, and an unknown item is ignored."


class ScoredItem(NamedTuple):
    """One entry of a list of items."""

    item: Id
    score: float


class ScoredUser(NamedTuple):
    """One entry of a list of users."""

    user: Id
    score: float


class Model(ModelAttributes):
    """A fitted model. It is immutable, and safe to call from many threads at once.

    Wherever a method takes `unknown`, an id that the model has not seen gets the best fallback and
    one warning; "error" raises `UnknownIdError` instead, and "ignore" says nothing.

    Wherever it takes `history`, that is one person's `{item: value}`, list of items or exported
    file. It stands for a visitor, or adds to what the model holds of the user named beside it.
    """

    def predict(
        self, users: Any, items: Any, *, history: Any = None, unknown: Unknown = "warn"
    ) -> Any:
        """The predicted rating: a float for two ids, and an array if either is a sequence."""
        predictor, lookup = self._predictor, Lookup(self._state.vocabularies, unknown)
        pairs = pairs_of(self._state, users, items, history, lookup)
        lookup.report(_PREDICTED)
        values = predictor.predict(pairs)
        return values.item() if is_one_id(users) and is_one_id(items) else values

    def interval(
        self,
        users: Any,
        items: Any,
        level: float = 0.9,
        *,
        history: Any = None,
        unknown: Unknown = "warn",
    ) -> tuple[Any, Any]:
        """The `(low, high)` between which this share of such ratings fall, shaped as `predict`."""
        predictor, lookup = self._predictor, Lookup(self._state.vocabularies, unknown)
        level = real("level", level, 1e-6, 1 - 1e-6)
        pairs = pairs_of(self._state, users, items, history, lookup)
        lookup.report(_PREDICTED)
        low, high = predictor.interval(pairs, level)
        return (low.item(), high.item()) if is_one_id(users) and is_one_id(items) else (low, high)

    def recommend(
        self,
        user: Any = None,
        n: int = 10,
        *,
        history: Any = None,
        repeats: Repeats = False,
        only: Any = None,
        exclude: Any = None,
        unknown: Unknown = "warn",
    ) -> list[ScoredItem]:
        """The `n` best items that the user has not seen, best first; fewer if fewer are left.

        They come from `only`, if given, and never from `exclude`. Scores order one list, and are
        not ratings. `repeats=True` lets the user's own items compete, and "only" lists just those.
        With neither a user nor a history, it lists what is popular and well liked.
        """
        state, n = self._state, whole("n", n, 1, limits.LIST_LENGTH)
        lookup = Lookup(state.vocabularies, unknown)
        excluded = excluded_items(state, only, exclude, lookup)
        known = -1 if user is None or history is not None else lookup.one(USERS, user)
        if known >= 0:
            query = self._lists.users(np.array([known], np.int32))
        elif history is None:
            query = self._lists.stranger()
        else:
            query = Queries.visitors(visitor_log(state, user, history, lookup))
        lookup.report(_LISTED)
        found = self._lists.top(query, n, excluded, checked_repeats(repeats))
        return self._scored(ScoredItem, ITEMS, *single(found))

    def recommend_all(
        self,
        n: int = 10,
        *,
        users: Any = None,
        repeats: Repeats = False,
        only: Any = None,
        exclude: Any = None,
        unknown: Unknown = "warn",
    ) -> "pl.DataFrame":
        """The lists of all users, or of `users`, as a frame of user, position, item and score."""
        import polars as pl

        asked = len(self.users) if users is None else len(users) if hasattr(users, "__len__") else 1
        size = 40 * asked * min(whole("n", n, 1, limits.LIST_LENGTH), len(self.items))
        limits.check_memory("This frame", size, "Lower n, or use recommend_batches.")
        return pl.concat(
            self.recommend_batches(
                n, users=users, repeats=repeats, only=only, exclude=exclude, unknown=unknown
            )
        )

    def recommend_batches(
        self,
        n: int = 10,
        *,
        users: Any = None,
        repeats: Repeats = False,
        only: Any = None,
        exclude: Any = None,
        unknown: Unknown = "warn",
    ) -> Iterator["pl.DataFrame"]:
        """`recommend_all` in frames of bounded size, for results too large to hold at once."""
        state, n = self._state, whole("n", n, 1, limits.LIST_LENGTH)
        lookup = Lookup(state.vocabularies, unknown)
        excluded = excluded_items(state, only, exclude, lookup)
        if users is not None and not hasattr(users, "__array__"):
            users = [users] if is_one_id(users) else list(users)
        rows = np.arange(len(self.users), dtype="i") if users is None else lookup.many(USERS, users)
        lookup.report(_LISTED)
        batches = self._lists.for_users(rows, n, excluded, checked_repeats(repeats))
        return list_frames(state, batches, rows, users)

    def similar_items(self, item: Any, n: int = 10) -> list[ScoredItem]:
        """The items most like this one. The score is a cosine, lowered for a barely rated item."""
        return self._similar(ScoredItem, ITEMS, item, n)

    def similar_users(self, user: Any, n: int = 10) -> list[ScoredUser]:
        """The users most like this one, scored as in `similar_items`."""
        return self._similar(ScoredUser, USERS, user, n)

    def explain(
        self, user: Any, item: Any, n: int = 10, *, history: Any = None
    ) -> list[ScoredItem]:
        """The items of the user's history that do most for this item's place in their list.

        A score is a share of all that speaks for the item, so all the shares add up to 1.
        """
        state, n = self._state, whole("n", n, 1, limits.LIST_LENGTH)
        strict = Lookup(state.vocabularies, "error")
        column = strict.one(ITEMS, item)
        known = strict.one(USERS, user) if history is None else -1
        strict.report("")
        lookup = Lookup(state.vocabularies, "warn")
        if history is None:
            query = self._lists.users(np.array([known], np.int32))
        else:
            query = Queries.visitors(visitor_log(state, user, history, lookup))
        lookup.report("The rest of the history is used.")
        found, shares = self._lists.reasons(query, column)
        return self._scored(ScoredItem, ITEMS, found[:n], shares[:n])

    def update(
        self, data: Any = None, *, remove_users: Any = None, remove_items: Any = None
    ) -> Self:
        """A new model that also knows these new rows, and knows nothing of the removed ids.

        `data` may bring new users, new items and changed ratings. Counts add to the old ones, and
        the batch of counts that was last added is refused. Removal comes after the new rows.
        """
        if data is None and remove_users is None and remove_items is None:
            raise SettingError("There is nothing to update: give new rows, or ids to remove.")
        state = self._state
        with threads.using(None):
            if data is not None:
                batch = read(data, kind=self.kind)
                check_values(state, batch.pairs.data)
                state = update.with_batch(state, batch)
            if remove_users is not None or remove_items is not None:
                lookup = Lookup(state.vocabularies, "warn")
                users = lookup.many(USERS, () if remove_users is None else remove_users)
                items = lookup.many(ITEMS, () if remove_items is None else remove_items)
                lookup.report("An unknown id has nothing to remove.")
                state = update.without(state, users, items)
        return type(self)(state)

    def save(self, path: PathLike) -> None:
        """Write the model, whole or not at all. The file holds every user's history."""
        storage.save(self._state, path)

    @cached_property
    def _predictor(self) -> Predictor:
        return Predictor(self._state)

    @cached_property
    def _lists(self) -> Lists:
        return Lists(self._state)

    @cached_property
    def _item_similarity(self) -> Similarity:
        return Similarity(self._state, ITEMS)

    @cached_property
    def _user_similarity(self) -> Similarity:
        return Similarity(self._state, USERS)

    def _similar(self, entry: Any, side: int, id: Any, n: int) -> list[Any]:
        lookup = Lookup(self._state.vocabularies, "error")
        row, n = lookup.one(side, id), whole("n", n, 1, limits.LIST_LENGTH)
        lookup.report("")
        similarity = self._item_similarity if side == ITEMS else self._user_similarity
        return self._scored(entry, side, *similarity.nearest(row, n))

    def _scored(self, entry: Any, side: int, found: Indices, scores: np.ndarray) -> list[Any]:
        pairs = zip(self._state.vocabularies[side].labels(found), scores.tolist(), strict=True)
        return [tuple.__new__(entry, pair) for pair in pairs]  # twice as fast as `entry(*pair)`


def load(path: PathLike) -> Model:
    """Read a model that `Model.save` wrote. A damaged file is an error, and no code in it runs."""
    return Model(storage.load(path))
