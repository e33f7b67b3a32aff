"""The limits on connections that uvicorn lacks.

uvicorn waits for ever for a request's head and for a client that does not read, and it counts
connections only once they have sent a request. The code here adds those limits from outside,
through asyncio's `Protocol` and `Transport` and through ASGI.
"""

import asyncio
import json
import math
import socket
import time
from collections.abc import Callable
from typing import Any, cast

from starlette.types import ASGIApp, Receive, Scope, Send

from tfasr.config import ServeConfig
from tfasr.serving._errors import RETRY_AFTER_SECONDS, Refusal

# A load balancer must be the one that closes an idle connection, or it may send a request into a
# closed one. Google's waits for 600 s, and most others for 60 s.
KEEP_ALIVE_SECONDS = 620
# Closing a connection with unread data resets it, and the client may then miss the reply.
_LINGER_SECONDS = 1.0
# Results wait until the client reads. Only the answers to its pings can pile up like this.
_MOST_UNREAD_WEBSOCKET_BYTES = 2_000_000

# The host and port of the client, and those of the server.
_Addresses = tuple[object, ...]


class Connections:
    """All open connections. Only the event loop's thread may use it."""

    def __init__(self, config: ServeConfig) -> None:
        self._config = config
        self._open: dict[_Addresses, _Connection] = {}

    def protocol_factory(self, http: Callable[..., asyncio.Protocol]) -> Callable[..., Any]:
        """Returns a factory of protocols that pass each admitted connection on to `http`."""

        def create(**arguments: Any) -> _Connection:
            return _Connection(http(**arguments), self._admit, self._config.idle_seconds)

        return create

    def tracking(self, app: ASGIApp) -> ASGIApp:
        """Wraps `app`, so that each connection knows when a request is under way on it."""

        async def tracked(scope: Scope, receive: Receive, send: Send) -> None:
            connection = self._open.get((*(scope["client"] or ()), *(scope["server"] or ())))
            if connection is None:  # The client has gone already.
                return
            connection.begin_request(is_websocket=scope["type"] == "websocket")
            try:
                await app(scope, receive, send)
            finally:
                connection.end_request()

        return tracked

    def close_stalled(self) -> None:
        """Closes the connections that are past a limit. Call it several times a second."""
        self._forget_closed()
        for connection in self._open.values():
            connection.close_if_stalled()

    def has_websockets(self) -> bool:
        """Whether any WebSocket was still open at the last check."""
        return any(connection.is_websocket for connection in self._open.values())

    def _admit(self, connection: "_Connection") -> bool:
        """At the limit, the connection that has been kept alive for longest makes room."""
        if len(self._open) >= self._config.max_connections:
            self._forget_closed()
        if len(self._open) >= self._config.max_connections:
            unused = [other for other in self._open.values() if other.is_kept_alive]
            if not unused:
                return False
            oldest = min(unused, key=lambda other: other.request_deadline)
            self._open.pop(oldest.addresses).transport.close()
        self._open[connection.addresses] = connection
        return True

    def _forget_closed(self) -> None:
        self._open = {key: each for key, each in self._open.items() if not each.is_closed}


class _Connection(asyncio.Protocol):
    """Passes all events on to the HTTP protocol.

    An upgrade to a WebSocket replaces this protocol, so the limits read only the transport.

    Attributes:
        request_deadline: The monotonic time by which the next request's head must be complete.
    """

    transport: asyncio.Transport
    addresses: _Addresses

    def __init__(
        self, http: asyncio.Protocol, admit: Callable[["_Connection"], bool], idle_seconds: float
    ) -> None:
        self.is_websocket = False
        self.request_deadline = time.monotonic() + idle_seconds
        self._http = http
        self._admit = admit
        self._idle_seconds = idle_seconds
        self._requests_under_way = 0
        self._is_between_requests = False
        self._reading_deadline = math.inf

    @property
    def is_closed(self) -> bool:
        return bool(self.transport.get_extra_info("socket").fileno() < 0)

    @property
    def is_kept_alive(self) -> bool:
        """Whether its last reply has been sent, and no other request has begun."""
        return self._is_between_requests and not self.transport.get_write_buffer_size()

    def begin_request(self, *, is_websocket: bool) -> None:
        self.is_websocket = is_websocket
        self._requests_under_way += 1
        self._is_between_requests = False
        self.request_deadline = math.inf

    def end_request(self) -> None:
        self._requests_under_way -= 1
        if not self._requests_under_way:
            self._is_between_requests = not self.is_websocket
            self.request_deadline = time.monotonic() + KEEP_ALIVE_SECONDS

    def close_if_stalled(self) -> None:
        now = time.monotonic()
        unread_bytes = self.transport.get_write_buffer_size()
        if unread_bytes:
            self._reading_deadline = min(self._reading_deadline, now + self._idle_seconds)
        else:
            self._reading_deadline = math.inf
        is_flooded = self.is_websocket and unread_bytes > _MOST_UNREAD_WEBSOCKET_BYTES
        if is_flooded or now > min(self.request_deadline, self._reading_deadline):
            self.transport.abort()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)
        client = transport.get_extra_info("peername") or ()
        server = transport.get_extra_info("sockname") or ()
        self.addresses = (*client[:2], *server[:2])
        if not self._admit(self):
            _turn_away(self.transport)
            return
        transport.get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._http.connection_made(transport)

    def data_received(self, data: bytes) -> None:
        if self._is_between_requests:  # It is the next head, or the rest of a refused upload.
            self._is_between_requests = False
            self.request_deadline = time.monotonic() + self._idle_seconds
        self._http.data_received(data)

    def eof_received(self) -> bool | None:
        return self._http.eof_received()

    def pause_writing(self) -> None:
        self._http.pause_writing()

    def resume_writing(self) -> None:
        self._http.resume_writing()

    def connection_lost(self, exc: Exception | None) -> None:
        self._http.connection_lost(exc)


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
