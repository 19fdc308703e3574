"""UV decomposition of a planted rank-2 matrix: coordinate descent against SGD.

It needs the plot extra, and writes uv-decomposition.png.
"""

import numpy as np
from matplotlib.figure import Figure

import penchant

observed, truth = penchant.datasets.low_rank(100, 1000, rank=2, density=0.2)
hidden = np.ones(truth.shape, bool)
users, items, _ = observed.to_frame()
hidden[users, items] = False

figure = Figure(figsize=(9, 3.6), layout="constrained")
curves, cells = figure.subplots(1, 2)
for solver, mark in (penchant.CoordinateDescent, "o"), (penchant.SGD, "."):
    model = penchant.fit(observed, solver(rank=2, epochs=50, regularization=0, biases=False))
    recovered = model.user_factors @ model.item_factors.T
    error = np.sqrt(np.mean((recovered - truth)[hidden] ** 2))
    print(f"{solver.__name__}: RMSE {error:.1g} on the cells that were not observed")
    curves.semilogy([epoch.training_rmse for epoch in model.curve], label=solver.__name__)
    cells.plot(truth[hidden][::100], recovered[hidden][::100], mark, markersize=5)
curves.set(xlabel="epoch", ylabel="training RMSE")
cells.set(xlabel="true value of an unobserved cell", ylabel="recovered value")
curves.legend()
figure.savefig("uv-decomposition.png")
