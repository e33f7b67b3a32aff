"""What a recogniser found, and its forms as text, JSON and CTM."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from tfasr._errors import InputError
from tfasr.formats._subtitles import VTT_HEADER, Subtitles
from tfasr.formats._times import Interval

FORMATS = ("text", "json", "ctm", "srt", "vtt")


class Word(NamedTuple):
    """Times are in seconds. `confidence` is the probability that the word is right."""

    word: str
    start: float
    end: float
    confidence: float


class Alternative(NamedTuple):
    """`score` is the log of its weight relative to the result's."""

    text: str
    score: float


@dataclass(frozen=True)
class Transcript:
    """`alternatives` is the n-best list, if one was asked for. It begins with `text` itself."""

    text: str
    words: list[Word] = field(default_factory=list)
    alternatives: list[Alternative] = field(default_factory=list)

    def formatted(self, format: str, id: str) -> str:
        """What `tfasr_transcribe --format` prints for an input with this id."""
        if format not in FORMATS:
            raise InputError(f"format must be one of {', '.join(FORMATS)}; got {format!r}.")
        has_list = len(self.alternatives) > 0
        if format == "text":
            ranked = [(f"{id}-{n}", text) for n, (text, _) in enumerate(self.alternatives, 1)]
            return "".join(f"{k} {v}".strip() + "\n" for k, v in ranked or [(id, self.text)])
        if format == "json":
            content = {"id": id, "text": self.text, "words": [w._asdict() for w in self.words]}
            content |= {"nbest": [a._asdict() for a in self.alternatives]} if has_list else {}
            return json.dumps(content, ensure_ascii=False) + "\n"
        if format == "ctm":
            return ctm_lines(self, id)
        return VTT_HEADER * (format == "vtt") + subtitle_cues(self, Subtitles(format))


def ctm_lines(result: Transcript, name: str, channel: str = "1", offset: float = 0.0) -> str:
    """NIST's CTM with confidences, and with `offset` added to each start."""
    return "".join(
        f"{name} {channel} {offset + start:.3f} {end - start:.3f} {word} {confidence:.3f}\n"
        for word, start, end, confidence in result.words
    )


def subtitle_cues(result: Transcript, subtitles: Subtitles) -> str:
    """The next cues of a subtitle file."""
    words = [Interval(*word[:3]) for word in result.words]
    return subtitles.cues(words, " " if " " in result.text else "")


def joined(parts: Iterable[Transcript], space: str, nbest: int) -> Transcript:
    """Consecutive parts of a recording as one. Its alternatives mix theirs."""
    texts: list[str] = []
    words: list[Word] = []
    mixes = [(0.0, dict[int, str]())]  # A score, and the parts that differ from the result's.
    for part in parts:
        others = [
            (score + other.score, {**changes, len(texts): other.text})
            for score, changes in mixes
            for other in part.alternatives[1:]
        ]
        mixes = [mixes[0], *sorted(mixes[1:] + others, key=lambda mix: -mix[0])][: max(nbest, 1)]
        texts.append(part.text)
        words += part.words

    def text(changes: dict[int, str]) -> str:
        return space.join(filter(None, (changes.get(n, own) for n, own in enumerate(texts))))

    scores: dict[str, float] = {}
    for score, changes in mixes if nbest > 1 else ():
        scores.setdefault(text(changes), round(score, 3))
    return Transcript(text({}), words, [Alternative(*pair) for pair in scores.items()])
