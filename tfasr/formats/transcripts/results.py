"""What a recogniser found, and its forms as text, JSON and CTM."""

import itertools
import json
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from tfasr._errors import InputError
from tfasr.formats.transcripts._times import Interval
from tfasr.formats.transcripts.subtitles import VTT_HEADER, Subtitles
from tfasr.formats.transcripts.turns import channel_label, phrase_numbers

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
    """The result for one recording.

    Attributes:
        alternatives: The n-best list, if one was asked for. It begins with `text` itself.
        channels: The channel of each of `words`, from 0, if the channels were recognised apart.
            Otherwise it is empty.
        language: Its ISO 639-1 code, or None if the model does not seem to know the language.
    """

    text: str
    words: list[Word] = field(default_factory=list)
    alternatives: list[Alternative] = field(default_factory=list)
    channels: list[int] = field(default_factory=list)
    language: str | None = None

    def labelled_text(self) -> str:
        """Returns `text`, with the channel before each turn if more than one channel has words."""
        if len(set(self.channels)) < 2:
            return self.text
        numbers = phrase_numbers([(word.start, word.end) for word in self.words], self.channels)
        order = sorted(range(len(numbers)), key=numbers.__getitem__)
        space = _space_of(self)
        return " ".join(
            f"{channel_label(channel)} {space.join(self.words[n].word for n in turn)}"
            for channel, turn in itertools.groupby(order, key=self.channels.__getitem__)
        )

    def formatted(self, format: str, id: str) -> str:
        """What `tfasr_transcribe --format` prints for an input with this id."""
        if format not in FORMATS:
            raise InputError(f"format must be one of {', '.join(FORMATS)}; got {format!r}.")
        has_list = len(self.alternatives) > 0
        if format == "text":
            ranked = [(f"{id}-{n}", text) for n, (text, _) in enumerate(self.alternatives, 1)]
            lines = ranked or [(id, self.labelled_text())]
            return "".join(f"{key} {text}".strip() + "\n" for key, text in lines)
        if format == "json":
            words = [word._asdict() for word in self.words]
            for word, channel in zip(words, self.channels, strict=False):
                word["channel"] = channel
            content = {"id": id, "text": self.text, "language": self.language, "words": words}
            content |= {"nbest": [a._asdict() for a in self.alternatives]} if has_list else {}
            return json.dumps(content, ensure_ascii=False) + "\n"
        if format == "ctm":
            return ctm_lines(self, id)
        header = VTT_HEADER if format == "vtt" else ""
        return header + subtitle_cues(self, Subtitles(format))


def ctm_lines(result: Transcript, name: str, channel: str = "1", offset: float = 0.0) -> str:
    """NIST's CTM with confidences, and with `offset` added to each start.

    Words that have their own channel show that in place of `channel`. CTM counts them from 1.
    """
    channels = [str(own + 1) for own in result.channels] or [channel] * len(result.words)
    return "".join(
        f"{name} {shown} {offset + start:.3f} {end - start:.3f} {word} {confidence:.3f}\n"
        for (word, start, end, confidence), shown in zip(result.words, channels, strict=True)
    )


def subtitle_cues(result: Transcript, subtitles: Subtitles) -> str:
    """The next cues of a subtitle file."""
    by_channel: dict[int, list[Interval]] = {}
    for word, channel in itertools.zip_longest(result.words, result.channels):
        by_channel.setdefault(channel or 0, []).append(Interval(word.word, word.start, word.end))
    return subtitles.cues(by_channel, _space_of(result), result.language)


def _space_of(result: Transcript) -> str:
    """Returns what stands between two words, which is nothing in Chinese or Japanese."""
    return " " if " " in result.text else ""


def main_language(parts: Iterable[Transcript]) -> str | None:
    """Returns the language with the most characters of text. None counts like a language."""
    lengths = Counter[str | None]()
    for part in parts:
        lengths[part.language] += len(part.text)
    return max(lengths, key=lengths.__getitem__, default=None)


def joined(parts: Iterable[Transcript], space: str, nbest: int) -> Transcript:
    """Consecutive parts of a recording as one. Its alternatives mix theirs."""
    parts = list(parts)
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
    alternatives = [Alternative(*pair) for pair in scores.items()]
    channels = [channel for part in parts for channel in part.channels]
    if len(channels) < len(words):  # Some parts are of the mix.
        channels = []
    return Transcript(text({}), words, alternatives, channels, main_language(parts))
