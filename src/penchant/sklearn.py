"""An imputer for scikit-learn."""

from typing import Any, Self

import numpy as np

from penchant.completion.imputer import ImputerSettings
from penchant.completion.scaling import given_bounds
from penchant.completion.tables import check_values, warn_of_empty
from penchant.errors import needs_extra
from penchant.kernels import threads as pool
from penchant.solvers.registry import Solver

with needs_extra("sklearn"):
    from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
    from sklearn.utils import check_random_state
    from sklearn.utils.validation import check_is_fitted, validate_data


class Imputer(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Fills NaN as `penchant.complete` does, in the rows that it was fitted on or in new ones.

    It keeps none of the training rows, and always gives back as many columns as it was given.

    Args:
        solver: The one solver to run, in place of the default.
        bounds: `(low, high)` for all fills, or `{column: (low, high)}` by name or position.
        random_state: A seed, a `RandomState`, or None for NumPy's global one.
        threads: How many to use; all the cores by default.
    """

    def __init__(
        self,
        solver: Solver | None = None,
        *,
        bounds: Any = None,
        random_state: Any = 0,
        threads: int | None = None,
    ) -> None:
        self.solver = solver
        self.bounds = bounds
        self.random_state = random_state
        self.threads = threads

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn how the columns of `X` go together. `y` is ignored."""
        seed = self.random_state
        if not isinstance(seed, int | np.integer):
            seed = check_random_state(seed).randint(2**31 - 1)
        settings = ImputerSettings(self.solver, int(seed), self.threads)
        values = self._matrix(X, reset=True).astype(np.float64, copy=False)
        self.imputer_ = settings.fit(values, given_bounds(self.bounds, self._names()))
        warn_of_empty(np.isnan(self.imputer_.scaler.centre), self._names(), "Its blanks get 0.", 2)
        return self

    def transform(self, X: Any) -> Any:
        """A copy of `X` with each blank predicted from the rest of its row."""
        check_is_fitted(self)
        matrix, scaler = self._matrix(X, reset=False), self.imputer_.scaler
        with pool.using(self.threads):
            filled = self.imputer_.filled(matrix.astype(np.float64, copy=False))
        np.copyto(filled, scaler.clipped(np.zeros(matrix.shape[1])), where=np.isnan(filled))
        return filled.astype(matrix.dtype, copy=False)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def _matrix(self, X: Any, reset: bool) -> Any:
        dtypes = [np.float64, np.float32]
        matrix = validate_data(self, X, reset=reset, dtype=dtypes, ensure_all_finite="allow-nan")
        check_values(matrix.astype(np.float64, copy=False), self._names())
        return matrix

    def _names(self) -> list[Any]:
        return list(getattr(self, "feature_names_in_", range(self.n_features_in_)))
