"""Ratings sampled from a matrix of known low rank."""

import numpy as np

from penchant import limits
from penchant.data.events import Events
from penchant.data.ratings import Ratings
from penchant.data.vocabulary import Vocabulary
from penchant.errors import SettingError
from penchant.kernels.arrays import Doubles
from penchant.limits import real, whole


def low_rank(
    users: int = 100,
    items: int = 1000,
    rank: int = 2,
    *,
    per_user: int | tuple[int, int] | None = None,
    density: float | None = None,
    noise: float = 0.0,
    seed: int = 0,
) -> tuple[Ratings, Doubles]:
    """Some cells of a random low-rank matrix, and the whole true matrix.

    Both factors are normal, with mean -0.5 and variance 1. Ids are the row and column numbers.

    Args:
        users: The number of rows.
        items: The number of columns.
        rank: The rank of the true matrix.
        per_user: How many cells each user has, or the `(fewest, most)` to draw that from.
        density: Instead, the share of each user's cells that is observed: 0.2 by default.
        noise: The standard deviation of the normal noise on the observed values.
        seed: The random seed.
    """
    users, items = whole("users", users, 1, limits.IDS), whole("items", items, 1, limits.IDS)
    rank = whole("rank", rank, 1, limits.RANK)
    limits.check_memory("The true matrix", 8 * users * items, "Ask for fewer users or items.")
    if per_user is None:
        per_user = max(1, round(items * real("density", 0.2 if density is None else density, 0, 1)))
    elif density is not None:
        raise SettingError("Give per_user or density, not both.")
    fewest, most = per_user if isinstance(per_user, tuple) else (per_user, per_user)
    fewest = whole("per_user", fewest, 1, items)
    rng = np.random.default_rng(whole("seed", seed, 0, 2**63 - 1))
    truth = rng.normal(-0.5, 1, (users, rank)) @ rng.normal(-0.5, 1, (rank, items))
    counts = rng.integers(fewest, whole("per_user", most, fewest, items), users, endpoint=True)
    rows = np.repeat(np.arange(users, dtype=np.int32), counts)
    columns = np.concatenate([rng.choice(items, count, replace=False) for count in counts])
    values = truth[rows, columns] + rng.normal(0, real("noise", noise, 0, 1e30), len(rows))
    cells = rows, columns.astype(np.int32), values.astype(np.float32)
    events = Events.from_columns(*cells, (users, items), "ratings")
    return Ratings.of(Vocabulary.range(users), Vocabulary.range(items), events), truth
