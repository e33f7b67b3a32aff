"""A transcript in each of OpenAI's response formats."""

import math
import statistics
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from fastapi.responses import JSONResponse, Response

from tfasr.formats.transcripts.results import Transcript, Word
from tfasr.formats.transcripts.sentences import sentence_starts
from tfasr.serving._options import Options

_SUBTITLE_TYPES = {"srt": "text/plain", "vtt": "text/vtt"}
_PAUSE_SECONDS = 0.7
_LONGEST_SEGMENT_SECONDS = 30.0
_LEAST_CONFIDENCE = 0.001  # Confidences are rounded, and so may be 0.


@dataclass(frozen=True)
class Outcome:
    """The result of a request.

    Attributes:
        seconds: The length of the recording.
        space: What stands between two words.
    """

    transcript: Transcript
    seconds: float
    space: str
    warnings: list[str]


def formatted(outcome: Outcome, options: Options) -> Response:
    """The reply in the format that the request asked for."""
    transcript, kind = outcome.transcript, options.response_format
    if kind == "text":
        return Response(transcript.text + "\n", media_type="text/plain")
    if kind in _SUBTITLE_TYPES:
        return Response(transcript.formatted(kind, ""), media_type=_SUBTITLE_TYPES[kind])
    content: dict[str, Any] = {"text": transcript.text}
    if kind == "verbose_json":
        content |= _details(outcome, options)
    content["usage"] = {"type": "duration", "seconds": math.ceil(outcome.seconds)}
    return JSONResponse(content)


def _details(outcome: Outcome, options: Options) -> dict[str, Any]:
    transcript = outcome.transcript
    details: dict[str, Any] = {
        "task": "transcribe",
        "language": options.language or "unknown",
        "duration": round(outcome.seconds, 3),
    }
    if "word" in options.granularities:
        details["words"] = [word._asdict() for word in transcript.words]
        for word, channel in zip(details["words"], transcript.channels, strict=False):
            word["channel"] = channel
    if "segment" in options.granularities:
        details["segments"] = [
            _segment(number, words, outcome.space)
            for number, words in enumerate(_words_of_segments(transcript))
        ]
    return details


def _segment(number: int, words: Sequence[Word], space: str) -> dict[str, Any]:
    """As Whisper's, its text begins with a space, and it has all the fields that clients expect."""
    text = space + space.join(word.word for word in words)
    log_probs = [math.log(max(word.confidence, _LEAST_CONFIDENCE)) for word in words]
    return {
        "id": number,
        "seek": 0,
        "start": words[0].start,
        "end": words[-1].end,
        "text": text,
        "tokens": [],
        "temperature": 0.0,
        "avg_logprob": round(statistics.fmean(log_probs), 3),
        "compression_ratio": round(len(text.encode()) / len(zlib.compress(text.encode())), 3),
        "no_speech_prob": 0.0,
    }


def _words_of_segments(transcript: Transcript) -> list[list[Word]]:
    """In order of their starts. Each is of one channel."""
    by_channel: dict[int, list[Word]] = {}
    channels = transcript.channels or [0] * len(transcript.words)
    for word, channel in zip(transcript.words, channels, strict=True):
        by_channel.setdefault(channel, []).append(word)
    segments = [segment for words in by_channel.values() for segment in _split(words)]
    return sorted(segments, key=lambda words: words[0].start)


def _split(words: list[Word]) -> Iterator[list[Word]]:
    """A segment ends with its sentence, at a pause, or when it has grown too long."""
    new_sentences = set(sentence_starts([word.word for word in words]))
    first = 0
    for position in range(1, len(words)):
        follows_pause = words[position].start - words[position - 1].end >= _PAUSE_SECONDS
        is_too_long = words[position].end - words[first].start > _LONGEST_SEGMENT_SECONDS
        if position in new_sentences or follows_pause or is_too_long:
            yield words[first:position]
            first = position
    yield words[first:]
