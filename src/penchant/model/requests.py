"""The arguments of a call on a model, turned into dense indices."""

import math
from typing import Any

import numpy as np

from penchant.data import merging
from penchant.data.events import Events
from penchant.data.history import History
from penchant.errors import InputError, SettingError
from penchant.io.history import read_history
from penchant.kernels.arrays import Mask
from penchant.model.batches import check_ratings
from penchant.model.lookup import Lookup, is_one_id
from penchant.model.predictor import Pairs
from penchant.model.state import ModelState
from penchant.solvers.problem import ITEMS, USERS

_GIVE_SCALE = (
    "give the history's own scale, as in read_history(..., scale=(1, 10)) (--history-scale 1 10)"
)


def pairs_at(state: ModelState, pairs: Pairs, time: Any) -> Pairs:
    """The pairs with their moments. One moment, or one pair, goes with all of the others."""
    if time is None:
        return pairs
    from penchant.io.times import read_moments

    drift = state.rating_model().drift
    times = read_moments(time, dates_allowed=drift is None or drift.dated)
    if len(times) != len(pairs.items) and np.ndim(time) and len(pairs.items) != 1:
        raise InputError(
            f"There are {len(pairs.items):,} pairs and {len(times):,} times. Give a time for "
            "every pair, or one time alone."
        )
    users, items, times = (np.array(it) for it in np.broadcast_arrays(*pairs[:2], times))
    return Pairs(users, items, pairs.visitor, times)


def pairs_of(state: ModelState, users: Any, items: Any, history: Any, lookup: Lookup) -> Pairs:
    """The pairs to predict. One id on either side goes with every id on the other."""
    if history is not None:
        visitor = visitor_log(state, users, history, lookup, valued=True)
        columns = lookup.many(ITEMS, items)
        return Pairs(np.zeros(len(columns), np.int32), columns, visitor)
    if users is None:
        raise SettingError("Give a user, or None and a history of ratings: history={item: value}.")
    rows, columns = lookup.many(USERS, users), lookup.many(ITEMS, items)
    if len(rows) != len(columns):
        if not is_one_id(users) and not is_one_id(items):
            raise InputError(
                f"There are {len(rows):,} users and {len(columns):,} items. Give one of each for "
                "every pair, or one id alone on either side."
            )
        rows, columns = (np.array(side) for side in np.broadcast_arrays(rows, columns))
    return Pairs(rows, columns)


def visitor_log(
    state: ModelState, user: Any, history: Any, lookup: Lookup, valued: bool = False
) -> Events:
    """A history as one row, on top of what the model holds of the user, if one is named."""
    if not is_one_id(user):
        raise SettingError("A history is one person's. Give None or one id as the user.")
    if not isinstance(history, History):
        history = history_of(state, () if history is None else history)
        if history.unmatched or history.ambiguous:
            lookup.note(" ".join(history.report))
    else:
        _check_scale(state, history)  # another model may have read it
    if valued and history.values is None and len(history.items):
        raise InputError("A prediction needs the ratings in the history: give {item: value}.")
    items = state.vocabularies[ITEMS]
    events: Events = history.events(items, state.kind, state.liked_value, _type_names(state))
    if len(events) < len(history.items):  # it was read by another model, or before a removal
        lookup.many(ITEMS, history.items)
    if state.event_weights:
        events = events.with_event_weights(state.event_weights)
    known = -1 if user is None else lookup.one(USERS, user)
    if known < 0 or state.history is None:
        return events.compacted()
    stored = state.history[known : known + 1]
    comparable = stored.has_clock and events.time_kind == stored.time_kind
    events = merging.following(events, stored, comparable)
    if comparable:
        events = events.where(merging.are_new(events, stored))
    return merging.with_weights_if(stored, events).appended(events).compacted()


def history_of(state: ModelState, data: Any, scale: Any = None, **options: Any) -> History:
    """One person's history, matched against the model's items and on its scale."""
    history = read_history(data, state.catalogue, state.kind, _type_names(state), **options)
    if scale is not None:
        if state.scale is None:
            raise SettingError("This model has no scale of ratings. Leave the history's out.")
        ends = zip(state.bounds, (state.scale.low, state.scale.high), strict=True)
        low, high = (bound if math.isfinite(bound) else end for bound, end in ends)
        history = history.rescaled(scale, (low, high))
    _check_scale(state, history)
    return history


def _check_scale(state: ModelState, history: History) -> None:
    def place(event: int) -> str:
        index = state.vocabularies[ITEMS].find_one(item := history.items.item(event))
        title = None if state.titles is None or index < 0 else state.titles[index]
        return f"The history, item {title or item!r}"

    if history.values is not None:
        check_ratings(state, history.values, place, _GIVE_SCALE)


def _type_names(state: ModelState) -> tuple[str, ...]:
    return tuple(state.event_weights)


def excluded_items(state: ModelState, only: Any, exclude: Any, lookup: Lookup) -> Mask | None:
    """The items that no list may hold, or None if any may."""
    if only is None and exclude is None:
        return None
    excluded = np.full(len(state.vocabularies[ITEMS]) + 1, only is not None)  # -1 is the last
    if only is not None:
        excluded[lookup.many(ITEMS, only)] = False
    if exclude is not None:
        excluded[lookup.many(ITEMS, exclude)] = True
    return excluded[:-1]
