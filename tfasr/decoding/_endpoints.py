"""Restarts a search at pauses, so that its time and memory do not grow with the recording."""

from collections.abc import Callable

import numpy as np

from tfasr.decoding._search import Search

# Once a stretch has lasted so many seconds, a pause of so many ends it.
_STRETCH_SECONDS = (30.0, 60.0, 120.0)
_PAUSE_SECONDS = (1.0, 0.2, 0.0)


class EndpointedSearch:
    """Where it cuts depends on the frames alone, and not on the pieces in which they come.

    Args:
        new_search: Starts the search of one stretch.
        spell: Turns labels into text, in such a way that the texts of stretches can be joined.
        frame_seconds: The time between frames.
    """

    def __init__(
        self,
        new_search: Callable[[], Search],
        spell: Callable[[list[int]], str],
        frame_seconds: float,
    ) -> None:
        self._new_search, self._spell, self._frame_seconds = new_search, spell, frame_seconds
        self._search, self._finished = new_search(), ""
        self._frames = self._silent_frames = 0

    def advance(self, scores: np.ndarray, is_silent: np.ndarray) -> None:
        """Takes the next `[time, classes]`, and `[time]` flags for frames of blank or silence."""
        start = 0
        for end, silent in enumerate(is_silent.tolist(), 1):
            self._frames += 1
            self._silent_frames = self._silent_frames + 1 if silent else 0
            if silent and self._is_endpoint():
                self._search.advance(scores[start:end])
                self._finished = self.text()
                self._search, self._frames, self._silent_frames, start = (
                    self._new_search(),
                    0,
                    0,
                    end,
                )
        self._search.advance(scores[start:])

    def text(self) -> str:
        """The text of all frames so far, with single spaces. It may end in one."""
        text = self._spell(self._search.labels())
        joins_on = self._finished and not self._finished.endswith(" ")
        return self._finished + (text if joins_on else text.lstrip(" "))

    def _is_endpoint(self) -> bool:
        seconds = self._frames * self._frame_seconds
        return seconds >= _STRETCH_SECONDS[0] and bool(
            self._silent_frames * self._frame_seconds
            >= np.interp(seconds, _STRETCH_SECONDS, _PAUSE_SECONDS)
        )
