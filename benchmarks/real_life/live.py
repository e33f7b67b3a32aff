"""Live recognition: how soon turns end, and what partial results cost.

Usage: python -m benchmarks.real_life.live MODEL DATA dev|test

DATA is as for `benchmarks.real_life`. Audio arrives in pieces of 0.1 s, and delays count seconds of
audio. Only for continuous speech is a partial result asked for, every 0.5 s.
"""

import itertools
import sys
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.harness import header, row
from benchmarks.real_life import recordings
from benchmarks.real_life.material import RATE, Material
from benchmarks.real_life.scenarios import word_error_rate
from tfasr.inference import Recognizer, Transcript

_PIECE = RATE // 10
_PIECES_BETWEEN_PARTIALS = 5


class Session(NamedTuple):
    """Each final result with its time, and for each utterance its partial results."""

    finals: list[tuple[float, Transcript]]
    partials: list[list[str]]

    @property
    def text(self) -> str:
        return " ".join(result.text for _, result in self.finals)


def listened(recognizer: Recognizer, samples: np.ndarray, *, with_partials: bool) -> Session:
    """Feeds a recording to a new listener."""
    listener, session = recognizer.listen(), Session([], [[]])
    for number, start in enumerate(range(0, len(samples), _PIECE), 1):
        for result in listener.accept(samples[start : start + _PIECE]):
            session.finals.append(((start + _PIECE) / RATE, result))
            session.partials.append([])
        if with_partials and not number % _PIECES_BETWEEN_PARTIALS:
            session.partials[-1].append(listener.partial())
    session.finals.extend((len(samples) / RATE, result) for result in listener.finish())
    return session


def turns_in_noise(material: Material, recognizer: Recognizer) -> None:
    turns = material.sentences(48, 2, 4, seed=3)
    samples, times = recordings.turns_in_noise([turn.samples for turn in turns], material.noises())
    session, delays = listened(recognizer, samples, with_partials=False), []
    for start, end in times:
        own = [t for t, r in session.finals if any(start - 0.3 <= w.start <= end for w in r.words)]
        delays.append(max(own, default=np.inf) - end)
    reference = [" ".join(turn.text for turn in turns)]
    row("Turns in noise: ended within 0.9 s, %", 100 * np.mean(np.array(delays) <= 0.9))
    row("Median and longest delay, s", f"{np.median(delays):.2f}, {max(delays):.2f}")
    row("WER live, %", word_error_rate(reference, [session.text]))
    row("WER of the file, %", word_error_rate(reference, [recognizer.transcribe(samples)]))


def sentences(material: Material, recognizer: Recognizer) -> None:
    clips = material.sentences(50, 3, 20, seed=6)
    sessions = [listened(recognizer, samples, with_partials=False) for samples, _ in clips]
    references, files = [text for _, text in clips], [recognizer.transcribe(s) for s, _ in clips]
    row("LibriSpeech: WER live, %", word_error_rate(references, [s.text for s in sessions]))
    row("WER of the files, %", word_error_rate(references, files))
    row("Cuts inside 50 utterances", sum(max(len(s.finals) - 1, 0) for s in sessions))


def continuous_speech(material: Material, recognizer: Recognizer) -> None:
    """One speaker's longest utterance, trimmed and repeated for a minute."""
    samples = np.resize(recordings.trimmed(material.sentences(1, 20, 35, 0)[0].samples), 60 * RATE)
    start = time.process_time()
    recognizer.transcribe(samples)
    file_seconds, start = time.process_time() - start, time.process_time()
    session = listened(recognizer, samples, with_partials=True)
    row("Continuous speech: CPU time, live / file", (time.process_time() - start) / file_seconds)
    pairs = [pair for texts in session.partials for pair in itertools.pairwise(texts)]
    rewrites = [not later.startswith(" ".join(earlier.split()[:-10])) for earlier, later in pairs]
    row("Partial results that change more than their last ten words, %", 100 * np.mean(rewrites))


if __name__ == "__main__":
    model, root, part = sys.argv[1:4]
    header("Figure", "Value")
    for scenario in (turns_in_noise, sentences, continuous_speech):
        scenario(Material(Path(root), part), Recognizer(model, threads=1))
