"""Biased SGD on a 5 by 4 matrix of ratings, in which zero is a blank."""

import numpy as np

import penchant
from penchant import MF

R = np.array([[5, 3, 0, 1], [4, 0, 0, 1], [1, 1, 0, 5], [1, 0, 0, 4], [0, 1, 5, 4]])

np.random.seed(0)
mf = MF(R, K=2, alpha=0.1, beta=0.01, iterations=30)
mf.train()
print("Every cell, as MF predicts it:", mf.full_matrix().round(2), sep="\n")

# With no settings, the ratings stay as they are and the fills keep to their scale.
print("The blanks, as complete fills them:", penchant.complete(R, blank=0).round(2), sep="\n")
