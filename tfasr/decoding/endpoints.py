"""Where a search ends and the next begins, so that time and memory do not grow with a recording."""

from typing import NamedTuple

import numpy as np


class Rule(NamedTuple):
    """Once a segment has lasted so many seconds, a pause of so many ends it."""

    segment_seconds: tuple[float, ...]
    pause_seconds: tuple[float, ...]


AT_EACH_PAUSE = Rule((0.0, 10.0, 30.0, 120.0), (0.8, 0.8, 0.25, 0.0))
ONLY_WHEN_LONG = Rule((36.0, 60.0, 120.0), (1.0, 0.2, 0.0))


class Endpointer:
    """Where it cuts depends on the frames alone, and not on the pieces in which they come."""

    def __init__(self, rule: Rule, frame_seconds: float) -> None:
        self._rule, self._frame_seconds = rule, frame_seconds
        self._frames = self._silent_frames = 0

    def cuts(self, is_silent: np.ndarray) -> list[int]:
        """Takes the next `[time]` flags of blank or silence. Returns the frames that begin anew."""
        cuts = []
        for end, silent in enumerate(is_silent.tolist(), 1):
            self._frames += 1
            self._silent_frames = self._silent_frames + 1 if silent else 0
            if silent and self._is_endpoint():
                cuts.append(end)
                self._frames = self._silent_frames = 0
        return cuts

    def _is_endpoint(self) -> bool:
        seconds, pause = (
            self._frames * self._frame_seconds,
            self._silent_frames * self._frame_seconds,
        )
        return seconds >= self._rule.segment_seconds[0] and bool(
            pause >= np.interp(seconds, *self._rule)
        )
