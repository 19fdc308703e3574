"""How an evaluation reads when printed: labels, figures, verdicts and the protocol."""

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING

from penchant.data.report import counted
from penchant.evaluation.cases import Group
from penchant.evaluation.estimates import Estimate
from penchant.evaluation.metrics import LIST_METRICS, LOWER_IS_BETTER
from penchant.evaluation.scores import Scores

if TYPE_CHECKING:
    from penchant.evaluation.results import Evaluation

_ACRONYMS = "rmse", "mae", "auc", "ndcg", "map", "mrr"
_SPLITS = {"random": "at random", "user": "at random for each user", "time": "by time"}
_REPEATS = {
    False: "left out of the lists and the test rows (repeats=False)",
    True: "counted like any other (repeats=True)",
    "only": "all that is listed and tested (repeats='only')",
}
_GROUPS: dict[Group, str] = {
    "known": "{lists} for known users, from the whole catalogue. Relevant: {rule}.",
    "new": "New users: {lists} with no history, for users with no training row.",
    "sessions": "Sessions: {lists} for a new user's next step, given their test events before it.",
}


def label(metric: str, n: int, level: float) -> str:
    """A metric, which may name its cutoff, as the table heads it."""
    name, _, cutoff = metric.partition("@")
    if name == "interval_coverage":
        return f"in {100 * level:g}% interval"
    words = name.upper() if name in _ACRONYMS else name.replace("_", " ")
    return words + f"@{cutoff or n}" * (name in LIST_METRICS)


def shown(metric: str, estimate: Estimate | None) -> str:
    """A figure and its standard error, to about three digits."""
    if estimate is None:
        return ""
    value, error = estimate
    form = ".1%" if "coverage" in metric else ".2f" if metric.startswith("novelty") else ".3f"
    if metric in ("rmse", "mae") and value and not 0.1 <= value < 100:  # in the user's units
        form = f",.{max(0, 2 - math.floor(math.log10(value)))}f" if 1e-6 < value < 1e9 else ".2e"
    return f"{value:{form}}" + ("" if error is None else f" ±{error:{form}}")


def verdicts(result: "Evaluation") -> Iterator[str]:
    """How each model stands against the best baseline, on RMSE and on NDCG."""
    for title, view in result.other_groups().items() if result.ndcg is None else ():
        yield from (f"For {title.replace('_', ' ')}: {line}" for line in verdicts(view))
    for metric in ("rmse", "ndcg"):
        sign = -1 if metric in LOWER_IS_BETTER else 1
        values = {row: it.value for row in result.rows if (it := row.estimate(metric))}
        if rivals := [row for row in result.baselines if row in values]:
            best = max(rivals, key=lambda row: sign * values[row])
            for row in (row for row in values if row not in rivals):
                figures = (shown(metric, Estimate(values[it])) for it in (row, best))
                yield (
                    f"{_standing(row, best, metric, sign)}: "
                    f"{result.label(metric)} {' against '.join(figures)}."
                )


def _standing(row: Scores, best: Scores, metric: str, sign: int) -> str:
    gap = row.difference(best, metric)
    subject = {"model": "The model", "lists": "This set of lists", "default": "The default fit"}
    verb = "does not beat" if sign * gap.value <= 0 else "beats"
    if verb == "beats" and gap.low <= 0 <= gap.high:
        verb = "is not clearly better than"
    return f"{subject.get(row.name, row.name)} {verb} the best baseline, {best.name}"


def protocol(result: "Evaluation") -> Iterator[str]:
    """What was tested, and by which rules."""
    test, folds = result.metrics[0].test, len(result.folds)
    by = "" if result.by is None else f", split {_SPLITS.get(result.by, 'by latest')}"
    yield (
        f"{counted(result.size, 'test row')}{f' in {folds} folds' * (folds > 1)}{by}. "
        f"{result.unseen:.1%} have a user or item with no training row, and are scored too."
    )
    if problem := test.problem():
        yield problem
    if test.training.histories is not None and not test.all_leaked:
        yield (
            f"{result.repeat_share:.1%} of the test pairs are repeats of a user's training items. "
            f"Those items are {_REPEATS[result.repeats]}."
        )
    rule = "any test row" if math.isinf(result.relevant) else f"{result.relevant:g} or more"
    if len(weights := test.training.event_weights) > 1:
        goals = (repr(name) for name, weight in weights.items() if weight == max(weights.values()))
        rule += f" of the type {' or '.join(goals)}"
    for group, line in _GROUPS.items():
        count = sum(len(it.method.task.cases.get(group, ())) for it in result.metrics)
        if count and result.group in ("known", group):
            yield line.format(lists=counted(count, "list"), rule=rule)
        elif group == result.group and problem is None:
            whose = "known" if group == "known" else "new"
            yield f"No {whose} user's list is scored: none has a relevant test row ({rule})."
    if folds == 1:
        yield from (line for row in result.rows for line in row.metrics[0].method.notes())
    yield "± is one standard error."
