"""Time and peak memory of jobs that could grow too fast, at a usual size and at ten times it.

Each runs in a process of its own. Its set-up, such as loading TensorFlow, is not timed.
"""

import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import soundfile

from benchmarks.harness import header, row, seconds, use_threads

use_threads(1, with_torch=False)

import tfasr
from benchmarks.speech import RATE, synthetic, write_manifest
from tfasr.audio.sources import AudioSource
from tfasr.config import DecodeConfig, EncoderConfig, FrontendConfig, TrainConfig


def aligning(folder: Path, size: int):
    aligner, (samples, text) = tfasr.inference.Aligner(folder / "model"), synthetic(size)
    aligner.align(*synthetic(2))
    return lambda: aligner.align(samples, text)


def validating(folder: Path, size: int):
    """One long utterance among short ones."""
    (corpus := folder / f"corpus{size}").mkdir()
    write_manifest(corpus / "train.jsonl", [3] * 8)
    write_manifest(corpus / "dev.jsonl", [3] * 15 + [size], seed=1)
    tfasr.data.prepare_corpus(corpus, corpus / "data")
    config = TrainConfig(epochs=1)
    return lambda: tfasr.training.train_ctc(corpus / "data", corpus / "run", config=config)


def scoring(_: Path, size: int):
    """A fifth of the words are wrong."""
    random = np.random.default_rng(0)
    said = random.zipf(1.3, size)
    recognized = np.where(random.random(size) < 0.14, 0, said).repeat(
        random.choice(3, size, p=[0.03, 0.94, 0.03])
    )
    texts = [{"a": " ".join(f"w{word}" for word in words)} for words in (said, recognized)]
    tfasr.decoding.score({"a": "x"}, {"a": "y"})
    return lambda: tfasr.decoding.score(*texts)


def reading(folder: Path, size: int):
    """All segments of 5 s."""
    soundfile.write(path := folder / f"{size}.mp3", np.resize(synthetic(60)[0], size * RATE), RATE)
    segments = [AudioSource(str(path), start, start + 5) for start in range(0, size, 5)]
    return lambda: [len(tfasr.formats.read_audio(s, sample_rate=RATE)) for s in segments]


def streaming(folder: Path, size: int):
    """`text()` after each second."""
    recognizer = tfasr.inference.Recognizer(folder / "model", config=DecodeConfig(search="beam"))
    stream, samples = recognizer.stream(), synthetic(60)[0]
    pieces = np.array_split(samples, 60) * (size // 60)
    return lambda: [len(stream.accept(piece) + stream.text()) for piece in pieces]


def transcribing(folder: Path, size: int):
    soundfile.write(path := folder / f"{size}.wav", np.resize(synthetic(60)[0], size * RATE), RATE)
    recognizer = tfasr.inference.Recognizer(folder / "model")
    recognizer.transcribe(synthetic(2)[0])
    return lambda: recognizer.transcribe(path)


JOBS = {
    "Aligning, s": (aligning, 59),
    "An epoch with one long dev utterance, s": (validating, 39),
    "Scoring one utterance, words": (scoring, 10_000),
    "Reading all segments of an MP3, s": (reading, 120),
    "A stream with `text()` every second, s": (streaming, 120),
    "Transcribing one file, s": (transcribing, 360),
}


def train_model(folder: Path) -> None:
    """A small streaming model of the demo's digits."""
    write_manifest(folder / "train.jsonl", [3] * 100)
    tfasr.data.prepare_corpus(
        folder, folder / "data", frontend=FrontendConfig(normalization="global")
    )
    encoder = EncoderConfig(num_layers=3, num_units=64, input_channels=16, causal=True, dropout=0)
    config = TrainConfig(epochs=20, learning_rate=0.01, optimizer="muon")
    tfasr.training.train_ctc(folder / "data", folder / "model", encoder=encoder, config=config)


def in_a_process(*arguments: object) -> list[float]:
    printed = subprocess.check_output([sys.executable, "-m", __spec__.name, *map(str, arguments)])
    return list(map(float, printed.split()))


if sys.argv[2:]:
    job = JOBS[sys.argv[2]][0]
    elapsed = seconds(job(Path(sys.argv[1]), int(sys.argv[3])))
    print(elapsed, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024)
elif sys.argv[1:]:
    train_model(Path(sys.argv[1]))
else:
    header("Job", "Size", "Seconds", "MB", "At ten times the size: seconds", "MB")
    with tempfile.TemporaryDirectory() as scratch:
        in_a_process(scratch)
        for name, (_, size) in JOBS.items():
            row(
                name,
                size,
                *in_a_process(scratch, name, size),
                *in_a_process(scratch, name, 10 * size),
            )
