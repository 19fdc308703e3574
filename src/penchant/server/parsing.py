"""Parsing and validation of a request's query string or JSON body."""

from typing import Any
from urllib.parse import parse_qsl

from fastapi import HTTPException, Request
from pydantic import ValidationError
from starlette.requests import ClientDisconnect

from penchant.server import schemas
from penchant.server.schemas import Query


async def parse_query(request: Request, kind: type[Query]) -> Query:
    """The request's validated parameters. Raises `HTTPException` if they are invalid."""
    query_string = request.scope["query_string"]
    try:
        if request.method != "POST":
            return kind.model_validate(_parameters(query_string))
        if query_string:
            raise HTTPException(422, "A POST takes its parameters in a JSON body only.")
        return kind.model_validate_json(await _body(request), strict=True)
    except ValidationError as error:
        raise HTTPException(422, _cause(error)) from None
    except ClientDisconnect:
        raise HTTPException(400, "The body was cut short.") from None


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


async def _body(request: Request) -> bytearray:
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > schemas.BODY_BYTES:
            raise HTTPException(413, f"The body is over {schemas.BODY_BYTES:,} bytes. Split it.")
    return body


def _parameters(query: bytes) -> dict[str, Any]:
    """A name that is repeated gives a list, and so does a filter."""
    if len(query) > schemas.QUERY_BYTES:
        raise HTTPException(414, f"The query is over {schemas.QUERY_BYTES:,} bytes. Use POST.")
    try:
        pairs = parse_qsl(query.decode(), keep_blank_values=True, errors="strict")
    except UnicodeDecodeError:
        raise HTTPException(400, "The query is not percent-encoded UTF-8.") from None
    given: dict[str, Any] = {}
    for name, value in pairs:
        given.setdefault(name, []).append(value)
    return {
        name: values if len(values) > 1 or name in ("only", "exclude") else values[0]
        for name, values in given.items()
    }


def _cause(error: ValidationError) -> str:
    """The problems of the first field that has any: one for each form that it could take."""
    problems = error.errors(include_url=False)
    field = problems[0]["loc"][:1]
    causes = dict.fromkeys(
        problem["msg"].removeprefix("Value error, ")
        for problem in problems
        if problem["loc"][:1] == field
    )
    place = str(field[0])[:100] if field else "The request"
    return f"{place}: {'; or '.join(causes)}."
