"""The schemas of responses."""

from typing import Literal, NotRequired

from typing_extensions import TypedDict  # Pydantic refuses typing's before Python 3.12

from penchant.server.schemas import Id


class Item(TypedDict):
    item: Id
    score: float
    title: NotRequired[str | None]


class User(TypedDict):
    user: Id
    score: float


class Items(TypedDict):
    """Best first. `unknown_items` are those of a history or a filter that matched no one item."""

    items: list[Item]
    unknown_user: bool
    unknown_items: list[Id]


class Reason(Item):
    kind: str


class Reasons(TypedDict):
    """Strongest first. `kinds` has each scorer's share, also of those that read no history."""

    items: list[Reason]
    kinds: dict[str, float]
    unknown_user: bool
    unknown_items: list[Id]


class UserList(TypedDict):
    user: Id
    items: list[Item]
    unknown_user: bool


class Lists(TypedDict):
    """A list for each of `users`, in the order asked."""

    lists: list[UserList]
    unknown_items: list[Id]


class Neighbours(TypedDict, total=False):
    """Items for an item, and users for a user."""

    items: list[Item]
    users: list[User]
    unknown_items: list[Id]


class Vector(TypedDict):
    item: NotRequired[Id]
    user: NotRequired[Id]
    vector: list[float]


class Vectors(TypedDict):
    """In the order asked."""

    embeddings: list[Vector]


class PairScore(TypedDict):
    user: Id | None
    item: Id
    score: float
    unknown: Literal["user", "item", "both"] | None
    title: NotRequired[str | None]


class Scores(TypedDict):
    """In the order asked. `unknown_items` are those of a history that matched no one item."""

    scores: list[PairScore]
    unknown_items: list[Id]


class Prediction(TypedDict):
    user: Id | None
    item: Id
    prediction: float
    unknown: Literal["user", "item", "both"] | None
    low: NotRequired[float]
    high: NotRequired[float]
    probabilities: NotRequired[list[float]]
    title: NotRequired[str | None]


class Predictions(TypedDict):
    """In the order asked. `unknown_items` are those of a history that matched no one item."""

    predictions: list[Prediction]
    levels: NotRequired[list[float]]
    unknown_items: list[Id]


class Health(TypedDict):
    """`version` counts the models loaded. While the file is unusable, the model is `stale`."""

    status: Literal["ok"]
    version: int
    stale: bool


class Error(TypedDict):
    detail: str
