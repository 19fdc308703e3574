"""A model's state as named arrays and a JSON description, and back. See docs/model-file.md."""

import json
import math
from dataclasses import asdict, astuple
from typing import Any

import numpy as np
from numpy.typing import NDArray

from penchant.data import journal
from penchant.data.event_types import event_weights_for
from penchant.data.events import Events
from penchant.data.features import FeatureTable
from penchant.data.scale import Scale
from penchant.data.vocabulary import Vocabulary
from penchant.kernels.runs import survey
from penchant.kernels.sparse import CSR
from penchant.limits import check_choice, real, whole
from penchant.model.choice import RankerChoice
from penchant.model.migration import from_format_1
from penchant.model.ranker import Ranker
from penchant.model.state import ModelState, SimilarityWeights
from penchant.scorers.saved import FLOAT32_MAX, LARGEST, SIDES, Arrays, Saved, require
from penchant.solvers.registry import SOLVERS
from penchant.solvers.training import Epoch

FORMAT = 2


def flatten(state: ModelState) -> tuple[dict[str, Any], Arrays]:
    """The description and the contiguous arrays."""
    description: dict[str, Any] = {
        "format": FORMAT,
        "kind": state.kind,
        "bounds": [bound if math.isfinite(bound) else None for bound in state.bounds],
        "bounds_given": state.bounds_given,
        "liked_value": state.liked_value,
        "settings": [[type(solver).__name__, asdict(solver)] for solver in state.settings],
        "last_batch": state.last_batch,
        "scale": state.scale and astuple(state.scale),
        "named_as_counts": state.named_as_counts,
        "similarity": state.similarity._asdict(),
        "event_weights": list(state.event_weights.items()),
        "event_weights_given": state.event_weights_given,
        "choice": state.choice and asdict(state.choice),
    }
    arrays: Arrays = {"curve": np.array(state.curve, np.float64).reshape(-1, 3)}
    for name, ids, counts in zip(SIDES, state.vocabularies, state.counts, strict=True):
        arrays |= {f"{name}.vocabulary.{key}": array for key, array in ids.to_arrays().items()}
        arrays[f"{name}.counts"] = counts
    for name, bare in zip(SIDES, state.bare, strict=True):
        if bare is not None:
            arrays |= {f"{name}.bare.{key}": array for key, array in bare.to_arrays().items()}
    described, own = state.ranker.to_arrays()
    description, arrays = description | described, arrays | own
    logs = {} if state.history is None else {"history": state.history} | state.journal
    for name, log in logs.items():
        keys = "valued", "time_kind", "type_names"
        description[name] = {key: getattr(log, key) for key in keys}
        columns = {"items": log.cells.indices, "values": log.cells.data} | log.columns()
        if name != "history":
            columns["users"] = log.cells.row_indices()
        elif len(log) != state.counts[0].sum():
            columns["counts"] = log.cells.counts
        arrays |= {f"{name}.{key}": column for key, column in columns.items()}
    for name, table in zip(SIDES, state.features, strict=True):
        if table is not None:
            arrays |= {f"{name}.features.{key}": it for key, it in table.to_arrays().items()}
    if state.titles is not None:
        arrays["titles"] = np.frombuffer(json.dumps(state.titles.tolist()).encode(), np.uint8)
    return description, {name: np.ascontiguousarray(array) for name, array in arrays.items()}


def rebuild(description: dict[str, Any], arrays: Arrays) -> ModelState:
    """The reverse of `flatten`. Raises a plain error for anything that does not agree."""
    if whole("format", description["format"], 1, FORMAT) == 1:
        description, arrays = from_format_1(description, arrays)
    users, items = (_vocabulary(arrays, f"{name}.vocabulary.") for name in SIDES)
    saved = Saved(arrays, (len(users), len(items)))
    counts = (
        saved.array("users.counts", np.int64, (len(users),), 0, len(items)),
        saved.array("items.counts", np.int64, (len(items),), 0, len(users)),
    )
    kind, ranker = description["kind"], Ranker.from_arrays(description, saved)
    check_choice("kind", kind or "", ["ratings"] if ranker.rating_model else ["ratings", "counts"])
    low, high = (
        open_end if bound is None else real("a bound", bound, -1e308, 1e308)
        for bound, open_end in zip(description["bounds"], (-math.inf, math.inf), strict=True)
    )
    require(low <= high, "its bounds are reversed")
    curve = np.asarray(arrays["curve"], np.float64).tolist()
    weights = event_weights_for(
        tuple(name for name, _ in description["event_weights"]),
        dict(description["event_weights"]) or None,
    )
    history = None
    if "history.items" in arrays:
        history = _history(description, saved, counts)
        require(history.type_names == tuple(weights), "its event types are not its history's")
    return ModelState(
        vocabularies=(users, items),
        counts=counts,
        kind=kind,
        history=history.with_event_weights(weights) if history and weights else history,
        ranker=ranker,
        bounds=(low, high),
        bounds_given=bool(description["bounds_given"]),
        liked_value=real("liked_value", description["liked_value"], -1e39, 1e39),
        settings=tuple(SOLVERS[name](**chosen) for name, chosen in description["settings"]),
        curve=tuple(Epoch(t, *(None if math.isnan(e) else e for e in rest)) for t, *rest in curve),
        titles=_titles(saved) if "titles" in arrays else None,
        features=(_features(saved, 0), _features(saved, 1)),
        similarity=_similarity(description["similarity"]),
        event_weights=weights,
        event_weights_given=bool(description["event_weights_given"]),
        choice=_choice(description["choice"]),
        bare=(_bare(arrays, "users.bare."), _bare(arrays, "items.bare.")),
        last_batch=str(description["last_batch"]),
        scale=_scale(description["scale"]),
        named_as_counts=bool(description["named_as_counts"]),
        journal={} if history is None else _journal(description, saved, history),
    )


