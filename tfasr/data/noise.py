"""Noise recordings: reading them or, for enhancement, making some up."""

import logging
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tfasr._errors import InputError
from tfasr._storage import PathLike
from tfasr.audio.folders import audio_files
from tfasr.audio.reading import read_blocks

_LOG = logging.getLogger(__name__)
_HELD_OUT_EVERY = 8
_SILENT = 1e-8  # A tenth of a second with less than this share of the mean power is padding.


@dataclass(frozen=True)
class Noise:
    """Clips of unit power. No piece of noise is in two sets."""

    train: list[np.ndarray]
    dev: list[np.ndarray]
    test: list[np.ndarray]


def read_noise(directory: PathLike, sample_rate: int, max_seconds: float) -> Noise:
    """Uses the folders `train` and `test` if there are both, and otherwise holds clips out."""
    root = Path(directory)
    if (root / "train").is_dir() and (root / "test").is_dir():
        train, test = (
            read_clips(root / name, sample_rate, max_seconds) for name in ("train", "test")
        )
    else:
        train, test = _hold_out(read_clips(root, sample_rate, max_seconds))
    return Noise(*_hold_out(train), test)


def generate_noise(sample_rate: int) -> Noise:
    """Synthetic noise of random colours, with hums and slow changes of level."""
    random, clips = np.random.default_rng(0), []
    times = np.arange(4 * sample_rate) / sample_rate
    for _ in range(40):
        spectrum = np.fft.rfft(random.normal(size=len(times)))
        spectrum *= np.linspace(0.01, 1, len(spectrum)) ** random.uniform(-1.2, 0.3)
        clip = _unit(np.fft.irfft(spectrum))
        clip += random.uniform(0, 1) * np.sin(2 * np.pi * random.uniform(50, 1500) * times)
        swell = 1 + random.uniform(0, 0.8) * np.sin(2 * np.pi * random.uniform(0.2, 5) * times)
        clips.append(_unit(clip * swell))
    train, test = _hold_out(clips)
    return Noise(*_hold_out(train), test)


def read_clips(folder: Path, sample_rate: int, max_seconds: float) -> list[np.ndarray]:
    """The recordings in a folder at unit power, less their silent parts."""
    paths = audio_files(folder)
    clips, left, block = [], int(max_seconds * sample_rate), sample_rate // 10
    for number, path in enumerate(paths):
        share = left // (len(paths) - number)
        clip = _beginning(path, sample_rate, share)
        if len(clip) > share:
            _LOG.warning("Only %.1f s of %s fit in --max_noise_seconds.", share / sample_rate, path)
        blocks = clip[: min(len(clip), share) // block * block].reshape(-1, block)
        powers = np.square(blocks).mean(axis=1)
        if powers.any():
            clips.append(_unit(blocks[powers > _SILENT * powers.mean()].ravel()))
            left -= len(clips[-1])
        else:
            _LOG.warning("Skipped %s, which is silent or shorter than 0.1 s.", path)
    if not clips:
        raise InputError(f"There is no usable noise in {folder}. It needs WAV, FLAC or Ogg files.")
    return clips


def _beginning(path: Path, sample_rate: int, samples: int) -> np.ndarray:
    """Stops reading as soon as it has more than so many samples."""
    blocks = [np.zeros(0, np.float32)]
    for block in read_blocks(path, sample_rate=sample_rate):
        blocks.append(block)
        if (samples := samples - len(block)) < 0:
            break
    return np.concatenate(blocks)


def _hold_out(clips: list[np.ndarray]) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """Holds out whole clips or, if there are few, the end of each."""
    if len(clips) >= _HELD_OUT_EVERY:
        held = range(_HELD_OUT_EVERY // 2, len(clips), _HELD_OUT_EVERY)
        return [c for n, c in enumerate(clips) if n not in held], [clips[n] for n in held]
    cuts = [np.split(clip, [len(clip) * 4 // 5]) for clip in clips]
    return [first for first, _ in cuts], [last for _, last in cuts]


def _unit(clip: np.ndarray) -> np.ndarray:
    return (clip / np.sqrt(np.mean(np.square(clip, dtype=np.float64)))).astype(np.float32)
