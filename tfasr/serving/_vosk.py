"""The WebSocket protocol of Vosk's server.

Its clients count on exactly one reply to each binary message, to `reset` and to `eof`, and on none
to `config`.
"""

import json
import math
from contextlib import suppress
from dataclasses import replace
from typing import Any

from tfasr.formats.transcripts.results import Alternative, Transcript, joined
from tfasr.serving._errors import Refusal, invalid
from tfasr.serving._grammars import grammar_of_phrase_list, grammar_of_text
from tfasr.serving._hotwords import checked_hotwords
from tfasr.serving._live_audio import AudioFormat
from tfasr.serving._session import Session, json_object

_MOST_ALTERNATIVES = 20


class VoskSession(Session):
    """A stream of binary audio messages, with JSON for settings and results."""

    _shows_words = True
    _shows_alternatives = False

    def _default_format(self) -> AudioFormat:
        return AudioFormat(self._service.config.live_rate)

    async def _accept(self) -> None:
        await self._websocket.accept()

    async def _answer(self, message: bytes | str) -> bool:
        if isinstance(message, bytes):
            finals = await self._add_audio(message)
            await self._send(self._final(finals) if finals else {"partial": self._stream.partial})
            return True
        command = json_object(message)
        if not command.keys() & {"config", "eof", "reset"}:
            reason = "A text message is JSON with `config`, `reset` or `eof`. Audio is binary."
            raise invalid(None, reason)
        if "config" in command:
            await self._service.in_thread(self._configure, command["config"])
        if "eof" in command or "reset" in command:
            await self._send_last_result()
        return "eof" not in command

    async def _send_last_result(self) -> None:
        await self._send(self._final(await self._finish_audio()))

    async def _send_error(self, refusal: Refusal) -> None:
        # Jitsi takes any reply without `partial` for a final one, and reads its `text`.
        await self._send({"text": "", **refusal.content()})

    def _encoded(self, reply: dict[str, Any]) -> str:
        # The spaces are Vosk's, for clients that search a reply and do not parse it.
        return json.dumps(reply, ensure_ascii=False, separators=(", ", " : "))

    def _configure(self, config: Any) -> None:
        """Other keys are ignored. Among them is `model`, with which Vosk's clients name a path."""
        if not isinstance(config, dict):
            raise invalid("config", "`config` must be an object.")
        settings, format = self._stream.settings, self._stream.format
        if "sample_rate" in config:
            format = replace(format, rate=_number(config, "sample_rate"))
        if config.get("grammar") and config.get("phrase_list"):
            raise invalid("grammar", "Give `grammar` or `phrase_list`, and not both.")
        if config.keys() & {"grammar", "phrase_list"}:
            listed = grammar_of_phrase_list(_strings(config, "phrase_list"))
            settings = replace(settings, grammar=listed or grammar_of_text(config.get("grammar")))
        if "hotwords" in config:
            most = self._service.config.max_hotwords
            hotwords = checked_hotwords(_strings(config, "hotwords"), "hotwords", most)
            settings = replace(settings, hotwords=tuple(hotwords))
        if "max_alternatives" in config:
            count = int(_number(config, "max_alternatives"))
            self._shows_alternatives = count > 0
            settings = replace(settings, nbest=min(max(count, 1), _MOST_ALTERNATIVES))
        if "words" in config:
            self._shows_words = bool(config["words"])
        self._stream.change(settings, format)

    def _final(self, finals: list[Transcript]) -> dict[str, Any]:
        transcript = joined(finals, self._stream.space, self._stream.settings.nbest)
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


def _strings(config: dict[str, Any], name: str) -> list[str]:
    strings = config.get(name) or []
    if not isinstance(strings, list) or not all(isinstance(each, str) for each in strings):
        raise invalid(name, f"`{name}` must be a list of strings.")
    return strings


def _number(config: dict[str, Any], name: str) -> float:
    with suppress(TypeError, ValueError, OverflowError):
        if math.isfinite(float(config[name])):
            return float(config[name])
    raise invalid(name, f"`{name}` must be a number.")
