"""Augmentation of cached frames, which would otherwise be the same in every epoch."""

import keras
import tensorflow as tf

from tfasr.models.layers import next_seed, random_spans
from tfasr.training.adaptation._examples import Batch

_MASKED_SHARE_OF_FRAMES = 0.1
_MASKED_SHARE_OF_CHANNELS = 0.1
_LEAST_STRETCH, _MOST_STRETCH = 0.9, 1.5


def masked(batch: Batch, seeds: keras.random.SeedGenerator) -> Batch:
    """Some frames and some channels are replaced by their means."""
    size, time, width = tf.unstack(tf.shape(batch.frames), 3)
    in_time = random_spans(seeds, size, time, 1, _MASKED_SHARE_OF_FRAMES)
    in_channels = random_spans(seeds, size, width, 1, _MASKED_SHARE_OF_CHANNELS)
    means = tf.reduce_mean(batch.frames, axis=(0, 1))
    frames = tf.where(in_time[:, :, None] | in_channels[:, None], means, batch.frames)
    return batch._replace(frames=tf.ensure_shape(frames, batch.frames.shape))


def stretched(batch: Batch, seeds: keras.random.SeedGenerator) -> Batch:
    """Frames are repeated or dropped, as if the speakers were slower or a little faster."""
    factor = tf.random.stateless_uniform([], [next_seed(seeds), 0], _LEAST_STRETCH, _MOST_STRETCH)
    time = tf.cast(tf.shape(batch.frames)[1], tf.float32)
    sources = tf.cast(tf.range(0.0, time - 0.5, 1 / factor), tf.int32)
    return batch._replace(
        frames=tf.gather(batch.frames, sources, axis=1),
        lengths=tf.searchsorted(sources, batch.lengths),
    )
