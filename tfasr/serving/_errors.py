"""How a request ends early, and what the client and the log are told."""

import logging
import traceback
from typing import Any

from fastapi.responses import JSONResponse

_LOG = logging.getLogger(__name__)

RETRY_AFTER_SECONDS = 2
# No reply is sent with this status. It is what nginx counts for a client that has gone.
CLIENT_GONE_STATUS = 499
_BUSY_STATUSES = (429, 503)


class ClientGone(Exception):
    """Nobody waits for the result any more."""


class Refusal(Exception):
    """An error for the client. Its message must hold no path of the server's.

    Args:
        status: The HTTP status.
        code: A short name for programs to test.
        param: The field of the request that is at fault.
    """

    def __init__(self, status: int, code: str, message: str, param: str | None = None) -> None:
        super().__init__(message)
        self.status = status
        self.code = code
        self.param = param

    def content(self) -> dict[str, Any]:
        """OpenAI's error object."""
        kind = "invalid_request_error"
        if self.status == 429:
            kind = "rate_limit_error"
        elif self.status >= 500:
            kind = "server_error"
        error = {"message": str(self), "type": kind, "param": self.param, "code": self.code}
        return {"error": error}

    def response(self) -> JSONResponse:
        """The reply to a request, or to the handshake of a WebSocket."""
        headers = {}
        if self.status in _BUSY_STATUSES:
            headers["Retry-After"] = str(RETRY_AFTER_SECONDS)
        if self.status == 401:
            headers["WWW-Authenticate"] = "Bearer"
        if self.status == 408:
            headers["Connection"] = "close"
        return JSONResponse(self.content(), self.status, headers)


def invalid(param: str | None, message: str) -> Refusal:
    """The refusal of a wrong value."""
    return Refusal(400, "invalid_value", message, param)


def server_stopping() -> Refusal:
    """The refusal of new work, and the end of live streams, after SIGTERM."""
    return Refusal(503, "server_stopping", "The server is stopping. Connect again.")


def as_refusal(error: Exception) -> Refusal:
    """Any other error is the server's fault. Its message may hold a client's text or a path, and
    so only its type and its place in the code are logged.
    """
    if isinstance(error, Refusal):
        return error
    frames = "".join(traceback.format_tb(error.__traceback__))
    _LOG.error("A request failed with %s:\n%s", type(error).__name__, frames.rstrip())
    return Refusal(500, "internal_error", "The server failed. Its log says where.")
