"""Raw ids to dense indices, and what happens to those that the model has not seen."""

import warnings
from typing import Any, Literal, TypeAlias

import numpy as np

from penchant.data.vocabulary import Vocabulary
from penchant.errors import PenchantWarning, UnknownIdError
from penchant.kernels.arrays import Indices
from penchant.limits import check_choice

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


class Lookup:
    """Finds the ids of one call, and then reports all the unknown ones at once."""

    def __init__(self, vocabularies: tuple[Vocabulary, Vocabulary], unknown: Unknown) -> None:
        if unknown != "warn":
            check_choice("unknown", unknown or "", ["warn", "error", "ignore"])
        self._vocabularies, self._unknown = vocabularies, unknown
        self._problems: list[str] = []

    def one(self, side: int, id: Any) -> int:
        """The index of one id, or -1."""
        index = self._vocabularies[side].find_one(id)
        if index < 0:
            self._note(side, f"The {_NOUNS[side]} {_shown(id)} is not in the model", [id])
        return index

    def many(self, side: int, ids: Any) -> Indices:
        """The index of each id, or -1. One id alone counts as a sequence of one."""
        if is_one_id(ids):
            return np.array([self.one(side, ids)], np.int32)
        if not hasattr(ids, "__array__"):
            ids = list(ids)
        indices = self._vocabularies[side].find(ids)
        if indices.min(initial=0) < 0:
            missing = np.flatnonzero(indices < 0)
            by_position = getattr(ids, "iloc", ids)
            sample = [by_position[place] for place in missing[:_SWAP_SAMPLE].tolist()]
            counted = f"{len(missing):,} of {len(indices):,} {_NOUNS[side]}s"
            self._note(side, f"{counted} are not in the model, such as {_shown(sample[0])}", sample)
        return indices

    def note(self, problem: str) -> None:
        """Add a problem that was found elsewhere."""
        self._problems.append(problem)

    def _note(self, side: int, problem: str, sample: list[Any]) -> None:
        others = self._vocabularies[1 - side]
        # Small integers are often ids of both sides by chance, so ask that nearly all be.
        if np.mean(others.find(sample) >= 0) > 0.9:
            problem += f", but is among its {_NOUNS[1 - side]}s: are users and items swapped?"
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
