"""What silence around the utterances costs a recipe's model, and what it hears in noise.

Usage: python -m benchmarks.silence WORKDIR dev|test NOISE_FOLDER
"""

import sys
from pathlib import Path

import numpy as np

from benchmarks.harness import header, row, use_threads

use_threads(1, with_torch=False)

from tfasr.data._dataset import Dataset, read_waveform
from tfasr.decoding import score
from tfasr.formats._audio import audio_files, read_audio
from tfasr.inference import Recognizer

workdir, split, noise_folder = Path(sys.argv[1]), sys.argv[2], Path(sys.argv[3])
dataset, recognizer = Dataset(workdir / "data"), Recognizer(workdir / "model")
rate, rows, random = dataset.frontend.rate, dataset.split(split).rows, np.random.default_rng(0)
waveforms = [np.asarray(read_waveform(utterance)) for utterance in rows]


def room_tone(speech: np.ndarray, count: int) -> np.ndarray:
    """Noise with the spectrum and level of the utterance's quietest tenth of a second."""
    pieces = speech[: len(speech) // (rate // 10) * (rate // 10)].reshape(-1, rate // 10)
    quiet = pieces[pieces.std(axis=1).argmin()]
    response = (quiet - quiet.mean()) * np.hanning(len(quiet))
    tone = np.convolve(random.normal(size=count + len(quiet) - 1), response, "valid")
    return tone * quiet.std() / (tone.std() + 1e-12)


paddings = {
    "Nothing": lambda speech: np.zeros(0),
    "3 s of zeros": lambda speech: np.zeros(3 * rate),
    "3 s of its room tone": lambda speech: room_tone(speech, 3 * rate),
    "3 s of hiss, 30 dB down": lambda speech: random.normal(0, speech.std() / 31.6, 3 * rate),
}
header("On each side", "WER, %")
for name, padding in paddings.items():
    padded = (np.concatenate([padding(w), w, padding(w)]).astype("f") for w in waveforms)
    heard = {u.id: recognizer.transcribe(samples) for u, samples in zip(rows, padded, strict=True)}
    row(name, score({u.id: u.text for u in rows}, heard).wer)

clips = [read_audio(path, sample_rate=rate) for path in audio_files(noise_folder)]
counts = [len(recognizer.transcribe(clip).split()) for clip in clips]
print(f"\n{sum(counts)} words in {sum(map(len, clips)) / rate:.0f} s of noise; by clip: {counts}")
