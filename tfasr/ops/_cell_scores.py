"""From the logits of a transducer's cells to the few log probabilities that its lattice needs."""

import math

import tensorflow as tf

from tfasr.ops.backend import native_ops_serve
from tfasr.ops.library import run

# In place of a cell's next label. custom_ops/cell_scores.h has the same.
NO_LABEL = -1
NO_CELL = -2

tf.no_gradient("TfasrCellScores")  # Its callers attach `cell_scores_gradient` themselves.


def cell_scores(
    logits: tf.Tensor, next_labels: tf.Tensor, blank: tf.Tensor, num_durations: int
) -> tf.Tensor:
    """Maps `[cells, classes + durations]` logits to `[cells, 2 + durations]` scores."""
    if native_ops_serve():
        scores = run("cell_scores", logits, next_labels, blank, num_durations=num_durations)
        return tf.ensure_shape(scores, [None, 2 + num_durations])
    classes = tf.shape(logits)[1] - num_durations
    tokens = _log_softmax(logits[:, :classes])
    by_label = tf.gather(tokens, tf.maximum(next_labels, 0)[:, None], batch_dims=1)
    parts = [
        tf.gather(tokens, [blank], axis=1),
        tf.where(next_labels[:, None] < 0, -math.inf, by_label),
    ]
    if num_durations:
        parts.append(_log_softmax(logits[:, classes:]))
    scores = tf.where(next_labels[:, None] == NO_CELL, -math.inf, tf.concat(parts, axis=1))
    return tf.ensure_shape(scores, [None, 2 + num_durations])


def cell_scores_gradient(
    logits: tf.Tensor, next_labels: tf.Tensor, blank: tf.Tensor, upstream: tf.Tensor
) -> tf.Tensor:
    """The gradient by `logits`. It is 0 for a cell whose `upstream` is, whatever its logits."""
    num_durations = upstream.shape[1] - 2
    if native_ops_serve():
        inputs = logits, next_labels, blank, upstream
        return run("cell_scores_gradient", *inputs, num_durations=num_durations)
    classes = tf.shape(logits)[1] - num_durations
    by_blank, by_label, by_durations = upstream[:, :1], upstream[:, 1:2], upstream[:, 2:]
    gradient = (
        by_blank * tf.one_hot(blank, classes)
        + by_label * tf.one_hot(next_labels, classes)
        - (by_blank + by_label) * tf.nn.softmax(logits[:, :classes])
    )
    if num_durations:
        total = tf.reduce_sum(by_durations, axis=1, keepdims=True)
        by_durations -= total * tf.nn.softmax(logits[:, classes:])
        gradient = tf.concat([gradient, by_durations], axis=1)
    return tf.where(tf.reduce_any(upstream != 0, axis=1, keepdims=True), gradient, 0.0)


def _log_softmax(logits: tf.Tensor) -> tf.Tensor:
    shifted = logits - tf.reduce_max(logits, axis=1, keepdims=True)
    return shifted - tf.math.log(tf.reduce_sum(tf.exp(shifted), axis=1, keepdims=True))
