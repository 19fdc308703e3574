"""Sums over a row's other events that fade exponentially with their distance in time."""

import numpy as np

from penchant.kernels.arrays import Doubles, Floats, Indices, Offsets
from penchant.kernels.compiler import kernel


def neighbour_sums(rows: Indices, times: Offsets, values: Floats, scales: Doubles) -> Floats:
    """For each event, the sum over its row's other events of `values * exp(-|gap| / scale)`.

    Events come in any order. `values` is (events, columns), and the result has scales too.
    """
    order = np.lexsort((times, rows))
    gaps = np.diff(times[order], prepend=times[order[:1]]).astype(np.float32)
    decays = np.exp(np.maximum(-np.abs(gaps)[:, None] / scales.astype(np.float32), -30))
    decays[np.diff(rows[order], prepend=-1) != 0] = 0
    sums = np.zeros((len(order), values.shape[1], len(scales)), np.float32)
    _scan(order, decays, values, np.zeros((2, *sums.shape[1:])), sums)
    return sums


@kernel
def _scan(order: Offsets, decays: Floats, values: Floats, carried: Doubles, sums: Floats) -> None:
    """One pass from the oldest event and one from the newest."""
    for step in range(len(order)):
        back = len(order) - 1 - step
        earlier, later = order[step], order[back]
        for column in range(values.shape[1]):
            for k in range(decays.shape[1]):
                before = carried[0, column, k] * decays[step, k]
                sums[earlier, column, k] += before
                carried[0, column, k] = before + values[earlier, column]
                after = carried[1, column, k]
                sums[later, column, k] += after
                carried[1, column, k] = (after + values[later, column]) * decays[back, k]
