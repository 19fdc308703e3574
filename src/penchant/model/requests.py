"""The arguments of a call on a model, turned into dense indices."""

from typing import Any

import numpy as np

from penchant.data.events import Events
from penchant.errors import InputError, SettingError
from penchant.io.history import History, read_history
from penchant.kernels.arrays import Mask
from penchant.kernels.sparse import CSR
from penchant.model.lookup import Lookup, is_one_id
from penchant.model.predictor import Pairs
from penchant.model.state import ModelState
from penchant.solvers.problem import ITEMS, USERS

_FURTHEST = 1e6  # spreads from the mean: a value past this is a mistake, and would overflow


def pairs_of(state: ModelState, users: Any, items: Any, history: Any, lookup: Lookup) -> Pairs:
    """The pairs to predict. One id on either side goes with every id on the other."""
    if history is not None:
        if not is_one_id(users):
            raise SettingError("A history is one person's. Give None or one id as the user.")
        visitor = visitor_log(state, users, history, lookup, valued=True).pairs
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
    items = state.vocabularies[ITEMS]
    if not isinstance(history, History):
        history = read_history(
            () if history is None else history, items, state.titles, kind=state.kind
        )
        if history.unmatched or history.ambiguous:
            lookup.note(" ".join(history.report))
    elif history.indices.max(initial=0) >= len(items):
        raise InputError("This history was read by another model. Read it again with this one.")
    values = history.values
    if values is None:
        if valued and len(history):
            raise InputError("A prediction needs the ratings in the history: give {item: value}.")
        values = np.full(len(history), state.liked_value, np.float32)
    check_values(state, values)
    cells = CSR(np.array([0, len(history)]), history.indices, values, len(items))
    known = -1 if user is None else lookup.one(USERS, user)
    if known < 0 or state.history is None:
        return Events(cells, state.kind)
    stored = state.history[known : known + 1]
    return stored.appended(Events(cells, state.kind).following(stored)).compacted()


def check_values(state: ModelState, values: np.ndarray) -> None:
    """Refuse new ratings that cannot be on the model's scale."""
    if (part := state.ranker.rating_model) is not None and len(values):
        for end in float(values.min()), float(values.max()):
            if abs(end - part.offset) > _FURTHEST * part.scale:
                raise InputError(
                    f"The value {end:g} is far off this model's scale, whose ratings lie about "
                    f"{part.scale:.3g} from {part.offset:.3g}. Correct it, or fit again."
                )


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
