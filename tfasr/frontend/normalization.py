"""Means and deviations of frames."""

from dataclasses import dataclass

import numpy as np
import tensorflow as tf

_LEAST_DEVIATION = 1e-5
_LOUD_RANGE, _LOUD_SOFTNESS = 3.5, 0.4  # In natural logs of energy: 15 dB and 1.7 dB.


def normalize(
    frames: tf.Tensor, *, mean: tf.Tensor | None = None, deviation: tf.Tensor | None = None
) -> tf.Tensor:
    """Subtracts `mean` from `[time, dim]`, and divides by `deviation` if that is given.

    Both are `[dim]`. Without `mean`, the frames' own mean is used.
    """
    frames = tf.convert_to_tensor(frames)
    if mean is None:
        count = tf.cast(tf.shape(frames)[0], frames.dtype)
        mean = tf.math.divide_no_nan(tf.reduce_sum(frames, axis=0), count)
    centred = frames - tf.cast(mean, frames.dtype)
    return centred if deviation is None else centred / tf.cast(deviation, frames.dtype)


def speech_mean(frames: tf.Tensor, log_energies: tf.Tensor) -> tf.Tensor:
    """The `[dim]` mean of the frames that are loud for their recording; 0 if there are no frames.

    Loud is measured from a mean level in which each frame counts by its amplitude. So any amount
    of silence or room tone changes neither that level nor the result.
    """
    level = tf.reduce_sum(tf.nn.softmax(log_energies / 2) * log_energies)
    weights = tf.sigmoid((log_energies - level + _LOUD_RANGE) / _LOUD_SOFTNESS)
    return tf.math.divide_no_nan(
        tf.reduce_sum(weights[:, None] * frames, axis=0), tf.reduce_sum(weights)
    )


@dataclass(frozen=True)
class Moments:
    """Sums over frames in double precision. Those of parts add up to those of the whole."""

    count: int = 0
    sums: np.ndarray | float = 0.0
    squares: np.ndarray | float = 0.0

    @classmethod
    def of(cls, frames: np.ndarray) -> "Moments":
        """The moments of `[time, dim]`."""
        values = np.asarray(frames, np.float64)
        return cls(len(values), values.sum(axis=0), np.square(values).sum(axis=0))

    def __add__(self, other: "Moments") -> "Moments":
        return Moments(
            self.count + other.count, self.sums + other.sums, self.squares + other.squares
        )

    @property
    def mean(self) -> np.ndarray:
        """`[dim]`; 0 if there are no frames."""
        return np.asarray(self.sums / max(self.count, 1))

    @property
    def deviation(self) -> np.ndarray:
        """`[dim]`; 1 for a dimension that is constant."""
        deviation = np.sqrt(np.maximum(self.squares / max(self.count, 1) - self.mean**2, 0))
        return np.where(deviation > _LEAST_DEVIATION, deviation, 1.0)
