"""A worker forked after Polars has started its threads answers, or says at once to use spawn."""

import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="forks")

SCRIPT = """
import os, signal, sys
import numpy as np, polars as pl, penchant

def forked(call):
    if not os.fork():
        signal.alarm(100)
        try:
            eval(call)
            print("answers", flush=True)
        except penchant.PenchantError as error:
            print("spawn" if "'spawn'" in str(error) else error, flush=True)
        os._exit(0)
    if os.wait()[1]:
        print("hangs", flush=True)

forked("penchant.read('ratings.csv')")  # Polars is imported, but has not been used
frame = pl.read_csv("ratings.csv")
ratings = penchant.read(frame)
model = penchant.fit(ratings, penchant.SGD())
scores = penchant.compare(ratings, [penchant.SGD()])
many = pl.Series(np.resize(model.users, 100_000).tolist())
for call in sys.argv[1:]:
    forked(call)
"""
CALLS = {
    "penchant.read('ratings.csv')": "spawn",
    "penchant.fit(frame)": "spawn",
    "penchant.complete('survey.csv')": "spawn",
    "penchant.fit(ratings, penchant.SGD(), item_attributes='films.csv')": "spawn",
    "model.recommend(history='ratings.csv')": "spawn",
    "model.recommend_all(30, users=many)": "answers",
    "model.embeddings('users')": "answers",
    "ratings.to_frame(events=True)": "answers",
    "model.predict(many, 1), model.score(many, 1)": "answers",
    "model.update(remove_users=many[:3])": "answers",
    "scores.to_frame()": "answers",
    "scores.per_user()": "spawn",
    "penchant.complete(frame[:40, 1:3])": "answers",
    "penchant.evaluate(frame, ratings, train=ratings)": "spawn",
}


def test_no_call_hangs_in_a_forked_worker():
    examples = Path(__file__).parents[1] / "examples"
    done = subprocess.run(
        [sys.executable, "-c", SCRIPT, *CALLS], cwd=examples, capture_output=True, text=True
    )
    first, *outcomes = done.stdout.splitlines()
    assert first == "answers", done.stderr
    assert dict(zip(CALLS, outcomes, strict=True)) == CALLS, done.stderr
