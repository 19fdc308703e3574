"""The default fit's last step: learning how to combine the scorers, and which of them to keep.

Scorers are fitted without a hold-out, a network learns from their features which candidates were
held out, and the scorers that it needs are then fitted on everything.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from penchant.data.events import EachShard, Events
from penchant.data.ratings import By, Ratings
from penchant.data.vocabulary import Vocabulary
from penchant.fitting.examples import Fitted, TrainingSet
from penchant.fitting.holdout import hold_out, lesser_events
from penchant.fitting.job import Job
from penchant.fitting.network import NetworkTrainer
from penchant.fitting.search import noise_level
from penchant.kernels.arrays import Doubles, Indices, Mask, Offsets
from penchant.model.choice import RankerChoice
from penchant.model.cold_start import estimator
from penchant.model.learned import Network
from penchant.model.quality import well_liked
from penchant.model.ranker import Ranker
from penchant.model.state import ModelState
from penchant.scorers.base import Scorer, Training
from penchant.scorers.changes import Renumbering
from penchant.scorers.history import EventScale
from penchant.scorers.registry import FROM_LOG, Weight, beside_fixed_sum
from penchant.solvers.implicit import ImplicitALS, fitting_users
from penchant.solvers.problem import ITEMS, USERS, LocalProblem, chosen_users
from penchant.solvers.training import Progress

_SAMPLE = 3_000_000  # events; of a larger log, whole users are drawn
_FEWEST_LABELS = 400  # held-out events; with fewer, a network would learn chance
# Where users are few, so are examples, and each further hold-out costs one more small fit.
_PLENTY_KNOWN, _PLENTY_LABELS, _MOST_HOLD_OUTS = 1500, 5000, 3  # twice as many for few labels
_ENOUGH_KNOWN = 100  # users' lists to decide by; with fewer, those of visitors count too
_WORTH_KEEPING = 0.003  # of the NDCG, since a scorer costs time in every list
_RATING_EPOCHS = 20  # on the hold-out, where the predicted rating is only a feature
_STEPS = 5


def with_learned_ranker(
    state: ModelState, by: By, rng: np.random.Generator, progress: Progress | None
) -> ModelState:
    """A model that has its history and the solvers' scorers, with the ranker that suits it best."""
    report = progress or (lambda *_: None)
    whole = state.training(EventScale.of(state.histories()))
    choice, network, names = RankerChoice(by), None, set[str]()
    if (prepared := _prepared(state, whole, by, rng, report)) is not None:
        choice, network, names = _trained(*prepared, by, rng)
        report("Ranker", 4, _STEPS)
    if network is None:
        added = beside_fixed_sum(whole, by == "time")
        ranker = _extended(state.ranker, added, whole.scale) if added else state.ranker
    else:
        added = [(it, Weight(0)) for it in _scorers_of(whole, names)]
        ranker = replace(_extended(state.ranker, added, whole.scale), network=network)
        report("Ranker", _STEPS, _STEPS)
    return replace(state, ranker=ranker, choice=choice)


def with_pooled_scorers(
    state: ModelState, each_shard: EachShard, fitted_items: Vocabulary
) -> ModelState:
    """A model whose history is a sample of the users, with its scorers fitted on everyone.

    The shards number the items as `fitted_items` does.
    """
    if (scale := state.ranker.scale) is None:
        return state
    training, items = state.training(scale), state.vocabularies[ITEMS].find(fitted_items.ids)
    # Only the scale and the log's shape need to travel.
    training = training._replace(log=training.log.take(np.empty(0, np.int64)), tags=None)

    def pooled(scorer: Scorer) -> Scorer:
        if type(scorer).pooled is Scorer.pooled:
            return scorer
        return scorer.pooled(each_shard(_of_shard, scorer, training, items))

    return replace(state, ranker=state.ranker.mapped(pooled))


def _of_shard(log: Events, first: int, scorer: Scorer, training: Training, items: Indices) -> Any:
    users = np.arange(log.shape[USERS], dtype=np.int32)
    log = log.renumbered(users, items, (len(users), len(training.counts)))
    return scorer.of_shard(training._replace(log=log, counts=log.pairs.column_counts()))


def _prepared(
    state: ModelState, whole: Training, by: By, rng: np.random.Generator, report: Progress
) -> tuple[Ranker, TrainingSet] | None:
    """Every scorer fitted without a hold-out, and the examples. None if there are too few."""
    log, fitted = whole.log, list[Fitted]()
    if len(log) > _SAMPLE:
        log = log.take(chosen_users(log.cells.counts, _SAMPLE / len(log), rng))
    described = (
        np.zeros(log.shape[ITEMS], np.bool_) if whole.tags is None else whole.tags.counts > 0
    )
    has_new_items = bool(np.mean(described & (whole.counts == 0)) > 0.01)
    known = labels = 0
    while known < _PLENTY_KNOWN and len(fitted) < _most_hold_outs(by, labels):
        relevant = _relevant(log)
        train, cases = hold_out(log, relevant, by, has_new_items, rng)
        if not train.any() or not _has_enough_labels(log, relevant, ~train):
            break
        goals = [it for it in cases if it.is_goal]
        if not any(len(it.labels) for it in goals):
            break
        part = log.where(train)
        counts = part.pairs.column_counts()
        training = whole._replace(log=part, scale=whole.scale.at_end_of(part), counts=counts)
        added = [(it, Weight(0)) for it in _scorers_of(training, {kind.name for kind in FROM_LOG})]
        ranker = _extended(_solvers_refitted(state, training, rng), added, training.scale)
        if fitted and ranker.features.owners != fitted[0].ranker.features.owners:
            break
        # An item with no events here may be in the catalogue only because it gets some later, which
        # would teach the network that such items are wanted. With attributes, it is a new item.
        excluded = whole.counts == 0 if has_new_items else counts == 0
        if by == "time":
            excluded, log = (counts == 0) & ~described, part  # the next hold-out is an earlier one
        fitted.append(Fitted(ranker, cases, excluded, counts == 0))
        known += sum(len(it.labels) for it in goals if it.queries.known)
        labels += int(np.count_nonzero(relevant & ~train))
        report("Ranker", 2, _STEPS)
    if not fitted:
        return None
    examples = TrainingSet(fitted)
    report("Ranker", 3, _STEPS)
    return (fitted[0].ranker, examples) if len(np.unique(examples.users)) >= 10 else None


