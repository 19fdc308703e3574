"""From data to a model."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, get_args

import numpy as np

from penchant import limits
from penchant.data.event_types import event_weights_for
from penchant.data.events import EachShard, Events, Kind
from penchant.data.ratings import By, Ratings
from penchant.data.scale import Bounds, checked_bounds
from penchant.data.splits import default_by
from penchant.data.vocabulary import Vocabulary
from penchant.errors import InputError, SettingError
from penchant.fitting import side_features
from penchant.fitting.arguments import checked_start
from penchant.fitting.job import Job
from penchant.fitting.progress import progress_bar
from penchant.fitting.ranker import with_learned_ranker, with_pooled_scorers
from penchant.fitting.search import Effort
from penchant.io.paths import access_of
from penchant.io.reading import read
from penchant.kernels import threads as pool
from penchant.limits import whole
from penchant.model.attributes import FittedSettings
from penchant.model.bare import with_rows_for
from penchant.model.batches import ready_for_batches
from penchant.model.cold_start import Tables, read_tables, with_attributes
from penchant.model.model import Model
from penchant.model.provenance import Provenance
from penchant.model.state import ModelState
from penchant.model.titles import with_log_titles
from penchant.solvers.bayesian import Bayesian
from penchant.solvers.implicit import ImplicitALS
from penchant.solvers.problem import ITEMS, USERS, LocalProblem, Problem
from penchant.solvers.registry import SOLVERS, Solver
from penchant.solvers.settings import Settings
from penchant.solvers.training import Progress

# Where the order of events tells what comes next, the factors add little: a higher rank only makes
# lists slower, and a finer search only the fit.
_BESIDE_SEQUENCES = Effort(highest_rank=128, sample=300_000)


def fit(
    data: Any,
    solver: Solver | tuple[Settings, ...] | None = None,
    *,
    by: By | None = None,
    event_weights: Mapping[str, float] | None = None,
    seed: int = 0,
    threads: int | None = None,
    validation: Any = None,
    start: Any = None,
    bounds: tuple[float | None, float | None] | None = None,
    user_attributes: Any = None,
    item_attributes: Any = None,
    client: Any = None,
    histories: bool = True,
    progress: bool | Progress | None = None,
) -> Model:
    """Fit a model.

    Args:
        data: Anything that `read` takes.
        solver: The one solver to run. Without it, ratings get `Bayesian` for predictions, and
            lists come from a self-tuned `ImplicitALS` and other scorers, in a learned mix.
            A model's `settings` fit as that model was fitted, with no search.
        by: What those lists learn to predict, in the words of `split`. By default it is how this
            part was split, or else "time" with a clock, "latest" with an order, or "random".
        event_weights: Such as `{"view": 1, "purchase": 5, "dislike": -1}`. Lists predict the
            heaviest type, and only it makes an item seen. Usual names need no weights.
        seed: One seed gives the same model, bit for bit, on any number of threads.
        threads: How many to use; all the cores by default.
        validation: Held-out ratings. The fit stops when their error no longer falls, and keeps
            the best epoch.
        start: An earlier model, or `(user_factors, item_factors)` with a row for each sorted id.
        bounds: `(low, high)` to clip predictions to; None is an open end. By default the lowest
            or highest value is a bound if it occurs more than once.
        user_attributes: A table of users with numbers, dates, categories, tags and text.
            Users with no ratings get a real prediction, and `Bayesian` improves thin rows.
        item_attributes: The same for items. A title, name or description column gives titles.
        client: A Dask client or a scheduler's address, whose workers read and hold the data: a
            Parquet folder or glob, a Dask dataframe or a `cluster.Source`.
        histories: False leaves the ratings out of the model. `recommend` then needs `history=`.
        progress: True or False to show a bar or not; by default a long fit shows one on a
            terminal. A function is called with the stage, the steps done and the most there can be.
    """
    check_solver(solver)
    limits.check_choice("by", by, get_args(By))
    given_bounds = checked_bounds(bounds)
    rng = np.random.default_rng(whole("seed", seed, 0, 2**63 - 1))
    if threads is not None:
        threads = whole("threads", threads, 1, limits.THREADS)
    with pool.using(threads), progress_bar(progress) as report:
        tables = read_tables(user_attributes, item_attributes)
        with _training_data(
            data, solver, tables, client, histories, given_bounds, event_weights, seed
        ) as held:
            solvers = _named(solver) or default_solvers(held.kind)
            first = checked_start(start, solvers[0], held.everyone, held.vocabularies)
            timed = held.history if held.read.events.has_clock else None
            learns = getattr(solver, "is_default", solver is None) or len(solvers) > 1
            by = by or held.read.by
            if by in ("time", "latest") or (learns and by is None and held.read.time_problem):
                held.read.required_times()
            by = by or default_by(held.read.events)
            job = Job(
                held.problem, held.vocabularies, held.kind, rng, report, timed, held.each_shard
            )
            if learns and by in ("time", "latest"):
                job = replace(job, effort=_BESIDE_SEQUENCES)
            state = job.run(solvers, given_bounds, validation, first)
            state = replace(
                state,
                history=held.history() if histories or learns else None,
                event_weights=held.event_weights,
                event_weights_given=event_weights is not None,
            )
            state, everyone = with_rows_for(state, held.everyone)
            state = with_attributes(state, held.tables, everyone)
            if learns:
                state = _with_ranker(state, held, by, rng, report)
        access = access_of(data, validation, start, user_attributes, item_attributes)
        state = ready_for_batches(state if histories else replace(state, history=None), held.read)
        return Model(state, Provenance(access))


class _TrainingData(NamedTuple):
    problem: Problem
    kind: Kind
    history: Callable[[], Events]
    vocabularies: tuple[Vocabulary, Vocabulary]
    everyone: tuple[Vocabulary, Vocabulary]
    """Also the ids that have no events, such as a matrix's empty rows."""
    tables: Tables
    event_weights: dict[str, float]
    read: Ratings
    each_shard: EachShard | None
    """The way to all the events, if `history` and `read` have only those of some users."""


