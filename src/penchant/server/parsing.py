"""Parsing and validation of a request's query string or JSON body."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any
from urllib.parse import parse_qsl

from fastapi import HTTPException
from pydantic import ValidationError
from starlette.types import Receive

from penchant.server import schemas
from penchant.server.schemas import Query

_BYTES_IN_FLIGHT = 64_000_000
_SMALL_BODY = 32_000  # always let in, so that large uploads cannot shut out ordinary requests


class Bodies:
    """Bounds the bytes of all the bodies that a worker is reading or answering."""

    def __init__(self) -> None:
        self._held = 0

    @asynccontextmanager
    async def read(self, receive: Receive) -> AsyncIterator[bytearray]:
        """A request's whole body, which counts against the bound until the block ends."""
        body, more = bytearray(), True
        try:
            while more:
                message = await receive()
                if message["type"] == "http.disconnect":
                    raise HTTPException(400, "The body was cut short.")
                chunk, more = message.get("body", b""), message.get("more_body", False)
                body += chunk
                self._held += len(chunk)
                if len(body) > schemas.BODY_BYTES:
                    detail = f"The body is over {schemas.BODY_BYTES:,} bytes. Split it."
                    raise HTTPException(413, detail)
                if self._held > _BYTES_IN_FLIGHT and len(body) > _SMALL_BODY:
                    detail = "Too many large bodies are in flight. Send this one again shortly."
                    raise HTTPException(503, detail, {"retry-after": "1"})
            yield body
        finally:
            self._held -= len(body)
            body.clear()  # a traceback may outlive the request


def parse_body(body: bytearray, kind: type[Query]) -> Query:
    """The validated parameters of a POST."""
    try:
        return kind.model_validate_json(body, strict=True)
    except ValidationError as error:
        raise HTTPException(422, _cause(error, kind)) from None


def parse_query_string(query: bytes, kind: type[Query]) -> Query:
    """The validated parameters of a GET. A name that is repeated gives a list."""
    if len(query) > schemas.QUERY_BYTES:
        raise HTTPException(414, f"The query is over {schemas.QUERY_BYTES:,} bytes. Use POST.")
    try:
        pairs = parse_qsl(query.decode(), keep_blank_values=True, errors="strict")
    except UnicodeDecodeError:
        raise HTTPException(400, "The query is not percent-encoded UTF-8.") from None
    given: dict[str, Any] = dict(pairs)
    if len(given) < len(pairs) or not schemas.LISTS.isdisjoint(given):
        lists: dict[str, list[str]] = {}
        for name, value in pairs:
            lists.setdefault(name, []).append(value)
        given |= {name: all for name, all in lists.items() if all[1:] or name in schemas.LISTS}
    try:
        return kind.model_validate(given)
    except ValidationError as error:
        raise HTTPException(422, _cause(error, kind)) from None


def openapi_of(query: type[Query], posted: bool) -> dict[str, Any]:
    """The OpenAPI description of a query's parameters or body."""
    schema = query.model_json_schema()
    if posted:
        content = {"application/json": {"schema": schema}}
        return {"requestBody": {"required": True, "content": content}}
    required = schema.get("required", ())
    return {
        "parameters": [
            {"name": name, "in": "query", "required": name in required, "schema": field}
            for name, field in schema["properties"].items()
        ]
    }


def _cause(error: ValidationError, kind: type[Query]) -> str:
    """The problems of the first field that has any: one for each form that it could take."""
    problems = error.errors(include_url=False)
    field = problems[0]["loc"][:1]
    place = str(field[0])[:100] if field else "The request"
    if problems[0]["type"] == "extra_forbidden":
        remedy = "Send it in a POST" if place == "history" else "Correct it"
        names = ", ".join(kind.model_fields)
        return f"{place}: no such name. {remedy}; this request takes {names}."
    causes = dict.fromkeys(
        problem["msg"].removeprefix("Value error, ")
        for problem in problems
        if problem["loc"][:1] == field
    )
    return f"{place}: {'; or '.join(causes)}."
