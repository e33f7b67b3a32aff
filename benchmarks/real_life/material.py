"""The speech and the noise that the recordings are made of, in a part for each purpose."""

import csv
import functools
import itertools
import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tfasr.formats import read_audio

RATE = 16000
LANGUAGES = ("cs", "de", "en", "et", "fi", "fr", "hu", "it", "lt", "nl", "pl", "pt", "ro", "sv")
# Parakeet knows none of these. The two parts share no language.
OTHER_LANGUAGES = {
    "dev": ("ar", "ca", "cy", "id", "ka", "ky", "lg", "ta", "vi", "zh-CN"),
    "test": ("br", "eo", "eu", "fa", "hi", "ja", "mn", "rw", "th", "tr"),
}
_DIGIT_SPEAKERS = {"dev": ("george", "jackson"), "test": ("lucas",)}
_CALLS = {"dev": ("SNG0072",), "test": ("SNG0480", "MUL1423")}
_MEETINGS = {"dev": ("train",), "test": ("development", "test")}


class Clip(NamedTuple):
    """Samples at `RATE`, and what is said in them."""

    samples: np.ndarray
    text: str


@dataclass(frozen=True)
class Material:
    """`part` is `dev`, to make choices on, or `test`, to score once."""

    root: Path
    part: str

    def sentences(self, count: int, shortest: float, longest: float, seed: int) -> list[Clip]:
        """LibriSpeech utterances of so many seconds, in random order."""
        clips = []
        for number in np.random.default_rng(seed).permutation(len(self._librispeech)):
            path, text = self._librispeech[number]
            if not 2 * shortest <= len(text.split()) <= 4 * longest:
                continue
            samples = read_audio(path, sample_rate=RATE)
            if shortest <= len(samples) / RATE <= longest:
                clips.append(Clip(samples, text))
            if len(clips) == count:
                break
        return clips

    def chapters(self, count: int, utterances: int) -> list[list[Clip]]:
        """The first utterances of some LibriSpeech chapters, each of another speaker."""
        chapters = {}
        for folder, rows in itertools.groupby(self._librispeech, key=lambda row: row[0].parent):
            if len(first := list(rows)[:utterances]) == utterances:
                chapters.setdefault(folder.parent, first)
        return [
            [Clip(read_audio(path, sample_rate=RATE), text) for path, text in rows]
            for rows in list(chapters.values())[:count]
        ]

    def common_voice(self, language: str, count: int) -> list[Clip]:
        """`dev` takes the first clips of a language, and `test` the last."""
        (folder,) = (self.root / "common_voice").glob("sv-SE" if language == "sv" else language)
        with (folder / "validated.tsv").open(encoding="utf-8") as file:
            rows = list(csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE))
        rows = rows[:count] if self.part == "dev" else rows[-count:]
        return [
            Clip(read_audio(folder / "clips" / row["path"], sample_rate=RATE), row["sentence"])
            for row in rows
        ]

    def digits(self) -> Iterator[tuple[str, int, np.ndarray]]:
        """The speaker, the digit and the samples at 8 kHz of each tightly cut clip."""
        for speaker in _DIGIT_SPEAKERS[self.part]:
            for path in sorted((self.root / "digits").glob(f"?_{speaker}_?.wav")):
                yield speaker, int(path.name[0]), read_audio(path, sample_rate=8000)

    def calls(self) -> Iterator[Clip]:
        """The mix of each call's channels, with its words in order of time."""
        for name in _CALLS[self.part]:
            words = json.loads((self.root / f"calls/text/{name}.json").read_bytes())
            text = " ".join(word["word"] for word in sorted(words, key=lambda w: w["start"]))
            path = self.root / f"calls/audio/{name}.wav"
            channels = [read_audio(path, sample_rate=RATE, channel=number) for number in (0, 1)]
            yield Clip(np.mean(channels, axis=0), text)

    def meetings(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The samples of each excerpt, and the `[turns, 2]` times at which someone speaks."""
        for name in _MEETINGS[self.part]:
            turns: dict[str, list[tuple[float, float]]] = {}
            for line in (self.root / f"meetings/debug.{name}.rttm").read_text().splitlines():
                _, meeting, _, start, seconds, *_ = line.split()
                turns.setdefault(meeting, []).append((float(start), float(start) + float(seconds)))
            for meeting, times in turns.items():
                (path,) = (self.root / "meetings").glob(meeting.replace("trn", "tr*") + ".wav")
                yield read_audio(path, sample_rate=RATE), np.array(times)

    def noises(self) -> list[np.ndarray]:
        """Clips of 5 s without speech."""
        folder = self.root / "noise" / ("train" if self.part == "dev" else "test")
        return [read_audio(path, sample_rate=RATE) for path in sorted(folder.glob("*.ogg"))]

    @functools.cached_property
    def _librispeech(self) -> list[tuple[Path, str]]:
        utterances = []
        for listing in sorted((self.root / f"{self.part}-clean").glob("*/*/*.trans.txt")):
            paths = {path.stem: path for path in listing.parent.iterdir()}
            lines = (line.split(maxsplit=1) for line in listing.read_text().splitlines())
            utterances += [(paths[key], text) for key, text in lines if key in paths]
        return utterances
