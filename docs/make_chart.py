"""Draw images/speed.png from the figures in benchmarks.md: python docs/make_chart.py"""

import re
from pathlib import Path

from matplotlib.figure import Figure

DOCS = Path(__file__).parent
ROWS = {
    "SGD, against LIBMF": "`SGD`, ml10m, rank 64",
    "Coordinate descent, against LIBPMF": "`CoordinateDescent`, ml10m",
    "ALS, against cmfrec": "`ALS`, ml10m, rank 32, to",
    "Implicit ALS, against irspack": "`ImplicitALS`, gowalla, rank 128, 12 sweeps, against irspack",
    "Top 10 for all, against implicit": "`recommend_all`, gowalla",
    "Default fit of 9 million, against Surprise": "Default fit, ml10m",
    "ALS on a cluster, against Spark": "`ALS`, ml10m, rank 32, 10 sweeps",
    "Bayesian, against myFM": "`Bayesian()`, ml-1m",
}

text = (DOCS / "benchmarks.md").read_text("utf-8")
ratios = [
    float(re.findall(rf"\| {re.escape(start)}[^|]*\| \*\*([\d.]+)x", text)[0])
    for start in ROWS.values()
]
figure = Figure(figsize=(8, 3.2), layout="constrained")
axes = figure.add_subplot()
axes.bar_label(axes.barh(list(ROWS), ratios, height=0.6), fmt="%.1fx", padding=3)
axes.axvline(1, color="black", linewidth=0.8)
axes.invert_yaxis()
axes.set_xlabel("times as fast as the peer, at equal or better accuracy")
axes.spines[["top", "right"]].set_visible(False)
figure.savefig(DOCS / "images" / "speed.png", dpi=110)
