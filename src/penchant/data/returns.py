"""Returns: negative counts, which cancel earlier purchases of the same item by the same user."""

from dataclasses import replace

import numpy as np

from penchant.data.events import Events
from penchant.kernels.arrays import Mask, Offsets


def cancel_returns(events: Events) -> tuple[Events, Events]:
    """The purchases that remain, and what is left of returns that found too little to cancel.

    A return cancels the newest purchases that are not later than it; with no times, any purchases.
    """
    values, pairs = events.cells.data.copy(), _pair_numbers(events)
    affected = np.flatnonzero(np.isin(pairs, pairs[values < 0]))
    times = np.zeros(len(affected)) if events.times is None else events.times[affected]
    order = affected[np.lexsort((values[affected] < 0, times, pairs[affected]))]
    left: list[float] = values[order].tolist()
    unreturned: list[int] = []
    for at, is_first in enumerate(np.diff(pairs[order], prepend=-1).tolist()):
        if is_first:
            unreturned.clear()
        if left[at] > 0:
            unreturned.append(at)
        while left[at] < 0 and unreturned:
            net = left[unreturned[-1]] + left[at]
            left[unreturned[-1]], left[at] = max(net, 0), min(net, 0)
            if net <= 0:
                unreturned.pop()
    values[order] = left
    netted = replace(events, cells=events.cells.with_values(values))
    return netted.where(values > 0), netted.where(values < 0)


def has_purchase(events: Events) -> Mask:
    """For each negative count, whether its pair also has a positive one."""
    values, pairs = events.cells.data, _pair_numbers(events)
    return np.isin(pairs[values < 0], pairs[values > 0])


def _pair_numbers(events: Events) -> Offsets:
    if events.superseded is None:
        return np.arange(len(events))
    return np.cumsum(~np.append(False, events.superseded[:-1]))
