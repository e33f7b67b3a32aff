"""A transcript in each of OpenAI's response formats."""

import json
import math
import statistics
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from tfasr.formats.transcripts.results import Transcript, Word
from tfasr.formats.transcripts.sentences import sentence_starts
from tfasr.serving._options import Options

_TEXT_TYPES = {"text": "text/plain", "srt": "text/plain", "vtt": "text/vtt"}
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


def media_type_of(options: Options) -> str:
    """The type of what `formatted` returns."""
    return _TEXT_TYPES.get(options.response_format, "application/json")


def formatted(outcome: Outcome, options: Options) -> bytes:
    """The body of the reply, in the format that the request asked for."""
    transcript, kind = outcome.transcript, options.response_format
    if kind == "text":
        return f"{transcript.labelled_text()}\n".encode()
    if kind in _TEXT_TYPES:
        return transcript.formatted(kind, "").encode()
    content = _result(outcome, options)
    if kind == "verbose_json":
        content |= _details(outcome, options)
    content["usage"] = {"type": "duration", "seconds": math.ceil(outcome.seconds)}
    return json.dumps(content, ensure_ascii=False, separators=(",", ":")).encode()


def delta_event(part: Transcript, prefix: str, space: str, options: Options) -> dict[str, Any]:
    """The event for a part of a streamed reply. `prefix` separates it from the part before."""
    event: dict[str, Any] = {"type": "transcript.text.delta", "delta": prefix + part.text}
    if options.has_logprobs:
        event["logprobs"] = logprobs_of(part, prefix, space)
    return event


def done_event(outcome: Outcome, options: Options) -> dict[str, Any]:
    """The last event of a streamed reply."""
    event = {"type": "transcript.text.done", **_result(outcome, options)}
    if outcome.warnings:
        event["warnings"] = outcome.warnings
    return event


def logprobs_of(transcript: Transcript, prefix: str, space: str) -> list[dict[str, Any]]:
    """OpenAI's `logprobs`, with a token for each word. `prefix` stands before the first."""
    logprobs = []
    for position, word in enumerate(transcript.words):
        token = (space if position else prefix) + word.word
        logprob = round(_log_confidence(word), 4)
        logprobs.append({"token": token, "bytes": list(token.encode()), "logprob": logprob})
    return logprobs


def languages_of(transcript: Transcript) -> list[dict[str, str]]:
    """OpenAI's `languages`, which is empty if no language was detected."""
    return [{"code": transcript.language}] if transcript.language else []


def _result(outcome: Outcome, options: Options) -> dict[str, Any]:
    result: dict[str, Any] = {"text": outcome.transcript.text}
    result["languages"] = languages_of(outcome.transcript)
    if options.has_logprobs:
        result["logprobs"] = logprobs_of(outcome.transcript, "", outcome.space)
    return result


def _log_confidence(word: Word) -> float:
    return math.log(max(word.confidence, _LEAST_CONFIDENCE))


def _details(outcome: Outcome, options: Options) -> dict[str, Any]:
    transcript = outcome.transcript
    details: dict[str, Any] = {
        "task": "transcribe",
        "language": (transcript.language if transcript.words else options.language) or "",
        "duration": round(outcome.seconds, 3),
    }
    if "word" in options.granularities:
        details["words"] = [word._asdict() for word in transcript.words]
        for word, channel in zip(details["words"], transcript.channels, strict=False):
            word["channel"] = channel
    if "segment" in options.granularities:
        details["segments"] = []
        for number, (channel, words) in enumerate(_words_of_segments(transcript)):
            segment = _segment(number, words, outcome.space)
            if transcript.channels:
                segment["channel"] = channel
            details["segments"].append(segment)
    return details


def _segment(number: int, words: Sequence[Word], space: str) -> dict[str, Any]:
    """As Whisper's, its text begins with a space, and it has all the fields that clients expect."""
    text = space + space.join(word.word for word in words)
    return {
        "id": number,
        "seek": 0,
        "start": words[0].start,
        "end": words[-1].end,
        "text": text,
        "tokens": [],
        "temperature": 0.0,
        "avg_logprob": round(statistics.fmean(map(_log_confidence, words)), 3),
        "compression_ratio": round(len(text.encode()) / len(zlib.compress(text.encode())), 3),
        "no_speech_prob": 0.0,
    }


def _words_of_segments(transcript: Transcript) -> list[tuple[int, list[Word]]]:
    """The channel and the words of each segment, in order of their starts."""
    by_channel: dict[int, list[Word]] = {}
    channels = transcript.channels or [0] * len(transcript.words)
    for word, channel in zip(transcript.words, channels, strict=True):
        by_channel.setdefault(channel, []).append(word)
    segments = [
        (channel, segment)
        for channel, words in by_channel.items()
        for segment in _split(words, transcript.language)
    ]
    return sorted(segments, key=lambda segment: segment[1][0].start)


def _split(words: list[Word], language: str | None) -> Iterator[list[Word]]:
    """A segment ends with its sentence, at a pause, or when it has grown too long."""
    new_sentences = set(sentence_starts([word.word for word in words], language))
    first = 0
    for position in range(1, len(words)):
        follows_pause = words[position].start - words[position - 1].end >= _PAUSE_SECONDS
        is_too_long = words[position].end - words[first].start > _LONGEST_SEGMENT_SECONDS
        if position in new_sentences or follows_pause or is_too_long:
            yield words[first:position]
            first = position
    yield words[first:]
