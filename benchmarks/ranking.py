"""`ImplicitALS` beside its peers, the lists of visitors, and updates."""

from collections.abc import Iterator
from typing import Any

import numpy as np

import penchant
from benchmarks import peers
from benchmarks.harness import THREADS, Bench, Cells, Row, Split, fitted, speed_row, timed

# The rank, penalty and confidence at which implicit does best, on 0/1 values.
FIXED = {"gowalla": (128, 60, 30), "ml-1m": (64, 40, 2), "longtail": (64, 100, 30)}
SWEEPS = 12
SAMPLED_USERS = 2000


def run(bench: Bench) -> Iterator[Row]:
    for name in FIXED:
        yield from _fixed(name, bench.cells(name))
    data = bench.cells("ml-1m")
    yield _visitors(data)
    yield from _update(data)


def _test_rows(data: Split) -> tuple[np.ndarray, ...]:
    """The test rows, with an id of its own for each unknown item: every one is a miss."""
    users, items, values = data.test
    return users, np.where(items < data.shape[1], items, items + np.arange(len(items))), values


def _fixed(name: str, data: Split) -> Iterator[Row]:
    rank, penalty, confidence = FIXED[name]
    train = data.train._replace(values=np.ones_like(data.train.values))
    seen, repeat = peers.matrix(train, data.shape), 1 if name == "longtail" else 3
    solver = penchant.ImplicitALS(rank, SWEEPS, penalty, confidence, 1)
    ours, model = fitted(train, solver, repeat)
    settings = {"factors": rank, "regularization": penalty, "alpha": confidence}
    time, peer = peers.implicit_als(seen, repeat, iterations=SWEEPS, **settings)
    rivals = {
        "implicit": (time, (peer.user_factors, peer.item_factors)),
        "irspack": peers.irspack_als(seen, rank, SWEEPS, penalty, confidence),
    }
    quality = _recall(data, seen, model.user_factors, model.item_factors)
    for rival, (time, factors) in rivals.items():
        theirs = _recall(data, seen, *factors)
        what = f"`ImplicitALS`, {name}, rank {rank}, {SWEEPS} sweeps, against {rival}"
        notes = f"recall@20 {quality:.4f}", f"recall@20 {theirs:.4f}"
        yield speed_row(what, ours, time, notes)
    if name != "longtail":
        yield from _lists(name, model, peer, seen)


def _recall(data: Split, seen: Any, p: np.ndarray, q: np.ndarray) -> float:
    """Of any factors, in plain NumPy, over a sample of the users."""
    test = data.known_test
    wanted = peers.matrix(test._replace(values=np.ones_like(test.values)), data.shape)
    sample = np.random.default_rng(0).permutation(np.flatnonzero(wanted.getnnz(axis=1)))[
        :SAMPLED_USERS
    ]
    shares = []
    for users in np.array_split(sample, 50):
        scores = p[users] @ q.T
        scores[seen[users].nonzero()] = -np.inf
        best, liked = np.argpartition(scores, -20)[:, -20:], wanted[users].toarray()
        shares += list(np.take_along_axis(liked, best, 1).sum(axis=1) / liked.sum(axis=1))
    return float(np.mean(shares))


def _lists(name: str, model: penchant.Model, peer: Any, seen: Any) -> Iterator[Row]:
    everyone = np.arange(seen.shape[0])
    theirs = peers.serial_blas(lambda: peer.recommend(everyone, seen), 2)[0]
    ours = timed(model.recommend_all, 3)[0]
    yield speed_row(f"`recommend_all`, {name}, against implicit", ours, theirs)
    rows = {user: seen[user] for user in everyone[:: len(everyone) // 1000].tolist()}
    theirs = peers.serial_blas(lambda: [peer.recommend(*pair) for pair in rows.items()], 3)[0]
    ours = timed(lambda: [model.recommend(user) for user in rows], 3)[0]
    what = f"`recommend` for one user, {name}, against implicit"
    yield speed_row(what, ours / len(rows), theirs / len(rows))


def _visitors(data: Split) -> Row:
    """A tenth of the users are left out, and then show five of their ratings."""
    users, items, values = data.train
    model, rng = penchant.fit(_part(data.train, users % 10 > 0)), np.random.default_rng(0)
    popular = np.argsort(-np.bincount(items[users % 10 > 0]))[:15].tolist()
    gains, scores = 1 / np.log2(np.arange(2, 12)), []
    for user in range(0, data.shape[0], 10):
        own = rng.permutation(np.flatnonzero(users == user))
        history = dict(zip(items[own[:5]].tolist(), values[own[:5]].tolist(), strict=True))
        if len(liked := items[own[5:]][values[own[5:]] >= 4]):
            ours = [item for item, _ in model.recommend(history=history)]
            lists = ours, [item for item in popular if item not in history][:10]
            scores.append(np.isin(lists, liked) @ gains / gains[: len(liked)].sum())
    ours, peer = np.mean(scores, axis=0)
    what = "ndcg@10 for visitors known by 5 ratings, ml-1m"
    return Row(what, f"{ours:.4f}", f"most popular {peer:.4f}")


def _update(data: Split) -> Iterator[Row]:
    later = np.random.default_rng(0).random(len(data.train.values)) < 1 / 11
    old = penchant.fit(_part(data.train, ~later), threads=THREADS)
    (slow, refit), news = fitted(data.train), _part(data.train, later)
    quick, updated = timed(lambda: old.update(news), 3)
    yield speed_row("`update` with 10% more ratings, ml-1m, against a refit", quick, slow)
    results = [penchant.evaluate(model, _test_rows(data)) for model in (old, updated, refit)]
    for metric in ("rmse", "ndcg"):
        before, after, best = (getattr(result, metric) for result in results)
        share = (after - before) / (best - before)
        shown = f"**{share:.0%}**: {before:.4f} to {after:.4f}", f"refit {best:.4f}"
        yield Row(f"Its share of a refit's gain in {metric}", *shown)


def _part(cells: Cells, keep: np.ndarray) -> tuple[np.ndarray, ...]:
    return tuple(column[keep] for column in cells)
