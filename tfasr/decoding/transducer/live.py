"""The greedy text of a transducer for live audio, frame by frame and without end."""

import numpy as np

from tfasr.decoding.transducer import Transducer
from tfasr.decoding.transducer.greedy import GreedyPath
from tfasr.units import Units

_PAUSE_SECONDS = 0.8


class LiveGreedyText:
    """Begins a new sentence after each pause, since the model was trained on single ones.

    The result does not depend on the pieces in which the frames come.
    """

    def __init__(self, transducer: Transducer, units: Units, frame_seconds: float) -> None:
        self._transducer = transducer
        self._units = units
        self._pause_frames = round(_PAUSE_SECONDS / frame_seconds)
        self._path = GreedyPath(transducer)
        self._silent_frames = 0
        self._is_inside_word = False

    def texts(self, frames: np.ndarray) -> list[str]:
        """What each of the next `[time, width]` frames adds to the text."""
        return [self._text(frame) for frame in frames]

    def pauses(self, frames: np.ndarray) -> np.ndarray:
        """The same as `[time]` booleans: whether a frame adds nothing, or only a space."""
        return np.array([not text.strip() for text in self.texts(frames)], bool)

    def _text(self, frame: np.ndarray) -> str:
        text = "".join(self._units.spellings[step.token] for step in self._path.steps(frame[None]))
        begins_sentence = self._silent_frames >= self._pause_frames
        self._silent_frames = 0 if text.strip() else self._silent_frames + 1
        if self._silent_frames == self._pause_frames:
            self._path = GreedyPath(self._transducer)
        if not text:
            return ""
        if begins_sentence and self._is_inside_word and self._units.spaced:
            text = " " + text.removeprefix(" ")
        self._is_inside_word = not text.endswith(" ")
        return text
