"""An evaluation's result: models beside the baselines, as numbers and as a table."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Self

from penchant.data.html import html_table
from penchant.data.ratings import By
from penchant.data.report import Report
from penchant.evaluation import wording
from penchant.evaluation.estimates import Difference
from penchant.evaluation.heldout import HeldOut
from penchant.evaluation.methods import FittedModel
from penchant.evaluation.metrics import LIST_METRICS, METRICS
from penchant.evaluation.scores import Scores
from penchant.limits import check_choice
from penchant.model.lists import Repeats
from penchant.model.model import Model

if TYPE_CHECKING:
    import polars as pl


class Evaluation(Scores):
    """One or more models beside the baselines. It prints as a table, and can be pickled.

    `result.rmse` and the like are those of the first model, and `result["most popular"].ndcg` is
    that of any row. Each figure is computed when it is first read.
    """

    def __init__(
        self,
        models: Sequence[Scores],
        baselines: Sequence[Scores],
        by: By | None = None,
        folds: Sequence[Self] = (),
    ) -> None:
        super().__init__(models[0].metrics, models[0].seconds)
        self.rows = (*models, *baselines)
        """The models, then the baselines."""
        self.by = by
        """How the data was split, if this workflow split it."""
        self._n_models, self._folds = len(models), tuple(folds)

    @classmethod
    def averaged(cls, folds: Sequence[Self]) -> Self:
        """The mean of several folds."""
        rows = []
        for alike in zip(*(fold.rows for fold in folds), strict=True):
            times = [row.seconds for row in alike if row.seconds is not None]
            seconds = sum(times) / len(times) if times else None
            rows.append(Scores([row.metrics[0] for row in alike], seconds))
        return cls(rows[: folds[0]._n_models], rows[folds[0]._n_models :], folds[0].by, folds)

    def __getitem__(self, name: str) -> Scores:
        names = [row.name for row in self.rows]
        check_choice("The row", name, names)
        return self.rows[names.index(name)]

    @property
    def folds(self) -> tuple[Self, ...]:
        """The result on each test set: just one, unless this is a cross-validation."""
        return self._folds or (self,)

    @property
    def baselines(self) -> tuple[Scores, ...]:
        """The rows after the models."""
        return self.rows[self._n_models :]

    @property
    def models(self) -> tuple[Model, ...]:
        """The fitted models; in a cross-validation, those of the first fold."""
        methods = (row.metrics[0].method for row in self.rows)
        return tuple(method.model for method in methods if isinstance(method, FittedModel))

    @property
    def level(self) -> float:
        """The confidence level of the prediction intervals."""
        return self._tests[0].options.level

    @property
    def relevant(self) -> float:
        """The lowest value that makes a test row relevant to a list."""
        return self._tests[0].relevant

    @property
    def repeats(self) -> Repeats:
        """Whether a user's own training items count, in the lists and in the test rows."""
        return self._tests[0].options.repeats

    @property
    def repeat_share(self) -> float:
        """The share of the test pairs that are a user's own training items, counted or not."""
        return sum(test.repeated for test in self._tests) / sum(test.pairs for test in self._tests)

    @property
    def size(self) -> int:
        """The number of test rows that were scored, after merging the events of a pair."""
        return sum(map(len, self._tests))

    @property
    def unseen(self) -> float:
        """The share of the test rows whose user or item has no training row."""
        return sum(test.unseen * len(test) for test in self._tests) / self.size

    @property
    def notes(self) -> Report:
        """How each model stands against the best baseline, and what was tested, in plain lines."""
        return Report([*wording.verdicts(self), *wording.protocol(self)])

    def difference(
        self, other: Scores | str, metric: str | None = None, *, level: float = 0.95
    ) -> Difference:
        """The first model's metric less that of a row (by name) or of another result.

        It is paired by user, or by fold, and has `value`, `low`, `high` and `standard_error`. The
        metric is by default RMSE if both have one, and otherwise NDCG.
        """
        other = self[other] if isinstance(other, str) else other
        return super().difference(other, metric, level=level)

    def label(self, metric: str) -> str:
        """A metric as the table heads it."""
        return wording.label(metric, self.n, self.level)

    def to_dict(self) -> dict[str, Any]:
        """Plain values, fit for JSON: the first model's figures, and every row's under "rows"."""
        records = self._records()
        relevant = None if math.isinf(self.relevant) else self.relevant
        setup = {"size": self.size, "unseen": self.unseen, "n": self.n, "relevant": relevant}
        repeats = {"repeats": self.repeats, "repeat_share": self.repeat_share}
        return records[0] | setup | repeats | {"level": self.level, "rows": records}

    def to_frame(self) -> "pl.DataFrame":
        """A Polars frame with a row for each model and baseline. `rmse_se` is a standard error."""
        import polars as pl

        records = self._records()
        return pl.DataFrame(records, dict.fromkeys(records[0], pl.Float64) | {"name": pl.String})

    def cells(self) -> list[list[str]]:
        """The table as text: a header, then a line for each metric that applies."""
        lines = [["", *(row.name for row in self.rows)]]
        names = [name for name in METRICS if name not in LIST_METRICS]
        names += [f"{name}@{n}" for n in self.cutoffs for name in LIST_METRICS]
        parts = [("", self, name) for name in names]
        for title, view in self.other_groups().items():  # in full if no user is known
            briefly = ["ndcg"] if any(row.ndcg is not None for row in self.rows) else names
            parts += [(f"{title}: ", view, name) for name in briefly]
        for prefix, view, name in parts:
            shown = [wording.shown(name, row.estimate(name)) for row in view.rows]
            lines.append([prefix.replace("_", " ") + self.label(name), *shown])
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

    def _repr_html_(self) -> str:
        header, *lines = self.cells()
        return html_table(lines, header, self.notes)

    @property
    def _tests(self) -> list[HeldOut]:
        return [metrics.test for metrics in self.metrics]

    def _view(self, **changes: Any) -> Self:
        rows, folds = (
            tuple(it._view(**changes) for it in all_) for all_ in (self.rows, self._folds)
        )
        return super()._view(rows=rows, _folds=folds, **changes)

    def other_groups(self) -> dict[str, Self]:
        """`new_users` and `sessions` by name, where they have lists."""
        groups = {group for metrics in self.metrics for group in metrics.method.task.cases}
        views = {"new_users": self.new_users, "sessions": self.sessions}
        return {
            name: it for name, it in views.items() if self.group == "known" and it.group in groups
        }

    def _records(self) -> list[dict[str, Any]]:
        cutoffs = self.cutoffs if len(self.cutoffs) > 1 else ()
        names = [*METRICS, *(f"{name}@{n}" for n in cutoffs for name in LIST_METRICS)]
        columns = [(name, self, name) for name in names]
        for title, view in self.other_groups().items():
            columns += [(f"{title}_{name}", view, name) for name in ("ndcg", "recall", "mrr")]
        records: list[dict[str, Any]] = [{"name": row.name} for row in self.rows]
        for key, view, name in columns:
            for record, row in zip(records, view.rows, strict=True):
                record[key], record[f"{key}_se"] = row.estimate(name) or (None, None)
        return [it | {"seconds": row.seconds} for it, row in zip(records, self.rows, strict=True)]
