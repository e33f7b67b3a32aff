"""Makes dictation, telephone audio and noisy turns out of clean clips."""

import io
from collections.abc import Sequence

import numpy as np
import soundfile

from benchmarks.real_life.material import RATE
from tfasr.formats import read_audio

TELEPHONE_RATE = 8000


def hiss(seconds: float, random: np.random.Generator) -> np.ndarray:
    """Faint white noise, about 45 dB below read speech."""
    return random.normal(0, 3e-4, round(seconds * RATE)).astype(np.float32)


def with_pause(speech: np.ndarray, seconds: float, random: np.random.Generator) -> np.ndarray:
    """Puts a pause into the quietest 40 ms of the middle third."""
    third, width = len(speech) // 3, RATE // 25
    energies = np.cumsum(np.square(speech[third : 2 * third], dtype=np.float64))
    cut = third + int(np.argmin(energies[width:] - energies[:-width])) + width // 2
    return np.concatenate([speech[:cut], hiss(seconds, random), speech[cut:]])


def joined(clips: Sequence[np.ndarray], gaps: Sequence[float]) -> np.ndarray:
    """One recording, with so many seconds of hiss after each clip."""
    random = np.random.default_rng(0)
    pairs = zip(clips, gaps, strict=True)
    return np.concatenate([part for clip, gap in pairs for part in (clip, hiss(gap, random))])


def trimmed(speech: np.ndarray) -> np.ndarray:
    """Drops the start and the end that lie 35 dB below the loudest 20 ms."""
    size = RATE // 50
    levels = speech[: len(speech) // size * size].reshape(-1, size).std(axis=1)
    loud = np.flatnonzero(levels > levels.max() * 10 ** (-35 / 20))
    return speech[loud[0] * size : (loud[-1] + 1) * size]


def without_pauses(speech: np.ndarray) -> np.ndarray:
    """Drops each 80 ms that lies 30 dB below the loudest."""
    size = RATE * 8 // 100
    frames = speech[: len(speech) // size * size].reshape(-1, size)
    levels = frames.std(axis=1)
    return frames[levels > levels.max() * 10 ** (-30 / 20)].ravel()


def over_telephone(samples: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Takes 8 kHz. Adds silence and faint noise, passes it through mu-law, and returns `RATE`."""
    padded = np.pad(samples, (TELEPHONE_RATE * 4 // 10, TELEPHONE_RATE // 2))
    noisy = padded + random.normal(0, 0.002 * np.abs(padded).max(), len(padded))
    return resampled_from_telephone(noisy, "ULAW")


def resampled_from_telephone(samples: np.ndarray, encoding: str = "PCM_16") -> np.ndarray:
    """Saves 8 kHz as a WAV file, and reads that at `RATE`."""
    soundfile.write(file := io.BytesIO(), samples, TELEPHONE_RATE, encoding, format="WAV")
    return read_audio(file.getvalue(), sample_rate=RATE)


def turns_in_noise(
    turns: Sequence[np.ndarray], noises: Sequence[np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    """Trimmed turns, 3 s apart, over noise 20 dB below them. Also returns their times."""
    gap = np.zeros(3 * RATE, np.float32)
    parts = [part for turn in map(trimmed, turns) for part in (gap, 0.05 * turn / turn.std())]
    speech = np.concatenate([*parts, gap])
    noise = np.resize(np.concatenate([0.005 * clip / clip.std() for clip in noises]), len(speech))
    return speech + noise, np.cumsum(list(map(len, parts))).reshape(-1, 2) / RATE
