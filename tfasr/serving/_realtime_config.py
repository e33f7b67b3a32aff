"""The `session` object of OpenAI's Realtime protocol, for transcription."""

from typing import Any, Literal

from pydantic import BaseModel, Field, ValidationError

from tfasr.config.serving import LEAST_RATE_HZ, MOST_RATE_HZ
from tfasr.serving._errors import invalid
from tfasr.serving._hotwords import hotwords_of_request
from tfasr.serving._live import Settings
from tfasr.serving._live_audio import AudioFormat
from tfasr.serving._options import stated_language

_PCM_RATE_HZ = 24_000
_G711_RATE_HZ = 8000
_G711_ENCODINGS = {"audio/pcmu": "ULAW", "audio/pcma": "ALAW"}
_SHORTEST_SILENCE_MS = 100
_LONGEST_SILENCE_MS = 10_000
# OpenAI finds no turns for these models, so their clients commit without turning that off.
_MODELS_WITHOUT_TURN_DETECTION = ("gpt-live-transcribe", "gpt-realtime-whisper")


class _Format(BaseModel):
    type: Literal["audio/pcm", "audio/pcmu", "audio/pcma"] = "audio/pcm"
    rate: int | None = Field(default=None, ge=LEAST_RATE_HZ, le=MOST_RATE_HZ)


class _Transcription(BaseModel):
    model: str | None = Field(default=None, max_length=1000)
    language: str | None = Field(default=None, max_length=1000)
    languages: list[str] | None = None
    prompt: str | None = Field(default=None, max_length=256_000)
    keywords: list[str] | None = None


class _TurnDetection(BaseModel):
    type: Literal["server_vad", "semantic_vad"] = "server_vad"
    prefix_padding_ms: int = Field(default=300, ge=0, le=_LONGEST_SILENCE_MS)
    silence_duration_ms: int | None = Field(default=None, ge=0, le=_LONGEST_SILENCE_MS)


class _Input(BaseModel):
    format: _Format = _Format(rate=_PCM_RATE_HZ)
    transcription: _Transcription | None = _Transcription()
    turn_detection: _TurnDetection | None = _TurnDetection()


class _Audio(BaseModel):
    input: _Input = _Input()


class RealtimeConfig(BaseModel):
    """The fields that have an effect. Others, such as `noise_reduction`, are dropped."""

    type: Literal["transcription"] = "transcription"
    audio: _Audio = _Audio()
    include: list[Literal["item.input_audio_transcription.logprobs"]] | None = None

    @property
    def turn_detection(self) -> _TurnDetection | None:
        """None if only the client's commits end a turn."""
        return self.audio.input.turn_detection

    def updated(self, changes: object) -> "RealtimeConfig":
        """Returns a copy with the fields of a `session.update`, or raises a `Refusal`."""
        try:
            config = RealtimeConfig.model_validate(_merged(self.model_dump(), changes))
            given = RealtimeConfig.model_validate(changes).audio.input
        except ValidationError as error:
            problem = error.errors()[0]
            param = ".".join(map(str, ("session", *problem["loc"])))
            raise invalid(param, f"`{param}` is not valid. {problem['msg']}.") from None
        if "format" in given.model_fields_set:  # A rate does not carry over to another encoding.
            config.audio.input.format = given.format
        model = (given.transcription and given.transcription.model) or ""
        is_manual_by_default = model.startswith(_MODELS_WITHOUT_TURN_DETECTION)
        if is_manual_by_default and "turn_detection" not in given.model_fields_set:
            config.audio.input.turn_detection = None
        return config

    def audio_format(self) -> AudioFormat:
        """The format of the appended audio."""
        format = self.audio.input.format
        if format.type in _G711_ENCODINGS:
            return AudioFormat(_G711_RATE_HZ, _G711_ENCODINGS[format.type])
        return AudioFormat(format.rate or _PCM_RATE_HZ)

    def settings(self, most_hotwords: int) -> Settings:
        """The settings of the recognition. Raises a `Refusal` for too many hotwords."""
        hints = self.audio.input.transcription or _Transcription()
        hotwords = hotwords_of_request(hints.keywords or [], hints.prompt or "", most_hotwords)
        silence_ms = self.turn_detection.silence_duration_ms if self.turn_detection else None
        return Settings(
            hotwords=tuple(hotwords),
            language=stated_language(hints.languages or [hints.language or ""]),
            end_silence=None
            if silence_ms is None
            else max(silence_ms, _SHORTEST_SILENCE_MS) / 1000,
        )


def _merged(current: Any, changes: Any) -> Any:
    """Returns `current` with the changes applied. Fields that they leave out keep their values."""
    if not (isinstance(current, dict) and isinstance(changes, dict)):
        return changes
    return current | {key: _merged(current.get(key), value) for key, value in changes.items()}
