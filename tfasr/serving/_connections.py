"""The limits on connections that uvicorn lacks. It waits for ever for a request's head, and for a
client that does not read, and it counts connections only once they have sent a request.
"""

import asyncio
import json
import socket
from typing import Any

from uvicorn.protocols.http.h11_impl import H11Protocol
from uvicorn.protocols.websockets.websockets_sansio_impl import WebSocketsSansIOProtocol

from tfasr.config import ServeConfig
from tfasr.serving._errors import RETRY_AFTER_SECONDS, Refusal

# Closing a connection with unread data resets it, and the client may then miss the reply.
_LINGER_SECONDS = 1.0


class _Deadline:
    """Breaks a connection off once it has run for so many seconds."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._timer: asyncio.TimerHandle | None = None

    def start(self, transport: asyncio.Transport) -> None:
        self.stop()
        self._timer = asyncio.get_running_loop().call_later(self._seconds, transport.abort)

    def stop(self) -> None:
        if self._timer:
            self._timer.cancel()


class HttpConnection(H11Protocol):
    """Every connection begins as one of these."""

    def __init__(self, limits: ServeConfig, **arguments: Any) -> None:
        super().__init__(**arguments)
        self._max_connections = limits.max_connections
        self._next_head = _Deadline(limits.idle_seconds)
        self._unread_reply = _Deadline(limits.idle_seconds)

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        if len(self.connections) >= self._max_connections:
            _turn_away(transport)
            return
        super().connection_made(transport)
        transport.get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        transport.set_write_buffer_limits(0)  # So any reply that is stuck calls `pause_writing`.
        self._next_head.start(transport)

    def handle_events(self) -> None:
        super().handle_events()
        is_upgraded = self.transport.get_protocol() is not self
        if is_upgraded or (self.cycle and not self.cycle.response_complete):
            self._next_head.stop()

    def on_response_complete(self) -> None:
        """The rest of a refused upload is read and thrown away, but only until this deadline."""
        if not self.transport.is_closing():
            self._next_head.start(self.transport)
        super().on_response_complete()

    def pause_writing(self) -> None:
        super().pause_writing()
        self._unread_reply.start(self.transport)

    def resume_writing(self) -> None:
        super().resume_writing()
        self._unread_reply.stop()

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self._next_head.stop()
        self._unread_reply.stop()


class LiveConnection(WebSocketsSansIOProtocol):
    """What an `HttpConnection` becomes when it is upgraded."""

    def __init__(self, limits: ServeConfig, **arguments: Any) -> None:
        super().__init__(**arguments)
        self._unread_reply = _Deadline(limits.idle_seconds)

    def pause_writing(self) -> None:
        """Reading stops too, or the answers to the client's pings could fill the memory."""
        super().pause_writing()
        self.transport.pause_reading()
        self._unread_reply.start(self.transport)

    def resume_writing(self) -> None:
        super().resume_writing()
        if not self.read_paused:
            self.transport.resume_reading()
        self._unread_reply.stop()

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self._unread_reply.stop()

    def shutdown(self) -> None:
        """uvicorn would close at once. Each stream ends by itself, after its last result."""


def _turn_away(transport: asyncio.Transport) -> None:
    message = "The server has too many connections. Try again in a moment."
    body = json.dumps(Refusal(503, "too_many_connections", message).content())
    lines = [
        "HTTP/1.1 503 Service Unavailable",
        f"Retry-After: {RETRY_AFTER_SECONDS}",
        "Content-Type: application/json",
        f"Content-Length: {len(body)}",
        "Connection: close",
        "",
        body,
    ]
    transport.set_protocol(asyncio.Protocol())  # This one ignores all that arrives.
    transport.write("\r\n".join(lines).encode())
    asyncio.get_running_loop().call_later(_LINGER_SECONDS, transport.close)
