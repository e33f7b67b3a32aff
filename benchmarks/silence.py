"""What silence around the utterances costs a recipe's model, and what it hears in noise.

Usage: python -m benchmarks.silence WORKDIR dev|test NOISE_FOLDER
"""

import sys
from pathlib import Path

import numpy as np

from benchmarks.harness import header, row, use_threads

use_threads(1, with_torch=False)

from benchmarks.speech import room_tone, utterances_of
from tfasr.decoding import score
from tfasr.formats._audio import audio_files, read_audio
from tfasr.inference import Recognizer

workdir, split, noise_folder = sys.argv[1], sys.argv[2], Path(sys.argv[3])
waveforms, texts = utterances_of(workdir, split)
recognizer = Recognizer(Path(workdir, "model"))
rate, random = recognizer.sample_rate, np.random.default_rng(0)

paddings = {
    "Nothing": lambda speech: np.zeros(0),
    "3 s of zeros": lambda speech: np.zeros(3 * rate),
    "3 s of its room tone": lambda speech: room_tone(speech, rate, 3 * rate, random.integers(1000)),
    "3 s of hiss, 30 dB down": lambda speech: random.normal(0, speech.std() / 31.6, 3 * rate),
}
header("On each side", "WER, %")
for name, padding in paddings.items():
    padded = (np.concatenate([padding(w), w, padding(w)]).astype("f") for w in waveforms.values())
    row(name, score(texts, dict(zip(texts, map(recognizer.transcribe, padded), strict=True))).wer)

clips = [read_audio(path, sample_rate=rate) for path in audio_files(noise_folder)]
counts = [len(recognizer.transcribe(clip).split()) for clip in clips]
print(f"\n{sum(counts)} words in {sum(map(len, clips)) / rate:.0f} s of noise; by clip: {counts}")
