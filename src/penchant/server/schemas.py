"""The schemas of requests and responses, with their size limits."""

from typing import Annotated, Any, Literal, NotRequired, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator
from typing_extensions import TypedDict  # Pydantic refuses typing's before Python 3.12

BODY_BYTES = 4_000_000
QUERY_BYTES = 32_000
ROWS = 10_000  # of an answer, and of a history
FILTER_IDS = 100_000
QUERY_IDS = 1000  # for one name
ID_LENGTH = 2000  # characters: an id may be repeated in every row of a response
LIST_ENTRIES = 100_000  # in all the lists of one response
LISTS = {"users", "only", "exclude"}  # lists even when a query string gives one value

Text = Annotated[str, Field(max_length=ID_LENGTH)]
Id = int | Text
Length = Annotated[int, Field(ge=1, le=ROWS, description="The length of the list.")]
QueryIds = Annotated[list[Id], Field(max_length=QUERY_IDS, fail_fast=True)]
BodyIds = Annotated[list[Id], Field(max_length=ROWS, fail_fast=True)]
Filter = Annotated[list[Id], Field(max_length=FILTER_IDS, fail_fast=True)]
History = Annotated[
    Annotated[dict[Text, float], Field(max_length=ROWS)] | BodyIds | None,
    Field(description="One person's {item: value} or list of items, by id or title."),
]
_ONLY = Field(description="The items to choose from.")
_EXCLUDE = Field(description="Items to leave out.")
_MANY = Field(description="In place of user: gives `lists`, with a list for each of these.")
_USERS = Field(description="One user, or a user for each item.")
_ITEMS = Field(description="One item, or several.")


class Query(BaseModel):
    """A query string or a JSON body. A name that it does not take is an error."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    def size(self) -> int:
        """The number of entries that the query holds or asks for."""
        fields = vars(self)
        size: int = fields.get("n", 0) * (len(fields.get("users") or ()) or 1)
        for name in self.model_fields_set:
            if type(value := fields[name]) in (list, dict):
                size += len(value)
        return size

    def given(self) -> dict[str, Any]:
        """The parameters that the request sets, which have the names of the library's."""
        fields = vars(self)
        return {name: fields[name] for name in self.model_fields_set if fields[name] is not None}


class Recommend(Query):
    user: Id | None = Field(default=None, description="Without one, what is popular.")
    users: Annotated[QueryIds | None, _MANY] = None
    n: Length = 10
    repeats: bool | Literal["only"] = Field(
        default=False, description="Whether the user's own items compete; 'only' lists just those."
    )
    only: Annotated[QueryIds | None, _ONLY] = None
    exclude: Annotated[QueryIds | None, _EXCLUDE] = None


class RecommendBody(Recommend):
    users: Annotated[BodyIds | None, _MANY] = None
    only: Annotated[Filter | None, _ONLY] = None
    exclude: Annotated[Filter | None, _EXCLUDE] = None
    history: History = None


class Predict(Query):
    user: Annotated[Id | QueryIds | None, _USERS] = None
    item: Annotated[Id | QueryIds, _ITEMS]
    level: float | None = Field(
        default=None,
        ge=1e-6,
        le=1 - 1e-6,
        description="Adds the interval with this share of ratings.",
    )


class PredictBody(Predict):
    user: Annotated[Id | BodyIds | None, _USERS] = None
    item: Annotated[Id | BodyIds, _ITEMS]
    history: History = None


class Similar(Query):
    item: Id | None = Field(default=None, description="Find the items like this one.")
    user: Id | None = Field(default=None, description="Or the users like this one.")
    n: Length = 10

    @model_validator(mode="after")
    def _one_side(self) -> Self:
        if (self.item is None) == (self.user is None):
            raise ValueError("give either item or user")
        return self


class Explain(Query):
    user: Id | None = Field(default=None, description="Whose list it is.")
    item: Id = Field(description="The item to explain.")
    n: Length = 10

    @model_validator(mode="after")
    def _someone(self) -> Self:
        if self.user is None and getattr(self, "history", None) is None:
            raise ValueError("give a user, or post a history")
        return self


class ExplainBody(Explain):
    history: History = None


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


class Prediction(TypedDict):
    user: Id | None
    item: Id
    prediction: float
    unknown: Literal["user", "item", "both"] | None
    low: NotRequired[float]
    high: NotRequired[float]
    title: NotRequired[str | None]


class Predictions(TypedDict):
    """In the order asked. `unknown_items` are those of a history that matched no one item."""

    predictions: list[Prediction]
    unknown_items: list[Id]


class Health(TypedDict):
    """`version` counts the models loaded. While the file is unusable, the model is `stale`."""

    status: Literal["ok"]
    version: int
    stale: bool


class Error(TypedDict):
    detail: str
