"""The ASGI application: its routes, and the choice of thread for each request.

To add a route, write its request and response schemas, a method of `Handlers` with the route's
name, and a line in `_ROUTES`.
"""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from time import perf_counter
from typing import Any, get_type_hints

from fastapi import FastAPI, HTTPException
from fastapi.responses import HTMLResponse, PlainTextResponse
from pydantic_core import to_json
from starlette.types import Message, Receive, Scope, Send

from penchant import __version__
from penchant.errors import PenchantError, UnknownIdError
from penchant.server import docs_page, responses, schemas
from penchant.server.access import check_access
from penchant.server.batching import Batcher
from penchant.server.handlers import Handlers
from penchant.server.metrics import CONTENT_TYPE, RequestMetrics
from penchant.server.parsing import Bodies, openapi_of, parse_body, parse_query_string
from penchant.server.reloader import Reloader
from penchant.server.schemas import Query

Handler = Callable[[Handlers, Any], Any]

_ROUTES: tuple[tuple[str, Handler, type[Query]], ...] = (
    ("GET", Handlers.recommend, schemas.Recommend),
    ("POST", Handlers.recommend, schemas.RecommendBody),
    ("GET", Handlers.predict, schemas.Predict),
    ("POST", Handlers.predict, schemas.PredictBody),
    ("GET", Handlers.score, schemas.Score),
    ("POST", Handlers.score, schemas.ScoreBody),
    ("GET", Handlers.similar, schemas.Similar),
    ("POST", Handlers.similar, schemas.SimilarBody),
    ("GET", Handlers.embeddings, schemas.Embeddings),
    ("GET", Handlers.explain, schemas.Explain),
    ("POST", Handlers.explain, schemas.ExplainBody),
)
_ERRORS: dict[int | str, dict[str, Any]] = {
    "4XX": {"model": responses.Error, "description": "Refused, with the cause."},
    503: {"model": responses.Error, "description": "Too many large bodies are in flight."},
}
_JSON = b"content-type", b"application/json"

# Handing a query to a thread costs more than a short list from a small catalogue does.
_INLINE_SIZE, _INLINE_CATALOGUE = 100, 50_000
_HEAVY_SIZE = 1000


class App:
    """Answers the model's routes itself: FastAPI's routing takes as long as a top 10 does.

    `processes` is the most processes that may run it at once, all forked from this one.
    """

    def __init__(self, reloader: Reloader, token: str | None = None, processes: int = 1) -> None:
        self._reloader, self._token = reloader, token.encode() if token else None
        self._routes: dict[str, dict[str, tuple[Handler, type[Query]]]] = {}
        for method, handler, query in _ROUTES:
            self._routes.setdefault(f"/{handler.__name__}", {})[method] = handler, query
        self.metrics = RequestMetrics([*self._routes, "/health", "/metrics"], processes)
        self._other_routes = _fastapi_app(reloader, self.metrics, needs_token=bool(token))
        self._bodies, self._batcher = Bodies(), Batcher()
        # Heavy queries queue for one thread, so that they never hold up the ordinary ones.
        self._ordinary = ThreadPoolExecutor(4, "penchant-ordinary")
        self._heavy = ThreadPoolExecutor(1, "penchant-heavy")

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._other_routes(scope, receive, send)
        began, status, headers = perf_counter(), 500, [_JSON]
        try:
            check_access(scope, self._token)
            if scope["path"] not in self._routes:
                status = await self._delegate(scope, receive, send)
                return None
            body, status = await self._answer(scope, receive), 200
        except HTTPException as error:
            body, status = to_json({"detail": error.detail}), error.status_code
            headers += [
                (key.encode(), text.encode()) for key, text in (error.headers or {}).items()
            ]
        except PenchantError as error:
            body = to_json({"detail": str(error)[:1000]})
            status = 404 if isinstance(error, UnknownIdError) else 422
        finally:
            self.metrics.record(scope["path"], status, perf_counter() - began)
        headers.append((b"content-length", b"%d" % len(body)))
        await send({"type": "http.response.start", "status": status, "headers": headers})
        return await send({"type": "http.response.body", "body": body})

    async def _answer(self, scope: Scope, receive: Receive) -> bytes:
        methods, method = self._routes[scope["path"]], scope["method"]
        if method not in methods:
            allowed = ", ".join(methods)
            raise HTTPException(405, f"Use one of {allowed}.", {"allow": allowed})
        handler, kind = methods[method]
        if method == "GET":
            return await self._run(handler, parse_query_string(scope["query_string"], kind))
        if scope["query_string"]:
            raise HTTPException(422, "A POST takes its parameters in a JSON body only.")
        async with self._bodies.read(receive) as body:
            return await self._run(handler, parse_body(body, kind))

    async def _run(self, handler: Handler, query: Query) -> bytes:
        handlers, size = self._reloader.handlers, query.size()
        is_cheap = type(query) in (schemas.Recommend, schemas.Predict)
        if is_cheap and size <= _INLINE_SIZE and handlers.catalogue <= _INLINE_CATALOGUE:
            if type(query) is schemas.Recommend:
                return to_json(await self._batcher.recommend(handlers, query))
            return to_json(handler(handlers, query))
        return await asyncio.get_running_loop().run_in_executor(
            self._heavy if size > _HEAVY_SIZE else self._ordinary,
            lambda: to_json(handler(handlers, query)),
        )

    async def _delegate(self, scope: Scope, receive: Receive, send: Send) -> int:
        """Let FastAPI answer, and give the status that it sent."""
        statuses = []

        async def send_and_record(message: Message) -> None:
            statuses.append(message.get("status"))
            await send(message)

        await self._other_routes(scope, receive, send_and_record)
        return int(statuses[0] or 500)


def _fastapi_app(reloader: Reloader, metrics: RequestMetrics, needs_token: bool) -> FastAPI:
    """The remaining routes, and the schema of all. FastAPI's own pages load from other hosts."""
    app = FastAPI(title="penchant", version=__version__, docs_url=None, redoc_url=None)
    for method, handler, query in _ROUTES:
        app.add_api_route(
            f"/{handler.__name__}",
            lambda: None,
            methods=[method],
            name=handler.__name__,
            description=handler.__doc__,
            response_model=get_type_hints(handler)["return"],
            responses=_ERRORS,
            openapi_extra=openapi_of(query, posted=method == "POST"),
        )

    @app.get("/health", responses=_ERRORS)
    async def health() -> responses.Health:
        """Answers once a model is ready to serve."""
        return {"status": "ok", "version": reloader.version, "stale": reloader.stale}

    @app.get("/metrics", response_class=PlainTextResponse)
    async def prometheus() -> PlainTextResponse:
        """Counts, latencies and the model's age over all workers, in Prometheus' format."""
        return PlainTextResponse(metrics.render(reloader), media_type=CONTENT_TYPE)

    @app.get("/", include_in_schema=False)
    @app.get("/docs", include_in_schema=False)
    async def docs() -> HTMLResponse:
        return HTMLResponse(docs_page.render(schema))

    schema = app.openapi()
    if needs_token:
        schema["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
        schema["security"], schema["paths"]["/health"]["get"]["security"] = [{"token": []}], []
    return app
