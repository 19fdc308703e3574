"""Adding events to a model, and removing users and items, with no refit. See docs/updates.md."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np

from penchant.data import journal
from penchant.data.ratings import Ratings
from penchant.data.report import counted
from penchant.data.scale import Scale
from penchant.data.vocabulary import Vocabulary
from penchant.errors import InputError, PenchantWarning
from penchant.kernels.arrays import Floats, Indices, Offsets
from penchant.kernels.runs import survey
from penchant.model import batches
from penchant.model.bare import with_bare_ids, without_bare_ids
from penchant.model.lookup import Lookup, is_one_id
from penchant.model.state import ModelState
from penchant.scorers.changes import Renumbering, Update
from penchant.solvers.moments import Moments
from penchant.solvers.problem import ITEMS, USERS

# A new event also changes what follows the user's last few items, so those count as partly changed.
_PRECEDING_EVENTS, _PRECEDING_SHARE = 5, 0.5


def without(state: ModelState, *removed: Any) -> ModelState:
    """The model with no row, id, title or event of some users and items. Either may be None."""
    named = [() if it is None else [it] if is_one_id(it) else list(it) for it in removed]
    lookup = Lookup(state, "warn", exact_year=True)
    users, items = lookup.many(USERS, named[USERS]), lookup.many(ITEMS, named[ITEMS])
    lookup.report("An unknown id has nothing to remove.", depth=4)
    for side, rows in enumerate((users, items)):
        by_id = [*named[side], *state.vocabularies[side].labels(rows[rows >= 0])]
        state = without_bare_ids(state, side, by_id)
    vocabularies, numberings = [], []
    for ids, gone, noun in zip(state.vocabularies, (users, items), ("user", "item"), strict=True):
        kept = np.delete(np.arange(len(ids)), gone[gone >= 0])
        if not len(kept):
            raise InputError(f"That would remove every {noun} from the model. Keep at least one.")
        indices = np.full(len(ids), -1, np.int32)
        indices[kept] = np.arange(len(kept))
        vocabularies.append(ids.take(kept))
        numberings.append(Renumbering(indices, len(kept)))
    kept_ids = vocabularies[USERS], vocabularies[ITEMS]
    changes = np.zeros(len(state.counts[ITEMS]), np.float32)
    if state.history is not None:  # so large that these items' scores are fitted again at once
        changes[state.history.cells.take(users[users >= 0]).indices] = 1e12
    changes = numberings[ITEMS].move(changes, np.zeros(len(kept_ids[ITEMS]), np.float32))
    smaller = state.renumbered(kept_ids, numberings[USERS], numberings[ITEMS])
    return _recounted(smaller).refreshed(changes)


def with_batch(state: ModelState, batch: Ratings, duplicates: bool) -> ModelState:
    """The model after a batch of new ratings, which replace older ones, or counts, which add."""
    rows = batches.events_of(state, batch, duplicates)
    state, users, old_users, batch_users = _united(state, USERS, batch.users, rows.cells.counts)
    state, items, old_items, batch_items = _united(
        state, ITEMS, batch.items, rows.cells.column_counts()
    )
    numberings = Renumbering(old_users, len(users)), Renumbering(old_items, len(items))
    grown = state.renumbered((users, items), *numberings, ranker=state.ranker)
    history = grown.histories()
    history = replace(history, valued=history.valued or rows.valued)
    rows = rows.renumbered(batch_users, batch_items, history.shape)
    merge = journal.merged(history, grown.journal, rows, duplicates)
    if merge.skipped and state.kind == "counts":
        warnings.warn(
            f"Skipped {counted(merge.skipped, 'event')} of {len(rows):,} that the model already "
            "holds, with the same time. If they did recur, add them with allow_duplicates=True "
            "(--allow-duplicates).",
            PenchantWarning,
            stacklevel=3,
        )
    new = _recounted(replace(grown, history=merge.after, journal=merge.journal))
    logs = merge.before, merge.batch, merge.after
    update = Update(*numberings, *logs, merge.changed, grown.counts, new.counts)
    new = replace(new, ranker=state.ranker.mapped(lambda scorer: scorer.updated(update)))
    return new.refreshed(_changes(state, update))


def _united(
    state: ModelState, side: int, ids: Vocabulary, counts: Offsets
) -> tuple[ModelState, Vocabulary, Indices, Indices]:
    """As `Vocabulary.union` with a batch's ids, of which those that stay bare get -1."""
    state, kept = with_bare_ids(state, side, ids, counts > 0)
    theirs = np.full(len(ids), -1, np.int32)
    united, ours, theirs[kept] = state.vocabularies[side].union(ids.take(kept))
    return state, united, ours, theirs


def _changes(state: ModelState, update: Update) -> Floats | None:
    """For each item, the batch's events of it, and a share of those that came just before them."""
    if (scale := state.ranker.scale) is None:
        return None
    users = np.flatnonzero(update.batch.cells.counts).astype(np.int32)
    preceding = scale.sequences(update.before, users, _PRECEDING_EVENTS).items
    before = np.bincount(preceding, minlength=update.items.size)
    return (update.batch.cells.column_counts() + _PRECEDING_SHARE * before).astype(np.float32)


def _recounted(state: ModelState) -> ModelState:
    """The model with the counts, the bounds and the scale that its history now has."""
    if state.history is None:
        return state
    counts, extremes = survey(state.history.cells)
    if not len(extremes):
        raise InputError("That would leave the model with no events. Keep at least one.")
    if not np.isfinite(extremes).all():
        raise InputError("The counts add up to more than can be stored. Scale them down.")
    return replace(
        state,
        counts=counts,
        bounds=state.bounds if state.bounds_given else Moments.of(extremes).bounds,
        scale=Scale.of(state.history.cells.data) if state.kind == "ratings" else None,
    )
