"""The `MF` class of the well-known teaching notebook, on the fast kernel."""

from typing import Any

import numpy as np

from penchant import limits
from penchant.errors import DivergenceError, InputError
from penchant.kernels.arrays import Doubles, align
from penchant.kernels.pairs import score_pairs
from penchant.kernels.sgd import Parameters, Step, descend_in_order
from penchant.kernels.streams import shuffle
from penchant.limits import real, whole


class MF:
    """Biased SGD on a dense matrix `R`, in which zero (or NaN) is a blank.

    It has rank `K`, the constant rate `alpha` and the penalty `beta`, leaves the values unscaled,
    and draws from NumPy's global generator, so it follows `np.random.seed`. After `train`, `P` and
    `Q` are the factors, `b` the mean, and `b_u` and `b_i` the biases.
    """

    P: Doubles
    Q: Doubles
    b: float
    b_u: Doubles
    b_i: Doubles

    def __init__(self, R: Any, K: int, alpha: float, beta: float, iterations: int) -> None:
        try:
            self.R = np.asarray(R)
            self.num_users, self.num_items = self.R.astype(
                float, "K", "same_kind", copy=False
            ).shape
        except (TypeError, ValueError):
            raise InputError("R must be a 2-D array of numbers, with zeros for blanks.") from None
        self.K = whole("K", K, 1, limits.RANK)
        self.alpha, self.beta = real("alpha", alpha, 0, 1e9), real("beta", beta, 0, 1e9)
        self.iterations = whole("iterations", iterations, 0, 10**9)

    def train(self) -> list[tuple[int, float]]:
        """Start afresh and run the iterations. Gives each one's number and `mse()`."""
        places = np.flatnonzero(self.R != 0)
        ratings = self.R.flat[places].astype(np.float64)
        places, ratings = places[~np.isnan(ratings)], ratings[~np.isnan(ratings)]
        if not len(ratings) or np.isinf(ratings).any():
            raise InputError("R must hold at least one rating that is not zero, and no infinity.")
        self.P = np.random.normal(scale=1 / self.K, size=(self.num_users, self.K))
        self.Q = np.random.normal(scale=1 / self.K, size=(self.num_items, self.K))
        self.b_u, self.b_i = np.zeros(self.num_users), np.zeros(self.num_items)
        self.b = float(ratings.mean())
        self._users, self._items = (
            side.astype(np.int32) for side in np.divmod(places, self.num_items)
        )
        self._cells, self._values = np.column_stack([self._users, self._items]), ratings.astype("f")
        self._ratings = self._values.copy()
        process = []
        for iteration in range(self.iterations):
            shuffle(self._cells, self._values, int(np.random.randint(2**31)))
            self.sgd()
            process.append((iteration, error := self.mse()))
            if not np.isfinite(error):
                raise DivergenceError(
                    f"The fit diverged in iteration {iteration + 1}. Lower alpha ({self.alpha:g})."
                )
            if (iteration + 1) % 10 == 0:
                print(f"Iteration: {iteration + 1} ; error = {error:.4f}")
        return process

    def sgd(self) -> None:
        """Pass once over the ratings."""
        parameters, step = self._parameters(), Step(self.alpha, self.beta, self.alpha, self.beta)
        descend_in_order(self._cells, self._values - np.float32(self.b), parameters, step)
        self.P[:], self.Q[:] = (factors[:, : self.K] for factors in parameters[:2])
        self.b_u[:], self.b_i[:] = parameters[2:]

    def mse(self) -> float:
        """The root of the summed squared errors, which is what the notebook calls this."""
        with np.errstate(all="ignore"):
            errors = score_pairs(*self._parameters(), self._users, self._items)
            errors -= self._ratings - np.float32(self.b)
            return float(np.sqrt(np.square(errors, out=errors).sum()))

    def rmse(self) -> float:
        """The root of the mean squared error."""
        return float(self.mse() / len(self._ratings) ** 0.5)

    def get_rating(self, i: int, j: int) -> Any:
        """The prediction for row `i` and column `j`."""
        return self.b + self.b_u[i] + self.b_i[j] + self.P[i] @ self.Q[j]

    def full_matrix(self) -> Doubles:
        """The prediction for every cell."""
        return self.b + self.b_u[:, None] + self.b_i + self.P @ self.Q.T

    def _parameters(self) -> Parameters:
        """Copies for the kernel, which checks no bounds: the attributes may have been replaced."""
        shapes = [(size, self.K) for size in (self.num_users, self.num_items)]
        if [self.P.shape, self.Q.shape, self.b_u.shape, self.b_i.shape] != [
            *shapes,
            *(s[:1] for s in shapes),
        ]:
            raise InputError(f"P and Q must have shapes {shapes}, and b_u and b_i a number a row.")
        return Parameters(align(self.P), align(self.Q), self.b_u.astype("f"), self.b_i.astype("f"))
