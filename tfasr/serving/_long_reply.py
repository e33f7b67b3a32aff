"""A reply that begins before its result is known, so that no client or proxy gives up on it."""

import re
import zlib
from collections.abc import Mapping

from fastapi import Request
from starlette.datastructures import Headers
from starlette.types import Send

# Proxies commonly give up after 60 s without a byte, and LiveKit's client after 30 s.
HEARTBEAT_SECONDS = 15.0

EVENT_STREAM = "text/event-stream"

# What may be added to a body of each type without changing its meaning.
_PADDING = {"application/json": b"\n", EVENT_STREAM: b": working\n\n"}
_ACCEPTS_GZIP = re.compile(r"\bgzip\b(?!\s*;\s*q=0(?![.0]*[1-9]))", re.IGNORECASE)
_GZIP_WINDOW_BITS = 16 + zlib.MAX_WBITS


class LongReply:
    """Sends a reply with status 200 in pieces, with heartbeats while there is nothing to send.

    Text and subtitles cannot be padded. They are compressed if the client accepts that, and their
    heartbeat is an empty gzip block.

    Attributes:
        has_begun: Whether the status and the headers have been sent.
        has_heartbeat: Whether `send_heartbeat` can send anything.
    """

    def __init__(self, request: Request, send: Send, media_type: str) -> None:
        self._send = send
        self._media_type = media_type
        self._padding = _PADDING.get(media_type, b"")
        self._compressor = None
        if not self._padding and _ACCEPTS_GZIP.search(request.headers.get("accept-encoding", "")):
            self._compressor = zlib.compressobj(wbits=_GZIP_WINDOW_BITS)
        self.has_begun = False
        self.has_heartbeat = bool(self._padding or self._compressor)

    async def begin(self, extra_headers: Mapping[str, str]) -> None:
        """Sends the status and the headers."""
        is_text = self._media_type.startswith("text/")
        headers = {
            "content-type": self._media_type + ("; charset=utf-8" if is_text else ""),
            "cache-control": "no-cache",
            "x-accel-buffering": "no",  # Or nginx would hold the pieces back.
            **extra_headers,
        }
        if self._compressor:
            headers["content-encoding"] = "gzip"
        self.has_begun = True
        start = {"type": "http.response.start", "status": 200, "headers": Headers(headers).raw}
        await self._send(start)

    async def send_heartbeat(self) -> None:
        """Sends a few bytes that the client will ignore."""
        await self.write(self._padding)

    async def write(self, content: bytes, *, is_last: bool = False) -> None:
        """Sends the next piece of the body, after the headers if those have not been sent."""
        if not self.has_begun:
            await self.begin({})
        if self._compressor:
            flush_mode = zlib.Z_FINISH if is_last else zlib.Z_SYNC_FLUSH
            content = self._compressor.compress(content) + self._compressor.flush(flush_mode)
        await self._send({"type": "http.response.body", "body": content, "more_body": not is_last})
