"""Many users' lists as Polars frames."""

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from penchant.data.vocabulary import Vocabulary
from penchant.kernels.arrays import Floats, Indices
from penchant.model.state import ModelState
from penchant.solvers.problem import ITEMS, USERS

if TYPE_CHECKING:
    import polars as pl


def list_frames(
    state: ModelState, batches: Iterable[tuple[Indices, Floats]], rows: Indices, asked: Any
) -> Iterator["pl.DataFrame"]:
    """A frame for each batch of the lists of `rows`. An unknown user keeps the id `asked` by."""
    import polars as pl

    users, items = state.vocabularies[USERS], state.vocabularies[ITEMS]
    if rows.min(initial=0) < 0:
        strangers, places = Vocabulary.encode(asked)
        users, ours, theirs = users.union(strangers)
        rows = np.where(rows >= 0, ours[rows], theirs[places])
    done = 0
    for found, scores in batches:
        filled = found >= 0
        owners, positions = np.nonzero(filled)
        yield pl.DataFrame(
            {
                "user": users.series(rows[done + owners]),
                "position": (positions + 1).astype(np.int32),
                "item": items.series(found[filled]),
                "score": scores[filled],
            }
        )
        done += len(found)
