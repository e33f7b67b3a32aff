"""Adapting to the voice and the channel of a recording, from that recording alone."""

import keras
import tensorflow as tf

from tfasr.models.layers import (
    ConvBlock,
    Layer,
    Projection,
    as_rows,
    is_fused,
    next_seed,
    shaped_like,
)
from tfasr.ops.layers import layer_norm, without_padding

# The mean counts this many frames of zeros too, so that a short recording adapts less.
_PRIOR_WEIGHT = 5.0
_SHORTEST_SPAN_FRAMES = 60


class SpeakerAdapter(Layer):
    """Scales and shifts each channel by a speaker vector, which sums up all of a sequence's frames.

    Each frame has a learned weight in the sum, so that silence need not count. In training, the
    sum is over a random span, so that the vector also serves for shorter recordings.
    """

    def __init__(self, width: int, units: int) -> None:
        super().__init__()
        self.relevance = Projection(width, 1, initializer="zeros")
        self.speaker = Projection(width, units, "swish")
        self.changes = Projection(units, 2 * width, initializer="zeros")
        self.seeds = keras.random.SeedGenerator()

    def call(self, frames: tf.Tensor, lengths: tf.Tensor, training: bool = False) -> tf.Tensor:
        rows = as_rows(without_padding(frames, lengths))
        rows = layer_norm(rows, fused=is_fused(frames, training))
        relevance = tf.cast(self.relevance(rows, training=training), tf.float32)
        weights = tf.sigmoid(tf.reshape(relevance, tf.shape(frames)[:2]))
        weights *= tf.cast(self._counted(tf.shape(frames)[1], lengths, training), tf.float32)
        weights /= tf.reduce_sum(weights, axis=1, keepdims=True) + _PRIOR_WEIGHT
        summary = tf.matmul(tf.cast(weights[:, None], rows.dtype), shaped_like(frames, rows))[:, 0]
        changes = self.changes(self.speaker(summary, training=training), training=training)
        scales, shifts = tf.split(changes[:, None], 2, axis=2)
        return frames * (1 + scales) + shifts

    def _counted(self, time: tf.Tensor, lengths: tf.Tensor, training: bool) -> tf.Tensor:
        """`[batch, time]` booleans: the frames that the vector is made from."""
        if not training:
            return tf.sequence_mask(lengths, time)
        draws = tf.random.stateless_uniform([2, tf.size(lengths)], [next_seed(self.seeds), 0])
        spare = tf.cast(tf.maximum(lengths - _SHORTEST_SPAN_FRAMES, 0), tf.float32)
        left_out = tf.square(draws[0]) * spare
        starts = tf.cast(draws[1] * left_out, tf.int32)
        ends = starts + lengths - tf.cast(left_out, tf.int32)
        return tf.sequence_mask(ends, time) & ~tf.sequence_mask(starts, time)


class AdaptedConvBlock(ConvBlock):
    """A block whose input is first adapted to the speaker. It cannot stream."""

    def __init__(self, width: int, size: int, dropout: float, speaker_units: int) -> None:
        super().__init__(width, size, dropout, causal=False)
        self.adapter = SpeakerAdapter(width, speaker_units)

    def call(self, frames: tf.Tensor, lengths: tf.Tensor, training: bool = False) -> tf.Tensor:
        return super().call(self.adapter(frames, lengths, training=training), lengths, training)
