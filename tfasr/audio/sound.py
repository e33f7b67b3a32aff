"""An open recording, as every decoder gives it, and one that is made from an array."""

import math
import numbers
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np
import soxr

from tfasr._errors import InputError

BLOCK_FRAMES = 1 << 18
_LEAST_RATE_HZ = 1000
_MOST_ARRAY_CHANNELS = 64

Warn = Callable[[str], object]


class Sound(NamedTuple):
    """An open recording.

    Attributes:
        frames: Its length, if `blocks` can start anywhere. Otherwise None, and it starts at 0.
        blocks: Yields float32 `[frames, channels]` from a frame on. Call it once.
    """

    rate: int
    channels: int
    frames: int | None
    blocks: Callable[[int], Iterator[np.ndarray]]


def check_rate(sound: Sound, name: str) -> None:
    """Refuses a rate so low that resampling would make the recording enormous."""
    if sound.rate < _LEAST_RATE_HZ:
        raise InputError(f"{name} claims {sound.rate} Hz. Correct its header.")


def resampled(blocks: Iterable[np.ndarray], rate: int, new_rate: int) -> Iterator[np.ndarray]:
    """Resamples consecutive float32 `[frames]` or `[frames, channels]` as if they were one."""
    if rate == new_rate:
        yield from blocks
        return
    resampler = None
    for block in blocks:
        if resampler is None:
            resampler = soxr.ResampleStream(rate, new_rate, block.shape[1] if block.ndim > 1 else 1)
        yield resampler.resample_chunk(block)
    if resampler is not None:
        yield resampler.resample_chunk(block[:0], last=True)


def sound_of_array(samples: np.ndarray, rate: int) -> Sound:
    """Takes `[samples]` or `[samples, channels]`: floats, or integers that span their type."""
    if not (isinstance(rate, numbers.Real) and _LEAST_RATE_HZ <= float(rate) < math.inf):
        raise InputError(f"sample_rate must be at least {_LEAST_RATE_HZ}, in Hz; got {rate!r}.")
    is_pcm = samples.dtype.kind in "iu" and samples.dtype.itemsize <= 4
    if not (is_pcm or samples.dtype.kind == "f"):
        raise InputError(
            "A waveform must be floats in -1..1, or integers of 8, 16 or 32 bits; "
            f"got {samples.dtype}. Convert it to the type that it was recorded in."
        )
    frames = samples[:, None] if samples.ndim == 1 else samples
    if frames.ndim != 2 or not 1 <= frames.shape[1] <= _MOST_ARRAY_CHANNELS:
        raise InputError(
            "A waveform must be [samples] or [samples, channels], with at most "
            f"{_MOST_ARRAY_CHANNELS} channels; got the shape {samples.shape}. If its channels come "
            "first, transpose it."
        )

    def blocks(first: int) -> Iterator[np.ndarray]:
        for start in range(first, len(frames), BLOCK_FRAMES):
            block = frames[start : start + BLOCK_FRAMES].astype(np.float32, order="C")
            if is_pcm:
                block /= 2 ** (8 * samples.dtype.itemsize - 1)
            if samples.dtype.kind == "u":  # Silence is the middle of the range.
                block -= 1
            yield block

    return Sound(rate, frames.shape[1], len(frames), blocks)
