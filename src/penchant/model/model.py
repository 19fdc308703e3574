"""The fitted model as users call it: raw ids in, raw ids out."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property, reduce
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from penchant import limits
from penchant.data.ids import Id
from penchant.data.scale import checked_bounds
from penchant.drafts import WAIT
from penchant.errors import SettingError
from penchant.io.output import PathLike
from penchant.kernels import threads
from penchant.kernels.arrays import Doubles, Floats, Indices
from penchant.limits import confidence_level, whole
from penchant.model import storage, update
from penchant.model.attributes import ModelAttributes
from penchant.model.batches import check_ids, read_batch, with_types_of
from penchant.model.cold_start import read_tables, with_attributes
from penchant.model.embeddings import SideName, Use, vector_frame, vectors_of
from penchant.model.explanation import Explanation, ScoredItem, explanation
from penchant.model.frames import list_frames
from penchant.model.lists import Lists, Repeats, checked_repeats, single
from penchant.model.lookup import Lookup, Unknown, is_one_id
from penchant.model.predictor import Pairs, Predictor
from penchant.model.provenance import Provenance
from penchant.model.requests import pairs_at, pairs_of, visitor_log
from penchant.model.rules import Rules
from penchant.model.scores import list_scores
from penchant.model.similarity import Similarity
from penchant.model.titles import with_batch_titles
from penchant.scorers.base import Queries
from penchant.solvers.problem import ITEMS, USERS

if TYPE_CHECKING:
    import polars as pl

_PREDICTED = "An unknown id is predicted as one with no ratings."
_LISTED = "An unknown user gets what is popular and well liked, and an unknown item is ignored."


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

    Wherever it takes `time`, that is a date or a number as in the data, or one for each pair. The
    default is now: the time of the newest rating. Only `Bayesian` learns effects of time.
    """

    def predict(
        self,
        users: Any,
        items: Any,
        *,
        history: Any = None,
        time: Any = None,
        unknown: Unknown = "warn",
    ) -> Any:
        """The predicted rating: a float for two ids, and an array if either is a sequence.

        For data with the values 0 and 1, the default model gives the probability of a 1.
        """
        predictor = self._predictor
        pairs = self._pairs(users, items, history, time, unknown)
        values = predictor.predict(pairs)
        return values.item() if _is_one_pair(users, items, time) else values

    def interval(
        self,
        users: Any,
        items: Any,
        level: float = 0.9,
        *,
        history: Any = None,
        time: Any = None,
        unknown: Unknown = "warn",
    ) -> tuple[Any, Any]:
        """The `(low, high)` between which this share of such ratings fall, shaped as `predict`."""
        predictor = self._predictor
        level = confidence_level(level)
        pairs = self._pairs(users, items, history, time, unknown)
        low, high = predictor.interval(pairs, level)
        return (low.item(), high.item()) if _is_one_pair(users, items, time) else (low, high)

    def probabilities(
        self,
        users: Any,
        items: Any,
        *,
        history: Any = None,
        time: Any = None,
        unknown: Unknown = "warn",
    ) -> Doubles:
        """The chance of each of `levels`: a row for each pair, or that row alone for two ids."""
        predictor = self._predictor
        pairs = self._pairs(users, items, history, time, unknown)
        rows = predictor.probabilities(pairs)
        return rows[0] if _is_one_pair(users, items, time) else rows

    @property
    def levels(self) -> Doubles | None:
        """The values of the rating scale, ascending. None for counts, or over 32 values."""
        levels = self._predictor.levels if self.predicts else None
        return None if levels is None else levels.copy()

    def recommend(
        self,
        user: Any = None,
        n: int = 10,
        *,
        history: Any = None,
        repeats: Repeats = False,
        only: Any = None,
        exclude: Any = None,
        where: Mapping[str, Any] | None = None,
        boost: Mapping[Any, float] | None = None,
        cap: Mapping[str, int] | None = None,
        diversity: float | None = None,
        unknown: Unknown = "warn",
    ) -> list[ScoredItem]:
        """The `n` best items that the user has not seen, best first; fewer if fewer are left.

        They come from `only`, if given, and never from `exclude`: ids, titles, or a frame or
        file of them. Scores order one list, and are not ratings. `repeats=True` lets the user's own
        items compete, and "only" lists just those. With neither a user nor a history, it lists what
        is popular now and well liked.

        `where={"genres": "Comedy"}` keeps the items with a value of an attribute, with any in a
        list, or within `(low, high)`. `boost={item: 2}` multiplies an item's odds.
        `cap={"brand": 2}` allows so many items for each value of an attribute. `diversity`, from
        0 to 1, trades score for variety.
        """
        state, n = self._state, whole("n", n, 1, limits.LIST_LENGTH)
        lookup = Lookup(state, unknown)
        excluded = self._rules.excluded(lookup, only, exclude, where)
        lists = self._rules.lists(lookup, boost, cap, diversity)
        known = -1 if user is None or history is not None else lookup.one(USERS, user)
        if known >= 0:
            query = self._lists.users(np.array([known], np.int32))
        elif history is None:
            query = self._lists.stranger()
        else:
            query = Queries.visitors(visitor_log(state, user, history, lookup))
        lookup.report(_LISTED)
        found = lists.top(query, n, excluded, checked_repeats(repeats))
        return self._scored(ScoredItem, ITEMS, *single(found))

    def recommend_all(
        self,
        n: int = 10,
        *,
        users: Any = None,
        repeats: Repeats = False,
        only: Any = None,
        exclude: Any = None,
        where: Mapping[str, Any] | None = None,
        boost: Mapping[Any, float] | None = None,
        cap: Mapping[str, int] | None = None,
        diversity: float | None = None,
        unknown: Unknown = "warn",
    ) -> "pl.DataFrame":
        """The lists of all users, or of `users`, as a frame of user, position, item and score."""
        import polars as pl

        asked = len(self.users) if users is None else len(users) if hasattr(users, "__len__") else 1
        size = 40 * asked * min(whole("n", n, 1, limits.LIST_LENGTH), len(self.items))
        limits.check_memory("This frame", size, "Lower n, or use recommend_batches.")
        filters: Any = {"repeats": repeats, "only": only, "exclude": exclude, "where": where}
        rules: Any = {"boost": boost, "cap": cap, "diversity": diversity}
        frames = self.recommend_batches(n, users=users, unknown=unknown, **filters, **rules)
        return reduce(pl.DataFrame.vstack, frames)  # pl.concat would hang in a forked process

    def recommend_batches(
        self,
        n: int = 10,
        *,
        users: Any = None,
        repeats: Repeats = False,
        only: Any = None,
        exclude: Any = None,
        where: Mapping[str, Any] | None = None,
        boost: Mapping[Any, float] | None = None,
        cap: Mapping[str, int] | None = None,
        diversity: float | None = None,
        unknown: Unknown = "warn",
    ) -> Iterator["pl.DataFrame"]:
        """`recommend_all` in frames of bounded size, for results too large to hold at once."""
        state, n = self._state, whole("n", n, 1, limits.LIST_LENGTH)
        lookup = Lookup(state, unknown)
        excluded = self._rules.excluded(lookup, only, exclude, where)
        lists = self._rules.lists(lookup, boost, cap, diversity)
        users = self.users if users is None and state.bare[USERS] is not None else users
        if users is not None and not hasattr(users, "__array__"):
            users = [users] if is_one_id(users) else list(users)
        rows = np.arange(len(self.users), dtype="i") if users is None else lookup.many(USERS, users)
        lookup.report(_LISTED)
        batches = lists.for_users(rows, n, excluded, checked_repeats(repeats))
        return list_frames(state, batches, rows, users)

    def score(
        self, users: Any, items: Any, *, history: Any = None, unknown: Unknown = "warn"
    ) -> Any:
        """The score that lists give each pair, whether seen or not, shaped as `predict`."""
        lookup = Lookup(self._state, unknown)
        scores = list_scores(self._state, self._lists, users, items, history, lookup)
        lookup.report("An unknown user is a new visitor, and an unknown item like the rarest ones.")
        return scores.item() if is_one_id(users) and is_one_id(items) else scores

    def embeddings(self, side: SideName, use: Use = "similar") -> "pl.DataFrame":
        """A frame of each item's or user's id and `vector`, for a vector index or another model.

        Dot products within a side rank as `similar_items` and `similar_users` do. With
        `use="recommend"`, a user's vector by an item's is the factors' part of the list score.
        """
        return vector_frame(self._state, side, self.embeddings_of(side, None, use))

    def embeddings_of(self, side: SideName, ids: Any, use: Use = "similar") -> Floats:
        """The vectors of `embeddings` as a matrix: a row for each of `ids`, or for all if None."""
        similarity = self._item_similarity if side == "items" else self._user_similarity
        return vectors_of(self._state, similarity, side, ids, use)

    def similar_items(
        self,
        item: Any,
        n: int = 10,
        *,
        only: Any = None,
        exclude: Any = None,
        where: Mapping[str, Any] | None = None,
        unknown: Unknown = "warn",
    ) -> list[ScoredItem]:
        """The items most like this one by factors and attributes, filtered as in `recommend`.

        The score is a cosine, lowered for a barely rated item. `unknown` applies to the filters.
        """
        lookup = Lookup(self._state, unknown)
        excluded = self._rules.excluded(lookup, only, exclude, where)
        lookup.report("An unknown item is ignored.")
        return self._similar(ScoredItem, ITEMS, item, n, excluded)

    def similar_users(self, user: Any, n: int = 10) -> list[ScoredUser]:
        """The users most like this one, scored as in `similar_items`."""
        return self._similar(ScoredUser, USERS, user, n)

    def explain(self, user: Any, item: Any, n: int = 10, *, history: Any = None) -> Explanation:
        """The items of the user's history that do most for this item's place in their list.

        A score is a share of all that speaks for the item, so all the shares add up to 1. Each
        reason's `kind` names the scorer through which it counts most, and the result's `kinds` has
        every scorer's share, popularity included.
        """
        state, n = self._state, whole("n", n, 1, limits.LIST_LENGTH)
        if user is None and history is None:
            raise SettingError("Say whose list to explain: give a user, or None and history=.")
        strict = Lookup(state, "error")
        column = strict.row(ITEMS, item)
        known = strict.row(USERS, user) if history is None else -1
        strict.report("")
        lookup = Lookup(state, "warn")
        if history is None:
            query = self._lists.users(np.array([known], np.int32))
        else:
            query = Queries.visitors(visitor_log(state, user, history, lookup))
        lookup.report("The rest of the history is used.")
        return explanation(state, query, column, n)

    def update(
        self,
        data: Any = None,
        *,
        user_attributes: Any = None,
        item_attributes: Any = None,
        remove_users: Any = None,
        remove_items: Any = None,
        bounds: tuple[float | None, float | None] | None = None,
        event_weights: Mapping[str, float] | None = None,
        allow_duplicates: bool = False,
        text_ids: bool = False,
    ) -> Self:
        """A new model that also knows these new rows, and knows nothing of the removed ids.

        It holds what `fit` on all the rows would: the newest rating of a pair wins, counts add, and
        returns cancel purchases. Events that it holds with the same time are skipped, and a large
        batch of counts without times that it has seen is refused, unless `allow_duplicates`.
        Ratings far off its scale need `bounds`, an unusual new type of event needs `event_weights`,
        and text among integer ids needs `text_ids`.

        The attributes are new or changed rows; columns that they lack keep their values. Removal
        comes last.
        """
        if all(
            it is None
            for it in (data, user_attributes, item_attributes, remove_users, remove_items, bounds)
        ):
            raise SettingError("There is nothing to update: give new rows, or ids to remove.")
        state = self._state
        with threads.using(None):
            if (given := checked_bounds(bounds)) is not None:
                state = replace(state, bounds=given, bounds_given=True)
            if data is not None:
                batch = read_batch(state, data, text_ids)
                state = with_types_of(state, batch, event_weights)
                state = with_batch_titles(update.with_batch(state, batch, allow_duplicates), batch)
            tables = read_tables(user_attributes, item_attributes, state)
            for side, table in enumerate(tables):
                if table is not None:
                    check_ids(state, side, table.ids, text_ids)
            state = with_attributes(state, tables)
            if remove_users is not None or remove_items is not None:
                state = update.without(state, remove_users, remove_items)
        return type(self)(state, self._provenance.updated(data, item_attributes, user_attributes))

    def save(self, path: PathLike, *, wait: float = WAIT) -> None:
        """Write the model, whole or not at all. The file holds every user's history.

        It is never more readable than the files that the model came from. Writers of one file take
        turns, and `wait` is the most seconds to wait for another.
        """
        self._provenance.save(self._state, path, wait)

    @cached_property
    def _predictor(self) -> Predictor:
        return Predictor(self._state)

    @cached_property
    def _lists(self) -> Lists:
        return Lists(self._state)

    @cached_property
    def _rules(self) -> Rules:
        return Rules(self._state, self._lists, self._item_similarity)

    @cached_property
    def _item_similarity(self) -> Similarity:
        return Similarity(self._state, ITEMS)

    @cached_property
    def _user_similarity(self) -> Similarity:
        return Similarity(self._state, USERS)

    def _pairs(self, users: Any, items: Any, history: Any, time: Any, unknown: Unknown) -> Pairs:
        lookup = Lookup(self._state, unknown)
        pairs = pairs_at(self._state, pairs_of(self._state, users, items, history, lookup), time)
        lookup.report(_PREDICTED, depth=4)
        return pairs

    def _similar(self, entry: Any, side: int, id: Any, n: int, excluded: Any = None) -> list[Any]:
        lookup = Lookup(self._state, "error")
        row, n = lookup.row(side, id), whole("n", n, 1, limits.LIST_LENGTH)
        lookup.report("")
        similarity = self._item_similarity if side == ITEMS else self._user_similarity
        return self._scored(entry, side, *similarity.nearest(row, n, excluded))

    def _scored(self, entry: Any, side: int, found: Indices, scores: np.ndarray) -> list[Any]:
        pairs = zip(self._state.vocabularies[side].labels(found), scores.tolist(), strict=True)
        return [tuple.__new__(entry, pair) for pair in pairs]  # twice as fast as `entry(*pair)`


def _is_one_pair(users: Any, items: Any, time: Any) -> bool:
    return is_one_id(users) and is_one_id(items) and (time is None or np.ndim(time) == 0)


def load(path: PathLike) -> Model:
    """Read a model that `Model.save` wrote. A damaged file is an error, and no code in it runs."""
    provenance = Provenance.of_file(path)
    return Model(storage.load(path), provenance)
