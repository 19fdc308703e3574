"""Raw ids and titles to dense indices, and what happens to those that the model has not seen."""

import warnings
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from penchant.errors import PenchantWarning, SettingError, UnknownIdError
from penchant.kernels.arrays import Indices
from penchant.limits import check_choice
from penchant.model.state import ModelState
from penchant.solvers.problem import ITEMS

Unknown: TypeAlias = Literal["warn", "error", "ignore"]

_NOUNS = "user", "item"
_SWAP_SAMPLE = 100


def is_one_id(ids: Any) -> bool:
    """Whether this is one id and not a sequence of them."""
    return (
        isinstance(ids, int | str | bytes)
        or not hasattr(ids, "__iter__")
        or getattr(ids, "ndim", 1) == 0
    )


def find_items(state: ModelState, names: Any, exact_year: bool = False) -> Indices:
    """The index of each item, named by id or else by title, or -1."""
    names = names if hasattr(names, "__array__") else list(names)
    indices = state.vocabularies[ITEMS].find(names)
    if indices.min(initial=0) >= 0 or not state.catalogue.has_titles:
        return indices
    missing, indices = np.flatnonzero(indices < 0), indices.copy()
    unknown = _take(names, missing)
    found = {name: _by_title(state, name, exact_year) for name in set(unknown)}
    indices[missing] = [found[name] for name in unknown]
    return indices


def _by_title(state: ModelState, name: Any, exact_year: bool) -> int:
    catalogue = state.catalogue
    matches = catalogue.by_name(name, exact_year) if isinstance(name, str) else []
    if len(matches) > 1:
        shown = ", ".join(f"{catalogue.title(at)[:100]!r}" for at in matches[:5])
        ids = ", ".join(map(_shown, state.vocabularies[ITEMS].ids[matches[:5]]))
        raise SettingError(
            f"Several items are called {_shown(name)}: {shown}. "
            f"Add the year, or give the id: {ids}."
        )
    return matches[0] if matches else -1


def _take(ids: Any, positions: NDArray[np.intp]) -> list[Any]:
    if isinstance(ids, list):
        return [ids[position] for position in positions.tolist()]
    return list(ids.gather(positions) if hasattr(ids, "gather") else np.asarray(ids)[positions])


class Lookup:
    """Finds the ids and titles of one call, and then reports all the unknown ones at once.

    With `exact_year`, for a call that cannot be undone, a title's year may not be off by one.
    """

    def __init__(self, state: ModelState, unknown: Unknown, exact_year: bool = False) -> None:
        if unknown != "warn":
            check_choice("unknown", unknown or "", ["warn", "error", "ignore"])
        self._state, self._vocabularies = state, state.vocabularies
        self._unknown, self._exact_year = unknown, exact_year
        self._problems: list[str] = []

    def one(self, side: int, id: Any) -> int:
        """The index of one id, or -1."""
        index = self._vocabularies[side].find_one(id)
        if index < 0 and side == ITEMS:
            index = _by_title(self._state, id, self._exact_year)
        if index < 0 and not self._state.are_bare(side, [id]):
            self._note(side, f"The {_NOUNS[side]} {_shown(id)} is not in the model", [id])
        return index

    def row(self, side: int, id: Any) -> int:
        """As `one`, for a call that has no answer for an id that is only known."""
        if (index := self.one(side, id)) < 0 and self._state.are_bare(side, [id]):
            self.note(f"The {_NOUNS[side]} {_shown(id)} has no events and no attributes.")
        return index

    def many(self, side: int, ids: Any) -> Indices:
        """The index of each id, or -1. One id alone counts as a sequence of one."""
        if is_one_id(ids):
            return np.array([self.one(side, ids)], np.int32)
        if not hasattr(ids, "__array__"):
            ids = list(ids)
        if side == ITEMS:
            indices = find_items(self._state, ids, self._exact_year)
        else:
            indices = self._vocabularies[side].find(ids)
        if indices.min(initial=0) < 0:
            missing = np.flatnonzero((indices < 0) > self._state.are_bare(side, ids))
            if not len(missing):
                return indices
            sample = _take(ids, missing[:_SWAP_SAMPLE])
            counted = f"{len(missing):,} of {len(indices):,} {_NOUNS[side]}s"
            self._note(side, f"{counted} are not in the model, such as {_shown(sample[0])}", sample)
        return indices

    def note(self, problem: str) -> None:
        """Add a problem that was found elsewhere."""
        self._problems.append(problem)

    def _note(self, side: int, problem: str, sample: list[Any]) -> None:
        if self._unknown == "ignore":
            return
        others = self._vocabularies[1 - side]
        # Small integers are often ids of both sides by chance, so ask that nearly all be.
        if np.mean(others.find(sample) >= 0) > 0.9:
            problem += f", but is among its {_NOUNS[1 - side]}s: are users and items swapped?"
        elif side == ITEMS:
            problem += self._state.catalogue.suggestion(sample[0])
        self.note(problem if problem.endswith("?") else f"{problem}.")

    def report(self, fallback: str, depth: int = 3) -> None:
        """Warn or raise, as the caller chose, if any id was unknown."""
        if not self._problems or self._unknown == "ignore":
            return
        problems = " ".join(self._problems)
        if self._unknown == "error":
            raise UnknownIdError(problems)
        warnings.warn(f"{problems} {fallback}", PenchantWarning, stacklevel=depth)


def _shown(id: Any) -> str:
    return repr(id.item() if isinstance(id, np.generic | np.ndarray) else id)[:100]
