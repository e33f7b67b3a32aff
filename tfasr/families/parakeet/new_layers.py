"""The small network that learns a new language on top of Parakeet's blocks."""

import numpy as np
import tensorflow as tf

from tfasr.families.parakeet.architecture import NORM_FLOOR, Architecture
from tfasr.models.layers import (
    ConvBlock,
    Dropout,
    Layer,
    Projection,
    as_rows,
    is_fused,
    shaped_like,
)
from tfasr.ops.layers import layer_norm

_WIDTH = 256
_KERNEL_SIZE = 5
_DROPOUT = 0.2


class NewLayers(Layer):
    """Standardises each channel, splits each frame into `upsampling` narrow ones, and convolves.

    A few channels of a Conformer block's output are tens of times as large as most. Left as they
    are, they keep a new layer from learning.
    """

    width = _WIDTH

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.upsampling, shape = architecture.upsampling, (architecture.width,)
        self.mean = self.add_weight(shape=shape, initializer="zeros", trainable=False, name="mean")
        self.gain = self.add_weight(shape=shape, initializer="ones", trainable=False, name="gain")
        self.dropout = Dropout(_DROPOUT)
        self.down = Projection(architecture.width, self.upsampling * _WIDTH)
        self.blocks = [
            ConvBlock(_WIDTH, _KERNEL_SIZE, _DROPOUT, causal=False)
            for _ in range(architecture.new_layers)
        ]

    def standardize_for(self, rows: np.ndarray) -> None:
        """Takes each channel's mean and variance from a `[rows, width]` sample of the input."""
        self.mean.assign(rows.mean(axis=0))
        self.gain.assign((rows.var(axis=0) + NORM_FLOOR) ** -0.5)

    def call(
        self, frames: tf.Tensor, lengths: tf.Tensor, training: bool = False
    ) -> tuple[tf.Tensor, tf.Tensor]:
        frames = self.dropout((frames - self.mean) * self.gain, training=training)
        frames = tf.reshape(self.down(as_rows(frames)), [tf.shape(frames)[0], -1, _WIDTH])
        lengths *= self.upsampling
        for block in self.blocks:
            frames = block(frames, lengths, training=training)
        rows = layer_norm(as_rows(frames), fused=is_fused(frames, training), floor=NORM_FLOOR)
        return shaped_like(frames, rows), lengths
