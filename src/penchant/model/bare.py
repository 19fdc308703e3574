"""Ids that a model knows but holds no row for, such as the empty rows of a huge sparse matrix.

A row costs hundreds of bytes, and a bare id eight. It is answered as an unknown id is, with no
warning, and gets a row with its first event or attribute. It may then stay among the bare ids.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from penchant.data.vocabulary import Vocabulary
from penchant.kernels.arrays import Mask, Offsets
from penchant.model.state import ModelState

_FEW = 2000  # ids with no events; so many, or half as many as those with events, get rows


def with_bare_ids(
    state: ModelState, side: int, ids: Vocabulary, used: Mask
) -> tuple[ModelState, Offsets]:
    """The model that knows the unused ids, if they are many, and the ids that still need rows."""
    if len(used) - used.sum() <= max(_FEW, used.sum() // 2):
        return state, np.arange(len(ids))
    bare, old = ids.take(np.flatnonzero(~used)), state.bare[side]
    return _with(state, side, bare if old is None else old.union(bare)[0]), np.flatnonzero(used)


def without_bare_ids(state: ModelState, side: int, ids: Any) -> ModelState:
    """The model that no longer knows these among its bare ids."""
    if (bare := state.bare[side]) is None:
        return state
    gone = bare.find(ids)
    kept = np.delete(np.arange(len(bare)), gone[gone >= 0])
    return _with(state, side, bare.take(kept) if len(kept) else None)


def with_rows_for(
    state: ModelState, everyone: tuple[Vocabulary, Vocabulary]
) -> tuple[ModelState, tuple[Vocabulary, Vocabulary]]:
    """A new model with the bare ids among `everyone`, and the others."""
    others = list(everyone)
    for side, (ids, rated) in enumerate(zip(everyone, state.vocabularies, strict=True)):
        if len(ids) > len(rated):
            used = np.zeros(len(ids), np.bool_)
            used[ids.find(rated.ids)] = True
            state, kept = with_bare_ids(state, side, ids, used)
            others[side] = ids.take(kept)
    return state, (others[0], others[1])


def _with(state: ModelState, side: int, bare: Vocabulary | None) -> ModelState:
    return replace(state, bare=(state.bare[0], bare) if side else (bare, state.bare[1]))
