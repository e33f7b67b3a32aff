"""The life of a live stream on a WebSocket, whichever protocol it speaks."""

import abc
import asyncio
import json
import time
from contextlib import suppress
from typing import Any

from fastapi import WebSocket, WebSocketDisconnect, status

from tfasr.formats.transcripts.results import Transcript
from tfasr.serving._errors import CLIENT_GONE_STATUS, Refusal, as_refusal, server_stopping
from tfasr.serving._live import LiveStream
from tfasr.serving._live_audio import AudioFormat
from tfasr.serving._scheduler import Client
from tfasr.serving._service import LIVE, Service

MOST_MESSAGE_BYTES = 1 << 20  # As in Vosk's server.

_STOP_CHECK_SECONDS = 0.25
_CLOSE_CODES = {500: status.WS_1011_INTERNAL_ERROR, 503: status.WS_1012_SERVICE_RESTART}


class Session(abc.ABC):
    """Admits a stream, keeps its limits and metrics, and ends it. A subclass adds a protocol."""

    def __init__(self, websocket: WebSocket, service: Service, client: Client) -> None:
        self._websocket = websocket
        self._service = service
        self._stream = LiveStream(service.recognizer_for(client), self._default_format())
        self._counted_seconds = 0.0
        self._delay = service.metrics.delay.labels(LIVE)
        self._audio_seconds = service.metrics.audio_seconds.labels(LIVE)

    @classmethod
    async def serve(cls, websocket: WebSocket, service: Service) -> None:
        """Serves a stream to its end. Raises a `Refusal` only before the handshake is complete."""
        with service.admitted(LIVE) as client:
            try:
                ending = await cls(websocket, service, client)._run()
            except (WebSocketDisconnect, OSError):
                ending = CLIENT_GONE_STATUS
        service.metrics.requests.labels(LIVE, ending).inc()

    @abc.abstractmethod
    def _default_format(self) -> AudioFormat:
        """The format of a stream that states none."""

    @abc.abstractmethod
    async def _accept(self) -> None:
        """Completes the handshake, and sends any greeting."""

    @abc.abstractmethod
    async def _answer(self, message: bytes | str) -> bool:
        """Acts on a message, and says whether the stream goes on. An error ends the stream."""

    @abc.abstractmethod
    async def _send_last_result(self) -> None:
        """Sends the text of all audio so far, before the server ends the stream."""

    @abc.abstractmethod
    async def _send_error(self, refusal: Refusal) -> None:
        """Tells the client of an error."""

    @abc.abstractmethod
    def _encoded(self, reply: dict[str, Any]) -> str:
        """The text of a message to the client."""

    async def _add_audio(self, content: bytes) -> list[Transcript]:
        """Returns any results that have become final."""
        if not self._stream.add(content):
            return []
        arrived_at = time.monotonic()
        finals = await self._service.in_thread(self._stream.step)
        self._delay.observe(time.monotonic() - arrived_at)
        self._count_audio()
        return finals

    async def _finish_audio(self) -> list[Transcript]:
        """Makes all text so far final, and returns it."""
        finals = await self._service.in_thread(self._stream.finish)
        self._count_audio()
        return finals

    async def _send(self, reply: dict[str, Any]) -> None:
        if self._stream.warnings:
            reply["warnings"], self._stream.warnings = self._stream.warnings, []
        await self._websocket.send_text(self._encoded(reply))

    async def _run(self) -> int:
        """Returns the status to count."""
        await self._accept()
        try:
            while await self._answer(await self._next_message()):
                pass
        except WebSocketDisconnect as disconnect:
            return 200 if disconnect.code == status.WS_1000_NORMAL_CLOSURE else CLIENT_GONE_STATUS
        except Exception as error:
            refusal = as_refusal(error)
            await self._send_error(refusal)
            code = _CLOSE_CODES.get(refusal.status, status.WS_1008_POLICY_VIOLATION)
            await self._websocket.close(code, refusal.code)
            return refusal.status
        await self._websocket.close()
        return 200

    async def _next_message(self) -> bytes | str:
        """If the stream must end, sends its last result and raises the reason."""
        loop, idle_seconds = asyncio.get_running_loop(), self._service.config.live_idle_seconds
        idle_at = loop.time() + idle_seconds
        while loop.time() < min(idle_at, self._service.streams_end_at):
            with suppress(TimeoutError):
                async with asyncio.timeout(_STOP_CHECK_SECONDS):
                    message = await self._websocket.receive()
                if message["type"] == "websocket.disconnect":
                    raise WebSocketDisconnect(message["code"])
                content: bytes | str = message.get("text") or message.get("bytes") or b""
                return content
        is_idle = loop.time() >= idle_at
        await self._send_last_result()
        if is_idle:
            raise Refusal(408, "idle_timeout", f"The stream sent nothing for {idle_seconds:g} s.")
        raise server_stopping()

    def _count_audio(self) -> None:
        self._audio_seconds.inc(self._stream.seconds - self._counted_seconds)
        self._counted_seconds = self._stream.seconds


def json_object(message: bytes | str) -> dict[str, Any]:
    """The JSON object in a message. It is empty if the message holds anything else."""
    with suppress(ValueError, RecursionError):
        content = json.loads(message)
        if isinstance(content, dict):
            return content
    return {}
