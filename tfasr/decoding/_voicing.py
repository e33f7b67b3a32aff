"""Short-time spectra of the speech band, and which of them have a pitch."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

FRAMES_PER_SECOND = 50
HOPS_PER_FRAME = 3  # A frame must hold several periods of a deep voice.

_LOWEST_HERTZ = 120
_HIGHEST_HERTZ = 4000
_LEAST_ENERGY = 1e-12
_LOWEST_PITCH_HERTZ = 55
_HIGHEST_PITCH_HERTZ = 400
_LEAST_PERIODICITY = 0.22


def power_spectra(samples: np.ndarray, rate: int) -> np.ndarray:
    """`[time, bins]` of overlapping frames, from 0 Hz to the top of the speech band."""
    hop = rate // FRAMES_PER_SECOND
    size = HOPS_PER_FRAME * hop
    frames = sliding_window_view(samples, size)[::hop]
    frames = frames - frames.mean(axis=1, keepdims=True)
    bin_hertz = rate / size
    spectra = np.fft.rfft(frames * np.hanning(size))[:, : round(_HIGHEST_HERTZ / bin_hertz) + 1]
    spectra[:, : round(_LOWEST_HERTZ / bin_hertz)] = 0
    return (spectra.real**2 + spectra.imag**2 + _LEAST_ENERGY) / hop**2


def is_periodic(powers: np.ndarray) -> np.ndarray:
    """`[time]`, by the autocorrelation of the magnitudes, where a resonance counts for less."""
    correlations = np.fft.irfft(np.sqrt(powers))
    lags_per_second = correlations.shape[1] * FRAMES_PER_SECOND // HOPS_PER_FRAME
    lags = slice(lags_per_second // _HIGHEST_PITCH_HERTZ, lags_per_second // _LOWEST_PITCH_HERTZ)
    return correlations[:, lags].max(axis=1) > _LEAST_PERIODICITY * correlations[:, 0]
