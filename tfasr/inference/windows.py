"""Cuts a recording into pieces for the network: overlapping windows, and parts of one level."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

_MARGIN_SECONDS = 4


class Window(NamedTuple):
    """Of the frames for these samples, those outside `kept_frames` are only context."""

    samples: np.ndarray
    kept_frames: slice


def windows(
    blocks: Iterable[np.ndarray], sample_rate: int, hop: int, seconds: int
) -> Iterator[Window]:
    """Windows that each keep about `seconds` of frames, which are `hop` samples apart."""
    core, margin = (time * sample_rate // hop for time in (seconds, _MARGIN_SECONDS))
    waiting, lead = np.zeros(0, np.float32), 0
    for block in blocks:
        waiting = np.concatenate([waiting, block]) if len(waiting) else block
        # Half a window is held back, so that the last is long enough for a good mean.
        while len(waiting) > (lead + core + max(core // 2, margin)) * hop:
            yield Window(waiting[: (lead + core + margin) * hop], slice(lead, lead + core))
            waiting, lead = waiting[(lead + core - margin) * hop :], margin
    yield Window(waiting, slice(lead, None))


def parts_between(samples: np.ndarray, cuts: list[int], hop: int) -> list[np.ndarray]:
    """The samples between the cuts, which move to the nearest of the frames, `hop` apart."""
    frames = sorted({round(cut / hop) for cut in cuts})
    return np.split(samples, [frame * hop for frame in frames if 0 < frame * hop < len(samples)])


def of_length(log_probs: np.ndarray, frames: int) -> np.ndarray:
    """Repeats the last frame to fill the time. If there is none, no class is favoured."""
    if not len(log_probs):
        classes = log_probs.shape[1]
        return np.full((frames, classes), -np.log(classes), log_probs.dtype)
    return log_probs[np.minimum(np.arange(frames), len(log_probs) - 1)]
