"""The WebSocket protocol of Vosk's server.

Its clients count on exactly one reply to each binary message, to `reset` and to `eof`, and on none
to `config`.
"""

import asyncio
import json
import math
import time
from contextlib import suppress
from dataclasses import replace
from typing import Any

from fastapi import WebSocket, WebSocketDisconnect, status

from tfasr.formats.transcripts.results import Alternative, Transcript
from tfasr.serving._errors import CLIENT_GONE_STATUS, Refusal, as_refusal, invalid
from tfasr.serving._hotwords import checked_hotwords
from tfasr.serving._live import LiveStream, Settings
from tfasr.serving._service import LIVE, Service

MOST_MESSAGE_BYTES = 1 << 20  # As in Vosk's server.

_MOST_ALTERNATIVES = 20
_STOP_CHECK_SECONDS = 0.25
_CLOSE_CODES = {500: status.WS_1011_INTERNAL_ERROR, 503: status.WS_1012_SERVICE_RESTART}


async def serve_stream(websocket: WebSocket, service: Service) -> None:
    """Raises a `Refusal` only before the handshake is complete."""
    with service.admitted(LIVE) as client:
        stream = LiveStream(service.recognizer_for(client), Settings(service.config.live_rate))
        try:
            await websocket.accept()
            ending = await _Session(websocket, service, stream).run()
        except (WebSocketDisconnect, OSError):
            ending = CLIENT_GONE_STATUS
    service.metrics.requests.labels(LIVE, ending).inc()


class _Session:
    def __init__(self, websocket: WebSocket, service: Service, stream: LiveStream) -> None:
        self._websocket = websocket
        self._service = service
        self._stream = stream
        self._shows_words = True
        self._shows_alternatives = False
        self._counted_seconds = 0.0
        self._delay = service.metrics.delay.labels(LIVE)
        self._audio_seconds = service.metrics.audio_seconds.labels(LIVE)

    async def run(self) -> int:
        """Serves the stream to its end, and returns the status to count."""
        try:
            await self._answer_until_eof()
        except WebSocketDisconnect:
            raise
        except Exception as error:
            refusal = as_refusal(error)
            # Jitsi takes any reply without `partial` for a final one, and reads its `text`.
            await self._send({"text": "", **refusal.content()})
            code = _CLOSE_CODES.get(refusal.status, status.WS_1008_POLICY_VIOLATION)
            await self._websocket.close(code, refusal.code)
            return refusal.status
        await self._websocket.close()
        return 200

    async def _answer_until_eof(self) -> None:
        while True:
            message = await self._next_message()
            if isinstance(message, bytes):
                await self._answer_audio(message)
                continue
            command = _parsed(message)
            if "config" in command:
                await self._service.in_thread(self._configure, command["config"])
            if "eof" in command or "reset" in command:
                await self._send_all_text()
            if "eof" in command:
                return

    async def _next_message(self) -> bytes | str:
        """If the stream must end, sends its last result and raises the reason."""
        loop, idle_seconds = asyncio.get_running_loop(), self._service.config.live_idle_seconds
        idle_at = loop.time() + idle_seconds
        while loop.time() < min(idle_at, self._service.streams_end_at):
            with suppress(TimeoutError):
                async with asyncio.timeout(_STOP_CHECK_SECONDS):
                    message = await self._websocket.receive()
                if message["type"] == "websocket.disconnect":
                    raise WebSocketDisconnect
                content: bytes | str = message.get("text") or message.get("bytes") or b""
                return content
        is_idle = loop.time() >= idle_at
        await self._send_all_text()
        if is_idle:
            raise Refusal(408, "idle_timeout", f"The stream sent nothing for {idle_seconds:g} s.")
        raise Refusal(503, "server_stopping", "The server is stopping. Connect again.")

    async def _answer_audio(self, message: bytes) -> None:
        final = None
        if self._stream.add(message):
            arrived_at = time.monotonic()
            final = await self._service.in_thread(self._stream.step)
            self._delay.observe(time.monotonic() - arrived_at)
        await self._send(self._final(final) if final else {"partial": self._stream.partial})

    async def _send_all_text(self) -> None:
        await self._send(self._final(await self._service.in_thread(self._stream.finish)))

    def _configure(self, config: Any) -> None:
        """Other keys are ignored. Among them is `model`, with which Vosk's clients name a path."""
        if not isinstance(config, dict):
            raise invalid("config", "`config` must be an object.")
        settings = self._stream.settings
        if "sample_rate" in config:
            settings = replace(settings, sample_rate=_number(config, "sample_rate"))
        if "phrase_list" in config:
            phrases = config["phrase_list"] or []
            if not isinstance(phrases, list) or not all(isinstance(p, str) for p in phrases):
                raise invalid("phrase_list", "`phrase_list` must be a list of strings.")
            hotwords = checked_hotwords(phrases, "phrase_list", self._service.config.max_hotwords)
            settings = replace(settings, hotwords=tuple(hotwords))
        if "max_alternatives" in config:
            count = int(_number(config, "max_alternatives"))
            self._shows_alternatives = count > 0
            settings = replace(settings, nbest=min(max(count, 1), _MOST_ALTERNATIVES))
        if "words" in config:
            self._shows_words = bool(config["words"])
        self._stream.change(settings)

    def _final(self, transcript: Transcript) -> dict[str, Any]:
        best: dict[str, Any] = {}
        if self._shows_words and transcript.words:
            best["result"] = [
                {"conf": word.confidence, "end": word.end, "start": word.start, "word": word.word}
                for word in transcript.words
            ]
        best["text"] = transcript.text
        if not self._shows_alternatives:
            return best
        ranked = transcript.alternatives or [Alternative(transcript.text, 0.0)]
        alternatives = [{"confidence": score, "text": text} for text, score in ranked]
        alternatives[0] |= best
        return {"alternatives": alternatives}

    async def _send(self, reply: dict[str, Any]) -> None:
        self._audio_seconds.inc(self._stream.seconds - self._counted_seconds)
        self._counted_seconds = self._stream.seconds
        if self._stream.warnings:
            reply["warnings"], self._stream.warnings = self._stream.warnings, []
        # The spaces are Vosk's, for clients that search a reply and do not parse it.
        text = json.dumps(reply, ensure_ascii=False, separators=(", ", " : "))
        await self._websocket.send_text(text)


def _parsed(message: str) -> dict[str, Any]:
    with suppress(ValueError, RecursionError):
        command = json.loads(message)
        if isinstance(command, dict) and command.keys() & {"config", "eof", "reset"}:
            return command
    raise invalid(None, "A text message is JSON with `config`, `reset` or `eof`. Audio is binary.")


def _number(config: dict[str, Any], name: str) -> float:
    with suppress(TypeError, ValueError, OverflowError):
        if math.isfinite(float(config[name])):
            return float(config[name])
    raise invalid(name, f"`{name}` must be a number.")
