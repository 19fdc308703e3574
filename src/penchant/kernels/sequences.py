"""Each user's newest events in order, newest first: the form in which scorers read a history."""

from typing import NamedTuple

import numpy as np

from penchant.kernels.arrays import Floats, Indices, Offsets
from penchant.kernels.compiler import helper, inline, kernel

_PRIME = 2_654_435_761  # larger than any history, so that stepping by it visits every event once
DIGITS = 256  # of the radix sort


class Sequences(NamedTuple):
    """Sequence `s` is the events from `indptr[s]` up to `indptr[s + 1]`."""

    indptr: Offsets
    items: Indices
    steps: Indices
    """How many steps back an event is. Events of one time are one step, and a dislike is none."""
    types: Indices
    gains: Floats
    """How much an event says that the user wants such items. A dislike is negative."""
    ages: Floats
    """The share of the training events that are newer than it; 0 with no clock."""


class Scale(NamedTuple):
    """Turns an event into its gain and its age."""

    type_gains: Floats
    line: Floats
    """A value's gain is `line[0] + line[1] * value`, clipped to between 0 and `line[2]`.
    One below `line[3]` is a dislike, and loses 1."""
    moments: Offsets
    """Some times of the clock, newest first; empty with no clock."""
    ages: Floats
    """The age of an event that is older than `i` of the moments."""


@inline
def age_index(moments: Offsets, time: int) -> int:
    """How many of the moments, which descend, are after this time."""
    low, size = 0, len(moments)
    while size > 0:
        half = size >> 1
        later = moments[low + half] > time
        low, size = (low + half + 1, size - half - 1) if later else (low, half)
    return low


@kernel
def fill_sequences(
    indptr: Offsets,
    items: Indices,
    values: Floats,
    times: Offsets,
    weights: Floats,
    types: np.ndarray,
    rows: Indices,
    first: int,
    stop: int,
    scale: Scale,
    out: Sequences,
    order: Offsets,
) -> None:
    """Fill sequences `first` to `stop` from those of `rows`. Absent columns are empty.

    Ties are in a scattered order, so that cutting a long history favours no range of ids. `order`
    has three rows, as long as the longest history and as `DIGITS`.
    """
    for sequence in range(first, stop):
        start = indptr[rows[sequence]]
        size = indptr[rows[sequence] + 1] - start
        position, stride = 0, _PRIME % max(size, 1)
        for k in range(size):
            order[0, k] = start + position
            position += stride - size * (position + stride >= size)
        source = _sort_newest_first(order, size, times) if len(times) else 0
        step, age, stepped = 0, scale.ages[0], -1
        for k in range(out.indptr[sequence + 1] - out.indptr[sequence]):
            event, at = order[source, k], out.indptr[sequence] + k
            if len(times) and (k == 0 or times[event] != times[order[source, k - 1]]):
                age = scale.ages[age_index(scale.moments, times[event])]
            gain = min(max(scale.line[0] + scale.line[1] * values[event], 0), scale.line[2])
            kind = types[event] if len(types) else 0
            worth = scale.type_gains[kind]
            gain = worth if worth < 0 else worth * (gain - (gain < scale.line[3]))
            gain *= weights[event] if len(weights) else 1
            if len(times) and gain >= 0:
                step, stepped = step + (stepped >= 0 and times[event] != times[stepped]), event
            out.items[at], out.steps[at], out.types[at] = items[event], step, kind
            out.gains[at], out.ages[at] = gain, age


@helper
def _sort_newest_first(order: Offsets, size: int, times: Offsets) -> int:
    """A stable sort of `order[0, :size]`. Gives the row that holds the result.

    Short histories are sorted by insertion, and the others by the bytes of their times' distances
    from the newest, lowest byte first.
    """
    if size <= 32:
        for k in range(1, size):
            event, at = order[0, k], k
            while at > 0 and times[order[0, at - 1]] < times[event]:
                order[0, at], at = order[0, at - 1], at - 1
            order[0, at] = event
        return 0
    newest, differing, source = times[order[0, 0]], np.uint64(0), 0
    for k in range(size):
        newest = max(newest, times[order[0, k]])
    for k in range(size):
        differing |= np.uint64(newest - times[order[0, k]])
    for shift in range(0, 64, 8):
        if (differing >> np.uint64(shift)) & np.uint64(DIGITS - 1):
            for digit in range(DIGITS):
                order[2, digit] = 0
            for k in range(size):
                order[2, _digit(newest, times, order[source, k], shift)] += 1
            before = 0
            for digit in range(DIGITS):
                order[2, digit], before = before, before + order[2, digit]
            for k in range(size):
                digit = _digit(newest, times, order[source, k], shift)
                order[1 - source, np.uint64(order[2, digit])] = order[source, k]
                order[2, digit] += 1
            source = 1 - source
    return source


@inline
def _digit(newest: int, times: Offsets, event: int, shift: int) -> int:
    return int(((newest - times[np.uint64(event)]) >> shift) & (DIGITS - 1))


@kernel
def add_by_age(
    items: Indices, gains: Floats, times: Offsets, moments: Offsets, decays: Floats, out: np.ndarray
) -> None:
    """Add `gain * decays[age index]` to each event's row of `out`.

    The last two columns of `out` keep the lowest and the highest age index instead.
    """
    width = decays.shape[1]
    for event in range(len(items)):
        item, index = items[event], age_index(moments, times[event])
        for k in range(width):
            out[item, k] += gains[event] * decays[index, k]
        out[item, width] = min(out[item, width], index)
        out[item, width + 1] = max(out[item, width + 1], index)