def _under(arrays: Arrays, prefix: str) -> Arrays:
    return {name.removeprefix(prefix): arrays[name] for name in arrays if name.startswith(prefix)}


def _features(saved: Saved, side: int) -> FeatureTable | None:
    own = _under(saved.arrays, f"{SIDES[side]}.features.")
    return FeatureTable.from_arrays(own, saved.shape[side]) if own else None


def _similarity(described: dict[str, Any]) -> SimilarityWeights:
    factors = tuple(
        (real("a share", share, 1e-9, 1), real("a count", count, 1e-9, LARGEST))
        for share, count in described["factors"]
    )
    require(bool(factors), "its similarity has no factors")
    return SimilarityWeights(factors, real("a share", described["content"], 0, 1))


def _vocabulary(arrays: Arrays, prefix: str) -> Vocabulary:
    vocabulary = Vocabulary.from_arrays(_under(arrays, prefix))
    require(len(vocabulary) > 0, "it has no ids")
    return vocabulary


def _bare(arrays: Arrays, prefix: str) -> Vocabulary | None:
    return _vocabulary(arrays, prefix) if _under(arrays, prefix) else None


def _choice(described: dict[str, Any] | None) -> RankerChoice | None:
    if described is None:
        return None
    choice = RankerChoice(**described)
    list(choice.lines([], True))  # fails on a value of the wrong type
    return choice


def _scale(described: list[Any] | None) -> Scale | None:
    return (
        None if described is None else Scale(*(real("scale", x, -1e308, 1e308) for x in described))
    )


def _history(description: dict[str, Any], saved: Saved, counts: tuple[NDArray[Any], ...]) -> Events:
    lengths = counts[0]
    if "history.counts" in saved.arrays:
        lengths = saved.array("history.counts", np.int64, lengths.shape, 0, 2**31)
    log = _log("history", description, saved, lengths)
    found = survey(log.cells).counts  # also checks the items' order and range
    require(all(map(np.array_equal, found, counts)), "its counts are not its history's")
    return log


def _journal(description: dict[str, Any], saved: Saved, history: Events) -> journal.Journal:
    logs = {}
    for name in filter(description.__contains__, journal.NAMES):
        shape, n_users = saved.arrays[f"{name}.items"].shape, saved.shape[0]
        users = saved.array(f"{name}.users", np.int32, shape, 0, n_users - 1)
        log = logs[name] = _log(name, description, saved, np.bincount(users, minlength=n_users))
        survey(log.cells)
        needed = set(history.columns()) - {"weights"} | ({"times"} if name != "returned" else set())
        has_columns = needed <= set(log.columns()) <= needed | set(history.columns())
        has_types = log.type_names == history.type_names[: len(log.type_names)]
        require(has_columns and has_types, f"{name} lacks the history's columns")
    return logs


def _log(name: str, description: dict[str, Any], saved: Saved, lengths: NDArray[Any]) -> Events:
    """A log whose items are yet to be checked."""
    described, kind = description[name], description["kind"]
    indptr, names = np.append(0, np.cumsum(lengths)), tuple(map(str, described["type_names"]))

    def column(key: str, dtype: type, low: float, high: float, wanted: bool = True) -> Any:
        return saved.array(f"{name}.{key}", dtype, (indptr[-1],), low, high) if wanted else None

    items, time_kind = column("items", np.int32, -math.inf, math.inf), described["time_kind"]
    lowest = 0 if kind == "counts" and name == "history" else -FLOAT32_MAX
    check_choice("time_kind", time_kind, ["date", "number", "order"])
    return Events(
        CSR(indptr, items, column("values", np.float32, lowest, FLOAT32_MAX), saved.shape[1]),
        kind,
        bool(described["valued"]),
        column("times", np.int64, -(2**62), 2**62, time_kind is not None),
        time_kind,
        column("weights", np.float32, 0, FLOAT32_MAX, f"{name}.weights" in saved.arrays),
        column("types", np.uint8, 0, len(names) - 1, bool(names)),
        names,
    )


def _titles(saved: Saved) -> NDArray[np.object_]:
    titles = json.loads(saved.arrays["titles"].tobytes().decode())
    texts = isinstance(titles, list) and all(t is None or isinstance(t, str) for t in titles)
    require(texts and len(titles) == saved.shape[1], "its titles do not match its items")
    "".join(filter(None, titles)).encode()  # JSON can spell halves of characters
    return np.array(titles, object)
