"""New items, similar items and the cost of rules."""

from collections.abc import Iterator
from functools import partial
from itertools import product

import numpy as np
import polars as pl
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer

import penchant
from benchmarks.harness import THREADS, Bench, Row, timed, within_row


def run(bench: Bench) -> Iterator[Row]:
    yield _new_items(bench)
    yield from _similar_items(bench)
    yield from _rules(bench)


def _new_items(bench: Bench) -> Row:
    train, test = bench.frames("citeulike-cold")
    items = pl.read_parquet(bench.data / "citeulike-cold" / "items.parquet").sort("item")
    model = penchant.fit(train, item_attributes=items, threads=THREADS)
    users, new = (test[side].unique().sort().to_numpy() for side in ("user", "item"))

    def recall(lists: pl.DataFrame) -> float:
        hits = test.join(lists.with_columns(hit=1), ["user", "item"], "left")
        return hits.group_by("user").agg(pl.col("hit").fill_null(0).mean())["hit"].mean()

    tags = TfidfVectorizer(token_pattern=r"[^|]+").fit_transform(items["tags"].fill_null(""))
    shape = max(train["user"].max(), users.max()) + 1, len(items)
    saved = sparse.csr_array((np.ones(len(train)), (train["user"], train["item"])), shape)
    best = np.argsort(-(saved[users] @ tags @ tags[new].T).toarray())[:, :20]
    cosine = recall(pl.DataFrame({"user": users.repeat(20), "item": new[best].ravel()}))
    ours = recall(model.recommend_all(20, users=users, only=new))
    what = "Recall@20 among citeulike-cold's test items, known by their tags alone"
    return Row(what, f"{ours:.3f}", f"TF-IDF cosine {cosine:.3f}")


def _similar_items(bench: Bench) -> Iterator[Row]:
    train = bench.frames("ml-100k")[0]
    model = penchant.fit(train, threads=THREADS)
    films = pl.read_csv(bench.data / "ml-100k" / "items.csv").sort("item")
    genres = films.drop("item", "title", "released").to_numpy()[model.items - 1]
    shares = genres @ genres.T > 0
    ours = [[entry.item for entry in model.similar_items(item)] for item in model.items]
    unit = model.item_factors / np.linalg.norm(model.item_factors, axis=1, keepdims=True)
    cosine = np.argsort(2 * np.eye(len(unit)) - unit @ unit.T)[:, :10]
    counts = train["item"].value_counts().sort("item")["count"].to_numpy()
    for least, which in (1, "all films"), (50, "films with 50 ratings"):
        rates = [
            np.take_along_axis(shares, found, 1)[counts >= least].mean()
            for found in (model.items.searchsorted(ours), cosine)
        ]
        what = f"Ten neighbours that share a genre, ml-100k without attributes, {which}"
        yield Row(what, f"{rates[0]:.1%}", f"the rating factors' cosine {rates[1]:.1%}")


def _rules(bench: Bench) -> Iterator[Row]:
    films = bench.data / "ml-latest-small" / "movies.csv"
    model = penchant.fit(bench.frames("ml-latest-small")[0], item_attributes=films, threads=THREADS)
    rules = {
        "where": {"year": (1980, None)},
        "boost": dict.fromkeys(model.items[::1000].tolist(), 2),
        "diversity": 0.3,
    }
    users = model.users[:300].tolist()
    jobs = {
        "One list": (len(users), lambda **rules: [model.recommend(it, **rules) for it in users]),
        "Every user's list": (1, model.recommend_all),
    }
    # A film has several genres, so a cap of 2 uses up the first candidates of nearly every list.
    for (name, (calls, job)), cap in product(jobs.items(), (4, 2)):
        capped = rules | {"cap": {"genres": cap}}
        ruled, plain = (timed(partial(job, **given), 3)[0] / calls for given in (capped, {}))
        what = f"{name} with all four rules and {cap} a genre, against none; ml-latest-small"
        yield within_row(what, ruled, plain)
