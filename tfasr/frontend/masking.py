"""The short-time spectra that enhancement masks, and the network's view of them."""

import math
from dataclasses import dataclass

import numpy as np
import tensorflow as tf

from tfasr.frontend.normalization import normalize
from tfasr.ops.spectra import filtered, inverse_spectrum, power, spectrum

_FRAME_SECONDS = 0.032
_BAND_GROWTH = 0.035  # A band is one bin wide, or this share of its frequency.
_DYNAMIC_RANGE = 1e-7


@dataclass(frozen=True)
class Stft:
    """Half-overlapping frames of about 32 ms, which `invert` puts together again exactly."""

    sample_rate: int

    @property
    def hop(self) -> int:
        """The samples between frames."""
        return 1 << round(math.log2(self.sample_rate * _FRAME_SECONDS / 2))

    def num_frames(self, samples: np.ndarray) -> np.ndarray:
        """The frames of waveforms with so many samples."""
        return -(-samples // self.hop) + 1

    def __call__(self, waveform: tf.Tensor) -> tf.Tensor:
        """`[samples]` to complex `[time, hop + 1]`."""
        hop = self.hop
        halves = tf.reshape(tf.pad(waveform, [[hop, hop + -tf.size(waveform) % hop]]), [-1, hop])
        return spectrum(tf.concat([halves[:-1], halves[1:]], axis=1) * self._window(), 2 * hop)

    def invert(self, spectra: tf.Tensor, samples: tf.Tensor) -> tf.Tensor:
        """The waveform of so many samples that `spectra` stand for."""
        frames = inverse_spectrum(spectra, 2 * self.hop) * self._window()
        return tf.reshape(frames[:-1, self.hop :] + frames[1:, : self.hop], [-1])[:samples]

    def features(self, spectra: tf.Tensor) -> tf.Tensor:
        """Log band energies less their mean over time. They do not depend on the level."""
        energies = filtered(power(spectra), self._bands())
        return normalize(tf.math.log(energies + _DYNAMIC_RANGE * tf.reduce_mean(energies) + 1e-30))

    def _window(self) -> np.ndarray:
        return np.sin(np.pi * np.arange(2 * self.hop) / (2 * self.hop)).astype(np.float32)

    def _bands(self) -> np.ndarray:
        """Single bins resolve the low harmonics, and wider bands leave room for a long context."""
        starts = [0]
        while (start := starts[-1] + max(round(starts[-1] * _BAND_GROWTH), 1)) <= self.hop:
            starts.append(start)
        band = np.searchsorted(starts, np.arange(self.hop + 1), side="right") - 1
        return np.eye(len(starts), dtype=np.float32)[band]
