"""One model's answers to the server's questions."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, Literal

from penchant.data.ids import canonical
from penchant.errors import PenchantError, UnknownIdError
from penchant.model.model import Model
from penchant.server import messages
from penchant.server.messages import Id

_EXACT = 2**53  # JavaScript, jq and others round the integers past this
_MARKS: tuple[Literal["user", "item", "both"] | None, ...] = None, "user", "item", "both"


class Answers:
    """A model that is ready: its kernels are compiled, and what it builds on first use is built."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self.catalogue = len(model.items)
        self._user, self._item = _spelling(model.users), _spelling(model.items)
        self._titles = None
        if model.titles is not None:
            self._titles = dict(zip(model.items.tolist(), model.titles, strict=True))
        self._rehearse()

    def recommend(self, question: messages.Recommend) -> messages.Items:
        """The best items that a user or a visitor has not seen."""
        model, user, n = self._model, question.user, question.n
        history, strays = self._history(question)
        given = {"history": history, "only": question.only, "exclude": question.exclude}
        try:  # most questions have no unknown id, and are spared the search for one
            best, stranger = model.recommend(user, n, unknown="error", **given), False
        except UnknownIdError:
            best, stranger = model.recommend(user, n, unknown="ignore", **given), self._lacks(user)
            named = [*(question.only or ()), *(question.exclude or ())]
            marked = zip(named, model.knows_items(named).tolist(), strict=True)
            strays += [self._item(item) for item, known in marked if not known]
        return {"items": self._items(best), "unknown_user": stranger, "unknown_items": strays}

    def predict(self, question: messages.Predict) -> messages.Predictions:
        """Predicted ratings, with intervals on request."""
        model, user, level = self._model, question.user, question.level
        history, strays = self._history(question)
        items = question.item
        if not isinstance(items, list):
            items = [items] * (len(user) if isinstance(user, list) else 1)
        values = model.predict(user, items, history=history, unknown="ignore").tolist()
        users: list[Any] = user if isinstance(user, list) else [user] * len(items)
        marks = 2 * ~model.knows_items(items) + (0 if user is None else ~model.knows_users(users))
        named = zip(map(self._user, users), map(self._item, items), strict=True)
        rows: list[messages.Prediction] = [
            {"user": who, "item": what, "prediction": value, "unknown": _MARKS[mark]}
            for (who, what), value, mark in zip(named, values, marks.tolist(), strict=True)
        ]
        if level is not None:
            lows, highs = model.interval(user, items, level, history=history, unknown="ignore")
            for row, low, high in zip(rows, lows.tolist(), highs.tolist(), strict=True):
                row["low"], row["high"] = low, high
        if self._titles is not None:
            for row, title in zip(rows, model.titles_of(items), strict=True):
                row["title"] = title
        return {"predictions": rows, "unknown_items": strays}

    def similar(self, question: messages.Similar) -> messages.Neighbours:
        """The items most like an item, or the users most like a user."""
        if question.user is None:
            return {"items": self._items(self._model.similar_items(question.item, question.n))}
        found = self._model.similar_users(question.user, question.n)
        return {"users": [{"user": self._user(id), "score": score} for id, score in found]}

    def explain(self, question: messages.Explain) -> messages.Items:
        """The items of a history that speak most for an item. A score is a share of 1."""
        history, strays = self._history(question)
        stranger = history is not None and self._lacks(question.user)
        user = None if stranger else question.user
        reasons = self._model.explain(user, question.item, question.n, history=history)
        return {"items": self._items(reasons), "unknown_user": stranger, "unknown_items": strays}

    def _history(self, question: messages.Question) -> tuple[Any, list[Id]]:
        if (given := vars(question).get("history")) is None:
            return None, []
        history = self._model.read_history(given)
        return history, [*history.unmatched, *history.ambiguous]

    def _lacks(self, user: Id | None) -> bool:
        return user is not None and not self._model.knows_users([user])[0]

    def _items(self, entries: Sequence[tuple[Id, float]]) -> list[messages.Item]:
        spell, titles = int if self._item is _as_number else str, self._titles
        if titles is None:
            return [{"item": spell(id), "score": score} for id, score in entries]
        return [{"item": spell(id), "title": titles[id], "score": score} for id, score in entries]

    def _rehearse(self) -> None:
        """Ask everything once. Short and long lists of ids take different kernels."""
        user, items = self._model.users.item(0), self._model.items[:300].tolist()
        value = self._model.offset if self._model.predicts else 1.0
        histories: list[Any] = [{str(item): value for item in items[:size]} for size in (1, 300)]
        asked: list[tuple[Any, messages.Question]] = [
            (self.similar, messages.Similar(item=items[0])),
            (self.similar, messages.Similar(user=user)),
        ]
        for history in (None, {"no such title": value}, *histories):
            who = {"user": user, "history": history}
            asked += [
                (self.recommend, messages.RecommendBody(**who, only=items, exclude=["none"])),
                (self.predict, messages.PredictBody(**who, item=items, level=0.9)),
                (self.explain, messages.ExplainBody(**who, item=items[0])),
            ]
        for answer, question in asked:
            with suppress(PenchantError):  # not every model predicts, or holds histories
                answer(question)


def _spelling(ids: Any) -> Callable[[Any], Any]:
    """How one side's ids go out: as numbers only if every JSON reader keeps them all exact."""
    return _as_number if ids.dtype != object and max(-int(ids[0]), ids[-1]) < _EXACT else _as_text


def _as_number(id: Id | None) -> Id | None:
    id = canonical(id) if isinstance(id, str) else id
    return str(id) if isinstance(id, int) and abs(id) >= _EXACT else id


def _as_text(id: Id | None) -> str | None:
    return None if id is None else str(id)
