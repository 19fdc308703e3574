"""Adding events to a model, and removing users and items, with no refit."""

import hashlib
from dataclasses import replace

import numpy as np

from penchant.data.ratings import Ratings
from penchant.errors import InputError
from penchant.kernels.arrays import Floats, Indices
from penchant.model.state import ModelState
from penchant.scorers.changes import Renumbering, Update
from penchant.solvers.moments import Moments
from penchant.solvers.problem import ITEMS, USERS


def without(state: ModelState, users: Indices, items: Indices) -> ModelState:
    """The model with no row, id, title or event of these users and items."""
    vocabularies, numberings = [], []
    for ids, gone, noun in zip(state.vocabularies, (users, items), ("user", "item"), strict=True):
        kept = np.setdiff1d(np.arange(len(ids)), gone)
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
    return state.renumbered(kept_ids, numberings[USERS], numberings[ITEMS]).refreshed(changes)


def with_batch(state: ModelState, batch: Ratings) -> ModelState:
    """The model after a batch of new ratings, which replace old ones, or counts, which add."""
    state.histories()
    digest = _digest(batch) if state.kind == "counts" else ""
    if digest and digest == state.last_batch:
        raise InputError(
            f"These {len(batch):,} counts are the batch that was last added to this model, and "
            "adding them again would double them. If they did recur, add them in two parts."
        )
    users, old_users, batch_users = state.vocabularies[USERS].union(batch.users)
    items, old_items, batch_items = state.vocabularies[ITEMS].union(batch.items)
    numberings = Renumbering(old_users, len(users)), Renumbering(old_items, len(items))
    grown = state.renumbered((users, items), *numberings, ranker=state.ranker)
    before = grown.histories()
    added = (
        batch.events.with_event_weights(state.event_weights)
        .renumbered(batch_users, batch_items, before.shape)
        .following(before)
    )
    after = before.appended(added).compacted()
    update = Update(*numberings, before, added, after)
    return replace(
        grown,
        history=after,
        counts=(after.pairs.counts, after.pairs.column_counts()),
        ranker=state.ranker.mapped(lambda scorer: scorer.updated(update)),
        bounds=grown.bounds if grown.bounds_given else Moments.of(after.pairs.data).bounds,
        last_batch=digest,
    ).refreshed(_changes(state, update))


def _changes(state: ModelState, update: Update) -> Floats | None:
    """For each item, the batch's events of it, and a share of those that came just before them."""
    if (scale := state.ranker.scale) is None:
        return None
    users = np.flatnonzero(update.batch.cells.counts).astype(np.int32)
    before = np.bincount(
        scale.sequences(update.before, users, 5).items, minlength=update.items.size
    )
    return (update.batch.cells.column_counts() + 0.5 * before).astype(np.float32)


def _digest(batch: Ratings) -> str:
    digest, pairs = hashlib.sha256(), batch.pairs
    ids = [*batch.users.to_arrays().values(), *batch.items.to_arrays().values()]
    for array in (*ids, pairs.indptr, pairs.indices, pairs.data):
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()
