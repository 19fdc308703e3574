"""Titles that come with a log of events, and not from a table of attributes."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from penchant.data.vocabulary import Vocabulary
from penchant.model.state import ModelState
from penchant.solvers.problem import ITEMS


def with_titles(
    state: ModelState, items: Vocabulary, titles: NDArray[np.object_] | None
) -> ModelState:
    """The model with these titles of `items`, for those that it knows and has no title for."""
    if titles is None:
        return state
    known = state.vocabularies[ITEMS]
    merged = np.full(len(known), None) if state.titles is None else state.titles.copy()
    indices = known.find(items.ids)
    untitled = (indices >= 0) & ~merged[indices].astype(np.bool_)
    merged[indices[untitled]] = titles[untitled]
    return replace(state, titles=merged)
