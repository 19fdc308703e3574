"""A request's query string or body, to a question or a refusal with its cause."""

from typing import Any
from urllib.parse import parse_qsl

from fastapi import HTTPException, Request
from pydantic import ValidationError
from starlette.requests import ClientDisconnect

from penchant.server import messages
from penchant.server.messages import Question


async def read_question(request: Request, kind: type[Question]) -> Question:
    """The question that a request asks. Raises `HTTPException` if it asks none."""
    query = request.scope["query_string"]
    try:
        if request.method != "POST":
            return kind.model_validate(_parameters(query))
        if query:
            raise HTTPException(422, "A POST takes its parameters in a JSON body only.")
        return kind.model_validate_json(await _body(request), strict=True)
    except ValidationError as error:
        raise HTTPException(422, _cause(error)) from None
    except ClientDisconnect:
        raise HTTPException(400, "The body was cut short.") from None


def described(question: type[Question], posted: bool) -> dict[str, Any]:
    """What OpenAPI says of a question."""
    schema = question.model_json_schema()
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
        if len(body) > messages.BODY_BYTES:
            raise HTTPException(413, f"The body is over {messages.BODY_BYTES:,} bytes. Split it.")
    return body


def _parameters(query: bytes) -> dict[str, Any]:
    """A name that is repeated gives a list, and so does a filter."""
    if len(query) > messages.QUERY_BYTES:
        raise HTTPException(414, f"The query is over {messages.QUERY_BYTES:,} bytes. Use POST.")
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
