"""Turning the contents of a format 1 model file into those of the current format.

Format 1 did not store how lists were scored. The numbers here are those of the code that wrote it.
"""

import math
from dataclasses import astuple
from typing import Any

import numpy as np

from penchant.data.scale import Scale
from penchant.scorers.saved import Arrays


def from_format_1(description: dict[str, Any], arrays: Arrays) -> tuple[dict[str, Any], Arrays]:
    """The description and the arrays of the same model."""
    rating, ranking = description.get("rating"), description.get("ranking")
    scorers, kind, liked_value = [], "ratings", 1.0
    if ranking is not None:
        ends = ranking["liking"]
        kind, liked_value = ("counts", 1.0) if ends is None else ("ratings", ends[1])
        settings = ranking | {"preference_range": ends, "shrinkage": 0.4, "lanes": []}
        scorers.append(settings | {"name": "factors", "weight": [1, 0]})
        total = arrays["users.ranking.factors"].sum(axis=0, dtype=np.float64)
        average = total / max(1, np.count_nonzero(arrays["users.counts"]))
        arrays = arrays | {"ranking.average_user": average.astype(np.float32)}
    if rating is not None:
        high = description["bounds"][1]
        liked_value = min(rating["offset"] + rating["scale"], math.inf if high is None else high)
        weight, bias_weight = ([ranking["rating_weight"], 100], 1) if ranking else ([1, 0], 0.6)
        rating |= {"unit_weight": 1.0, "bias_weight": bias_weight}
        scorers.append(rating | {"name": "rating", "weight": weight})
    if rating is not None and ranking is None:
        scorers.append({"name": "popularity", "weight": [0.8, 0]})
        arrays = arrays | {"items.popularity.counts": arrays["items.counts"]}
    history: dict[str, Any] = {"valued": True, "time_kind": None, "type_names": []}
    added = {"kind": kind, "liked_value": liked_value, "scorers": scorers, "history": history}
    added["similarity"] = {"factors": [[1, 10]], "content": 0}
    added |= {"event_weights": [], "event_weights_given": False, "choice": None}
    ends, values, scale = description["bounds"], arrays.get("history.values"), None
    if kind == "ratings" and values is not None and np.isfinite(values).all():
        scale = Scale.of(values)
    elif kind == "ratings" and None not in ends:
        scale = Scale.between(*ends)
    added |= {"named_as_counts": False, "scale": scale and astuple(scale)}
    return description | added, arrays
