"""Voice activity detection (VAD) by energy, on audio that arrives in pieces of any size.

A frame is sound if one of its bands stands above that band's recent floor. So steady noise of any
level and colour is a pause, and only that is left out. Sound that is far below the recent peak is
faint: a recording may be cut there if it is not voiced, but it is kept.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from tfasr.decoding import _voicing as voicing


class _Band(NamedTuple):
    """`margin_db` is how far above its floor the band holds a sound."""

    low_hertz: float
    high_hertz: float
    margin_db: float


_WIDE_BANDS = (_Band(150, 1000, 6), _Band(1000, 4000, 6))
# These find speech beside a loud hum. Noise fluctuates more in them.
_NARROW_BANDS = (_Band(150, 600, 10), _Band(600, 1500, 9), _Band(2000, 4000, 7))
_BANDS = _WIDE_BANDS + _NARROW_BANDS
_FAINT_DB = 32  # Below the recent peak.
_LEAST_ENERGY = 1e-10  # About that of rounding to 16 bits.

_FRAMES_PER_SECOND = 100
_SMOOTHING_FRAMES = 5
_LOOKBACK_FRAMES = 300
_LOOKAHEAD_FRAMES = 30
_LEAST_SOUND_FRAMES = 8  # A segment with fewer is a click.
_VOICED_RUN = 3  # So many periodic spectra in a row are a voice.
_MARGIN_FRAMES = 30
_LEAST_MARGIN_FRAMES = 10
_LONGEST_SEGMENT_FRAMES = 3000
# Once a segment has lasted so long, a pause of so long ends it.
_SEGMENT_FRAMES = (0, 1000, 2500)
_PAUSE_FRAMES = (60, 60, 20)
_PAUSE_AFTER_FAINT_FRAMES = 150  # So a breath joins the speech that follows it.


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

    def accept(self, samples: np.ndarray) -> list[tuple[float, bool]]:
        """Takes the next `[samples]`, and judges the frames that now have their future.

        Returns:
            For each, its energy, which is 0 unless it is sound, and whether it is loud sound.
        """
        self._measure(samples)
        span = _LOOKBACK_FRAMES + 1 + _LOOKAHEAD_FRAMES
        count = len(self._energies) - (span - 1) - (_SMOOTHING_FRAMES - 1)
        if count <= 0:
            return []
        smoothed = sliding_window_view(self._energies, _SMOOTHING_FRAMES, axis=0).mean(axis=2)
        levels = np.ascontiguousarray(smoothed.T)  # [bands, time]
        self._energies = self._energies[count:]
        floors = np.fmin.reduce(sliding_window_view(levels, span, axis=1), axis=2)
        totals = levels[: len(_WIDE_BANDS)].sum(axis=0)
        peaks = np.fmax.reduce(sliding_window_view(totals, span), axis=1)
        now = slice(_LOOKBACK_FRAMES, _LOOKBACK_FRAMES + count)
        is_sound = (levels[:, now] > self._margins * floors).any(axis=0)
        energies = np.where(is_sound, totals[now], 0)
        is_loud = energies > peaks * 10 ** (-_FAINT_DB / 10)
        return list(zip(energies.tolist(), is_loud.tolist(), strict=True))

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
        for level, is_loud in self._detector.accept(samples):
            self._add(level, is_loud)
            if self._has_loud_frame and self._has_ended():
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
        future = self._samples[::-1][: (_LOOKAHEAD_FRAMES + _SMOOTHING_FRAMES) * self._detector.hop]
        segments = self.accept(future) + self.pending()
        self._begin_at(end)
        return [
            Segment(start, samples[: end - start]) for start, samples in segments if start < end
        ]

    def _begin_at(self, start: int) -> None:
        self._detector = VoiceActivityDetector(self._rate)
        self._start, self._samples = start, np.zeros(0, np.float32)
        self._levels: list[float] = []  # Of the frames since `_start` that have been judged.
        self._sound_frames = 0
        self._pause_frames = 0
        self._has_loud_frame = False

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
        needed = np.interp(len(self._levels), _SEGMENT_FRAMES, _PAUSE_FRAMES)
        return bool(self._pause_frames >= needed)

    def _frames_since_voice(self) -> int:
        """The length of the pause, less any part of it in which a faint voice speaks."""
        hop, end = self._detector.hop, len(self._levels)
        start = end - self._pause_frames
        spectra = voicing.power_spectra(self._samples[start * hop : end * hop], self._rate)
        step = _FRAMES_PER_SECOND // voicing.FRAMES_PER_SECOND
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
