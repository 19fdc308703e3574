"""The decisions that need a whole table, made on the client from summaries of its chunks.

The rules are those of `io.long` and `io.assembly`. Only the way to their inputs differs.
"""

from collections import Counter
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from distributed import Future

from penchant.cluster.chunks import Chunk, Summary, TimeRange, joined, vocabulary_of
from penchant.cluster.sources import Plan, Source, read_chunks
from penchant.cluster.vocabulary import IdCounts, count_ids
from penchant.cluster.workers import Workers
from penchant.data import scale
from penchant.data.events import TimeKind
from penchant.data.report import KindChosen
from penchant.data.vocabulary import Vocabulary
from penchant.errors import InputError
from penchant.io import long, raw_rows, title_column
from penchant.io.assembly import Observations, check_valued
from penchant.io.values import infer_kind
from penchant.kernels.arrays import Offsets
from penchant.solvers.problem import USERS

_SAMPLED_VALUES = 200_000
_SAMPLED_TIMES = 1000


class ChunkedTable(NamedTuple):
    """A table that has been read, and whose rows are on the workers in their own order."""

    chunks: list[Future[Chunk]]
    id_counts: Future[IdCounts]
    counts: tuple[Offsets, ...]
    """The number of rows of each user, and of each item."""
    facts: Observations
    """Everything but the columns."""
    chosen: KindChosen
    outliers: scale.Outliers | None


def read_table(workers: Workers, source: Source) -> ChunkedTable:
    """Have the workers read a table, as `penchant.read` would."""
    plan, chunks = read_chunks(workers, source)
    summaries: list[Summary] = workers.map(Chunk.summarized, chunks)
    missing_id = next(filter(None, (it.missing_id for it in summaries)), None)
    if not (size := sum(it.size for it in summaries)):
        raise InputError(missing_id or f"{plan.name} has no rows with a value.")
    *last_ids, last_value = next(it.last_row for it in reversed(summaries) if it.size)
    long.check_last_row(plan.name, last_ids, last_value, sum(it.total for it in summaries), size)
    decimal = _decimal_mark(summaries, plan)
    chunks, type_names = _completed(workers, chunks, summaries, plan)

    chosen, outliers = _kind_of_values(workers, chunks, size, plan)
    if missing_id and chosen.kind == "ratings":
        raise InputError(missing_id)
    check_valued(chosen.kind, plan.chosen.value is not None, plan.name)
    counting = count_ids(workers, chunks)
    id_counts: IdCounts = workers.result(counting)
    users, items = map(vocabulary_of, id_counts.ids)
    time_kind, time_problem = _time_kind(workers.map(Chunk.times_found, chunks), users, plan)
    skipped = Counter[str]()
    for summary in summaries:
        skipped.update(summary.skipped)
    if plan.chosen.counts_because and (guests := long.guests_among(users)) is not None:
        skipped["user"] += int(id_counts.counts[USERS][guests].sum())
        names = users.ids[guests].tolist()
        chunks = [workers.submit(Chunk.without_guests, chunk, names) for chunk in chunks]
        counting = count_ids(workers, chunks)
        id_counts = workers.result(counting)
        users, items = map(vocabulary_of, id_counts.ids)

    titles = [it.titles for it in summaries if it.titles is not None]
    facts = Observations(
        plan.name,
        users,
        items,
        {},
        str,
        [plan.columns_used, *long.notes_on(users, items, skipped, decimal, time_problem)],
        plan.chosen.counts_because,
        time_kind=time_kind,
        time_problem=time_problem,
        type_names=type_names,
        titles=title_column.commonest(pl.concat(titles), items) if titles else None,
    )
    return ChunkedTable(chunks, counting, id_counts.counts, facts, chosen, outliers)


def _decimal_mark(summaries: list[Summary], plan: Plan) -> str | None:
    """A chunk that met no decimal comma has read 1.234 as a fraction, which it may not be."""
    if all(it.decimal != "," for it in summaries):
        return None
    if any(it.decimal != "," and it.has_fractions for it in summaries):
        raise InputError(
            f"{plan.name}: some parts have decimal commas, and others have points. Give the "
            "decimal mark with decimal=',' or decimal='.' (--decimal)."
        )
    return ","


