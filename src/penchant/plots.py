"""Pictures of an evaluation. Each plot draws on Matplotlib axes, or on new ones, and gives them."""

import io
import math
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from penchant.errors import OutputError, SettingError, needs_extra
from penchant.evaluation.breakdown import by_history, coverage_at, main_metric
from penchant.evaluation.metrics import LOWER_IS_BETTER
from penchant.evaluation.results import Evaluation
from penchant.io.output import PathLike, atomic, check_output
from penchant.model.model import Model

with needs_extra("plot"):
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from matplotlib.ticker import MaxNLocator, PercentFormatter

_DPI = 100
_FORMATS = "png", "svg", "pdf"
_LEVELS = 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99
_GROUP_TITLES = {"known": "", "new": ", for new users", "sessions": ", for sessions"}
_BASELINE_COLOURS = {
    "global mean": "0.7",
    "biases only": "0.45",
    "most popular": "0.7",
    "recently popular": "0.5",
    "item neighbours": "0.3",
    "own favourites": "0.1",
}


class _Sheet(Figure):
    """A figure that a notebook shows even before pyplot has set up its display."""

    def _repr_png_(self) -> bytes:
        self.savefig(image := io.BytesIO(), format="png", dpi=_DPI)
        return image.getvalue()


def learning_curve(result: Evaluation | Model, ax: Axes | None = None) -> Axes:
    """The error at each epoch: on the training data, and on any validation data."""
    curves = _curves(result)
    if not curves:
        raise SettingError("There is no learning curve: ImplicitALS predicts no ratings.")
    ax = _axes(ax, "Learning curve", "epoch", "RMSE")
    for name, colour, model, tested in curves:
        epochs, prefix = range(1, len(model.curve) + 1), f"{name}: " * (len(curves) > 1)
        _, training, validation = np.array(model.curve, float).T
        dot = "o" * (len(epochs) == 1)
        ax.plot(epochs, training, color=colour, marker=dot, label=f"{prefix}training")
        if not np.isnan(validation).all():
            ax.plot(epochs, validation, f"--{dot}", color=colour, label=f"{prefix}validation")
        if tested is not None:
            ax.axhline(tested, color=colour, linestyle=":", label=f"{prefix}test, at the end")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    return _with_legend(ax)


def error_by_history(result: Evaluation, ax: Axes | None = None) -> Axes:
    """RMSE, or for counts NDCG, against the number of training rows that a user has."""
    metric = main_metric(result)
    ax = _axes(ax, "By length of history", "training rows of the user", result.label(metric))
    labels, rows = by_history(result, metric)
    for at, (values, errors) in rows.items():
        style: dict[str, Any] = {"color": _colour(result, at), "label": result.rows[at].name}
        ax.errorbar(range(len(labels)), values, errors, marker="o", markersize=4, **style)
    ax.set_ylim(top=ax.get_ylim()[1] + 0.25 * np.ptp(ax.get_ylim()))  # room for the legend
    ax.set_xticks(range(len(labels)), labels, fontsize="small")
    return _with_legend(ax)


def calibration(result: Evaluation, ax: Axes | None = None) -> Axes:
    """The share of the test ratings within their intervals, against the share promised."""
    if not _has(result, "interval_coverage"):
        raise SettingError("There are no intervals to check: no model here gives them.")
    ax = _axes(ax, "Calibration of intervals", "level asked for", "test ratings inside")
    ax.plot([0, 1], [0, 1], color="0.6", linestyle="--", linewidth=1, label="ideal")
    for at, shares in coverage_at(result, _LEVELS).items():
        style: dict[str, Any] = {"color": _colour(result, at), "label": result.rows[at].name}
        ax.plot(_LEVELS, shares, marker="o", markersize=4, **style)
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_formatter(PercentFormatter(1))
    return _with_legend(ax)


