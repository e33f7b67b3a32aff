"""Cuts a recording of any length into overlapping windows."""

from collections.abc import Iterable, Iterator

import numpy as np

from tfasr.models._encoder import WINDOW_SECONDS

_MARGIN_SECONDS = 4


def windows(
    blocks: Iterable[np.ndarray], sample_rate: int, hop: int, seconds: int = WINDOW_SECONDS
) -> Iterator[tuple[np.ndarray, int, int | None]]:
    """Yields samples, and the first and end of the frames to keep from them; None is the very end.

    Frames are `hop` samples apart. Those outside the kept range are only context.
    """
    core, margin = (time * sample_rate // hop for time in (seconds, _MARGIN_SECONDS))
    waiting, lead = np.zeros(0, np.float32), 0
    for block in blocks:
        waiting = np.concatenate([waiting, block]) if len(waiting) else block
        # Half a window is held back, so that the last is long enough for a good mean.
        while len(waiting) > (lead + core + max(core // 2, margin)) * hop:
            yield waiting[: (lead + core + margin) * hop], lead, lead + core
            waiting, lead = waiting[(lead + core - margin) * hop :], margin
    yield waiting, lead, None
