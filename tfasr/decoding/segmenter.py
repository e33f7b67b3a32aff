"""Cuts audio that arrives in pieces into segments, at the pauses that VAD finds.

Only silence, steady noise and lone clicks are left out. A cut may fall in faint sound, such as a
breath, if that is not voiced. The faint sound then stays in a segment.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from tfasr.decoding import _voicing as voicing
from tfasr.decoding._voice_activity import FRAMES_PER_SECOND, FUTURE_FRAMES, VoiceActivityDetector

_LEAST_SOUND_FRAMES = 8  # A segment with fewer is a click.
_VOICED_RUN = 3  # So many periodic spectra in a row are a voice.
_MARGIN_FRAMES = 30
_LEAST_MARGIN_FRAMES = 10
_LONGEST_SEGMENT_FRAMES = 3000
# Once a segment has lasted so long, a pause of so long ends it.
_SEGMENT_FRAMES = (0, 1000, 2500)
_PAUSE_FRAMES = (60, 60, 20)
_PAUSE_FRAMES_FOR_LONG_SEGMENTS = (130, 70, 20)
_PAUSE_AFTER_FAINT_FRAMES = 150  # So a breath joins the speech that follows it.


class Segment(NamedTuple):
    """`start` counts samples from the beginning of the recording."""

    start: int
    samples: np.ndarray


class Segmenter:
    """Cuts a recording into segments of at most 30 s, and leaves out the pauses between them.

    Args:
        rate: The sample rate.
        choose_cut: For a segment without a pause, gives the sample at which to end it.
        prefers_long: Whether a short segment needs a longer pause to end.
    """

    def __init__(
        self, rate: int, choose_cut: Callable[[np.ndarray], int], *, prefers_long: bool = False
    ) -> None:
        self._rate, self._choose_cut = rate, choose_cut
        self._ending_pauses = _PAUSE_FRAMES_FOR_LONG_SEGMENTS if prefers_long else _PAUSE_FRAMES
        self._begin_at(0)

    def _begin_at(self, start: int) -> None:
        self._detector = VoiceActivityDetector(self._rate)
        self._start = start
        self._samples = np.zeros(0, np.float32)
        self._levels: list[float] = []  # Of the frames since `_start` that have been judged.
        self._sound_frames = 0
        self._pause_frames = 0
        self._has_loud_frame = False

    def accept(self, samples: np.ndarray) -> list[Segment]:
        """Takes the next `[samples]`, and returns the segments that have ended."""
        self._samples = np.concatenate([self._samples, samples])
        segments = []
        for level, is_loud in self._detector.accept(samples):
            self._add(level, is_loud)
            if self._has_loud_frame and self._has_ended():  # Unless a faint voice is in the pause.
                self._pause_frames = self._frames_since_voice()
            if not self._sound_frames:
                self._take(max(len(self._levels) - _MARGIN_FRAMES, 0))
            elif self._has_ended():
                is_click = self._sound_frames < _LEAST_SOUND_FRAMES
                segment = self._take(self._cut_in_pause())
                if not is_click:
                    segments.append(segment)
                self._has_loud_frame, self._pause_frames = False, 0
            elif len(self._levels) >= _LONGEST_SEGMENT_FRAMES:
                segments.append(self._take(self._forced_cut()))
        return segments

    def pending(self) -> list[Segment]:
        """The segment under way, if there is one."""
        if self._sound_frames < _LEAST_SOUND_FRAMES:
            return []
        return [Segment(self._start, self._samples)]

    def finish(self) -> list[Segment]:
        """Returns the segments that are left. Each is returned only once."""
        end = self._start + len(self._samples)
        # The last frames get a mirrored future, since zeros would be a floor.
        future = self._samples[::-1][: FUTURE_FRAMES * self._detector.hop]
        segments = self.accept(future) + self.pending()
        self._begin_at(end)
        return [
            Segment(start, samples[: end - start]) for start, samples in segments if start < end
        ]

    def _add(self, level: float, is_loud: bool) -> None:
        """After loud sound, faint sound counts as a pause: it is often a breath or an echo."""
        self._levels.append(level)
        self._sound_frames += level > 0
        self._has_loud_frame |= is_loud
        if is_loud or (level > 0 and not self._has_loud_frame):
            self._pause_frames = 0
        else:
            self._pause_frames += 1

    def _has_ended(self) -> bool:
        if not self._has_loud_frame:
            return self._pause_frames >= _PAUSE_AFTER_FAINT_FRAMES
        if self._pause_frames < min(_PAUSE_FRAMES):
            return False
        needed = np.interp(len(self._levels), _SEGMENT_FRAMES, self._ending_pauses)
        return bool(self._pause_frames >= needed)

    def _frames_since_voice(self) -> int:
        """The length of the pause, less any part of it in which a faint voice speaks."""
        hop, end = self._detector.hop, len(self._levels)
        start = end - self._pause_frames
        spectra = voicing.power_spectra(self._samples[start * hop : end * hop], self._rate)
        step = FRAMES_PER_SECOND // voicing.FRAMES_PER_SECOND
        centres = start + step * np.arange(len(spectra)) + step * voicing.HOPS_PER_FRAME // 2
        is_voiced = voicing.is_periodic(spectra) & (np.array(self._levels)[centres] > 0)
        runs = np.flatnonzero(sliding_window_view(is_voiced, _VOICED_RUN).all(axis=1))
        return int(end - centres[runs[-1] + _VOICED_RUN - 1]) if len(runs) else self._pause_frames

    def _cut_in_pause(self) -> int:
        """The quietest frame, since the pause may hold faint speech. A tie leaves a full margin."""
        pause_start = len(self._levels) - self._pause_frames
        preferred = pause_start + min(self._pause_frames // 2, _MARGIN_FRAMES)
        frames = range(pause_start + _LEAST_MARGIN_FRAMES, len(self._levels))
        return min(frames, key=lambda frame: (self._levels[frame], abs(frame - preferred)))

    def _forced_cut(self) -> int:
        hop, frames = self._detector.hop, len(self._levels)
        chosen = self._choose_cut(self._samples[: frames * hop]) // hop
        return min(max(chosen, frames // 2), frames - _MARGIN_FRAMES)

    def _take(self, frames: int) -> Segment:
        """Removes the first frames, and returns them."""
        count = frames * self._detector.hop
        segment = Segment(self._start, self._samples[:count])
        self._start, self._samples = self._start + count, self._samples[count:]
        self._sound_frames -= sum(level > 0 for level in self._levels[:frames])
        del self._levels[:frames]
        self._pause_frames = min(self._pause_frames, len(self._levels))
        return segment
