"""Shortens the pauses of a long recording, and remembers where each remaining frame was.

Only silence, steady noise and lone clicks are left out, so this spares a network work and never
decides where a sentence ends.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from tfasr.audio.analysis import FLOOR_FRAMES, FRAMES_PER_SECOND, Analysis, runs_of, with_neighbours

_CHUNK_SECONDS = 30
_LONGEST_CLICK_SECONDS = 0.12  # The analysis spreads an impulse over 0.1 s.


class Frames(NamedTuple):
    """A signal, and the number in its recording of each frame. The last frame may be partial."""

    signal: np.ndarray
    positions: np.ndarray


def all_frames(blocks: Iterable[np.ndarray], hop: int) -> Iterator[Frames]:
    """Numbers the frames of a signal that comes in blocks of any size."""
    waiting, done = None, 0
    for block in blocks:
        waiting = block if waiting is None else np.concatenate([waiting, block])
        count = len(waiting) // hop
        yield Frames(waiting[: count * hop], np.arange(done, done + count))
        waiting, done = waiting[count * hop :], done + count
    if waiting is not None and len(waiting):
        yield Frames(waiting, np.array([done]))


def with_short_pauses(
    blocks: Iterable[np.ndarray], rate: int, hop: int, pause_seconds: float
) -> Iterator[Frames]:
    """Leaves out the middle of each pause of over `pause_seconds`. Frames are `hop` samples long.

    The result does not depend on the size of the blocks.
    """
    margin = round(pause_seconds / 2 * rate / hop)
    chunk = _CHUNK_SECONDS * rate // hop
    before, after = (
        count * rate // FRAMES_PER_SECOND // hop + 2 * margin for count in FLOOR_FRAMES
    )
    waiting, first, lead = np.zeros(0, np.float32), 0, 0

    def kept_frames(samples: np.ndarray, wanted: slice) -> Frames:
        is_kept = _is_near_sound(samples, rate, hop, margin)
        numbers = np.arange(-(-len(samples) // hop))[wanted]
        numbers = numbers[is_kept[numbers]]
        starts = numbers * hop
        parts = (samples[start : start + hop] for start in starts.tolist())
        return Frames(np.concatenate([samples[:0], *parts]), first + numbers)

    for block in blocks:
        waiting = np.concatenate([waiting, block])
        while len(waiting) >= (lead + chunk + after) * hop:
            yield kept_frames(waiting[: (lead + chunk + after) * hop], slice(lead, lead + chunk))
            dropped = lead + chunk - before
            waiting, first, lead = waiting[dropped * hop :], first + dropped, before
    yield kept_frames(waiting, slice(lead, None))


def _is_near_sound(samples: np.ndarray, rate: int, hop: int, margin: int) -> np.ndarray:
    """For each frame, whether there is sound within `margin` frames, other than a lone click."""
    analysis = Analysis(samples, rate)
    sound_seconds = analysis.in_frames(analysis.is_sound, hop) * hop / rate
    is_near = np.asarray(with_neighbours(sound_seconds > 0, margin, margin).any(axis=1))
    for start, end in runs_of(is_near):
        is_near[start:end] = sound_seconds[start:end].sum() > _LONGEST_CLICK_SECONDS
    return is_near
