"""Mixes channels to one, without letting them cancel each other."""

import numpy as np

_MEMORY_SECONDS = 5.0
_OPPOSITE_CORRELATION = -0.5
_LEAST_REFERENCE_SHARE = 0.1  # Of the power of the loudest channel.


class Mixer:
    """Averages the channels of consecutive blocks. One in opposite phase is inverted first."""

    def __init__(self, rate: int) -> None:
        self._memory_frames = _MEMORY_SECONDS * rate
        self._covariance = np.zeros((1, 1))

    def mix(self, block: np.ndarray) -> np.ndarray:
        """Takes float32 `[frames, channels]`, and returns `[frames]`."""
        channels = block.shape[1]
        if channels == 1 or not len(block):
            return block[:, 0].copy()
        centred = np.array(block.T, np.float64, order="C")
        centred -= centred.mean(axis=1, keepdims=True)
        kept = np.exp(-len(block) / self._memory_frames)
        self._covariance = kept * self._covariance + centred @ centred.T
        powers = self._covariance.diagonal()
        reference = np.argmax(powers >= _LEAST_REFERENCE_SHARE * powers.max())
        limits = _OPPOSITE_CORRELATION * np.sqrt(powers * powers[reference])
        signs = np.where(self._covariance[reference] < limits, -1, 1).astype(np.float32)
        return np.asarray(block @ signs / channels)