def _completed(
    workers: Workers, chunks: list[Future[Chunk]], summaries: list[Summary], plan: Plan
) -> tuple[list[Future[Chunk]], tuple[str, ...]]:
    """The chunks with their types and times read in one way, and the names of the types."""
    names = tuple(sorted({name for it in summaries for name in it.type_names}))
    raw_rows.check_type_count(plan.name, len(names))
    with_quantities = None
    if plan.chosen.value is not None and plan.chosen.counts_because:
        with_quantities = {name for it in summaries for name in it.types_with_quantities}
    sample = None
    if cells := [it.time_cells for it in summaries if it.time_cells is not None]:
        sample = joined(cells)
        sample = sample.gather_every(len(sample) // _SAMPLED_TIMES + 1)
    return [
        workers.submit(_complete, chunk, it.checksum, names, with_quantities, sample, plan)
        for chunk, it in zip(chunks, summaries, strict=True)
    ], names


def _complete(
    chunk: Chunk,
    checksum: int,
    type_names: tuple[str, ...],
    with_quantities: set[str] | None,
    sample: pl.Series | None,
    plan: Plan,
) -> Chunk:
    """All that is ever made from a chunk comes through here, so this is the only check needed."""
    chunk = chunk.verified(checksum)
    if type_names:
        chunk = chunk.with_types(type_names, with_quantities)
    if sample is not None:
        chunk = chunk.with_times(sample, plan.time_place, plan.options.day_first)
    return replace(chunk, summary=chunk.summary._replace(titles=None))


def _kind_of_values(
    workers: Workers, chunks: list[Future[Chunk]], size: int, plan: Plan
) -> tuple[KindChosen, scale.Outliers | None]:
    """Whether the values are ratings or counts, and any ratings that are far off their scale."""
    samples = workers.map(Chunk.sampled_values, chunks, _SAMPLED_VALUES / size)
    values, extremes = (np.concatenate(pieces) for pieces in zip(*samples, strict=True))
    beyond = (extremes < values.min(initial=np.inf)) | (extremes > values.max(initial=-np.inf))
    values, kind, chosen = infer_kind(
        np.append(values, np.unique(extremes[beyond])),
        plan.name,
        plan.options.kind,
        plan.chosen.counts_because,
        plan.chosen.value is not None and long.is_named_rating(plan.names[plan.chosen.value]),
    )
    low, high = scale.inlier_range(*scale.histogram(values))
    if kind == "counts" or (np.isinf(low) and np.isinf(high)):
        return chosen, None
    inliers = values[(values >= low) & (values <= high)]
    ends = np.array([inliers.min(), inliers.max()])
    found = list(filter(None, workers.map(Chunk.outliers, chunks, low, high, ends)))
    return chosen, replace(
        found[0], low=min(it.low for it in found), high=max(it.high for it in found)
    )


def _time_kind(
    ranges: list[Any], users: Vocabulary, plan: Plan
) -> tuple[TimeKind | None, str | None]:
    """The kind of the times, or else why there are none. `ranges` has an entry for each chunk."""
    if plan.chosen.time is None:
        return None, None
    read = [it for it in ranges if isinstance(it, TimeRange)]
    if problems := [str(it) for it in ranges if isinstance(it, InputError)]:
        if read and all("day_first=" in problem for problem in problems):
            raise InputError(problems[0])  # other chunks tell, so one machine would have times
        return None, problems[0]
    ticks, kind = read[0].sample
    if any(it.sample.time_kind != kind or np.any(it.sample.times != ticks) for it in read):
        raise InputError(
            f"{plan.time_place}: the parts seem to have their times in different units or forms. "
            "Store the column as dates, or leave it out with time=False (--no-time)."
        )
    # Whether times restart depends only on who has the first time, and on there being a later one.
    first, last = min(it.first for it in read), max(it.last for it in read)
    starters = np.concatenate([users.find(it.starters) for it in read if it.first == first])
    times = np.append(np.full(len(starters), first), last)
    owners = np.append(starters, len(users) - 1)
    return long.time_kind(plan.names[plan.chosen.time], kind, times, owners), None
