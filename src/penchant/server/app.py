"""The routes, and the thread that answers each question."""

import asyncio
from collections.abc import Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from typing import Any, get_type_hints

from fastapi import FastAPI, HTTPException, Request, Response
from fastapi.responses import HTMLResponse, JSONResponse
from pydantic_core import to_json
from starlette.types import ASGIApp, Receive, Scope, Send

from penchant import __version__
from penchant.errors import PenchantError, UnknownIdError
from penchant.server import messages, page
from penchant.server.access import Gate
from penchant.server.answers import Answers
from penchant.server.messages import Question
from penchant.server.reading import described, read_question
from penchant.server.watching import Watched

Answer = Callable[[Answers, Any], Any]
Endpoint = Callable[[Request], Coroutine[Any, Any, Response]]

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
    lanes = _Lanes()
    endpoints: dict[str, dict[str, Endpoint]] = {}
    for method, answer, question in _ROUTES:
        path, endpoint = f"/{answer.__name__}", _endpoint(watched, lanes, answer, question)
        endpoints.setdefault(path, {})[method] = endpoint
        app.add_api_route(
            path,
            endpoint,
            methods=[method],
            name=answer.__name__,
            description=answer.__doc__,
            response_model=get_type_hints(answer)["return"],
            responses=_REFUSED,
            openapi_extra=described(question, posted=method == "POST"),
        )
    app.add_middleware(_Shortcut, endpoints=endpoints)
    app.add_middleware(Gate, token=token)  # the last added is the first to see a request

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


class _Shortcut:
    """Calls the questions' endpoints directly: FastAPI's way there costs as much as a top 10."""

    def __init__(self, app: ASGIApp, endpoints: dict[str, dict[str, Endpoint]]) -> None:
        self._app, self._endpoints = app, endpoints

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        reply = self._app
        if scope["type"] == "http" and (methods := self._endpoints.get(scope["path"])):
            if endpoint := methods.get(scope["method"]):
                reply = await endpoint(Request(scope, receive))
            else:
                allowed = ", ".join(methods)
                reply = JSONResponse({"detail": f"Use one of {allowed}."}, 405, {"Allow": allowed})
        await reply(scope, receive, send)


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


def _endpoint(watched: Watched, lanes: _Lanes, answer: Answer, kind: type[Question]) -> Endpoint:
    async def endpoint(request: Request) -> Response:
        try:
            question = await read_question(request, kind)
            body = await lanes.run(answer, watched.answers, question)
        except HTTPException as error:
            return JSONResponse({"detail": error.detail}, error.status_code)
        except PenchantError as error:
            status = 404 if isinstance(error, UnknownIdError) else 422
            return JSONResponse({"detail": str(error)[:1000]}, status)
        return Response(body, media_type="application/json")

    return endpoint