def _has_enough_labels(log: Events, relevant: Mask, held: Mask) -> bool:
    """Lesser types of events are labels too, so that a few events of the goal type suffice."""
    goals = np.count_nonzero(relevant & held)
    lesser = np.count_nonzero(lesser_events(log) & held)
    return bool(goals + min(lesser, 9 * goals) >= _FEWEST_LABELS)


def _most_hold_outs(by: By, labels: int) -> int:
    if by == "latest":
        return 1  # every hold-out would be the same
    return _MOST_HOLD_OUTS * (2 if by != "time" and labels < _PLENTY_LABELS else 1)


def _relevant(log: Events) -> Mask:
    """The events that a list should have held: those of the goal type, and well-liked ratings."""
    relevant = log.has_weight(lambda weights: weights == 1)
    if log.kind == "ratings":
        relevant &= log.cells.data >= np.float32(well_liked(log.cells.data))
    return relevant


def _scorers_of(training: Training, names: set[str]) -> list[Scorer]:
    return [it for kind in FROM_LOG if kind.name in names and (it := kind.fit(training))]


def _extended(ranker: Ranker, added: list[tuple[Scorer, Weight]], scale: EventScale) -> Ranker:
    scorers, weights = zip(*zip(ranker.scorers, ranker.weights, strict=True), *added, strict=True)
    return Ranker(scorers, weights, scale)


def _solvers_refitted(state: ModelState, training: Training, rng: np.random.Generator) -> Ranker:
    """The solvers' scorers for a part of the events, with the settings of the whole fit."""
    log = training.log
    users, items = map(Vocabulary.range, log.shape)
    used = Ratings(users, items, log).where(np.ones(len(log), np.bool_))
    shrink = _noise(used.pairs.counts, training.counts) / _noise(*state.counts)
    solvers: list = [  # type: ignore[type-arg]
        replace(it, regularization=(it.regularization or 0) * shrink)
        if isinstance(it, ImplicitALS)
        else replace(it, epochs=min(it.epochs, _RATING_EPOCHS))  # type: ignore[attr-defined, call-arg]
        for it in state.settings
    ]
    job = Job(LocalProblem(used.pairs), (used.users, used.items), log.kind, rng, None)
    table = state.features[ITEMS]
    numberings = (
        Renumbering(used.users.ids.astype(np.int32), len(users)),
        Renumbering(
            used.items.ids.astype(np.int32),
            len(items),
            None if table is None else estimator(table, training.counts),
        ),
    )
    return job.run(tuple(solvers), None).ranker.mapped(lambda it: it.renumbered(*numberings))


def _noise(users: Offsets, items: Offsets) -> float:
    """The noise level of the users and items, with these counts, that implicit factors fit."""
    return noise_level((int(np.sum((users > 0) & fitting_users(users))), int(np.sum(items > 0))))


def _trained(
    ranker: Ranker, found: TrainingSet, by: By, rng: np.random.Generator
) -> tuple[RankerChoice, Network | None, set[str]]:
    """How the network scores; the network, if it beats the fixed sum; and the scorers it needs."""
    maker, examples = ranker.features, found.examples
    deciding: Mask = found.is_goal & (found.known | (found.sizes[True] < _ENOUGH_KNOWN))
    count = found.sizes[True] + found.sizes[False] * (found.sizes[True] < _ENOUGH_KNOWN)

    def mean(ndcg: Doubles) -> float:
        return float(ndcg[deciding].sum() / count)

    rows = int(examples.indptr[-1])
    baselines = [
        (mean(found.ndcg(examples.features[:rows, at])), name) for name, at in maker.baselines
    ]
    fixed_sum = mean(found.ndcg(-found.ranks.astype(np.float32)))
    users = np.unique(found.users)
    halves = np.isin(found.users, rng.permutation(users)[: len(users) // 2])
    trainer = NetworkTrainer(found, halves, maker, rng)
    trainer.train_on_halves()
    best = found.ndcg(trainer.held_out_scores())
    choice = RankerChoice(by, count, mean(best), fixed_sum, *max(baselines))
    if choice.learned <= fixed_sum:
        return choice, None, set()
    owners, dropped = np.array(maker.owners), list[int]()
    for position, scorer in reversed(list(enumerate(ranker.scorers))):
        if not scorer.is_essential:
            without = found.ndcg(trainer.held_out_scores(np.isin(owners, [*dropped, position])))
            groups = deciding, found.is_goal, ~found.is_goal
            if all(without[it].sum() >= (1 - _WORTH_KEEPING) * best[it].sum() for it in groups):
                dropped.append(position)
    names = [scorer.name for scorer in ranker.scorers]
    choice = replace(choice, dropped=", ".join(names[position] for position in dropped))
    kept = {name for position, name in enumerate(names) if position not in dropped}
    return choice, trainer.finished(~np.isin(owners, dropped)), kept
