"""The schemas of requests, with their size limits."""

from functools import partial
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from penchant.io.rules import read_numbers, read_where

BODY_BYTES = 4_000_000
QUERY_BYTES = 32_000
ROWS = 10_000  # of an answer, and of a history
FILTER_IDS = 100_000
QUERY_IDS = 1000  # for one name
ID_LENGTH = 2000  # characters: an id may be repeated in every row of a response
LIST_ENTRIES = 100_000  # in all the lists of one response
RULES = 20  # attributes in one rule
LISTS = {"users", "only", "exclude", "where", "boost", "cap"}  # even with one value in a query

Text = Annotated[str, Field(max_length=ID_LENGTH)]
Id = int | Text
Length = Annotated[int, Field(ge=1, le=ROWS, description="The length of the list.")]
QueryIds = Annotated[list[Id], Field(max_length=QUERY_IDS, fail_fast=True)]
BodyIds = Annotated[list[Id], Field(max_length=ROWS, fail_fast=True)]
Filter = Annotated[list[Id], Field(max_length=FILTER_IDS, fail_fast=True)]
_Feedback = float | Text  # a rating, a count or an event type
History = Annotated[
    Annotated[dict[Text, _Feedback], Field(max_length=ROWS)]
    | Annotated[list[Id | tuple[Id, _Feedback]], Field(max_length=ROWS, fail_fast=True)]
    | None,
    Field(
        description="One person's {item: value}, or a list of items or of [item, value] pairs, "
        "oldest first. An item is an id or a title, and a value may be an event type."
    ),
]
Value = bool | int | float | Text
Where = Annotated[
    dict[Text, Value | Annotated[list[Value], Field(max_length=QUERY_IDS, fail_fast=True)]] | None,
    Field(max_length=RULES, description='{attribute: a value, a list, or "LOW..HIGH"}.'),
]
Boost = Annotated[
    dict[Text, float] | None,
    Field(max_length=ROWS, description="{item: the factor for its odds}."),
]
Cap = Annotated[
    dict[Text, int] | None,
    Field(max_length=RULES, description="{attribute: the most items for each of its values}."),
]
_QueryWhere = Annotated[
    Where,
    BeforeValidator(read_where, list[str]),
    Field(description="NAME=VALUE or NAME=LOW..HIGH."),
]
_QueryBoost = Annotated[
    Boost,
    BeforeValidator(partial(read_numbers, "boost"), list[str]),
    Field(description="ITEM=FACTOR."),
]
_QueryCap = Annotated[
    Cap, BeforeValidator(partial(read_numbers, "cap"), list[str]), Field(description="NAME=COUNT.")
]
HistoryScale = Annotated[
    tuple[float, float] | None,
    Field(description="The lowest and highest rating, if the history's scale is not the model's."),
]
_ONLY = Field(description="The items to choose from.")
_EXCLUDE = Field(description="Items to leave out.")
_MANY = Field(description="In place of user: gives `lists`, with a list for each of these.")
_Time = Annotated[float, Field(allow_inf_nan=False)] | Annotated[str, Field(max_length=64)]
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
        names = self.model_fields_set - {"history_scale"}  # which goes to `read_history`
        return {name: fields[name] for name in names if fields[name] is not None}


class Recommend(Query):
    user: Id | None = Field(default=None, description="Without one, what is popular now.")
    users: Annotated[QueryIds | None, _MANY] = None
    n: Length = 10
    repeats: bool | Literal["only"] = Field(
        default=False, description="Whether the user's own items compete; 'only' lists just those."
    )
    only: Annotated[QueryIds | None, _ONLY] = None
    exclude: Annotated[QueryIds | None, _EXCLUDE] = None
    where: _QueryWhere = None
    boost: _QueryBoost = None
    cap: _QueryCap = None
    diversity: float | None = Field(default=None, ge=0, le=1, description="Variety for score.")


class RecommendBody(Recommend):
    users: Annotated[BodyIds | None, _MANY] = None
    only: Annotated[Filter | None, _ONLY] = None
    exclude: Annotated[Filter | None, _EXCLUDE] = None
    where: Where = None
    boost: Boost = None
    cap: Cap = None
    history: History = None
    history_scale: HistoryScale = None


_TIMES = Field(description="A date or a number, or one for each item. By default, now.")


class Score(Query):
    user: Annotated[Id | QueryIds | None, _USERS] = None
    item: Annotated[Id | QueryIds, _ITEMS]


class ScoreBody(Score):
    user: Annotated[Id | BodyIds | None, _USERS] = None
    item: Annotated[Id | BodyIds, _ITEMS]
    history: History = None
    history_scale: HistoryScale = None


class Predict(Score):
    level: float | None = Field(
        default=None,
        ge=1e-6,
        le=1 - 1e-6,
        description="Adds the interval with this share of ratings.",
    )
    probabilities: bool = Field(default=False, description="Adds the chance of each rating value.")
    time: Annotated[
        _Time | Annotated[list[_Time], Field(max_length=QUERY_IDS, fail_fast=True)] | None, _TIMES
    ] = None


class PredictBody(ScoreBody, Predict):
    time: Annotated[
        _Time | Annotated[list[_Time], Field(max_length=ROWS, fail_fast=True)] | None, _TIMES
    ] = None


class _OneSide(Query):
    @model_validator(mode="after")
    def _one_side(self) -> Self:
        if (vars(self)["item"] is None) == (vars(self)["user"] is None):
            raise ValueError("give either item or user")
        return self


class Similar(_OneSide):
    item: Id | None = Field(default=None, description="Find the items like this one.")
    user: Id | None = Field(default=None, description="Or the users like this one.")
    n: Length = 10
    only: Annotated[QueryIds | None, _ONLY] = None
    exclude: Annotated[QueryIds | None, _EXCLUDE] = None
    where: _QueryWhere = None

    @model_validator(mode="after")
    def _filters_need_an_item(self) -> Self:
        if self.user is not None and self.given().keys() & {"only", "exclude", "where"}:
            raise ValueError("only, exclude and where go with item")
        return self


class SimilarBody(Similar):
    only: Annotated[Filter | None, _ONLY] = None
    exclude: Annotated[Filter | None, _EXCLUDE] = None
    where: Where = None


class Embeddings(_OneSide):
    item: Annotated[Id | QueryIds | None, _ITEMS] = None
    user: Annotated[Id | QueryIds | None, Field(description="Or one user, or several.")] = None
    use: Literal["similar", "recommend"] = Field(
        default="similar", description="What the dot products of the vectors rank."
    )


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
    history_scale: HistoryScale = None
