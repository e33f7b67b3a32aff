"""Voice activity detection (VAD) by energy, on audio that arrives in pieces of any size.

A frame is sound if one of its bands stands above that band's recent floor. So steady noise of any
level and colour is a pause. Sound is faint if it is far below the recent peak, and otherwise loud.
"""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view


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

FRAMES_PER_SECOND = 100
_SMOOTHING_FRAMES = 5
_LOOKBACK_FRAMES = 300
_LOOKAHEAD_FRAMES = 30
FUTURE_FRAMES = _LOOKAHEAD_FRAMES + _SMOOTHING_FRAMES  # What a decision waits for.


class VoiceActivityDetector:
    """Tells sound from steady noise, in frames of 10 ms."""

    def __init__(self, rate: int) -> None:
        self.hop = rate // FRAMES_PER_SECOND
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
