"""OpenAI's Realtime protocol, for transcription.

The audio is recognised as it arrives. Each turn of speech is an item of the conversation, which
gets deltas while it is open, and its whole transcript once it is committed.
"""

import base64
import json
import uuid
from dataclasses import dataclass, field
from typing import Any

from fastapi import WebSocket

from tfasr.formats.transcripts.results import Transcript, joined
from tfasr.serving._errors import Refusal, invalid
from tfasr.serving._formats import languages_of, logprobs_of
from tfasr.serving._live_audio import AudioFormat
from tfasr.serving._realtime_config import RealtimeConfig
from tfasr.serving._scheduler import Client
from tfasr.serving._service import Service
from tfasr.serving._session import Session, json_object

_SUBPROTOCOL = "realtime"  # Browsers offer it, and close the socket unless it is chosen.
# A partial result has no times. Its first word is taken to have begun so long before it.
_PARTIAL_DELAY_SECONDS = 1.0


def _new_id(prefix: str) -> str:
    return f"{prefix}_{uuid.uuid4().hex[:24]}"


@dataclass
class _Turn:
    """The audio since the last commit.

    Attributes:
        start_seconds: Where it begins in the stream.
        has_speech: Whether the client has been told that speech has started.
        finals: Its results that will not change.
        sent_text: All its deltas so far, joined.
    """

    start_seconds: float
    item_id: str = field(default_factory=lambda: _new_id("item"))
    has_audio: bool = False
    has_speech: bool = False
    finals: list[Transcript] = field(default_factory=list)
    sent_text: str = ""


