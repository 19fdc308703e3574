"""What the weights of ratings mean to the solvers. Only their ratios matter.

A rating's squared error is multiplied by its weight over the unit weight. Wherever ratings are
counted, as in a penalty or a noise estimate, it counts as that fraction of a rating, up to one. So
a weight near zero is a rating left out, and a large one is a precise rating, not many ratings.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from penchant.kernels.arrays import Floats
from penchant.kernels.sparse import CSR

_SAMPLE = 100_000
_LARGEST = 1e4  # relative weight; beside more, float32 would lose the row's other ratings


def unit_weight(weights: Floats | None) -> float:
    """The weight of a full rating: the 90th percentile, which a few huge weights do not move."""
    positive = () if weights is None else weights[weights > 0]
    if not len(positive):
        return 1.0
    return float(np.quantile(positive[:: weight_stride(len(positive))], 0.9, method="higher"))


def weight_stride(count: int) -> int:
    """The step at which `unit_weight` samples so many weights. Its sample's own step is 1."""
    return 1 + (count - 1) // _SAMPLE


def relative_weights(weights: Floats | None, unit: float) -> Floats | None:
    """The weights as multiples of the unit."""
    if weights is None:
        return None
    return np.asarray(np.minimum(weights, _LARGEST * unit) / unit, np.float32)


def effective_counts(rows: CSR, unit: float) -> NDArray[Any]:
    """The number of ratings in each row, where a light one counts as a fraction."""
    if rows.weights is None:
        return rows.counts
    return rows.row_totals(np.minimum(rows.weights, unit)) / unit
