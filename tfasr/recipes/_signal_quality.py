"""How close a waveform is to clean speech."""

import math
import warnings

import numpy as np

_TINY = 1e-20
_LEAST_STOI_SECONDS = 0.4


def si_sdr(clean: np.ndarray, estimate: np.ndarray) -> float:
    """The scale-invariant signal-to-distortion ratio in dB (Le Roux et al., 2019), less means."""
    clean, estimate = (np.asarray(x, np.float64) - np.mean(x) for x in (clean, estimate))
    target = clean * (estimate @ clean) / (clean @ clean + _TINY)
    return 10 * math.log10((target @ target + _TINY) / (np.sum((estimate - target) ** 2) + _TINY))


def stoi(clean: np.ndarray, estimate: np.ndarray, sample_rate: int) -> float:
    """Short-time objective intelligibility, or NaN if there is too little speech to define it."""
    import pystoi  # It loads SciPy, which takes a second.

    if len(clean) < _LEAST_STOI_SECONDS * sample_rate:
        return math.nan
    with warnings.catch_warnings(record=True) as too_short:
        warnings.simplefilter("always", RuntimeWarning)
        value = float(pystoi.stoi(clean, estimate, sample_rate))
    return math.nan if too_short else value
