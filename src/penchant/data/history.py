"""One person's events, by item id, and their form as a one-row event log."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from penchant.data.events import Events, Kind, TimeKind
from penchant.data.report import Note, Report, counted
from penchant.data.vocabulary import Vocabulary
from penchant.errors import InputError, SettingError
from penchant.kernels.arrays import Floats, Offsets
from penchant.kernels.sparse import CSR
from penchant.limits import real

SHOWN = 5
"""How many of the items that were left out a report names."""


@dataclass(frozen=True, eq=False)
class History:
    """The events of one person on the items that a model knows. `len` counts distinct items.

    It holds ids, so it means the same to that model after an update.
    """

    items: NDArray[Any]
    """The id of each event's item, oldest first. The other arrays are aligned with it."""
    values: Floats | None = None
    """None for a plain list of items."""
    times: Offsets | None = None
    time_kind: TimeKind | None = None
    weights: Floats | None = None
    types: tuple[str, ...] | None = None
    unmatched: tuple[str, ...] = ()
    ambiguous: tuple[str, ...] = ()
    """Titles that several items share."""
    suggestions: tuple[str, ...] = ()
    """What to say after each of the first of `unmatched`."""
    notes: tuple[Note, ...] = ()

    def __len__(self) -> int:
        return len(set(self.items.tolist()))

    @property
    def report(self) -> Report:
        """What was matched and what was left out."""
        lines = [f"Matched {counted(len(self), 'item')} of the history.", *self.notes]
        for names, hints, why in (
            (self.unmatched, self.suggestions, "not found"),
            (self.ambiguous, (), "with several matches"),
        ):
            hinted = zip(names, [*hints, *[""] * (SHOWN - len(hints))], strict=False)
            shown = ", ".join(f"{name[:60]!r}{hint}" for name, hint in hinted)
            shown += ", ..." * (len(names) > SHOWN)
            lines += [f"Left out {counted(len(names), 'item')} {why}: {shown}."] * bool(names)
        return Report(lines)

    def rescaled(self, scale: Any, onto: tuple[float, float]) -> Self:
        """The history with its ratings moved linearly from a `(low, high)` scale onto another."""
        if not isinstance(scale, tuple | list) or len(scale) != 2:
            raise SettingError(f"The history's scale must be (low, high), not {scale!r}.")
        low, high = (real("An end of the history's scale", end, -1e30, 1e30) for end in scale)
        if low >= high:
            raise SettingError(f"The history's scale must rise, as (1, 10) does; got {scale!r}.")
        if self.values is None:
            return self
        if (off := (self.values < np.float32(low)) | (self.values > np.float32(high))).any():
            item, value = self.items.item(off.argmax()), f"{self.values[off.argmax()]:g}"
            raise InputError(
                f"The history, item {item!r}: the value {value} is not on its scale, {low:g} to "
                f"{high:g}. If it stands for no value, give blank={value} (--blank={value})."
            )
        note = f"Moved the ratings from {low:g} to {high:g} onto {onto[0]:g} to {onto[1]:g}."
        values = np.interp(self.values, (low, high), onto).astype(np.float32)
        return replace(self, values=values, notes=(*self.notes, note))

    def events(
        self, items: Vocabulary, kind: Kind, value: float = 1.0, type_names: Sequence[str] = ()
    ) -> Events:
        """The history as a log of one row, with its repeats. Items not in `items` are dropped.

        `value` stands in where the history has no values. Event types are numbered as in
        `type_names`, and dropped if there are none.
        """
        indices = items.find(self.items) if len(self.items) else np.empty(0, np.int32)
        order = indices.argsort(kind="stable")[np.count_nonzero(indices < 0) :]
        values = np.full(len(order), value, "f") if self.values is None else self.values[order]
        types = self._numbered_types(type_names)
        return Events(
            CSR(np.array([0, len(order)]), indices[order], values, len(items)),
            kind,
            valued=self.values is not None,
            times=None if self.times is None else self.times[order],
            time_kind=self.time_kind,
            weights=None if self.weights is None else self.weights[order],
            types=None if types is None else types[order],
            type_names=() if types is None else tuple(type_names),
        )

    def _numbered_types(self, names: Sequence[str]) -> NDArray[np.uint8] | None:
        if self.types is None or not names:
            return None
        numbers = {name.casefold(): number for number, name in enumerate(names)}
        try:
            return np.array([numbers[name.casefold()] for name in self.types], np.uint8)
        except KeyError as error:
            raise InputError(
                f"The history has the event type {error}, and the model knows only "
                f"{', '.join(map(repr, names))}. Correct it, or leave those events out."
            ) from None
