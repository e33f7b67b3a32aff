"""Normalising, pruning and quantising mixture weights, on whole tensors in double precision.

The last axis holds one distribution; the axes before it may be any.
"""

import math
from typing import NamedTuple

import tensorflow as tf

from tfasr._errors import InputError
from tfasr.config import PruneConfig
from tfasr.formats.sphinx.sendump import LAST_CODE


class Pruned(NamedTuple):
    """`weights` are what stayed, renormalised, and 0 elsewhere. `kept` says which stayed."""

    weights: tf.Tensor
    kept: tf.Tensor


def normalize_mixtures(weights: tf.Tensor, *, floor: float = 1e-7) -> tf.Tensor:
    """Divides each distribution by its sum, and raises it to `floor`. All zeros become uniform."""
    weights = tf.cast(tf.convert_to_tensor(weights, dtype_hint=tf.float64), tf.float64)
    sums = tf.reduce_sum(weights, axis=-1, keepdims=True)
    valid = (tf.reduce_min(weights) >= 0) & tf.math.is_finite(tf.reduce_sum(sums))
    if tf.executing_eagerly() and not valid:
        raise InputError("Mixture weights must be finite and not negative.")
    tf.debugging.Assert(valid, ["Mixture weights must be finite and not negative."])
    empty = tf.cast(sums == 0, tf.float64)
    size = tf.cast(tf.shape(weights)[-1], tf.float64)
    return tf.maximum((weights + empty) / (sums + empty * size), floor)


def prune_mixtures(weights: tf.Tensor, config: PruneConfig) -> Pruned:
    """Normalises counts or probabilities, and applies `config.method`.

    Each distribution keeps at least its largest weight. Of equal weights the first stays.
    """
    weights = normalize_mixtures(weights, floor=config.floor)
    if config.method == "none":
        kept = tf.ones_like(weights, tf.bool)
    else:
        kept = _largest(weights, _counts(weights, config))
    remaining = weights * tf.cast(kept, tf.float64)
    return Pruned(remaining / tf.reduce_sum(remaining, axis=-1, keepdims=True), kept)


def quantize_mixtures(
    weights: tf.Tensor, *, floor: float = 1e-7, rounding: str = "down"
) -> tf.Tensor:
    """Normalises, and returns uint8 codes: `q` stands for `1.0001 ** (-1024 * q)`.

    `down` gives the bytes of SphinxTrain's `prune_mixw`, and `up` those of `mk_s2sendump`.
    """
    if rounding not in ("down", "up"):
        raise ValueError(f"rounding must be down or up; got {rounding!r}.")
    weights = normalize_mixtures(weights, floor=floor)
    if rounding == "up":
        weights /= tf.reduce_sum(weights, axis=-1, keepdims=True)
    steps = tf.floor(tf.math.log(weights) / -math.log(1.0001)) / 1024
    codes = tf.floor(steps) if rounding == "down" else tf.math.ceil(steps)
    return tf.cast(tf.clip_by_value(codes, 0, LAST_CODE), tf.uint8)


def _counts(weights: tf.Tensor, config: PruneConfig) -> tf.Tensor:
    """How many weights each distribution keeps."""
    if config.method == "top_n":
        counts = tf.fill(tf.shape(weights)[:-1], tf.constant(config.keep, tf.float64))
    elif config.method == "threshold":
        counts = tf.reduce_sum(tf.cast(weights >= config.threshold, tf.float64), axis=-1)
    else:
        perplexities = tf.exp(-tf.reduce_sum(tf.math.xlogy(weights, weights), axis=-1))
        if config.method == "perplexity_histogram":
            rounded = tf.round(perplexities)
            commonest = tf.argmax(tf.math.bincount(tf.cast(tf.reshape(rounded, [-1]), tf.int32)))
            counts = tf.maximum(rounded, tf.cast(commonest, tf.float64))
        else:
            counts = tf.round(perplexities * (config.keep / tf.reduce_mean(perplexities)))
            counts = tf.maximum(counts, config.min_keep)
    size = tf.cast(tf.shape(weights)[-1], tf.float64)
    return tf.cast(tf.clip_by_value(counts, 1, size), tf.int32)


def _largest(weights: tf.Tensor, counts: tf.Tensor) -> tf.Tensor:
    """Marks the `counts` largest of each distribution."""
    rows, counts = tf.reshape(weights, [-1, tf.shape(weights)[-1]]), tf.reshape(counts, [-1, 1])
    ranked = tf.math.top_k(rows, tf.reduce_max(counts)).indices  # Equal values keep their order.
    last = tf.gather(ranked, counts - 1, batch_dims=1)
    cut = tf.gather(rows, last, batch_dims=1)
    kept = (rows > cut) | ((rows == cut) & (tf.range(tf.shape(rows)[1]) <= last))
    return tf.reshape(kept, tf.shape(weights))
