"""The ASGI application: its routes, and the choice of thread for each request."""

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
from penchant.server import docs_page, schemas
from penchant.server.access import Authorization
from penchant.server.handlers import Handlers
from penchant.server.parsing import openapi_of, parse_query
from penchant.server.reloader import Reloader
from penchant.server.schemas import Query

Handler = Callable[[Handlers, Any], Any]
Endpoint = Callable[[Request], Coroutine[Any, Any, Response]]

_ROUTES: tuple[tuple[str, Handler, type[Query]], ...] = (
    ("GET", Handlers.recommend, schemas.Recommend),
    ("POST", Handlers.recommend, schemas.RecommendBody),
    ("GET", Handlers.predict, schemas.Predict),
    ("POST", Handlers.predict, schemas.PredictBody),
    ("GET", Handlers.similar, schemas.Similar),
    ("GET", Handlers.explain, schemas.Explain),
    ("POST", Handlers.explain, schemas.ExplainBody),
)
_ERRORS: dict[int | str, dict[str, Any]] = {
    "4XX": {"model": schemas.Error, "description": "Refused, with the cause."}
}

# Handing a query to a thread costs more than a short list from a small catalogue does.
_INLINE_SIZE, _INLINE_CATALOGUE = 100, 50_000
_HEAVY_SIZE = 1000


def make_app(reloader: Reloader, token: str | None = None) -> FastAPI:
    """The application. FastAPI's documentation pages are off: they load from other hosts."""
    app = FastAPI(title="penchant", version=__version__, docs_url=None, redoc_url=None)
    executors = _Executors()
    endpoints: dict[str, dict[str, Endpoint]] = {}
    for method, handler, query in _ROUTES:
        path, endpoint = f"/{handler.__name__}", _endpoint(reloader, executors, handler, query)
        endpoints.setdefault(path, {})[method] = endpoint
        app.add_api_route(
            path,
            endpoint,
            methods=[method],
            name=handler.__name__,
            description=handler.__doc__,
            response_model=get_type_hints(handler)["return"],
            responses=_ERRORS,
            openapi_extra=openapi_of(query, posted=method == "POST"),
        )
    app.add_middleware(_FastPath, endpoints=endpoints)
    app.add_middleware(Authorization, token=token)  # the last added is the first to see a request

    @app.get("/health", responses=_ERRORS)
    async def health() -> schemas.Health:
        """Answers once a model is ready to serve."""
        return {"status": "ok", "version": reloader.version, "stale": reloader.stale}

    @app.get("/", include_in_schema=False)
    @app.get("/docs", include_in_schema=False)
    async def docs() -> HTMLResponse:
        return HTMLResponse(docs_page.render(schema))

    schema = app.openapi()
    if token is not None:
        schema["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
        schema["security"], schema["paths"]["/health"]["get"]["security"] = [{"token": []}], []
    return app


class _FastPath:
    """Bypasses FastAPI's routing for the model's routes: it takes as long as computing a top 10."""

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


class _Executors:
    """Heavy queries queue for one thread, so that they never hold up the ordinary ones."""

    def __init__(self) -> None:
        self._ordinary = ThreadPoolExecutor(4, "penchant-ordinary")
        self._heavy = ThreadPoolExecutor(1, "penchant-heavy")

    async def run(self, handler: Handler, handlers: Handlers, query: Query) -> bytes:
        def work() -> bytes:
            return to_json(handler(handlers, query))

        size = query.size()
        looked_up = type(query) in (schemas.Recommend, schemas.Predict)
        if looked_up and size <= _INLINE_SIZE and handlers.catalogue <= _INLINE_CATALOGUE:
            return work()
        executor = self._heavy if size > _HEAVY_SIZE else self._ordinary
        return await asyncio.get_running_loop().run_in_executor(executor, work)


def _endpoint(
    reloader: Reloader, pools: _Executors, handler: Handler, kind: type[Query]
) -> Endpoint:
    async def endpoint(request: Request) -> Response:
        try:
            query = await parse_query(request, kind)
            body = await pools.run(handler, reloader.handlers, query)
        except HTTPException as error:
            return JSONResponse({"detail": error.detail}, error.status_code)
        except PenchantError as error:
            status = 404 if isinstance(error, UnknownIdError) else 422
            return JSONResponse({"detail": str(error)[:1000]}, status)
        return Response(body, media_type="application/json")

    return endpoint
