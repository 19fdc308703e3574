"""The default fit beside a transformer that is given 30 times its time.

RecTools' SASRec runs in the Python that --rectools names, which needs `rectools[torch]`. Its
batches are small, because on a processor its time allows few steps.
"""

import os
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

import penchant
from benchmarks.harness import THREADS, Bench, Row, seconds, timed

TIMES = 30
LENGTHS = {"ml-1m-ordered": 100, "beauty": 20}
# Without these, glibc maps and unmaps the logits at every step, which takes a third of the time.
ALLOCATOR = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(2**33)}

PEER = """
import sys, pandas as pd, torch
from pytorch_lightning import Trainer
from rectools.dataset import Dataset
from rectools.models import SASRecModel

path, out, budget, length, threads = sys.argv[1:3] + [int(it) for it in sys.argv[3:]]
torch.set_num_threads(threads)
torch.manual_seed(0)
train = pd.read_parquet(path).rename(columns={"user": "user_id", "item": "item_id"})
train = train.assign(weight=1, datetime=pd.to_datetime(train.pop("position"), unit="s"))
data = Dataset.construct(train)

def trainer():
    quiet = dict(logger=False, enable_checkpointing=False, enable_progress_bar=False)
    return Trainer(max_time={"seconds": budget}, max_epochs=-1, accelerator="cpu", **quiet)

model = SASRecModel(
    n_factors=64, n_blocks=2, n_heads=2, session_max_len=length, lr=0.003, loss="softmax",
    batch_size=32, get_trainer_func=trainer,
).fit(data)
lists = model.recommend(train.user_id.unique(), data, 10, filter_viewed=True)
lists[["user_id", "item_id"]].to_csv(out, index=False)
print(model.fit_trainer.global_step * 32 / train.user_id.nunique())
"""


def run(bench: Bench) -> Iterator[Row]:
    penchant.fit(bench.frames("beauty")[0].head(20_000))  # loads the kernels
    for name, length in LENGTHS.items() if bench.rectools else ():
        train, test = bench.frames(name)
        time, model = timed(lambda train=train: penchant.fit(train, threads=THREADS))
        with tempfile.TemporaryDirectory() as folder:
            lists, budget = Path(folder, "lists.csv"), round(TIMES * time)
            arguments = bench.data / name / "train.parquet", lists, budget, length, THREADS
            command = [bench.rectools, "-c", PEER, *map(str, arguments)]
            epochs = float(subprocess.check_output(command, env=os.environ | ALLOCATOR).split()[-1])
            theirs = penchant.evaluate(lists, test, train=train).ndcg
        ours = f"**{penchant.evaluate(model, test).ndcg:.4f}** in {seconds(time)}"
        peer = f"SASRec {theirs:.4f} in {seconds(budget)}, {epochs:.1f} epochs"
        yield Row(f"NDCG@10, {name}", ours, peer)
