"""Data to try penchant on."""

from penchant.datasets.grouplens import movielens
from penchant.datasets.synthetic import low_rank

__all__ = ["low_rank", "movielens"]
