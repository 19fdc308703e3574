"""Many users' lists, as Polars frames or as plain lists."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from penchant.data.ids import Id
from penchant.data.vocabulary import Vocabulary
from penchant.kernels.arrays import Floats, Indices
from penchant.model.state import ModelState
from penchant.solvers.problem import ITEMS, USERS

if TYPE_CHECKING:
    import polars as pl


@dataclass
class ListFrames(Iterator["pl.DataFrame"]):
    """An iterator of frames, whose batches can be read as plain lists instead."""

    _frames: Iterator["pl.DataFrame"]
    _batches: Iterable[tuple[Indices, Floats]]
    _items: Vocabulary

    def __next__(self) -> "pl.DataFrame":
        return next(self._frames)

    def as_lists(self) -> Iterator[list[tuple[Id, float]]]:
        """The items and scores of each row. The server uses this, so that it never loads Polars."""
        for found, scores in self._batches:
            for items, values, filled in zip(found, scores, found >= 0, strict=True):
                ids = self._items.labels(items[filled])
                yield list(zip(ids, values[filled].tolist(), strict=True))


def list_frames(
    state: ModelState, batches: Iterable[tuple[Indices, Floats]], rows: Indices, asked: Any
) -> ListFrames:
    """A frame for each batch of the lists of `rows`. An unknown user keeps the id `asked` by."""
    return ListFrames(_frames(state, batches, rows, asked), batches, state.vocabularies[ITEMS])


def _frames(
    state: ModelState, batches: Iterable[tuple[Indices, Floats]], rows: Indices, asked: Any
) -> Iterator["pl.DataFrame"]:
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