@contextmanager
def _training_data(
    data: Any,
    solver: Any,
    tables: Tables,
    client: Any,
    histories: bool,
    bounds: Bounds,
    given_weights: Any,
    seed: int,
) -> Iterator[_TrainingData]:
    """Read the data into this process, or onto a cluster's workers."""
    with ExitStack() as stack:
        if client is None:
            log, everything = None, _read(data, solver)
        else:
            from penchant.cluster.log import on_cluster

            first = next(iter(_named(solver)), None)
            log = stack.enter_context(on_cluster(data, client, first, kind_for(solver)))
            everything = log.gathered(histories, seed)
        everything.check_fittable(bounds)
        weights = event_weights_for(everything.events.type_names, given_weights)
        if weights:
            everything = replace(everything, events=everything.events.with_event_weights(weights))
        without_empty_rows = _without_empty_rows if log is None else log.without_empty_rows
        ratings, each_shard = without_empty_rows(everything), None
        features = (
            side_features.features_of(tables[USERS], ratings.users, "user"),
            side_features.features_of(tables[ITEMS], ratings.items, "item"),
        )
        if log is None:
            problem: Problem = LocalProblem(ratings.pairs, features)
        else:
            from penchant.cluster.problem import ClusterProblem

            problem = ClusterProblem(log, weights, features)
            if len(ratings.events) < len(log):
                each_shard = partial(log.each_shard, weights)
        yield _TrainingData(
            problem,
            ratings.kind,
            ratings.events.compacted,
            (ratings.users, ratings.items),
            (everything.users, everything.items),
            with_log_titles(tables, everything),
            weights,
            everything,
            each_shard,
        )


def _with_ranker(
    state: ModelState,
    held: _TrainingData,
    by: By,
    rng: np.random.Generator,
    report: Progress | None,
) -> ModelState:
    """Where only some users' events are here, the network learns from those."""
    if held.each_shard is None:
        return with_learned_ranker(state, by, rng, report)
    sample = state.histories().take(np.flatnonzero(state.histories().cells.counts))
    state = with_learned_ranker(replace(state, history=sample), by, rng, report)
    return with_pooled_scorers(state, held.each_shard, held.vocabularies[ITEMS])


def check_solver(solver: Any) -> None:
    """Refuse anything but a solver's settings, a model's `settings` or None."""
    types = [type(it) for it in _named(solver)]
    is_pair = len(types) == 2 and types[0] is not ImplicitALS and types[1] is ImplicitALS
    is_valid = set(types) <= set(SOLVERS.values()) and (len(types) == 1 or is_pair)
    if solver is not None and not is_valid:
        names = ", ".join(f"{name}()" for name in SOLVERS)
        raise SettingError(f"solver must be one of {names}, or a model's settings, not {solver!r}.")


def kind_for(solver: Any, data: Any = None) -> Kind | None:
    """The kind of values that a named solver implies, unless the data's kind was given."""
    if solver is None or (isinstance(data, Ratings) and data.kind_given):
        return None
    if isinstance(solver, FittedSettings):
        return solver.kind
    return "counts" if isinstance(_named(solver)[0], ImplicitALS) else "ratings"


def _named(solver: Any) -> tuple[Solver, ...]:
    return (
        () if solver is None else tuple(solver) if isinstance(solver, tuple | list) else (solver,)
    )


def default_solvers(kind: Kind) -> tuple[Solver, ...]:
    """What runs when no solver is named."""
    return (ImplicitALS(),) if kind == "counts" else (Bayesian(), ImplicitALS())


def _without_empty_rows(ratings: Ratings) -> Ratings:
    if ratings.pairs.counts.all() and ratings.pairs.column_counts().all():
        return ratings
    return ratings.where(np.ones(len(ratings.events), np.bool_))


def _read(data: Any, solver: Any) -> Ratings:
    try:
        return read(data, kind=kind_for(solver, data))
    except InputError as error:
        if "(--" in str(error) and not isinstance(data, Ratings):  # it names an option of `read`
            error.add_note("Such options go to read, as in fit(read(data, ...)).")
        raise
