"""Voice activity detection (VAD) by energy, on audio that arrives in pieces of any size.

A frame is sound if one of its bands stands above that band's recent floor, and it is not far below
the recent peak. So steady noise of any level and colour is a pause.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

# All times are in frames of 10 ms.
_BAND_EDGES_HERTZ = (150, 1000, 4000)
_SMOOTHING, _BEHIND, _AHEAD = 5, 300, 30
_ABOVE_FLOOR, _BELOW_PEAK = 10**0.6, 10**-3.2
_LEAST_ENERGY = 1e-9
_LEAST_SOUND, _MARGIN, _LONGEST = 8, 30, 3000
# Once a stretch has lasted so long, a pause of so long ends it.
_STRETCHES, _PAUSES = (0, 1000, 2500), (60, 60, 20)


class Speech(NamedTuple):
    """`start` counts samples from the beginning of the recording."""

    start: int
    samples: np.ndarray


class SpeechFinder:
    """Cuts a recording into stretches of at most 30 s, and leaves out the pauses between them.

    Args:
        rate: The sample rate.
        choose_cut: For a stretch without a pause, gives the sample at which to end it.
    """

    def __init__(self, rate: int, choose_cut: Callable[[np.ndarray], int]) -> None:
        self._hop, self._choose_cut = rate // 100, choose_cut
        bands = np.digitize(np.fft.rfftfreq(2 * self._hop, 1 / rate), _BAND_EDGES_HERTZ)
        self._bands = (bands[:, None] == np.arange(1, len(_BAND_EDGES_HERTZ))) / self._hop**2
        self._samples, self._first = np.zeros(0, np.float32), 0  # `_first` is their first frame.
        self._energies, self._measured = self._bands[:0], 0
        self._frame = self._last_sound = self._sounds = self._start = 0

    def accept(self, samples: np.ndarray) -> list[Speech]:
        """Takes the next `[samples]`, and returns the stretches that have ended."""
        self._samples = np.concatenate([self._samples, samples])
        found = []
        for is_sound in self._decisions().tolist():
            self._frame += 1
            if is_sound:
                self._last_sound, self._sounds = self._frame, self._sounds + 1
            length, pause = self._frame - self._start, self._frame - self._last_sound
            if not self._sounds:
                self._start = max(self._start, self._frame - _MARGIN)
            elif pause >= _PAUSES[-1] and pause >= np.interp(length, _STRETCHES, _PAUSES):
                speech = self._take(self._last_sound + min(pause // 2, _MARGIN))
                found += [speech] * (self._sounds >= _LEAST_SOUND)
                self._sounds = 0
            elif length >= _LONGEST:
                cut = self._choose_cut(self._between(self._start, self._frame)) // self._hop
                found.append(self._take(self._start + min(max(cut, length // 2), length - _MARGIN)))
        self._samples, self._first = self._between(self._start, None), self._start
        return found

    def pending(self) -> list[Speech]:
        """The stretch under way, if there is one."""
        return [Speech(self._start * self._hop, self._samples)] * (self._sounds >= _LEAST_SOUND)

    def finish(self) -> list[Speech]:
        """The stretches that are left at the recording's end."""
        end = self._first * self._hop + len(self._samples)
        tail = self._samples[::-1][: (_AHEAD + _SMOOTHING) * self._hop]  # Zeros would be a floor.
        found = self.accept(tail) + self.pending()
        return [Speech(start, samples[: end - start]) for start, samples in found if start < end]

    def _between(self, first: int, end: int | None) -> np.ndarray:
        last = None if end is None else (end - self._first) * self._hop
        return self._samples[(first - self._first) * self._hop : last]

    def _take(self, end: int) -> Speech:
        speech = Speech(self._start * self._hop, self._between(self._start, end))
        self._start = end
        return speech

    def _decisions(self) -> np.ndarray:
        """Whether each frame is sound, for those that now have their future."""
        if len(new := self._between(self._measured, None)) >= 2 * self._hop:
            frames = sliding_window_view(new, 2 * self._hop)[:: self._hop]
            spectra = np.fft.rfft(frames * np.hanning(2 * self._hop))
            energies = (spectra.real**2 + spectra.imag**2) @ self._bands + _LEAST_ENERGY
            if not self._measured:  # The first frames have no past.
                self._energies = np.full((_BEHIND + _SMOOTHING // 2, energies.shape[1]), np.nan)
            self._energies = np.concatenate([self._energies, energies])
            self._measured += len(frames)
        if (count := len(self._energies) - _BEHIND - _AHEAD - _SMOOTHING + 1) <= 0:
            return np.zeros(0, bool)

        levels = sliding_window_view(self._energies, _SMOOTHING, axis=0).mean(axis=2).T.copy()
        self._energies, span = self._energies[count:], _BEHIND + 1 + _AHEAD
        floors = np.fmin.reduce(sliding_window_view(levels, span, axis=1), axis=2)
        peaks = np.fmax.reduce(sliding_window_view(levels.sum(axis=0), span), axis=1)
        now = levels[:, _BEHIND : _BEHIND + count]
        return (now > _ABOVE_FLOOR * floors).any(axis=0) & (now.sum(axis=0) > _BELOW_PEAK * peaks)
