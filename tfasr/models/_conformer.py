"""The Conformer block (Gulati et al., 2020)."""

import keras
import numpy as np
import tensorflow as tf

from tfasr.models.layers import Layer, Projection, as_rows, is_fused, shaped_like
from tfasr.models.transformer import attend, split_heads
from tfasr.ops import layers as arithmetic

_HEAD_WIDTH = 64
_LONGEST_PERIOD = 10000.0


class ConformerBlock(Layer):
    """Half a feed-forward network, self-attention, a convolution module, and the other half.

    Positions are rotary, so any length serves. Layer norm stands in for batch norm, so an
    utterance's result does not depend on its batch.
    """

    def __init__(self, width: int, size: int, dropout: float) -> None:
        super().__init__()
        self.first_half, self.attention = (
            _FeedForward(width, dropout),
            _SelfAttention(width, dropout),
        )
        self.convolution, self.second_half = (
            _Convolution(width, size, dropout),
            _FeedForward(width, dropout),
        )

    def call(self, frames: tf.Tensor, lengths: tf.Tensor, training: bool = False) -> tf.Tensor:
        frames = arithmetic.without_padding(frames, lengths)
        frames += 0.5 * self.first_half(frames, training=training)
        frames += self.attention(frames, lengths, training=training)
        frames += self.convolution(frames, lengths, training=training)
        frames += 0.5 * self.second_half(frames, training=training)
        return shaped_like(frames, _normalized_rows(frames, training))


class _FeedForward(Layer):
    def __init__(self, width: int, dropout: float) -> None:
        super().__init__()
        self.expand = Projection(width, 4 * width, "swish", dropout)
        self.contract = Projection(4 * width, width, "linear", dropout)

    def call(self, frames: tf.Tensor, training: bool = False) -> tf.Tensor:
        rows = self.expand(_normalized_rows(frames, training), training=training)
        return shaped_like(frames, self.contract(rows, training=training))


class _SelfAttention(Layer):
    def __init__(self, width: int, dropout: float) -> None:
        super().__init__()
        self.num_heads = width // _HEAD_WIDTH if width % _HEAD_WIDTH == 0 else 4
        self.inputs_projection = Projection(width, 3 * width)
        self.output_projection = Projection(width, width, "linear", dropout)

    def call(self, frames: tf.Tensor, lengths: tf.Tensor, training: bool = False) -> tf.Tensor:
        projected = self.inputs_projection(_normalized_rows(frames, training))
        queries, keys, values = split_heads(frames, projected, self.num_heads)
        mixed = attend(_rotated(queries), _rotated(keys), values, lengths)
        return shaped_like(frames, self.output_projection(mixed, training=training))


class _Convolution(Layer):
    def __init__(self, width: int, size: int, dropout: float) -> None:
        super().__init__()
        self.left = (size - 1) // 2
        spread = keras.initializers.RandomUniform(-(size**-0.5), size**-0.5)
        self.taps = self.add_weight(shape=(size, width), initializer=spread, name="taps")
        self.gated = Projection(width, 2 * width)
        self.projection = Projection(width, width, "linear", dropout)

    def call(self, frames: tf.Tensor, lengths: tf.Tensor, training: bool = False) -> tf.Tensor:
        values, gates = tf.split(self.gated(_normalized_rows(frames, training)), 2, axis=1)
        mixed = arithmetic.depthwise_conv(
            shaped_like(frames, values * tf.sigmoid(gates)),
            lengths,
            self.taps.value,
            left=self.left,
            fused=is_fused(frames, training),
        )
        rows = _normalized_rows(mixed, training)
        return shaped_like(frames, self.projection(rows * tf.sigmoid(rows), training=training))


def _normalized_rows(frames: tf.Tensor, training: bool) -> tf.Tensor:
    return arithmetic.layer_norm(as_rows(frames), fused=is_fused(frames, training))


def _rotated(vectors: tf.Tensor) -> tf.Tensor:
    """Turns pairs of the last axis by angles that grow with time, the axis before it."""
    half = vectors.shape[-1] // 2
    speeds = (_LONGEST_PERIOD ** (-np.arange(half) / half)).astype(np.float32)
    angles = tf.cast(tf.range(tf.shape(vectors)[-2]), tf.float32)[:, None] * speeds
    cosines, sines = tf.cast(tf.cos(angles), vectors.dtype), tf.cast(tf.sin(angles), vectors.dtype)
    first, second = tf.split(vectors, 2, axis=-1)
    return tf.concat([first * cosines - second * sines, first * sines + second * cosines], axis=-1)
