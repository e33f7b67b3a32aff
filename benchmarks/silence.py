"""What silence, a change of level and a beep cost a recipe's model, and its words in noise.

Usage: python -m benchmarks.silence WORKDIR dev|test NOISE_FOLDER
"""

import sys
from pathlib import Path

import numpy as np

from benchmarks.harness import header, row, use_threads

use_threads(1, with_torch=False)

from benchmarks.speech import room_tone, utterances_of
from tfasr.audio.folders import audio_files
from tfasr.audio.reading import read_audio
from tfasr.decoding import score
from tfasr.inference import Recognizer

workdir, split, noise_folder = sys.argv[1], sys.argv[2], Path(sys.argv[3])
waveforms, texts = utterances_of(workdir, split)
recognizer = Recognizer(Path(workdir, "model"))
rate, random = recognizer.sample_rate, np.random.default_rng(0)


def wer(recordings: list[np.ndarray], references: list[str]) -> float:
    """In percent."""
    hypotheses = [recognizer.transcribe(samples.astype(np.float32)) for samples in recordings]
    ids = [str(number) for number in range(len(references))]
    return score(
        dict(zip(ids, references, strict=True)), dict(zip(ids, hypotheses, strict=True))
    ).wer


def in_groups(size: int, even_db: float, odd_db: float) -> tuple[list[np.ndarray], list[str]]:
    """Joins so many utterances at a time, with one gain for the even ones and one for the odd."""
    gains = np.resize([10 ** (even_db / 20), 10 ** (odd_db / 20)], len(speech))
    scaled = [gain * samples for gain, samples in zip(gains, speech, strict=True)]
    groups = [slice(first, first + size) for first in range(0, len(speech), size)]
    recordings = [np.concatenate(scaled[group]) for group in groups]
    return recordings, [" ".join(words[group]) for group in groups]


def after_beep(
    recordings: list[np.ndarray], references: list[str]
) -> tuple[list[np.ndarray], list[str]]:
    """Puts half a second of 1 kHz, near full scale, directly before each recording."""
    beep = 0.9 * np.sin(2 * np.pi * 1000 * np.arange(rate // 2) / rate)
    return [np.concatenate([beep, samples]) for samples in recordings], references


speech, words = list(waveforms.values()), list(texts.values())
paddings = {
    "Nothing": lambda speech: np.zeros(0),
    "3 s of zeros": lambda speech: np.zeros(3 * rate),
    "3 s of its room tone": lambda speech: room_tone(speech, rate, 3 * rate, random.integers(1000)),
    "3 s of hiss, 30 dB down": lambda speech: random.normal(0, speech.std() / 31.6, 3 * rate),
}
header("On each side", "WER, %")
for name, padding in paddings.items():
    row(name, wer([np.concatenate([padding(w), w, padding(w)]) for w in speech], words))

print()
header("Utterances", "WER, %")
row("In pairs", wer(*in_groups(2, 0, 0)))
for decibels in (10, 20, 30):
    row(f"In pairs, the second {decibels} dB quieter", wer(*in_groups(2, 0, -decibels)))
row("In pairs, the first 20 dB quieter", wer(*in_groups(2, -20, 0)))
row("All joined, every other 25 dB quieter", wer(*in_groups(len(speech), 0, -25)))
row("Each after a loud beep", wer(*after_beep(speech, words)))
row("In pairs after a loud beep", wer(*after_beep(*in_groups(2, 0, 0))))
row("The same, the second 20 dB quieter", wer(*after_beep(*in_groups(2, 0, -20))))

clips = [read_audio(path, sample_rate=rate) for path in audio_files(noise_folder)]
counts = [len(recognizer.transcribe(clip).split()) for clip in clips]
print(f"\n{sum(counts)} words in {sum(map(len, clips)) / rate:.0f} s of noise; by clip: {counts}")
