"""What new values and ids must have in common with a model's. The rest is refused."""

import hashlib
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from penchant.data import journal
from penchant.data.event_types import event_weights_for
from penchant.data.events import Events
from penchant.data.ids import canonical
from penchant.data.ratings import Ratings
from penchant.data.scale import Scale
from penchant.data.vocabulary import Vocabulary
from penchant.errors import InputError
from penchant.io.reading import read
from penchant.io.values import BY_NAME
from penchant.kernels.arrays import Floats
from penchant.model.state import ModelState
from penchant.solvers.problem import ITEMS, USERS

_FURTHEST = 1e6  # spreads from the mean: a value past this would overflow, whatever the bounds
_TYPES = 256


def ready_for_batches(state: ModelState, data: Ratings) -> ModelState:
    """A new model with what it takes to check batches."""
    if state.kind == "ratings":
        state = replace(state, scale=Scale.of(data.pairs.data))
    if data.as_read is not None and state.history is not None:
        users, items = (
            ids.find(own.ids)
            for ids, own in zip(state.vocabularies, (data.users, data.items), strict=True)
        )
        logs = journal.journal_of(data.as_read.with_event_weights(state.event_weights))
        moved = {
            name: it.renumbered(users, items, state.history.shape) for name, it in logs.items()
        }
        state = replace(state, journal=moved)
    return replace(state, named_as_counts=data.counts_because == BY_NAME)


def read_batch(state: ModelState, data: Any, text_ids: bool) -> Ratings:
    """New rows that `fit` would take together with the model's own."""
    history, kind_given = state.histories(), isinstance(data, Ratings) and data.kind_given
    if kind_given and data.kind != state.kind:
        raise InputError(
            f"The batch was read as {data.kind}, and the model holds {state.kind}. Read it with "
            f"kind={state.kind!r} if that is what its values are."
        )
    batch = read(data, kind=state.kind)
    if batch.time_problem and history.times is not None:
        batch.required_times()
    for side, ids in (USERS, batch.users), (ITEMS, batch.items):
        check_ids(state, side, ids, text_ids)
    if state.kind == "counts":
        return batch
    if batch.counts_because == BY_NAME and not (state.named_as_counts or kind_given):
        raise InputError(
            "The batch holds counts, by its column's name, and the model holds ratings, which they "
            "would overwrite. If they are ratings, read it with kind='ratings' (--kind ratings)."
        )
    cells = batch.events.cells

    def place(at: int) -> str:
        user = batch.users.labels([np.searchsorted(cells.indptr, at, "right") - 1])[0]
        return f"The batch, user {user!r}, item {batch.items.labels([cells.indices[at]])[0]!r}"

    check_ratings(state, cells.data, place)
    return batch


def check_ratings(
    state: ModelState, values: Floats, place: Callable[[int], str], *remedy: str
) -> None:
    """Refuse a batch's or a visitor's ratings, as `Scale.check` does, or if they would overflow."""
    if state.scale is not None:
        state.scale.check(values, place, state.bounds if state.bounds_given else None, *remedy)
    if (model := state.ranker.rating_model) is not None and len(values):
        for at in int(values.argmin()), int(values.argmax()):
            if abs(float(values[at]) - model.offset) > _FURTHEST * model.scale:
                raise InputError(
                    f"{place(at)}: the value {values[at]:g} is far off this model's scale, about "
                    f"{model.scale:.3g} around {model.offset:.3g}. Correct it, or fit again."
                )


def check_ids(state: ModelState, side: int, ids: Vocabulary, text_ids: bool) -> None:
    """Refuse text that would turn all the integer ids of a side into text, unless that is meant."""
    if ids.is_text and not state.vocabularies[side].is_text and not text_ids:
        noun = ("user", "item")[side]
        text = next((id for id in ids.ids if isinstance(canonical(id), str)), ids.ids[0])
        raise InputError(
            f"The {noun} {text[:60]!r} is text, and the model's {noun}s are integers, which would "
            "all come back as text. Correct it, or allow that with text_ids=True (--text-ids)."
        )


def events_of(state: ModelState, batch: Ratings, duplicates: bool) -> Events:
    """A batch's events and returns, with its types numbered as the model's."""
    is_checked = state.last_batch and not duplicates and len(batch) >= journal.LARGE_BATCH
    if is_checked and _digest(batch) == state.last_batch:
        raise journal.repeat_error(len(batch.events))
    rows = batch.events if (read := batch.as_read) is None else read.where(read.cells.data != 0)
    return rows.with_event_weights(state.event_weights)


def with_types_of(state: ModelState, batch: Ratings, given: Any) -> ModelState:
    """The model with a weight for each of a batch's event types. New types are numbered last."""
    known, own = state.event_weights, batch.events.type_names
    if len(known) > 1 and not own:
        raise InputError(
            f"The model's events have types ({', '.join(list(known)[:5])}), and the batch's have "
            "none. Add a column of them, and name it with event= (--event)."
        )
    if own and not known:
        raise InputError(
            f"The batch's events have types, such as {own[0]!r}, and the model's have none. Count "
            "them all alike with event=False (--no-event), or fit again."
        )
    names = (*known, *(name for name in own if name not in known))
    if len(names) == len(known) and given is None:
        return state
    is_given = state.event_weights_given or given is not None
    if is_given and isinstance(given, Mapping | None):
        given = known | dict(given or {})
    weights = event_weights_for(names, given)
    if len(weights) > _TYPES:
        raise InputError(f"That makes {len(weights)} types of event, and the limit is {_TYPES}.")
    if (
        weights[max(known, key=known.__getitem__)]
        < weights[goal := max(weights, key=weights.__getitem__)]
    ):
        raise InputError(
            f"The event type {goal!r} would become the one that lists predict. Fit again, or give "
            "it less weight with event_weights= (--event-weights)."
        )
    history = state.histories().with_event_weights(weights)
    return replace(state, history=history, event_weights=weights, event_weights_given=is_given)


def _digest(batch: Ratings) -> str:
    """What format 1 kept of the last batch of counts."""
    digest, pairs = hashlib.sha256(), batch.pairs
    ids = [*batch.users.to_arrays().values(), *batch.items.to_arrays().values()]
    for array in (*ids, pairs.indptr, pairs.indices, pairs.data):
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()
