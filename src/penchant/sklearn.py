"""An imputer for scikit-learn."""

import warnings
from datetime import date
from typing import Any, Self

import narwhals as nw
import numpy as np

from penchant.completion.filling import cautions, check_values
from penchant.completion.imputer import ImputerSettings
from penchant.completion.scaling import given_bounds
from penchant.errors import PenchantWarning, needs_extra
from penchant.io.categories import CategoryColumn, Levels
from penchant.kernels import threads as pool
from penchant.kernels.arrays import Doubles
from penchant.solvers.registry import Solver

with needs_extra("sklearn"):
    from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
    from sklearn.utils import check_random_state
    from sklearn.utils.validation import check_is_fitted, validate_data


class Imputer(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Fills NaN as `penchant.complete` does, in the rows that it was fitted on or in new ones.

    It keeps none of the training rows, and always gives back as many columns as it was given.
    Numbers alone come back as an array. A dataframe with text or categories comes back as one.

    Args:
        solver: The one solver to run, in place of the default.
        categories: Also fill the blanks in categories, which inform the other fills either way.
        bounds: `(low, high)` for all fills, or `{column: (low, high)}` by name or position.
        random_state: A seed, a `RandomState`, or None for NumPy's global one.
        threads: How many to use; all the cores by default.
    """

    def __init__(
        self,
        solver: Solver | None = None,
        *,
        categories: bool = False,
        bounds: Any = None,
        random_state: Any = 0,
        threads: int | None = None,
    ) -> None:
        self.solver = solver
        self.categories = categories
        self.bounds = bounds
        self.random_state = random_state
        self.threads = threads

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn how the columns of `X` go together. `y` is ignored."""
        seed = self.random_state
        if not isinstance(seed, int | np.integer):
            seed = check_random_state(seed).randint(2**31 - 1)
        settings = ImputerSettings(self.solver, int(seed), self.threads)
        self.levels_: dict[int, Levels | None] = {}  # None for a column that is passed through
        for at, (cells, declared) in _text_columns(X).items():
            category = CategoryColumn.of(cells, None, declared=declared)
            self.levels_[at] = category.levels if category else None
        table = self._validated(X, reset=True)
        values, names, categories = self._matrix(table)
        levels = [len(category.levels.labels) for category in categories.values()]
        bounds = given_bounds(self.bounds, names[: len(names) - len(levels)])
        self.imputer_ = settings.fit(values, bounds, levels)
        for caution in cautions(values, names, self.imputer_, "Its blanks get 0."):
            warnings.warn(caution, PenchantWarning, stacklevel=2)
        return self

    def transform(self, X: Any) -> Any:
        """A copy of `X` with each blank predicted from the rest of its row."""
        check_is_fitted(self)
        table, numeric = self._validated(X, reset=False), self._numeric()
        values, _, categories = self._matrix(table)
        with pool.using(self.threads):
            numbers, codes = np.hsplit(self.imputer_.filled(values), [len(numeric)])
        zeros = self.imputer_.scaler.clipped(np.zeros(len(numeric)))
        np.copyto(numbers, zeros, where=np.isnan(numbers))
        if not self.levels_:
            return numbers.astype(table.dtype, copy=False)
        columns: dict[int, Any] = dict(zip(numeric, numbers.T, strict=True))
        for (at, category), fills in zip(categories.items(), codes.T, strict=True):
            if self.categories and np.isnan(category.codes).any():
                columns[at] = category.filled(fills)
        return _with_columns(X, table, columns)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def _validated(self, X: Any, reset: bool) -> Any:
        if self.levels_:
            validate_data(self, X, reset=reset, skip_check_array=True)
            return _as_objects(X)
        dtypes = [np.float64, np.float32]
        return validate_data(self, X, reset=reset, dtype=dtypes, ensure_all_finite="allow-nan")

    def _numeric(self) -> list[int]:
        return [at for at in range(self.n_features_in_) if at not in self.levels_]

    def _matrix(self, table: Any) -> tuple[Doubles, list[Any], dict[int, CategoryColumn]]:
        """The numbers and then the categories' codes, their names, and the categories."""
        names, numeric = getattr(self, "feature_names_in_", range(table.shape[1])), self._numeric()
        categories = {
            at: CategoryColumn(cells := table[:, at].tolist(), levels, levels.codes(cells))
            for at, levels in self.levels_.items()
            if levels is not None
        }
        numbers = table[:, numeric].astype(np.float64)
        values = np.column_stack([numbers, *(category.codes for category in categories.values())])
        check_values(values, used := [names[at] for at in (*numeric, *categories)])
        return values, used, categories


def _as_objects(X: Any) -> Any:
    """The cells as an array of objects, with None for every kind of null."""
    if isinstance(frame := nw.from_native(X, pass_through=True), nw.DataFrame):
        columns = [np.where(it.is_null(), None, _objects(it)) for it in frame.iter_columns()]
        return np.column_stack(columns)
    table = np.array(X, object)
    return np.where(table == table, table, np.array(None))  # NaN differs from itself


def _objects(column: Any) -> Any:
    return np.fromiter(column.to_list(), object, len(column))


def _text_columns(X: Any) -> dict[int, tuple[list[Any], bool]]:
    """The cells of each column that holds no numbers, and whether its type is categorical.

    Booleans count only beside text. Among numbers alone they are numbers, as scikit-learn has it.
    """
    if isinstance(frame := nw.from_native(X, pass_through=True), nw.DataFrame):
        dtypes = frame.schema.dtypes()
        if all(dtype.is_numeric() or dtype == nw.Boolean for dtype in dtypes):
            return {}
        declared = [dtype in (nw.Categorical, nw.Enum, nw.Boolean) for dtype in dtypes]
    elif (array := np.asarray(X)).ndim == 2 and array.dtype.kind in "OU":
        declared = [False] * array.shape[1]
    else:
        return {}
    return {
        at: (cells.tolist(), declared[at])
        for at, cells in enumerate(_as_objects(X).T)
        if declared[at] or any(isinstance(cell, str | bool | date) for cell in cells)
    }


def _with_columns(X: Any, table: Any, columns: dict[int, Any]) -> Any:
    """`X`, whose cells are `table`, with some columns replaced."""
    if not isinstance(frame := nw.from_native(X, pass_through=True), nw.DataFrame):
        for at, cells in columns.items():
            table[:, at] = cells
        return table
    replaced = []
    for at, cells in columns.items():
        name, dtype = frame.columns[at], frame.schema[frame.columns[at]]
        series = nw.new_series(name, cells, backend=frame.implementation)
        replaced.append(series.cast(dtype) if dtype in (nw.Categorical, nw.Enum) else series)
    return frame.with_columns(replaced).to_native()
