"""The routes, and the guard that every request passes first."""

import time
from typing import Any

from fastapi import FastAPI, Request, Response, WebSocket
from fastapi.middleware.cors import CORSMiddleware
from fastapi.requests import HTTPConnection
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Receive, Scope, Send

from tfasr.serving._access import Access
from tfasr.serving._errors import Refusal, as_refusal, server_stopping
from tfasr.serving._realtime import RealtimeSession
from tfasr.serving._service import FILE, LIVE, Service
from tfasr.serving._transcriptions import WARNING_HEADER, Transcriptions
from tfasr.serving._vosk import VoskSession

_TRANSCRIPTIONS_PATH = "/v1/audio/transcriptions"
_REALTIME_PATH = "/v1/realtime"
_PATHS_HINT = f"POST files to {_TRANSCRIPTIONS_PATH}, or open a WebSocket at {_REALTIME_PATH} or /."


def create_app(service: Service, access: Access) -> FastAPI:
    """The application serves no HTML, because requests from its own origin are trusted."""
    app = FastAPI(openapi_url=None, redirect_slashes=False)
    model = {
        "id": service.config.model_name,
        "object": "model",
        "created": int(time.time()),
        "owned_by": "tfasr",
    }

    @app.get("/v1/models")
    async def list_models() -> dict[str, Any]:
        return {"object": "list", "data": [model]}

    @app.get("/v1/models/{name:path}")
    async def retrieve_model(name: str) -> dict[str, Any]:
        return {**model, "id": name}

    @app.api_route("/health", methods=["GET", "HEAD"])
    async def health() -> dict[str, str]:
        return {"status": "ok"}

    @app.get("/metrics")
    async def metrics() -> Response:
        return Response(generate_latest(service.metrics.registry), media_type=CONTENT_TYPE_LATEST)

    @app.websocket("/")
    async def vosk(websocket: WebSocket) -> None:
        await VoskSession.serve(websocket, service)

    @app.websocket(_REALTIME_PATH)
    async def realtime(websocket: WebSocket) -> None:
        await RealtimeSession.serve(websocket, service)

    @app.websocket("/{path:path}")
    async def no_such_websocket(websocket: WebSocket) -> None:
        raise Refusal(404, "unknown_url", f"Not Found. {_PATHS_HINT}")

    @app.exception_handler(HTTPException)
    async def no_such_route(request: Request, error: HTTPException) -> Response:
        message = f"{error.detail}. {_PATHS_HINT}"
        response = Refusal(error.status_code, "unknown_url", message).response()
        response.headers.update(error.headers or {})
        return response

    transcriptions: Any = Transcriptions(service)
    app.add_route(_TRANSCRIPTIONS_PATH, transcriptions, methods=["POST"])
    app.add_middleware(_Guard, service=service, access=access)
    if service.config.allowed_origins:
        app.add_middleware(
            CORSMiddleware,
            allow_origins=service.config.allowed_origins,
            allow_methods=["GET", "POST"],
            allow_headers=["*"],
            expose_headers=["Retry-After", WARNING_HEADER],
        )
    return app


class _Guard:
    """Checks access, and answers with an error object if that or the route raises.

    A route that has begun its reply deals with its errors itself.
    """

    def __init__(self, app: ASGIApp, service: Service, access: Access) -> None:
        self._app = app
        self._service = service
        self._access = access

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            self._access.check(HTTPConnection(scope))
            if self._service.is_stopping:
                raise server_stopping()
            await self._app(scope, receive, send)
        except Exception as error:
            refusal = as_refusal(error)
            protocol = LIVE if scope["type"] == "websocket" else FILE
            self._service.metrics.requests.labels(protocol, refusal.status).inc()
            await refusal.response()(scope, receive, send)
