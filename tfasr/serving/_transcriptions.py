"""OpenAI's `POST /v1/audio/transcriptions`."""

import asyncio
import functools
import json
import time
from collections.abc import Callable
from typing import Any

from fastapi import Request
from starlette.types import Receive, Scope, Send

from tfasr.formats.transcripts.results import Transcript, joined
from tfasr.inference import Recognizer
from tfasr.serving._errors import CLIENT_GONE_STATUS, ClientGone, as_refusal, invalid
from tfasr.serving._form import read_form
from tfasr.serving._formats import Outcome, formatted
from tfasr.serving._hotwords import checked_hotwords, favouring, terms_of
from tfasr.serving._options import Options, read_options
from tfasr.serving._service import FILE, Service
from tfasr.serving._turns import Client
from tfasr.serving._upload import Upload

WARNING_HEADER = "X-Tfasr-Warning"

_MOST_WARNINGS = 5
_EVENT_HEADERS = [
    (b"content-type", b"text/event-stream; charset=utf-8"),
    (b"cache-control", b"no-cache"),
    (b"x-accel-buffering", b"no"),  # Or nginx would hold the events back.
]


class Transcriptions:
    """An ASGI application, so that a request keeps its place in the queue until its last event."""

    def __init__(self, service: Service) -> None:
        self._service = service

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        service, request = self._service, Request(scope, receive)
        file = bytearray()
        try:
            with service.admitted(FILE) as client:
                on_bytes = functools.partial(service.add_upload_bytes, client)
                options = read_options(await read_form(request, file, service.config, on_bytes))
                status = await _Transcription(service, client, file, options).answer(request, send)
        except ClientGone:
            status = CLIENT_GONE_STATUS
        finally:
            file.clear()  # An error's traceback would keep it until the next garbage collection.
        service.metrics.requests.labels(FILE, status).inc()


class _Transcription:
    """One request whose upload has arrived."""

    def __init__(self, service: Service, client: Client, file: bytearray, options: Options) -> None:
        if not file:
            raise invalid("file", "The field `file` is missing or empty. Send the audio in it.")
        self._service = service
        self._client = client
        self._file = file
        self._options = options
        self._arrived_at = time.monotonic()

    async def answer(self, request: Request, send: Send) -> int:
        """Sends the reply, and returns the status to count."""
        watching = asyncio.create_task(self._drop_when_gone(request))
        try:
            if self._options.is_streamed:
                return await self._send_events(send)
            outcome = await self._start(on_text=lambda text: None)
            response = await self._service.in_thread(formatted, outcome, self._options)
            if outcome.warnings:
                response.headers[WARNING_HEADER] = " ".join(outcome.warnings)
            await response(request.scope, request.receive, send)
            return response.status_code
        finally:
            watching.cancel()

    async def _drop_when_gone(self, request: Request) -> None:
        while (await request.receive())["type"] != "http.disconnect":
            pass
        self._service.turns.drop(self._client)

    async def _send_events(self, send: Send) -> int:
        """An error before the first words is raised, and so gets its own status."""
        deltas: asyncio.Queue[str | None] = asyncio.Queue()
        loop = asyncio.get_running_loop()
        work = self._start(on_text=lambda text: loop.call_soon_threadsafe(deltas.put_nowait, text))
        work.add_done_callback(lambda _: deltas.put_nowait(None))
        delta = await deltas.get()
        if delta is None:
            work.result()
            delta = ""  # A stream always begins with a delta.
            deltas.put_nowait(None)
        await send({"type": "http.response.start", "status": 200, "headers": _EVENT_HEADERS})
        while delta is not None:
            await _send_event(send, {"type": "transcript.text.delta", "delta": delta})
            delta = await deltas.get()
        status, last_event = _ending(work)
        await _send_event(send, last_event)
        await send({"type": "http.response.body"})
        return status

    def _start(self, on_text: Callable[[str], object]) -> asyncio.Future[Outcome]:
        recognizer = self._service.recognizer_for(self._client)
        return self._service.in_thread(self._transcribe, recognizer, on_text)

    def _transcribe(self, recognizer: Recognizer, on_text: Callable[[str], object]) -> Outcome:
        """Runs in a thread. `on_text` is told what each part adds to the text."""
        config, metrics = self._service.config, self._service.metrics
        hotwords = _hotwords(self._options, config.max_hotwords)
        upload = Upload(self._file, self._client, config.max_seconds)
        source = upload.source()
        recognizer = favouring(recognizer, hotwords, upload.warnings)
        parts: list[Transcript] = []
        for part in recognizer.recognize_in_parts(source, with_words=self._options.needs_times):
            if part.text:
                on_text(recognizer.space + part.text if parts else part.text)
                parts.append(part)
        transcript = parts[0] if len(parts) == 1 else joined(parts, recognizer.space, 1)
        metrics.audio_seconds.labels(FILE).inc(upload.seconds)
        metrics.delay.labels(FILE).observe(time.monotonic() - self._arrived_at)
        warnings = list(dict.fromkeys(upload.warnings))[:_MOST_WARNINGS]
        return Outcome(transcript, upload.seconds, recognizer.space, warnings)


def _hotwords(options: Options, most: int) -> list[str]:
    keywords = checked_hotwords(options.keywords, "keywords", most)
    return keywords + checked_hotwords(terms_of(options.prompt), "prompt", most)


def _ending(work: asyncio.Future[Outcome]) -> tuple[int, dict[str, Any]]:
    """The status to count for a stream of events, and its last event."""
    try:
        outcome = work.result()
    except ClientGone:
        raise
    except Exception as error:
        refusal = as_refusal(error)
        return refusal.status, refusal.content()
    event: dict[str, Any] = {"type": "transcript.text.done", "text": outcome.transcript.text}
    if outcome.warnings:
        event["warnings"] = outcome.warnings
    return 200, event


async def _send_event(send: Send, event: dict[str, Any]) -> None:
    body = f"data: {json.dumps(event)}\n\n".encode()
    await send({"type": "http.response.body", "body": body, "more_body": True})
