"""The request handlers: each turns a validated query into calls on one model."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from typing import Any, cast

from penchant.data.ids import canonical
from penchant.errors import InputError, PenchantError, SettingError, UnknownIdError
from penchant.limits import check_limit
from penchant.model import unknown
from penchant.model.attributes import state_of
from penchant.model.frames import ListFrames
from penchant.model.model import Model
from penchant.server import responses, schemas
from penchant.server.schemas import Id

_MAX_SAFE = 2**53  # JavaScript, jq and others round the integers past this


class Handlers:
    """The handlers of one model, warmed up so that the first request is as fast as the rest."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self.catalogue = len(model.items)
        self._user, self._item = _id_encoder(model.users), _id_encoder(model.items)
        self._titles = None
        if model.titles is not None:
            self._titles = dict(zip(model.items.tolist(), model.titles, strict=True))
        self._warm_up()

    def recommend(self, query: schemas.Recommend) -> responses.Items | responses.Lists:
        """The best items for a user, a visitor, or each of many users."""
        if query.users is not None:
            return self._recommend_many(query, query.users)
        options, new_user = query.given(), False
        options["history"], unmatched = self._history(query)
        try:  # unknown ids are rare, so look for them only after an error
            best = self._model.recommend(unknown="error", **options)
        except UnknownIdError:
            best = self._model.recommend(unknown="ignore", **options)
            new_user, unmatched = self._is_new(query.user), unmatched + self._unknown_items(query)
        return {"items": self._items(best), "unknown_user": new_user, "unknown_items": unmatched}

    def _recommend_many(self, query: schemas.Recommend, users: list[Id]) -> responses.Lists:
        options = query.given()
        if "user" in options or "history" in options:
            raise SettingError("users does not go with user or history. Give one of them.")
        entries = len(users) * min(query.n, self.catalogue)
        check_limit("The number of users times n", entries, schemas.LIST_ENTRIES)
        return {"lists": self.lists(**options), "unknown_items": self._unknown_items(query)}

    def lists(self, users: list[Id], **options: Any) -> list[responses.UserList]:
        """Each user's list, under the options of `Model.recommend_batches`."""
        frames = self._model.recommend_batches(users=users, unknown="ignore", **options)
        lists, knows = cast(ListFrames, frames).as_lists(), self._model.knows_users(users).tolist()
        return [
            {"user": self._user(user), "items": self._items(best), "unknown_user": not known}
            for user, best, known in zip(users, lists, knows, strict=True)
        ]

    def predict(self, query: schemas.Predict) -> responses.Predictions:
        """Predicted ratings, with intervals and probabilities on request."""
        model, user, level = self._model, query.user, query.level
        (history, unmatched), items = self._history(query), _items_of(query)
        time = (
            query.time[0] if isinstance(query.time, list) and len(query.time) == 1 else query.time
        )
        if isinstance(time, list) and len(time) != len(items):
            raise InputError(f"There are {len(items)} items and {len(time)} times. Give one each.")
        asked: dict[str, Any] = {"history": history, "time": time, "unknown": "ignore"}
        rows = self._pairs(user, items, "prediction", model.predict(user, items, **asked).tolist())
        answer: responses.Predictions = {"predictions": rows, "unknown_items": unmatched}
        if level is not None:
            lows, highs = model.interval(user, items, level, **asked)
            for row, low, high in zip(rows, lows.tolist(), highs.tolist(), strict=True):
                row["low"], row["high"] = low, high
        if query.probabilities:
            for row, chances in zip(rows, model.probabilities(user, items, **asked), strict=True):
                row["probabilities"] = chances.tolist()
            answer["levels"] = [] if model.levels is None else model.levels.tolist()
        return answer

    def score(self, query: schemas.Score) -> responses.Scores:
        """The scores that lists give these pairs, whether seen or not."""
        (history, unmatched), items = self._history(query), _items_of(query)
        values = self._model.score(query.user, items, history=history, unknown="ignore")
        rows = self._pairs(query.user, items, "score", values.tolist())
        return {"scores": rows, "unknown_items": unmatched}

    def _pairs(self, user: Any, items: list[Id], name: str, values: list[float]) -> list[Any]:
        model = self._model
        users: list[Any] = user if isinstance(user, list) else [user] * len(items)
        marks = unknown.codes(model, None if user is None else users, items)
        named = zip(map(cache(self._user), users), map(cache(self._item), items), strict=True)
        rows = [
            {"user": who, "item": what, name: value, "unknown": unknown.LABELS[mark]}
            for (who, what), value, mark in zip(named, values, marks.tolist(), strict=True)
        ]
        if self._titles is not None:
            for row, title in zip(rows, model.titles_of(items), strict=True):
                row["title"] = title
        return rows

    def similar(self, query: schemas.Similar) -> responses.Neighbours:
        """The items most like an item, or the users most like a user."""
        if query.user is None:
            items = self._items(self._model.similar_items(unknown="ignore", **query.given()))
            if query.only is None and query.exclude is None:
                return {"items": items}
            return {"items": items, "unknown_items": self._unknown_items(query)}
        found = self._model.similar_users(query.user, query.n)
        return {"users": [{"user": self._user(id), "score": score} for id, score in found]}

    def embeddings(self, query: schemas.Embeddings) -> responses.Vectors:
        """The vectors of some items or users, as `penchant export` writes them."""
        side, encode = ("item", self._item) if query.user is None else ("user", self._user)
        ids = given if isinstance(given := vars(query)[side], list) else [given]
        vectors = self._model.embeddings_of("items" if side == "item" else "users", ids, query.use)
        pairs = zip(map(encode, ids), vectors.tolist(), strict=True)
        rows: list[Any] = [{side: id, "vector": vector} for id, vector in pairs]
        return {"embeddings": rows}

    def explain(self, query: schemas.Explain) -> responses.Reasons:
        """The items of a history that add most to an item's score. The shares sum to 1."""
        history, unmatched = self._history(query)
        new_user = history is not None and self._is_new(query.user)
        user = None if new_user else query.user
        reasons = self._model.explain(user, query.item, query.n, history=history)
        pairs = zip(self._items(reasons), reasons, strict=True)
        return {
            "items": [{**item, "kind": reason.kind} for item, reason in pairs],
            "kinds": reasons.kinds,
            "unknown_user": new_user,
            "unknown_items": unmatched,
        }

    def _history(self, query: schemas.Query) -> tuple[Any, list[Id]]:
        if (given := vars(query).get("history")) is None:
            return None, []
        history = self._model.read_history(given, scale=vars(query)["history_scale"])
        return history, [*history.unmatched, *history.ambiguous]

    def _unknown_items(self, query: schemas.Recommend | schemas.Similar) -> list[Id]:
        named = [*(query.only or ()), *(query.exclude or ()), *(vars(query).get("boost") or ())]
        known = self._model.knows_items(named).tolist()
        return [self._item(item) for item, found in zip(named, known, strict=True) if not found]

    def _is_new(self, user: Id | None) -> bool:
        return user is not None and not self._model.knows_users([user])[0]

    def _items(self, entries: Sequence[tuple[Id, float]]) -> list[responses.Item]:
        encode, titles = int if self._item is _as_number else str, self._titles
        if titles is None:
            return [{"item": encode(id), "score": score} for id, score in entries]
        return [{"item": encode(id), "title": titles[id], "score": score} for id, score in entries]

    def _warm_up(self) -> None:
        """Run every handler once, with short and long lists of ids, which use different kernels."""
        ids = [side.ids for side in state_of(self._model).vocabularies]  # those with rows
        user, items = ids[0].item(0), ids[1][:300].tolist()
        value = state_of(self._model).liked_value
        histories: list[Any] = [{str(item): value for item in items[:size]} for size in (1, 300)]
        asked: list[tuple[Any, schemas.Query]] = [
            (self.similar, schemas.Similar(item=items[0])),
            (self.similar, schemas.Similar(user=user)),
            (self.recommend, schemas.RecommendBody(users=[user] * 300)),
            (self.recommend, schemas.RecommendBody(users=[user, "no such user"])),
            (self.recommend, schemas.RecommendBody(boost={str(items[0]): 2})),
            (self.recommend, schemas.RecommendBody(user=user, diversity=0.5)),
            (self.embeddings, schemas.Embeddings(user=user, use="recommend")),
        ]
        if (table := state_of(self._model).features[1]) is not None:
            for column in [it for it in table.columns if it.kind == "tags" and len(it.labels)][:1]:
                rules: Any = {"where": {column.name: column.labels[0]}, "cap": {column.name: 1}}
                asked.append((self.recommend, schemas.RecommendBody(**rules)))
        for history in (None, {"no such title": value}, items[:2], *histories):
            who = {"user": user, "history": history}
            asked += [
                (self.recommend, schemas.RecommendBody(**who, only=items, exclude=["none"])),
                (self.recommend, schemas.RecommendBody(**who, repeats=True)),
                (self.recommend, schemas.RecommendBody(**who, repeats="only")),
                (
                    self.predict,
                    schemas.PredictBody(**who, item=items, level=0.9, probabilities=True),
                ),
                (self.score, schemas.ScoreBody(**who, item=items)),
                (self.explain, schemas.ExplainBody(**who, item=items[0])),
            ]
        for answer, query in asked:
            with suppress(PenchantError):  # not every model predicts, or holds histories
                answer(query)


def _items_of(query: schemas.Score) -> list[Id]:
    """The item of each pair."""
    if isinstance(query.item, list):
        return query.item
    return [query.item] * (len(query.user) if isinstance(query.user, list) else 1)


def _id_encoder(ids: Any) -> Callable[[Any], Any]:
    """Ids are sent as JSON numbers only if every reader keeps all those of their side exact."""
    exact = ids.dtype != object and max(-int(ids[0]), ids[-1]) < _MAX_SAFE
    return _as_number if exact else _as_text


def _as_number(id: Id | None) -> Id | None:
    id = canonical(id) if isinstance(id, str) else id
    return str(id) if isinstance(id, int) and abs(id) >= _MAX_SAFE else id


def _as_text(id: Id | None) -> str | None:
    return None if id is None else str(id)
