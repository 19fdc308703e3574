"""Every user's list, made on a cluster and written as Parquet parts."""

import re
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from distributed import Future

from penchant import drafts, limits
from penchant.cluster import shards
from penchant.cluster.buffers import Buffer, unpack
from penchant.cluster.chunks import id_series
from penchant.cluster.reading import read_table
from penchant.cluster.shards import LogShard
from penchant.cluster.sources import Source
from penchant.cluster.vocabulary import IdCounts
from penchant.cluster.workers import Workers, connected, hold
from penchant.data.vocabulary import Vocabulary
from penchant.errors import InputError, OutputError, SettingError
from penchant.io.assembly import Observations
from penchant.io.output import PathLike, output_errors, resolved
from penchant.io.paths import access_of
from penchant.kernels.arrays import Mask
from penchant.limits import whole
from penchant.model.attributes import state_of
from penchant.model.frames import list_frames
from penchant.model.lists import Lists, Repeats, checked_repeats
from penchant.model.lookup import Lookup, Unknown
from penchant.model.model import Model
from penchant.model.reranking import RerankedLists
from penchant.model.rules import Rules
from penchant.model.similarity import Similarity
from penchant.model.state import ModelState
from penchant.solvers.problem import ITEMS, USERS

_PART_NAME = re.compile(r"lists-\d+-\d+\.parquet")


def recommend_all(
    model: Model,
    folder: PathLike,
    n: int = 10,
    *,
    client: Any,
    repeats: Repeats = False,
    only: Any = None,
    exclude: Any = None,
    where: Any = None,
    boost: Any = None,
    cap: Any = None,
    diversity: float | None = None,
    data: Any = None,
    unknown: Unknown = "warn",
) -> list[Path]:
    """Write `model.recommend_all(n)` as Parquet parts, and give their paths in the users' order.

    `repeats` and the rules are as in `Model.recommend`.

    Args:
        model: Any model, wherever it was fitted.
        folder: One that this machine and every worker see at the same path. It is made, or its
            earlier lists are replaced, only when all the parts are written.
        n: The length of each list.
        client: A Dask client, or a scheduler's address.
        only: The items that lists may hold.
        exclude: The items that they may not.
        data: For a model without histories, the ratings that it was fitted on, and any newer
            ones. The workers read them, to keep what each user has seen out of their list.
        unknown: "warn", "error" or "ignore", for an unknown item in `only` or `exclude`.
    """
    if not isinstance(model, Model):
        raise SettingError(f"model must be a Model, not {model!r}. Read a file with penchant.load.")
    state, n = state_of(model), whole("n", n, 1, limits.LIST_LENGTH)
    lookup = Lookup(state, unknown)
    rules = Rules(state, Lists(state), Similarity(state, ITEMS))
    asked = n, rules.excluded(lookup, only, exclude, where), checked_repeats(repeats)
    lists = rules.lists(lookup, boost, cap, diversity)
    reranking = lists.rules if isinstance(lists, RerankedLists) else None
    lookup.report("An unknown item is ignored.")
    if data is None:
        state.histories("Give the ratings that it was fitted on, with data= (--data).")
    target = resolved(folder)
    _check_replaceable(folder)
    replacing = drafts.replacing(target, access_of(model, data), folder=True)
    with (
        output_errors(folder),
        drafts.locked(target),
        replacing as draft,
        connected(client) as workers,
    ):
        # New vocabularies have no cached lookup tables, which would be sent too.
        users, items = (Vocabulary(side.ids) for side in state.vocabularies)
        shared = workers.share(
            (replace(state, vocabularies=(users, items), history=None, journal={}), reranking)
        )
        histories = _histories(workers, state, data)
        tasks = [
            workers.submit(_write, shared, history, asked, draft / f"lists-{at:05}", on=home)
            for at, (history, home) in enumerate(zip(histories, workers.homes(), strict=False))
        ]
        names = [name for written in workers.gather(tasks) for name in written]
        for unfinished in draft.glob(".*"):  # of a worker that died
            unfinished.unlink()
        _check_replaceable(folder)
    return [target / name for name in names]


def _histories(workers: Workers, state: ModelState, data: Any) -> list[Future[Any]]:
    """A shard of the users' histories for each task."""
    counts = state.counts[USERS]
    cuts = shards.even_cuts(counts, workers.divide(int(counts.sum()), shards.SHARD_CELLS))
    if data is None:
        return [
            workers.submit(hold, LogShard(state.histories()[start:stop], start), on=home)
            for (start, stop), home in zip(pairwise(cuts), workers.homes(), strict=False)
        ]
    source = data if isinstance(data, Source) else Source(data)
    table = read_table(workers, replace(source, kind=state.kind))
    _check_columns(state, table.facts)
    ids = tuple(map(id_series, state.vocabularies))
    known = workers.submit(hold, IdCounts(ids, ()))
    return shards.by_user(workers, table, known, cuts, len(ids[ITEMS]))


def _check_columns(state: ModelState, data: Observations) -> None:
    """Refuse data without the times or the types of event that the model's lists depend on."""
    if state.ranker.scale is not None and state.ranker.scale.time_kind and not data.time_kind:
        raise InputError(
            data.time_problem
            or f"The model's lists depend on times, and {data.source} has none. Name their column "
            "with time= (--time)."
        )
    if len(state.event_weights) > 1 and not data.type_names:
        raise InputError(
            f"The model's lists depend on types of event, and {data.source} has none. Name their "
            "column with event= (--event)."
        )
    if state.event_weights and (new := set(data.type_names) - set(state.event_weights)):
        raise InputError(
            f"{data.source} has the event type {min(new)!r}, and the model does not. Remove those "
            "rows, or fit again."
        )


def _write(
    shared: list[Buffer], shard: LogShard, asked: tuple[int, Mask | None, Repeats], stem: Path
) -> list[str]:
    state, reranking = unpack(shared)
    events = shard.events.with_event_weights(state.event_weights).compacted()
    users = np.arange(shard.first, shard.first + len(events.cells), dtype=np.int32)
    if (short := users[events.latest().cells.counts < state.counts[USERS][users]]).size:
        user = state.vocabularies[USERS].labels(short[:1])[0]
        raise InputError(
            f"The data lacks ratings that the model was fitted on, such as some of user {user!r}, "
            "so lists would hold items already seen. Give all of them, with the same columns."
        )
    others = shard.first, len(state.counts[USERS]) - users[-1] - 1
    cells = replace(events.cells, indptr=np.pad(events.cells.indptr, others, "edge"))
    state = replace(state, history=replace(events, cells=cells))
    lists = Lists(state) if reranking is None else RerankedLists(state, reranking)
    batches = lists.for_users(users, *asked)
    if not stem.parent.is_dir():
        raise OutputError(
            f"A worker does not see {stem.parent}. Write to a folder that this machine and every "
            "worker share."
        )
    names = []
    for number, frame in enumerate(list_frames(state, batches, users, None)):
        names.append(f"{stem.name}-{number:06}.parquet")
        with output_errors(stem.parent), drafts.replacing(stem.with_name(names[-1])) as file:
            frame.write_parquet(file)
    return names


def _check_replaceable(folder: PathLike) -> None:
    with output_errors(folder):
        entries = list(resolved(folder).iterdir()) if resolved(folder).exists() else []
    for entry in entries:
        if not _PART_NAME.fullmatch(entry.name):
            raise OutputError(
                f"{folder} holds {entry.name}, which is no part of earlier lists and would be "
                "lost. Give a new or empty folder."
            )