class RealtimeSession(Session):
    """A stream of JSON events in both directions."""

    def __init__(self, websocket: WebSocket, service: Service, client: Client) -> None:
        self._config = RealtimeConfig()
        super().__init__(websocket, service, client)
        self._id = _new_id("sess")
        self._turn = _Turn(start_seconds=0.0)
        self._previous_item_id: str | None = None

    def _default_format(self) -> AudioFormat:
        return self._config.audio_format()

    async def _accept(self) -> None:
        is_offered = _SUBPROTOCOL in self._websocket.scope["subprotocols"]
        await self._websocket.accept(_SUBPROTOCOL if is_offered else None)
        await self._send_session("session.created")

    async def _answer(self, message: bytes | str) -> bool:
        """A wrong event gets an error and changes nothing, and the session goes on."""
        event = json_object(message)
        try:
            audio = await self._answer_event(event)
        except Refusal as refusal:
            await self._send_error(refusal, event.get("event_id"))
            return True
        if audio:  # Audio that cannot be read ends the session, since more of it would follow.
            await self._append(audio)
        return True

    async def _answer_event(self, event: dict[str, Any]) -> bytes:
        """Returns the audio that the event appends, if any."""
        match event.get("type"):
            case "input_audio_buffer.append":
                return _decoded(event.get("audio"))
            case "input_audio_buffer.commit":
                await self._commit()
            case "input_audio_buffer.clear":
                await self._clear()
            case "session.update":
                await self._service.in_thread(self._update, event.get("session"))
                await self._send_session("session.updated")
            case _:
                message = (
                    "This server only transcribes. An event is a JSON object whose `type` is "
                    "session.update, or input_audio_buffer.append, .commit or .clear."
                )
                raise Refusal(400, "invalid_event", message, "type")
        return b""

    def _update(self, changes: object) -> None:
        config = self._config.updated(changes)
        settings = config.settings(self._service.config.max_hotwords)
        has_new_format = config.audio_format() != self._config.audio_format()
        format = config.audio_format() if has_new_format else self._stream.format
        self._stream.change(settings, format)
        self._config = config

    async def _append(self, audio: bytes) -> None:
        self._turn.has_audio = True
        step_start_seconds = self._stream.seconds
        await self._add_finals(await self._add_audio(audio))
        if self._stream.partial:
            await self._start_speech(step_start_seconds - _PARTIAL_DELAY_SECONDS)
        await self._send_delta(self._stream.committed)
        max_seconds = self._service.config.max_seconds
        is_too_long = self._stream.seconds - self._turn.start_seconds > max_seconds
        if is_too_long and not self._config.turn_detection:
            await self._send_last_result()
            raise Refusal(413, "audio_too_long", f"Commit the audio every {max_seconds:g} s.")

    async def _add_finals(self, finals: list[Transcript]) -> None:
        """If the server finds the turns, each result with words is one."""
        for final in finals:
            if final.text:
                self._turn.finals.append(final)
                await self._start_speech(final.words[0].start)
            if self._config.turn_detection and self._turn.has_speech:
                await self._end_turn(self._end_of_speech(final))
                self._turn.has_audio = True  # The rest of the pause is in the buffer.

    def _end_of_speech(self, final: Transcript) -> float:
        """The end of the last word, with the silence that the client asked to wait for."""
        if not final.words:
            return self._stream.seconds
        end_seconds = final.words[-1].end + (self._stream.settings.end_silence or 0)
        return min(max(end_seconds, self._turn.start_seconds), self._stream.seconds)

    async def _commit(self) -> None:
        if not self._turn.has_audio:
            message = "There is no audio to commit. Append some first."
            raise Refusal(400, "input_audio_buffer_commit_empty", message)
        self._turn.finals += await self._finish_audio()
        await self._end_turn(self._stream.seconds)

    async def _clear(self) -> None:
        self._stream.discard()
        await self._stop_speech(self._stream.seconds)
        self._turn = _Turn(self._stream.seconds)
        await self._send({"type": "input_audio_buffer.cleared"})

    async def _send_last_result(self) -> None:
        await self._add_finals(await self._finish_audio())
        if self._turn.finals or self._turn.sent_text:
            await self._end_turn(self._stream.seconds)

    async def _start_speech(self, seconds: float) -> None:
        turn, detection = self._turn, self._config.turn_detection
        if turn.has_speech or not detection:
            return
        turn.has_speech = True
        turn.start_seconds = max(seconds - detection.prefix_padding_ms / 1000, turn.start_seconds)
        start_ms = round(1000 * turn.start_seconds)
        await self._send_for_item("input_audio_buffer.speech_started", audio_start_ms=start_ms)

    async def _stop_speech(self, seconds: float) -> None:
        if self._turn.has_speech:
            end_ms = round(1000 * seconds)
            await self._send_for_item("input_audio_buffer.speech_stopped", audio_end_ms=end_ms)

    async def _end_turn(self, end_seconds: float) -> None:
        turn = self._turn
        await self._stop_speech(end_seconds)
        await self._send_committed_item()
        await self._send_delta("")
        transcript = joined(turn.finals, self._stream.space, 1)
        result: dict[str, Any] = {
            "content_index": 0,
            "transcript": transcript.text,
            "languages": languages_of(transcript),
            "usage": {"type": "duration", "seconds": round(end_seconds - turn.start_seconds, 3)},
        }
        if self._config.include:
            result["logprobs"] = logprobs_of(transcript, "", self._stream.space)
        await self._send_for_item("conversation.item.input_audio_transcription.completed", **result)
        self._previous_item_id = turn.item_id
        self._turn = _Turn(end_seconds)

    async def _send_committed_item(self) -> None:
        previous = self._previous_item_id
        await self._send_for_item("input_audio_buffer.committed", previous_item_id=previous)
        item = {
            "id": self._turn.item_id,
            "object": "realtime.item",
            "type": "message",
            "status": "completed",
            "role": "user",
            "content": [{"type": "input_audio", "transcript": None}],
        }
        for kind in ("conversation.item.added", "conversation.item.done"):
            await self._send({"type": kind, "previous_item_id": previous, "item": item})

    async def _send_delta(self, committed: str) -> None:
        """Sends what the turn's results and the listener's `committed` words have gained."""
        turn = self._turn
        texts = [*(final.text for final in turn.finals), committed]
        text = self._stream.space.join(filter(None, texts))
        if text != turn.sent_text and text.startswith(turn.sent_text):
            delta = text.removeprefix(turn.sent_text)
            turn.sent_text = text
            kind = "conversation.item.input_audio_transcription.delta"
            await self._send_for_item(kind, content_index=0, delta=delta)

    async def _send_for_item(self, kind: str, **fields: Any) -> None:
        await self._send({"type": kind, "item_id": self._turn.item_id, **fields})

    async def _send_session(self, kind: str) -> None:
        session = {"id": self._id, "object": "realtime.transcription_session"}
        await self._send({"type": kind, "session": session | self._config.model_dump()})

    async def _send_error(self, refusal: Refusal, event_id: object = None) -> None:
        error = refusal.content()["error"]
        error["event_id"] = event_id if isinstance(event_id, str) else None
        await self._send({"type": "error", "error": error})

    def _encoded(self, reply: dict[str, Any]) -> str:
        return json.dumps({"event_id": _new_id("event"), **reply})


def _decoded(audio: Any) -> bytes:
    try:
        return base64.b64decode(audio, validate=True)
    except (TypeError, ValueError):
        raise invalid("audio", "`audio` must be a string of Base64.") from None
