"""The routes: reading a question, choosing the thread that answers it, and refusing bad ones."""

import asyncio
from collections.abc import Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from typing import Any, get_type_hints
from urllib.parse import parse_qsl

from fastapi import FastAPI, HTTPException, Request, Response
from fastapi.responses import HTMLResponse, JSONResponse
from fastapi.routing import APIRoute
from pydantic import ValidationError
from pydantic_core import to_json
from starlette.requests import ClientDisconnect

from penchant import __version__
from penchant.errors import PenchantError, UnknownIdError
from penchant.server import messages, page
from penchant.server.access import Gate
from penchant.server.answers import Answers
from penchant.server.messages import Question
from penchant.server.watching import Watched

Answer = Callable[[Answers, Any], Any]

_ROUTES: tuple[tuple[str, Answer, type[Question]], ...] = (
    ("GET", Answers.recommend, messages.Recommend),
    ("POST", Answers.recommend, messages.RecommendBody),
    ("GET", Answers.predict, messages.Predict),
    ("POST", Answers.predict, messages.PredictBody),
    ("GET", Answers.similar, messages.Similar),
    ("GET", Answers.explain, messages.Explain),
    ("POST", Answers.explain, messages.ExplainBody),
)
_REFUSED: dict[int | str, dict[str, Any]] = {
    "4XX": {"model": messages.Refusal, "description": "Refused, with the cause."}
}

# Handing a question to a thread costs more than a short list from a small catalogue does.
_INLINE_SIZE, _INLINE_CATALOGUE = 100, 50_000
_HEAVY_SIZE = 1000


def make_app(watched: Watched, token: str | None = None) -> FastAPI:
    """The application. FastAPI's documentation pages are off: they load from other hosts."""
    app = FastAPI(title="penchant", version=__version__, docs_url=None, redoc_url=None)
    app.add_middleware(Gate, token=token)
    app.add_exception_handler(405, _wrong_method)
    lanes = _Lanes()
    for method, answer, question in _ROUTES:
        app.router.add_api_route(
            f"/{answer.__name__}",
            _endpoint(watched, lanes, answer, question, posted=method == "POST"),
            methods=[method],
            name=answer.__name__,
            description=answer.__doc__,
            response_model=get_type_hints(answer)["return"],
            responses=_REFUSED,
            openapi_extra=_described(question, posted=method == "POST"),
            route_class_override=_DirectRoute,
        )

    @app.get("/health", responses=_REFUSED)
    async def health() -> messages.Health:
        """Answers once a model is ready to serve."""
        return {"status": "ok", "version": watched.version, "stale": watched.stale}

    @app.get("/", include_in_schema=False)
    @app.get("/docs", include_in_schema=False)
    async def docs() -> HTMLResponse:
        return HTMLResponse(page.render(schema))

    schema = app.openapi()
    if token is not None:
        schema["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
        schema["security"], schema["paths"]["/health"]["get"]["security"] = [{"token": []}], []
    return app


async def _wrong_method(request: Request, error: Exception) -> Response:
    """FastAPI's own answer names the methods of only the first route with the path."""
    posted = ("POST", request.url.path[1:]) in {(row[0], row[1].__name__) for row in _ROUTES}
    allowed = "GET, POST" if posted else "GET"
    return JSONResponse({"detail": f"This path takes only {allowed}."}, 405, {"Allow": allowed})


class _DirectRoute(APIRoute):
    """Passes the request straight on: FastAPI's reading of parameters is slower than a top 10."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        return self.endpoint


class _Lanes:
    """Heavy questions queue for one thread, so that they never hold up the ordinary ones."""

    def __init__(self) -> None:
        self._ordinary = ThreadPoolExecutor(4, "penchant-ordinary")
        self._heavy = ThreadPoolExecutor(1, "penchant-heavy")

    async def run(self, answer: Answer, answers: Answers, question: Question) -> bytes:
        def work() -> bytes:
            return to_json(answer(answers, question))

        size = question.size()
        looked_up = type(question) in (messages.Recommend, messages.Predict)
        if looked_up and size <= _INLINE_SIZE and answers.catalogue <= _INLINE_CATALOGUE:
            return work()
        lane = self._heavy if size > _HEAVY_SIZE else self._ordinary
        return await asyncio.get_running_loop().run_in_executor(lane, work)


def _endpoint(
    watched: Watched, lanes: _Lanes, answer: Answer, kind: type[Question], posted: bool
) -> Callable[[Request], Coroutine[Any, Any, Response]]:

    async def endpoint(request: Request) -> Response:
        try:
            query = request.scope["query_string"]
            if not posted:
                question = kind.model_validate(_parameters(query))
            elif query:
                raise HTTPException(422, "A POST takes its parameters in a JSON body only.")
            else:
                question = kind.model_validate_json(await _body(request), strict=True)
            body = await lanes.run(answer, watched.answers, question)
        except ValidationError as error:
            return JSONResponse({"detail": _cause(error)}, 422)
        except PenchantError as error:
            status = 404 if isinstance(error, UnknownIdError) else 422
            return JSONResponse({"detail": str(error)[:1000]}, status)
        except ClientDisconnect:
            return Response(status_code=400)
        return Response(body, media_type="application/json")

    return endpoint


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


def _described(question: type[Question], posted: bool) -> dict[str, Any]:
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