def comparison(result: Evaluation, ax: Axes | None = None, *, metric: str | None = None) -> Axes:
    """One metric of each model and baseline, with its standard error: RMSE, or for counts NDCG."""
    metric = metric or main_metric(result)
    rows = {at: found for at, row in enumerate(result.rows) if (found := row.estimate(metric))}
    if not rows:
        raise SettingError(f"No row of this evaluation has a value for {metric!r}.")
    better = "lower" if metric in LOWER_IS_BETTER else "higher"
    advice = "" if "coverage" in metric else f" ({better} is better)"
    ax = _axes(
        ax, "Beside the baselines" + _GROUP_TITLES[result.group], result.label(metric) + advice, ""
    )
    values, errors = np.array(list(rows.values()), float).T
    colours = [_colour(result, at) for at in rows]
    bars = ax.barh(range(len(rows)), values, 0.6, xerr=np.nan_to_num(errors), color=colours)
    ax.bar_label(bars, fmt="%#.3g", padding=4)
    ax.set_yticks(range(len(rows)), [result.rows[at].name for at in rows], parse_math=False)
    ax.set_ylim(len(rows) - 0.4, -0.6)
    ax.margins(x=0.16)
    ax.grid(False, axis="y")
    return ax


def figure(result: Evaluation, *, title: str | None = None) -> Figure:
    """All the plots that apply to this result, in one figure that needs no display."""
    if not _has(result, main_metric(result)):  # as in a log of sessions, where every user is new
        result = [result, *result.other_groups().values()][-1]
    panels = list(_panels(result))
    if not panels:
        raise SettingError(f"There is nothing to plot. {result.notes}")
    rows = math.ceil(len(panels) / 2)
    whole = _Sheet(figsize=(10, 3.7 * rows), layout="constrained")
    grid = whole.add_gridspec(rows, min(2, len(panels)), hspace=0.08, wspace=0.05)
    for at, panel in enumerate(panels):
        if panel is comparison and result.rmse is not None and _has(result, "ndcg"):
            half = grid[at].subgridspec(2, 1)
            upper, lower = map(whole.add_subplot, (half[0], half[1]))
            comparison(result, upper)
            comparison(result, lower, metric="ndcg").set_title("", loc="left")
        else:
            panel(result, whole.add_subplot(grid[at]))
    if title:
        printable = "".join(char if char.isprintable() else " " for char in title)
        whole.suptitle(printable, parse_math=False, usetex=False)
    return whole


def save(result: Evaluation, path: PathLike, *, title: str | None = None) -> None:
    """Write `figure` as PNG, SVG or PDF, by the path's extension: whole, or not at all."""
    format = check_path(path)
    whole = figure(result, title=title)
    with atomic(path) as draft:
        whole.savefig(draft, format=format, dpi=_DPI)


def check_path(path: PathLike) -> str:
    """The format that `save` would write. Call it before a long fit, to refuse a bad path early."""
    format = Path(path).suffix.lower().removeprefix(".")
    if format not in _FORMATS:
        raise OutputError(f"Cannot write {path}: a plot's name must end in .png, .svg or .pdf.")
    check_output(path)
    return format


def _panels(result: Evaluation) -> Iterator[Callable[..., Axes]]:
    if _has(result, main_metric(result)):
        yield from (comparison, error_by_history)
    if _curves(result):
        yield learning_curve
    if _has(result, "interval_coverage"):
        yield calibration


def _has(result: Evaluation, metric: str) -> bool:
    return any(row.estimate(metric) for row in result.rows)


def _curves(result: Evaluation | Model) -> list[tuple[str, str, Model, float | None]]:
    """The name, colour and test error of each model with a curve. Of several folds, the first."""
    if isinstance(result, Model):
        return [("model", "C0", result, None)] if result.predicts else []
    fold = result.folds[0]
    return [
        (fold.rows[at].name, _colour(result, at), model, fold.rows[at].rmse)
        for at, model in enumerate(fold.models)
        if model.predicts
    ]


def _colour(result: Evaluation, row: int) -> str:
    return _BASELINE_COLOURS.get(result.rows[row].name, f"C{row}")


def _axes(ax: Axes | None, title: str, across: str, up: str) -> Axes:
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.figure(layout="constrained").add_subplot()
    ax.set_title(title, loc="left", fontweight="bold")
    ax.set(xlabel=across, ylabel=up, axisbelow=True)
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(color="0.92")
    return ax


def _with_legend(ax: Axes) -> Axes:
    ax.legend(
        frameon=False, fontsize="small", ncols=1 + (len(ax.get_legend_handles_labels()[1]) > 3)
    )
    return ax
