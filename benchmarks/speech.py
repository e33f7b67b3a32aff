"""Speech for the benchmarks: that of `TFASR_BENCH_RUN`, or a synthetic stand-in for it."""

import functools
import json
from pathlib import Path

import numpy as np
import soundfile

import tfasr
from benchmarks.harness import RUN
from tfasr.data.dataset import Dataset, read_waveform
from tfasr.formats.corpora import read_corpus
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


def write_manifest(path: Path, durations: list[float], seed: int = 0) -> None:
    """Writes synthetic utterances of about these lengths beside `path`, and lists them in it.

    Preparation refuses audio that is in two sets, so give each set its own seed of faint noise.
    """
    random, lines = np.random.default_rng(seed), []
    for number, seconds in enumerate(durations):
        samples, text = synthetic(seconds, number)
        samples = samples + random.normal(scale=1e-4, size=len(samples))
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


def utterance_of(seconds: float) -> np.ndarray:
    """The utterance of `TFASR_BENCH_RUN` that is nearest in length, or synthetic speech."""
    if not RUN:
        return synthetic(seconds)[0]
    split = Dataset(Path(RUN, "data")).train
    return np.asarray(read_waveform(split.rows[np.abs(split.lengths - seconds * RATE).argmin()]))


def room_tone(speech: np.ndarray, rate: int, count: int, seed: int = 0) -> np.ndarray:
    """Noise with the spectrum and level of an utterance's quietest tenth of a second."""
    pieces = speech[: len(speech) // (rate // 10) * (rate // 10)].reshape(-1, rate // 10)
    quiet = pieces[pieces.std(axis=1).argmin()]
    response = (quiet - quiet.mean()) * np.hanning(len(quiet))
    noise = np.random.default_rng(seed).normal(size=count + len(quiet) - 1)
    tone = np.convolve(noise, response, "valid")
    return (tone * quiet.std() / (tone.std() + 1e-12)).astype(np.float32)


def utterances_of(workdir: str, split: str) -> tuple[dict[str, np.ndarray], dict[str, str]]:
    """The waveforms and the texts of a recipe's set, by id."""
    rows = Dataset(Path(workdir, "data")).split(split).rows
    return {u.id: np.asarray(read_waveform(u)) for u in rows}, {u.id: u.text for u in rows}


def with_pauses(waveforms: list[np.ndarray], rate: int) -> tuple[np.ndarray, np.ndarray]:
    """One recording with 0.3 to 3 s of room tone before each, and their `[count, 2]` times."""
    random, parts = np.random.default_rng(0), []
    for seed, samples in enumerate(waveforms):
        parts += [room_tone(samples, rate, int(rate * random.uniform(0.3, 3)), seed), samples]
    return np.concatenate(parts), np.cumsum(list(map(len, parts))).reshape(-1, 2) / rate
