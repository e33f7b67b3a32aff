"""Where a search ends and the next begins, so that time and memory do not grow with a recording."""

from typing import NamedTuple

import numpy as np


class Rule(NamedTuple):
    """The shortest pause that ends a segment, by the segment's length. Both are in seconds."""

    segment_seconds: tuple[float, ...]
    pause_seconds: tuple[float, ...]


ONLY_WHEN_LONG = Rule((36.0, 60.0, 120.0), (1.0, 0.2, 0.0))


def at_each_pause(seconds: float) -> Rule:
    """Returns the rule for live audio. An utterance of over 10 s ends at ever shorter pauses."""
    return Rule((0.0, 10.0, 30.0, 120.0), (seconds, seconds, min(seconds, 0.25), 0.0))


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
            seconds, pause = (n * self._frame_seconds for n in (self._frames, self._silent_frames))
            is_long_enough = seconds >= self._rule.segment_seconds[0]
            if silent and is_long_enough and pause >= shortest_pause(self._rule, seconds):
                cuts.append(end)
                self._frames = self._silent_frames = 0
        return cuts


def shortest_pause(rule: Rule, seconds: float) -> float:
    """Returns the seconds of pause that end a segment of this length."""
    return float(np.interp(seconds, *rule))
