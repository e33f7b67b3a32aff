"""Speech for the benchmarks: that of `TFASR_BENCH_RUN`, or a synthetic stand-in for it."""

import functools
import json
from pathlib import Path

import numpy as np
import soundfile

import tfasr
from benchmarks.harness import RUN
from tfasr.formats._corpora import read_corpus
from tfasr.recipes._workdir import DEMO_CORPUS

RATE = 16000


@functools.cache
def _demo_utterances() -> list[tuple[np.ndarray, str]]:
    utterances = read_corpus(DEMO_CORPUS).splits["test"]
    return [(tfasr.formats.read_audio(u.audio, sample_rate=RATE), u.text) for u in utterances]


def synthetic(seconds: float, seed: int = 0) -> tuple[np.ndarray, str]:
    """Demo utterances in a row, for at most so long, and their text."""
    random, parts, left = np.random.default_rng(seed), [], seconds * RATE
    while True:
        part = _demo_utterances()[random.integers(len(_demo_utterances()))]
        if (left := left - len(part[0])) < 0 and parts:
            return np.concatenate([p[0] for p in parts]), " ".join(p[1] for p in parts)
        parts.append(part)


def write_manifest(path: Path, durations: list[float]) -> None:
    """Writes synthetic utterances of about these lengths beside `path`, and lists them in it."""
    lines = []
    for number, seconds in enumerate(durations):
        samples, text = synthetic(seconds, number)
        soundfile.write(audio := path.with_name(f"{path.stem}{number}.wav"), samples, RATE)
        lines.append(json.dumps({"key": audio.name, "text": text}) + "\n")
    path.write_text("".join(lines))


def read_speech(scratch: str) -> Path:
    """A data directory whose utterances mostly last 12 to 17 s, as LibriSpeech's do."""
    if RUN:
        return Path(RUN, "data")
    print("This is synthetic speech. Set TFASR_BENCH_RUN for LibriSpeech.\n")
    durations = 17 - np.random.default_rng(0).exponential(3.5, 200).clip(max=14)
    write_manifest(Path(scratch, "train.jsonl"), durations.tolist())
    tfasr.data.prepare_corpus(scratch, Path(scratch, "data"))
    return Path(scratch, "data")
