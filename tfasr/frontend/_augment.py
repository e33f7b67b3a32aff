"""Augmentation. Each function is stateless: the same arguments give the same result."""

import math

import tensorflow as tf

from tfasr.config import AugmentConfig

_BLOCK = 100  # Output samples per block, which makes speeds multiples of 1%.
_REACH = 16  # Input samples used on either side of an output sample.


def change_speed(waveform: tf.Tensor, factor: float | tf.Tensor) -> tf.Tensor:
    """Plays `[samples]` faster by `factor`, which changes both tempo and pitch.

    `factor` is rounded to a hundredth, and must be from 0.5 to 2.
    """
    if isinstance(factor, int | float) and not 0.5 <= factor <= 2:
        raise ValueError(f"factor must be from 0.5 to 2; got {factor}.")
    waveform = tf.cast(waveform, tf.float32)
    hop = tf.cast(tf.round(tf.cast(factor, tf.float32) * _BLOCK), tf.int32)
    ratio = tf.cast(hop, tf.float32) / _BLOCK

    # All blocks share one matrix of windowed-sinc weights, so resampling is one matrix product.
    inputs = tf.cast(tf.range(-_REACH, hop + _REACH), tf.float32)
    distance = inputs[:, None] - tf.range(_BLOCK, dtype=tf.float32) * ratio
    cutoff = tf.minimum(1.0, 1 / ratio)
    angle = math.pi * cutoff * distance
    sinc = tf.where(angle == 0, 1.0, tf.math.divide_no_nan(tf.sin(angle), angle))
    window = 0.5 + 0.5 * tf.cos(math.pi * tf.minimum(tf.abs(distance) / _REACH, 1.0))

    count = tf.size(waveform)
    padded = tf.pad(waveform, [[_REACH, (count // hop + 2) * hop - count - _REACH]])
    blocks = tf.reshape(padded, [-1, hop])
    spans = tf.concat([blocks[:-1], blocks[1:, : 2 * _REACH]], axis=1)
    resampled = tf.reshape(tf.matmul(spans, cutoff * sinc * window), [-1])
    return resampled[: count // hop * _BLOCK + count % hop * _BLOCK // hop]


def spec_augment(frames: tf.Tensor, config: AugmentConfig, *, seed: tf.Tensor) -> tf.Tensor:
    """Sets random bands and spans of time to 0 (Park et al., 2019).

    Args:
        frames: `[time, dim]` normalised features, 100 a second.
        config: The number and size of the masks. No mask covers more than a fifth of the frames.
        seed: Two integers.
    """
    time, dim = tf.unstack(tf.cast(tf.shape(frames), tf.float32), 2)
    seeds = tf.random.experimental.stateless_split(seed, 3)
    chance = tf.random.stateless_uniform([], seeds[0])
    time_masks = tf.cast(time / 100 * config.time_masks_per_second + chance, tf.int32)
    longest = tf.minimum(float(config.time_mask_frames), time / 5)
    in_time = _masked(time, time_masks, longest, seeds[1])
    in_band = _masked(dim, config.frequency_masks, dim * config.frequency_mask_share, seeds[2])
    return tf.where(in_time[:, None] | in_band, tf.zeros_like(frames), frames)


def _masked(
    size: tf.Tensor, count: int | tf.Tensor, widest: tf.Tensor, seed: tf.Tensor
) -> tf.Tensor:
    """`[size]` booleans: whether a position lies under one of `count` masks."""
    draws = tf.random.stateless_uniform([2, count, 1], seed)
    widths = tf.floor(draws[0] * (tf.floor(widest) + 1))
    starts = tf.floor(draws[1] * (size - widths + 1))
    positions = tf.range(size)
    return tf.reduce_any((starts <= positions) & (positions < starts + widths), axis=0)
