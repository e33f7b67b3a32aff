"""Voice activity detection (VAD) by energy, on audio that arrives in pieces of any size.

A frame is sound if one of its bands stands above that band's recent floor. So steady noise of any
level and colour is a pause, and a faint sound is kept however loud its neighbours are.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view


class _Band(NamedTuple):
    """`margin_db` is how far above its floor the band holds a sound."""

    low_hertz: float
    high_hertz: float
    margin_db: float


# The narrow bands find speech beside a loud hum. Noise fluctuates more in them.
_BANDS = (
    _Band(150, 1000, 6),
    _Band(1000, 4000, 6),
    _Band(150, 600, 10),
    _Band(600, 1500, 9),
    _Band(2000, 4000, 7),
)
_LEAST_ENERGY = 1e-10  # About that of rounding to 16 bits.

_FRAMES_PER_SECOND = 100
_SMOOTHING_FRAMES = 5
_LOOKBACK_FRAMES = 300
_LOOKAHEAD_FRAMES = 30
_LEAST_SOUND_FRAMES = 8  # A segment with fewer is a click.
_MARGIN_FRAMES = 30
_LONGEST_SEGMENT_FRAMES = 3000
# Once a segment has lasted so long, a pause of so long ends it.
_SEGMENT_FRAMES = (0, 1000, 2500)
_PAUSE_FRAMES = (60, 60, 20)


class Segment(NamedTuple):
    """`start` counts samples from the beginning of the recording."""

    start: int
    samples: np.ndarray


class VoiceActivityDetector:
    """Tells sound from steady noise, in frames of 10 ms."""

    def __init__(self, rate: int) -> None:
        self.hop = rate // _FRAMES_PER_SECOND
        lows, highs, margins_db = np.array(_BANDS).T
        hertz = np.fft.rfftfreq(2 * self.hop, 1 / rate)[:, None]
        self._filters = ((lows <= hertz) & (hertz < highs)) / self.hop**2  # [bins, bands]
        self._margins = 10 ** (margins_db[:, None] / 10)
        self._samples = np.zeros(0, np.float32)
        # The first frames have no past.
        self._energies = np.full((_LOOKBACK_FRAMES + _SMOOTHING_FRAMES // 2, len(_BANDS)), np.nan)

    def accept(self, samples: np.ndarray) -> np.ndarray:
        """Takes the next `[samples]`. For each frame that now has its future: is it sound?"""
        self._measure(samples)
        span = _LOOKBACK_FRAMES + 1 + _LOOKAHEAD_FRAMES
        count = len(self._energies) - (span - 1) - (_SMOOTHING_FRAMES - 1)
        if count <= 0:
            return np.zeros(0, bool)
        smoothed = sliding_window_view(self._energies, _SMOOTHING_FRAMES, axis=0).mean(axis=2)
        levels = np.ascontiguousarray(smoothed.T)  # [bands, time]
        self._energies = self._energies[count:]
        floors = np.fmin.reduce(sliding_window_view(levels, span, axis=1), axis=2)
        now = levels[:, _LOOKBACK_FRAMES : _LOOKBACK_FRAMES + count]
        return (now > self._margins * floors).any(axis=0)

    def _measure(self, samples: np.ndarray) -> None:
        self._samples = np.concatenate([self._samples, samples])
        if len(self._samples) < 2 * self.hop:
            return
        frames = sliding_window_view(self._samples, 2 * self.hop)[:: self.hop]
        spectra = np.fft.rfft(frames * np.hanning(2 * self.hop))
        energies = (spectra.real**2 + spectra.imag**2) @ self._filters + _LEAST_ENERGY
        self._energies = np.concatenate([self._energies, energies])
        self._samples = self._samples[len(frames) * self.hop :]


class Segmenter:
    """Cuts a recording into segments of at most 30 s, and leaves out the pauses between them.

    Args:
        rate: The sample rate.
        choose_cut: For a segment without a pause, gives the sample at which to end it.
    """

    def __init__(self, rate: int, choose_cut: Callable[[np.ndarray], int]) -> None:
        self._rate, self._choose_cut = rate, choose_cut
        self._begin_at(0)

    def accept(self, samples: np.ndarray) -> list[Segment]:
        """Takes the next `[samples]`, and returns the segments that have ended."""
        self._samples = np.concatenate([self._samples, samples])
        segments = []
        for is_sound in self._detector.accept(samples).tolist():
            self._frames += 1
            if is_sound:
                self._sound_frames += 1
                self._pause_frames = 0
            else:
                self._pause_frames += 1
            if not self._sound_frames:
                self._take(max(self._frames - _MARGIN_FRAMES, 0))
            elif self._has_ended():
                margin = min(self._pause_frames // 2, _MARGIN_FRAMES)
                segment = self._take(self._frames - self._pause_frames + margin)
                if self._sound_frames >= _LEAST_SOUND_FRAMES:
                    segments.append(segment)
                self._sound_frames = 0
            elif self._frames >= _LONGEST_SEGMENT_FRAMES:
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
        future = self._samples[::-1][: (_LOOKAHEAD_FRAMES + _SMOOTHING_FRAMES) * self._detector.hop]
        segments = self.accept(future) + self.pending()
        self._begin_at(end)
        return [
            Segment(start, samples[: end - start]) for start, samples in segments if start < end
        ]

    def _begin_at(self, start: int) -> None:
        self._detector = VoiceActivityDetector(self._rate)
        self._start, self._samples = start, np.zeros(0, np.float32)
        # These count the frames on which the detector has decided. `_frames` begins at `_start`.
        self._frames = self._sound_frames = self._pause_frames = 0

    def _has_ended(self) -> bool:
        if self._pause_frames < min(_PAUSE_FRAMES):
            return False
        return bool(self._pause_frames >= np.interp(self._frames, _SEGMENT_FRAMES, _PAUSE_FRAMES))

    def _forced_cut(self) -> int:
        hop = self._detector.hop
        chosen = self._choose_cut(self._samples[: self._frames * hop]) // hop
        return min(max(chosen, self._frames // 2), self._frames - _MARGIN_FRAMES)

    def _take(self, frames: int) -> Segment:
        """Removes the first frames, and returns them."""
        count = frames * self._detector.hop
        segment = Segment(self._start, self._samples[:count])
        self._start, self._samples = self._start + count, self._samples[count:]
        self._frames -= frames
        return segment
