"""Adding a batch to a history so that no event counts twice, and every return finds its purchase.

A history alone is not enough for that, so a model keeps a journal of up to three small logs:

- "returned": the events, as they were read, of each pair that has a return;
- "dated": the events that came with a clock, if the history has none;
- "samples": a few pairs of each large batch of counts that had no times, numbered by batch.
"""

from dataclasses import replace
from typing import NamedTuple, TypeAlias

import numpy as np

from penchant.data import merging
from penchant.data.events import Events
from penchant.data.returns import cancel_returns
from penchant.errors import InputError
from penchant.kernels.arrays import Doubles
from penchant.kernels.sparse import CSR

Journal: TypeAlias = dict[str, Events]

NAMES = "returned", "dated", "samples"
LARGE_BATCH = 10  # pairs; fewer may well recur by chance
_SAMPLE_SIZE = 64
_SAMPLED_BATCHES = 1000


class Merge(NamedTuple):
    """A history before and after a batch."""

    before: Events
    batch: Events
    """The events that were added: neither returns, nor events that it already held."""
    after: Events
    changed: CSR
    """A cell for each pair that the batch's new events or returns are of."""
    journal: Journal
    skipped: int


def journal_of(read: Events) -> Journal:
    """The journal of a new model, from its events as they were read."""
    returned = _of_returned_pairs(read)
    return {"returned": returned} if len(returned) else {}


def merged(history: Events, journal: Journal, rows: Events, duplicates: bool) -> Merge:
    """Add rows as they were read, in the history's numbering. `duplicates` adds every count."""
    journal, size, duplicates = dict(journal), len(rows), duplicates and rows.kind == "counts"
    rows = rows.latest() if rows.kind == "ratings" else rows
    comparable = _are_comparable(rows, history)
    if not comparable and rows.has_clock:
        rows = _dated(journal, rows, duplicates)
    elif not comparable and rows.kind == "counts":
        _sample(journal, rows.where(rows.cells.data > 0), history, duplicates)
    history = merging.with_weights_if(history, rows)
    rows = merging.following(rows, history, comparable)
    if comparable and not duplicates:
        held = _as_read(history, journal, merging.distinct_pairs(rows))
        rows = rows.where(merging.are_new(rows, held))
    changed = merging.distinct_pairs(rows)
    events, added = _as_read(history, journal, changed).appended(rows), rows
    if rows.kind == "counts" and events.cells.data.min(initial=0) < 0:
        returned = _of_returned_pairs(events)
        if (old := journal.get("returned")) is not None:
            old = merging.with_weights_if(old.where(~merging.in_pairs(old, changed)), history)
            returned = returned.appended(old)
        journal["returned"], events = returned, cancel_returns(events)[0]
        added = rows.where(rows.cells.data > 0)
    after = merging.with_pairs_replaced(history, changed, events.compacted())
    return Merge(history, added, after, changed, journal, size - len(rows))


def repeat_error(size: int) -> InputError:
    """The refusal of a batch of counts that holds an earlier one."""
    return InputError(
        f"These {size:,} rows include a batch of counts that this model already has, and adding "
        "it again would double them. Give only the new rows, or a column of times, by which rows "
        "that it holds are skipped. If they did recur, add them with allow_duplicates=True "
        "(--allow-duplicates)."
    )


def _are_comparable(rows: Events, history: Events) -> bool:
    """Whether a batch's times are on the history's own clock or order."""
    kinds = {rows.time_kind, history.time_kind}
    if kinds == {"date", "number"}:
        theirs, ours = ("dates", "plain numbers")[:: 1 if rows.time_kind == "date" else -1]
        raise InputError(
            f"The batch's times are {theirs}, and the model's are {ours}, so they cannot be "
            f"compared. Give {ours}, or add the rows as the newest with time=False (--no-time)."
        )
    if None in kinds or kinds == {"date", "order"}:
        return False
    return history.time_kind != "order" or not merging.restarts(rows, history)


def _as_read(history: Events, journal: Journal, pairs: CSR) -> Events:
    """The events of these pairs, before any return cancelled one."""
    held = merging.of_pairs(history, pairs)
    if (returned := journal.get("returned")) is None:
        return held
    returned = merging.with_weights_if(merging.of_pairs(returned, pairs), history)
    return held.where(~merging.in_pairs(held, returned.cells)).appended(returned)


def _of_returned_pairs(events: Events) -> Events:
    returns = events.where(events.cells.data < 0)
    returned = merging.of_pairs(events, merging.distinct_pairs(returns))
    return returned.where(returned.cells.data != 0)


def _dated(journal: Journal, rows: Events, duplicates: bool) -> Events:
    """The rows that no earlier batch with a clock has brought. They are noted in the journal."""
    dated = journal.get("dated")
    if dated is not None and dated.time_kind == rows.time_kind and not duplicates:
        held = merging.of_pairs(dated, merging.distinct_pairs(rows))
        rows = rows.where(merging.are_new(rows, held))
    noted = replace(rows, weights=None)
    if dated is not None and dated.time_kind == rows.time_kind:
        noted = replace(dated, type_names=rows.type_names).appended(noted)
    journal["dated"] = noted.compacted()
    return rows


def _sample(journal: Journal, rows: Events, history: Events, duplicates: bool) -> None:
    """Refuse counts that contain an earlier batch, or the first history, and note a sample.

    They do if they have all of its sampled pairs, most with the same count and none with less.
    """
    samples = journal["samples"] if "samples" in journal else _sampled(history, 0)
    batches = np.unique(samples.columns()["times"], return_inverse=True)[1]
    totals, counts = _totals(rows, samples), samples.cells.data
    sizes, equal = np.bincount(batches), np.bincount(batches, np.isclose(totals, counts))
    lacking = np.bincount(batches, totals < 0.999 * counts)
    if not duplicates and np.any((sizes >= LARGE_BATCH) & (lacking == 0) & (2 * equal > sizes)):
        raise repeat_error(len(rows))
    if rows.pair_count >= LARGE_BATCH:
        numbers = samples.columns()["times"]
        number = int(numbers.max(initial=0)) + 1
        samples = samples.where((numbers == 0) | (numbers > number - _SAMPLED_BATCHES))
        samples = replace(samples, type_names=rows.type_names).appended(_sampled(rows, number))
    journal["samples"] = samples


def _sampled(log: Events, number: int) -> Events:
    """Some of a log's pairs, each with its total for one type, and with `number` for a time."""
    rng = np.random.default_rng(number)
    positions = rng.choice(len(log), min(len(log), 4 * _SAMPLE_SIZE), replace=False)
    sample = merging.at(log, np.sort(positions)).latest()
    sample = sample.where(rng.permutation(len(sample)) < _SAMPLE_SIZE)
    cells = sample.cells.with_values(_totals(log, sample).clip(max=3e38).astype(np.float32))
    times = np.full(len(sample), number, np.int64)
    return replace(sample, cells=cells, times=times, time_kind="order", weights=None)


def _totals(log: Events, sample: Events) -> Doubles:
    """For each event of a sample, the sum of the log's values for its pair and type."""
    starts, stops = merging.spans(log, sample.cells)
    positions = merging.positions_in(starts, stops)
    owners, values = np.repeat(np.arange(len(sample)), stops - starts), log.cells.data[positions]
    if log.types is not None and sample.types is not None:
        values = values * (log.types[positions] == sample.types[owners])
    return np.bincount(owners, values, len(sample)).astype(np.float64)
