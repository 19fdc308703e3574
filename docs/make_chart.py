"""Draw images/lists.png from the figures in benchmarks.md: python docs/make_chart.py"""

import re
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

DOCS = Path(__file__).parent
SETS = (
    "ml-1m-ordered",
    "beauty",
    "sports",
    "ta-feng, with repeats",
    "online-retail",
    "online-retail, with repeats",
    "movietweetings-by-time",
    "retailrocket",
)

text = (DOCS / "benchmarks.md").read_text("utf-8")
row = r"\| NDCG@10, {} \| \*\*([\d.]+)\*\* \| [a-z ]+([\d.]+) \|"
scores = np.array([re.findall(row.format(name), text)[0] for name in SETS], float)
figure = Figure(figsize=(8, 4), layout="constrained")
axes, places = figure.add_subplot(), np.arange(len(SETS))
for shift, column, label in (-0.2, 0, "penchant"), (0.2, 1, "best simple baseline"):
    bars = axes.barh(places + shift, scores[:, column], height=0.4, label=label)
    axes.bar_label(bars, fmt="%.3f", padding=3, fontsize=8)
axes.set_yticks(places, SETS)
axes.invert_yaxis()
axes.set_xlabel("NDCG@10")
axes.legend(frameon=False)
axes.spines[["top", "right"]].set_visible(False)
figure.savefig(DOCS / "images" / "lists.png", dpi=110)
