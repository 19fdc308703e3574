"""An evaluation's result: models beside the baselines, as numbers and as a table."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from penchant.data.ratings import Report, counted
from penchant.evaluation.heldout import HeldOut
from penchant.evaluation.scores import METRICS, Estimate, FoldScores, MeanScores, Scores
from penchant.limits import check_choice
from penchant.model.model import Model

if TYPE_CHECKING:
    import polars as pl


class Evaluation(Scores):
    """One or more models beside the baselines. It prints as a table.

    `result.rmse` and the like are those of the first model, and `result["most popular"].ndcg` is
    that of any row. Each figure is computed when it is first read.
    """

    def __init__(self, rows: Sequence[Scores], level: float, folds: Sequence["Fold"]) -> None:
        self.name, self.seconds = rows[0].name, rows[0].seconds
        self.rows = tuple(rows)
        """The models, then the baselines."""
        self.level = level
        """The confidence level of the prediction intervals."""
        self.folds = tuple(folds)
        """The result on each test set: just one, unless this is a cross-validation."""

    @classmethod
    def averaged(cls, folds: Sequence["Fold"]) -> "Evaluation":
        """The mean of several folds."""
        rows = [MeanScores(row) for row in zip(*(fold.rows for fold in folds), strict=True)]
        return cls(rows, folds[0].level, folds)

    def estimate(self, metric: str) -> Estimate | None:
        return self.rows[0].estimate(metric)

    def __getitem__(self, name: str) -> Scores:
        names = [row.name for row in self.rows]
        check_choice("The row", name, names)
        return self.rows[names.index(name)]

    @property
    def n(self) -> int:
        """The length of the lists."""
        return self.folds[0].test.n

    @property
    def relevant(self) -> float:
        """The lowest value that makes a test row relevant to a list."""
        return self.folds[0].test.relevant

    @property
    def size(self) -> int:
        """The number of test rows that were scored."""
        return sum(len(fold.test) for fold in self.folds)

    @property
    def unseen(self) -> float:
        """The share of the test rows whose user or item has no training row."""
        return sum(fold.test.unseen * len(fold.test) for fold in self.folds) / self.size

    @property
    def notes(self) -> Report:
        """What was tested and how, in plain lines."""
        tests = [fold.test for fold in self.folds]
        folds = f" in {len(tests)} folds" * (len(tests) > 1)
        lines = [
            f"{counted(self.size, 'test row')}{folds}. {self.unseen:.1%} have a user or item "
            "with no training row, and are scored too.",
            *filter(None, [tests[0].problem()]),
        ]
        rule = "any test row" if math.isinf(self.relevant) else f"{self.relevant:g} or more"
        if users := sum(len(test.targets.users) for test in tests if test.targets):
            lines.append(f"{counted(users, 'list')} from the whole catalogue. Relevant: {rule}.")
        elif tests[0].problem() is None:
            lines.append(f"No list is scored: no known user has a relevant test row ({rule}).")
        return Report([*lines, "± is one standard error."])

    def label(self, metric: str) -> str:
        """A metric as the table heads it."""
        at = f"@{self.n}"
        labels = "RMSE", "MAE", f"in {100 * self.level:g}% interval", f"NDCG{at}", f"recall{at}"
        return (*labels, f"precision{at}", "catalogue coverage")[METRICS.index(metric)]

    def to_dict(self) -> dict[str, Any]:
        """Plain values, fit for JSON: the first model's figures, and every row's under "rows"."""
        records = [_record(row) for row in self.rows]
        relevant = None if math.isinf(self.relevant) else self.relevant
        setup = {"size": self.size, "unseen": self.unseen, "n": self.n, "relevant": relevant}
        return records[0] | setup | {"level": self.level, "rows": records}

    def to_frame(self) -> "pl.DataFrame":
        """A Polars frame with a row for each model and baseline. `rmse_se` is a standard error."""
        import polars as pl

        records = [_record(row) for row in self.rows]
        return pl.DataFrame(records, dict.fromkeys(records[0], pl.Float64) | {"name": pl.String})

    def cells(self) -> list[list[str]]:
        """The table as text: a header, then a line for each metric that applies."""
        lines = [["", *(row.name for row in self.rows)]]
        for metric in METRICS:
            shown = [_shown(metric, row.estimate(metric)) for row in self.rows]
            lines.append([self.label(metric), *shown])
        times = ["" if row.seconds is None else f"{row.seconds:.2f}" for row in self.rows]
        return [line for line in [*lines, ["fit seconds", *times]] if any(line[1:])]

    def __repr__(self) -> str:
        cells = self.cells()
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        lines = [
            "  ".join([label.ljust(widths[0]), *map(str.rjust, rest, widths[1:])]).rstrip()
            for label, *rest in cells
        ]
        return "\n".join([*lines, "", *self.notes])


class Fold(Evaluation):
    """The result on one test set, which keeps its models."""

    rows: tuple[FoldScores, ...]

    def __init__(self, rows: Sequence[FoldScores], level: float, models: Sequence[Model]) -> None:
        super().__init__(rows, level, [self])
        self.test: HeldOut = rows[0].test
        self.models = tuple(models)


def _record(row: Scores) -> dict[str, Any]:
    record: dict[str, Any] = {"name": row.name}
    for metric in METRICS:
        record[metric], record[f"{metric}_se"] = row.estimate(metric) or (None, None)
    return record | {"seconds": row.seconds}


def _shown(metric: str, estimate: Estimate | None) -> str:
    if estimate is None:
        return ""
    value, error = estimate
    form = ".1%" if metric.endswith("coverage") else ".3f"
    if metric in ("rmse", "mae") and value and not 0.1 <= value < 100:  # in the user's units
        form = f",.{max(0, 2 - math.floor(math.log10(value)))}f" if 1e-6 < value < 1e9 else ".2e"
    return f"{value:{form}}" + ("" if error is None else f" ±{error:{form}}")
